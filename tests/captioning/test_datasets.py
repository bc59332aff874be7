"""Each layout of caption data, written here as its publisher writes it."""

import functools
import http.server
import json
import shutil
import threading

import numpy as np
import pytest
import tensorflow_datasets as tfds
from helpers import configured, contents, noise, prepare, prepared_task, shared, source
from PIL import Image

from cond_attention import InputError
from cond_attention.captioning.datasets.coco_files import ids_from_names
from cond_attention.captioning.vocabulary import build_vocabulary, caption_tokens, sentence
from cond_attention.data.records import SPLITS

PARTS = ["train", "train", "restval", "val", "test", "test"]


def settings(path, **changes):
    return configured(
        "coco_cond", {"data.path": path, "data.height": 16, "data.width": 16} | changes
    )


def listed(path):
    opened = source(settings(path))
    return {name: {r.id: r.texts for r in opened(name).records()} for name in SPLITS}


def captions(index):
    return tuple(f'photo {index},\n"caption" {k} é' for k in range(index + 1))


EXPECTED = {
    "train": {i: captions(i) for i in (0, 1, 2)},
    "validation": {3: captions(3)},
    "test": {i: captions(i) for i in (4, 5)},
}


@pytest.fixture
def coco(tmp_path):
    root, images = tmp_path / "coco", []
    for index, split in enumerate(PARTS):
        part = "train2014" if split == "train" else "val2014"
        name = f"COCO_{part}_{index:012}.jpg"
        (root / part).mkdir(parents=True, exist_ok=True)
        Image.fromarray(noise(20, 30, index)).save(root / part / name)
        sentences = [{"raw": text} for text in captions(index)]
        image = {"filepath": part, "filename": name, "cocoid": index, "split": split}
        images.append(image | {"sentences": sentences})
    (root / "dataset_coco.json").write_text(json.dumps({"images": images}))
    return root


def test_karpathy_s_restval_is_training_data(coco, capsys):
    assert listed(coco) == listed(coco / "dataset_coco.json") == EXPECTED
    prepared_task(settings(coco, **{"data.min_count": 1, "encoder.name": "resnet18"}))
    assert "3 train, 1 validation, 2 test" in capsys.readouterr().out


