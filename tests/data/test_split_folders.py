"""Splits from folders' names, and the layouts in which the labels are not in a plain table."""

import json

import pyarrow
import pyarrow.parquet
import pytest
from helpers import configured, noise, source
from PIL import Image

from cond_attention import InputError
from cond_attention.data.labels.layouts import named_tables
from cond_attention.data.records import SPLITS

WORDS = ["river", "stone", "maple", "cloud", "tiger", "lemon", "north", "piano"]


def save(path, seed=0, size=(16, 48)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(noise(*size, seed)).save(path)


def records(path, **changes):
    open_split = source(configured("reader", {"data.path": path} | changes))
    return {x.name: (split, x) for split in SPLITS for x in open_split(split).records()}


def labels(path, **changes):
    return {name: x.texts[0] for name, (_, x) in records(path, **changes).items()}


@pytest.mark.parametrize(
    "wanted",
    [
        {"training/MJ/MJ_test/data.mdb": "train", "evaluation/IIIT5k/data.mdb": "test"},
        {"training/MJ/MJ_test/data.mdb": "train", "training/MJ/MJ_valid/data.mdb": "train"},
        {"train/test_batch/gt.txt": "train", "test/train_station/gt.txt": "test"},
        {"train_data/train/gt.txt": "train", "train_data/test/gt.txt": "test"},
        {"train_data/rec_gt_train.txt": "train", "train_data/rec_gt_test.txt": "test"},
        {"train/train.txt": "train", "train/val.txt": "validation", "test/gt.txt": "test"},
        {"training/scene_train/data.mdb": "train", "training/scene_test/data.mdb": "test"},
        {"train/train.txt": "train", "train/test.txt": "test", "val/gt.txt": "validation"},
        {"train/metadata.csv": "train", "eval/metadata.csv": "test"},
        {"train/gt.txt": "train", "val/gt.txt": "validation", "eval/gt.txt": "test"},
        {"rec_gt_train.txt": "train", "rec_gt_eval.txt": "validation"},
    ],
    ids=str,
)
def test_each_table_is_in_the_split_that_its_tool_would_take(tmp_path, capsys, wanted):
    for name in wanted:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert {
        str(x.path.relative_to(tmp_path)): x.split for x in named_tables(tmp_path, False)
    } == wanted
    assert ("pools" in capsys.readouterr().err) == (len(set(wanted.values())) < len(wanted))


def test_the_outer_folder_wins_for_text_files_and_for_a_table_s_paths(tmp_path):
    names = {"train/test_1/a.png": "train", "train/b/a.png": "train", "val/a.png": "validation"}
    names |= {"eval/a.png": "test"}
    for seed, name in enumerate(names):
        save(tmp_path / name, seed)
        (tmp_path / name).with_suffix(".txt").write_text("x")
    for _ in range(2):
        assert {name: split for name, (split, _) in records(tmp_path).items()} == names
        (tmp_path / "metadata.csv").write_text("file_name,text\n" + ",x\n".join([*names, ""]))


def test_ppocrlabel_s_folder_gives_its_crops_or_else_its_boxes(tmp_path):
    lines = []
    for n, word in enumerate(WORDS):
        save(tmp_path / f"{n}.png", n)
        points = [[2, 4], [40, 3], [41, 12], [3, 13]]
        regions = [{"transcription": x, "points": points} for x in (word, "###")]
        lines.append(f"renamed since/{n}.png\t{json.dumps(regions)}")
    (tmp_path / "Label.txt").write_text("\r\n".join(lines))
    (tmp_path / "fileState.txt").write_text("renamed since/0.png\t1")
    found = {name: (*x.texts, x.box) for name, (_, x) in records(tmp_path).items()}
    assert found == {f"{n}.png": (word, (2, 3, 39, 10)) for n, word in enumerate(WORDS)}
    save(tmp_path / "crop_img" / "0_crop_0.png")
    (tmp_path / "rec_gt.txt").write_text("crop_img/0_crop_0.png\triver")
    assert labels(tmp_path) == {"crop_img/0_crop_0.png": "river"}
    (tmp_path / "Label.txt").write_text(lines[0][:-9])
    with pytest.raises(InputError, match="line 1 is not PaddleOCR's JSON"):
        labels(tmp_path / "Label.txt")


def test_the_images_of_one_line_of_paddle_s_share_a_label_and_a_split(tmp_path):
    lines = []
    for n in range(40):
        for view in (0, 1):
            save(tmp_path / f"{n}_{view}.png", 2 * n + view)
        lines.append(f'["{n}_0.png", "{n}_1.png"]\t"{n}')
    save(tmp_path / "alone.png", 99)
    (tmp_path / "gt.txt").write_text("\n".join(["alone.png\tx", *lines]))
    found = {name: (split, *x.texts) for name, (split, x) in records(tmp_path).items()}
    assert (len(found), {split for split, _ in found.values()}) == (81, set(SPLITS))
    for n in range(40):
        assert found[f"{n}_0.png"] == found[f"{n}_1.png"] == (found[f"{n}_0.png"][0], f'"{n}')


@pytest.mark.parametrize("column", ["file_name", "photo_file_name"])
def test_hugging_face_s_parquet_table(tmp_path, column):
    wanted = {"a.png": "007", "b.png": "0"}
    for seed, name in enumerate(wanted):
        save(tmp_path / name, seed)
    table = pyarrow.table({column: list(wanted), "text": list(wanted.values())})
    pyarrow.parquet.write_table(table, file := tmp_path / "metadata.parquet")
    assert labels(tmp_path) == wanted
    pyarrow.parquet.write_table(table.append_column("image", [[{"bytes": b"x"}] * 2]), file)
    with pytest.raises(InputError, match="holds its images"):
        labels(tmp_path)
    file.write_bytes(b"PAR1")
    with pytest.raises(InputError, match="damaged"):
        labels(tmp_path)


@pytest.mark.parametrize("inner", ["", "train"])
def test_images_beside_labels(tmp_path, inner):
    (tmp_path / "labels" / inner).mkdir(parents=True)
    for n, word in enumerate(WORDS):
        save(tmp_path / "images" / inner / f"{n}.png", n)
        (tmp_path / "labels" / inner / f"{n}.txt").write_text(word + "\n")
    assert sorted(labels(tmp_path).values()) == sorted(WORDS)
    for file in (tmp_path / "labels" / inner).iterdir():
        file.write_text(
            "Car 0.00 0 -1.58 587.0 173.3 614.1 200.1 1.65 1.67 3.64 -0.65 1.71 46.7 -1.59"
        )
    with pytest.raises(InputError, match="detector's boxes"):
        labels(tmp_path)
    (tmp_path / "meters.csv").write_text(f"file,text\nimages/{inner}/0.png,007")
    assert list(labels(tmp_path).values()) == ["007"]


@pytest.mark.parametrize("form", ["{word}", "{word}_{n}", "{n}_{word}", "{n}_{word}_4{n}"])
@pytest.mark.parametrize("texts", [WORDS, ["48213", "00719", "93002", "55120", "71684"]])
def test_labels_in_file_names(tmp_path, capsys, form, texts):
    wanted = {form.format(word=word, n=n) + ".png": word for n, word in enumerate(texts)}
    for seed, name in enumerate(wanted):
        save(tmp_path / name, seed)
    assert labels(tmp_path) == wanted
    assert "taken from the files' names" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("form", "size"),
    [
        *((x, (16, 48)) for x in ("{n}", "{n}00", "IMG_{n:04}", "crop{n}", "20240{n}01_12000{n}")),
        *((x, (16, 48)) for x in ("{hash}", "{hash:.8}", "{word}{hash}", "{n}-crop", "{n} (1)")),
        *((x, (16, 48)) for x in ("{square}_1", "{word:.1}01-03{n}-05", "{field}_{n}")),
        ("{word}", (480, 640)),
    ],
)
def test_a_counter_a_hash_or_a_photo_s_name_is_no_label_unless_a_pattern_says_so(
    tmp_path, form, size
):
    stems = [
        form.format(n=n, word=x, hash=f"{n}fe09a{n}3b77c", square=97 * n * n, field=WORDS[n % 3])
        for n, x in enumerate(WORDS)
    ]
    stems = [str(100 * n + m) for n in range(1, 9) for m in range(6)] if form == "{n}00" else stems
    for seed, stem in enumerate(stems):
        save(tmp_path / f"{stem}.png", seed, size)
    with pytest.raises(InputError, match=r"holds no data.*label_pattern"):
        labels(tmp_path)
    assert labels(tmp_path, **{"data.label_pattern": "(.+)"}) == {f"{x}.png": x for x in stems}
    with pytest.raises(InputError, match="does not match"):
        labels(tmp_path, **{"data.label_pattern": "(#)"})


@pytest.mark.parametrize(
    ("size", "box", "named"),
    [((480, 640), "", True), ((480, 640), "9,9,90,30", True), ((240, 640), "", False)],
)
def test_whole_photos_point_to_photo_reader(cli, tmp_path, size, box, named):
    rows = ["file,text,left,top,width,height"]
    for n in range(3):
        save(tmp_path / f"{n}.png", n, size)
        rows.append(f"{n}.png,AB1234,{box}")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    assert ("photo_reader" in cli("data", tmp_path)[1]) == named