def test_a_download_takes_only_the_three_files_that_it_needs(coco, tmp_path):
    served, asked = tmp_path / "served", []
    for name, content in (
        ("train2014",) * 2,
        ("val2014",) * 2,
        ("caption_datasets", "dataset_coco.json"),
    ):
        shutil.make_archive(served / name, "zip", coco, content)

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    with http.server.HTTPServer(
        ("127.0.0.1", 0), functools.partial(Handler, directory=served)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        config = settings("", **{"data.url": url, "data.split_url": url, "data.download": True})
        downloaded = contents(prepare(config))
        server.shutdown()
    assert sorted(asked) == ["/caption_datasets.zip", "/train2014.zip", "/val2014.zip"]
    assert downloaded == contents(prepare(settings(coco)))


def test_an_array_record_copy_of_tfds_s_coco_captions(coco, tmp_path):
    class CocoCaptionsCopy(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.1.0")

        def _info(self):
            features = {
                "image": tfds.features.Image(encoding_format="jpeg"),
                "image/filename": tfds.features.Text(),
                "image/id": np.int64,
                "objects": tfds.features.Sequence({"bbox": tfds.features.BBoxFeature()}),
                "captions": tfds.features.Sequence({"id": np.int64, "text": np.str_}),
            }
            return tfds.core.DatasetInfo(
                builder=self, features=tfds.features.FeaturesDict(features)
            )

        def _split_generators(self, _):
            return {part: self._generate_examples(part) for part in set(PARTS)}

        def _generate_examples(self, part):
            for index in (i for i in range(6) if PARTS[i] == part):
                file = next(coco.glob(f"*/*{index:012}.jpg"))
                texts = [{"id": 0, "text": text} for text in captions(index)]
                example = {
                    "image": file.read_bytes(),
                    "image/filename": file.name,
                    "image/id": index,
                }
                yield index, example | {"objects": [], "captions": texts}

    builder = CocoCaptionsCopy(data_dir=tmp_path / "tfds", file_format="array_record")
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
    )
    assert listed(builder.data_dir) == EXPECTED
    ours, theirs = (prepare(settings(path))["validation"] for path in (coco, builder.data_dir))
    np.testing.assert_array_equal(ours.pixels([0]), theirs.pixels([0]))


def test_any_annotation_file(coco):
    files = sorted((coco / "val2014").iterdir())
    images = [{"id": str(i), "file_name": file.name} for i, file in enumerate(files, 2)]
    annotations = [{"image_id": i, "caption": text} for i in range(5) for text in captions(i)]
    path = coco / "annotations" / "captions_val2014.json"
    path.parent.mkdir()
    path.write_text(json.dumps({"images": images, "annotations": annotations}))
    found = {key: texts for split in listed(path).values() for key, texts in split.items()}
    assert found == {2: captions(2), 3: captions(3), 4: captions(4), 5: ()}
    assert sum(map(len, prepare(settings(path)).values())) == 4


def test_a_folder_of_annotation_files(tmp_path):
    (tmp_path / "annotations").mkdir()
    for part in ("val", "train"):
        (tmp_path / part).mkdir()
        (tmp_path / part / "0.jpg").touch()
        images = [{"id": f"{part}{i}", "file_name": f"{i}.jpg"} for i in range(3)]
        for kind in ("captions", "instances"):
            (tmp_path / "annotations" / f"{kind}_{part}.json").write_text(
                json.dumps({"images": images})
            )
        sizes = [len(split) for split in listed(tmp_path).values()]
        assert sizes == ([1, 1, 1] if part == "val" else [2, 1, 3])
    for file in tmp_path.glob("annotations/captions*"):
        file.unlink()
    with pytest.raises(InputError, match="several JSON files"):
        listed(tmp_path)


def test_ids_come_from_coco_s_file_names_and_never_collide():
    assert ids_from_names(["COCO_test2014_000000000042.jpg", "a.jpg"]) == {
        "COCO_test2014_000000000042.jpg": 42,
        "a.jpg": "a.jpg",
    }
    twins = ["a/202401011200.jpg", "b/202401011200.jpg"]
    assert list(ids_from_names(twins).values()) == twins


def test_flickr8k_with_captions_for_an_image_in_no_split(tmp_path):
    lines = ["a.jpg#0\tA dog .", "a.jpg#1\tA pup .", "b.jpg#0\tB", "x.jpg.1#0\tX", "c.jpg#0\tC"]
    (tmp_path / "Flickr8k.token.txt").write_text("\r\n".join(lines))
    for split, name in (("train", "a"), ("dev", "b"), ("test", "c")):
        (tmp_path / f"Flickr_8k.{split}Images.txt").write_text(f"{name}.jpg\n")
    (tmp_path / "dataset_info.json").write_text("{}")
    for folder in (tmp_path / "__MACOSX", tmp_path):
        (folder / "Flicker8k_Dataset").mkdir(parents=True)
        (folder / "Flicker8k_Dataset" / "a.jpg").touch()
    first = next(source(settings(tmp_path))("train").records())
    assert first.image == str(tmp_path / "Flicker8k_Dataset" / "a.jpg")
    assert listed(tmp_path) == {
        "train": {"a.jpg": ("A dog .", "A pup .")},
        "validation": {"b.jpg": ("B",)},
        "test": {"c.jpg": ("C",)},
    }
    (tmp_path / "Flickr_8k.testImages.txt").write_text("c.jpg\na.jpg\n")
    with pytest.raises(InputError, match="two splits"):
        listed(tmp_path)


def test_rows_of_one_file_are_one_image_s_captions(tmp_path):
    (tmp_path / "labels.csv").write_text(
        'file,text,split\na,"x,\ny",train\nb,w,val\na,,\na,z,\nc,v,test\n'
    )
    assert listed(tmp_path)["train"] == {"a": ("x,\ny", "z")}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "sizes"), [("coco", [269, 31, 38]), ("flickr8k", [6000, 1000, 1000])]
)
def test_the_real_data_sets(name, sizes):
    splits = listed(shared(name))
    assert [len(split) for split in splits.values()] == sizes
    assert len(set().union(*splits.values())) == sum(sizes)


def test_the_vocabulary_always_reserves_unk_so_that_suppressing_it_bans_no_word():
    words = caption_tokens("The dog's (big) dog isn't <UNK>.")
    assert build_vocabulary([words], 1)[:3] == ["<EOS>", "<UNK>", "dog"]
    assert build_vocabulary([words], 1).count("<UNK>") == 1
    assert build_vocabulary([words], 2) == ["<EOS>", "<UNK>", "dog"]
    assert sentence(words[:-1]) == "the dog's big dog isn't"
