"""The attribute captioner: its detector and pointer in NumPy, and a whole run with extra data."""

import csv
import json
import shutil
import zlib

import jax
import numpy as np
import pytest
from helpers import NAMES, TINY_CAPTIONS, blocks, configured, noise, randomised, softmax
from PIL import Image

import cond_attention
from cond_attention import InputError
from cond_attention.captioning import attributes
from cond_attention.captioning.models.attribute import AttributeCaptioner
from cond_attention.captioning.vocabulary import WordIds
from cond_attention.encoders.registry import _BUILT_IN, ENCODERS, Encoder
from cond_attention.encoders.vit import ViT
from cond_attention.tasks import task_for

RNG = np.random.default_rng(0)
TOKENS = RNG.normal(size=(2, 5, 6)).astype(np.float32)
WORDS = RNG.integers(1, 9, (2, 1, 3))
IS_ATTRIBUTE = (np.arange(9) >= 4).astype(np.float32)


def test_only_the_best_matching_attributes_are_pointed_at_and_get_the_bonus():
    model = AttributeCaptioner(9, 6, project=True, top=3)
    shapes = jax.eval_shape(lambda: model.init(jax.random.key(0), TOKENS, WORDS, WORDS > 0, True))
    variables = randomised(shapes, 0.1)
    variables["words"]["is_attribute"] = IS_ATTRIBUTE
    plain, favoured = (
        jax.jit(model.clone(copy_bonus=bonus).apply)(variables, TOKENS, WORDS).logits
        for bonus in (0.0, 3.0)
    )

    image = TOKENS[:, 0] / np.linalg.norm(TOKENS[:, 0], axis=-1, keepdims=True)
    match = np.where(IS_ATTRIBUTE, 112.7 * image @ variables["words"]["embeddings"].T, -np.inf)
    match[match < np.sort(match)[:, -3:-2]] = -np.inf
    wanted = np.broadcast_to(3 * softmax(match)[:, None, None], plain.shape)
    np.testing.assert_allclose(favoured - plain, wanted, atol=1e-4)


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("a hot dog bun", ["a", "hot dog bun"]),
        ("hot hot dog and a dog", ["hot", "hot dog", "and", "a", "dog"]),
        ("hot dog hot dog hot", ["hot dog", "hot dog", "hot"]),
    ],
)
def test_the_longest_phrase_becomes_one_token(text, tokens):
    assert WordIds(["dog", "hot dog", "hot dog bun"]).join_phrases(text.split()) == tokens


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text", ["Fox, hot  dog\ncafé", "# Mine\r\nfox;hot dog\t\r\n\r\ncafé,fox\r\n"]
)
def test_a_list_of_attributes_as_people_save_it(tmp_path, text, encoding):
    (file := tmp_path / "words.txt").write_bytes(text.encode(encoding))
    config = configured("captions", {"data.attributes": file, "model.top": 3})
    assert attributes.attribute_words(config) == ["fox", "hot dog", "café"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data.attributes": "missing.txt"}, "a text file of words"),
        ({"model.top": 5000}, "lower model.top"),
    ],
)
def test_a_bad_list_of_attributes_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        attributes.attribute_words(configured("captions", changes))


def test_another_encoder_is_refused():
    config = configured("captions", {"encoder.name": "resnet18", "train.attention_loss": 0})
    with pytest.raises(InputError, match=r"needs encoder\.name=siglip2"):
        task_for(config).check_before_data(None)


@pytest.fixture(scope="module")
def embedded():
    """Puts tiny towers in the place of SigLIP 2's, and lists the words that were embedded."""
    asked = []

    def embed_words(words, config):
        asked.extend(words)
        rngs = (np.random.default_rng(zlib.crc32(word.encode())) for word in words)
        return np.array([rng.normal(0, 0.05, 8) for rng in rngs])

    tiny = Encoder(ViT, "", {"width": 8, "heads": 2, "patch": 10, "grid": 2, "depth": 1})
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(ENCODERS, "siglip2", tiny)
        patch.setitem(_BUILT_IN, "siglip2", tiny)
        patch.setattr(attributes, "embed_words", embed_words)
        yield asked


def write_photos(folder, letters, seed):
    rng = np.random.default_rng(seed)
    for index, letter in enumerate(letters):
        (folder / NAMES[letter]).mkdir(parents=True, exist_ok=True)
        blocks(letter * 2, rng).save(folder / NAMES[letter] / f"{index}.png")
    return folder


def rows(table):
    return list(csv.DictReader(table.read_text("utf-8-sig").splitlines()))


@pytest.mark.slow
@pytest.mark.usefixtures("without_meteor")
def test_a_run_learns_from_blanks_and_proposals(embedded, scenes, tmp_path, cli):
    (words := tmp_path / "words.txt").write_text("red, green, blue, snow leopard")
    settings = TINY_CAPTIONS | {"encoder.name": "siglip2", "data.trim": 0, "data.path": scenes}
    settings |= {"data.attributes": words, "data.blanks": 24, "model.top": 2}
    settings |= {"train.attention_loss": 0, "train.eval_every": 160, "stages.stage4.share": 0}
    model = cond_attention.train(configured("captions", settings), teacher := tmp_path / "teacher")
    images = [blocks("gg", np.random.default_rng(1)), Image.new("RGB", (50, 50)), noise(64, 64)]
    assert [x.text for x in model.predict(images)] == ["two big green blocks", "", ""]
    assert "snow leopard" in embedded
    assert len(model.predictor.config.model.calibration) == 2

    photos = write_photos(tmp_path / "photos", "rgb", seed=2)
    shutil.copytree(photos / "red", photos / "snow_leopard")
    assert cli("propose", teacher, photos, "--tags", f"--out={tmp_path / 'tags.csv'}")[0] == 0
    for row in (proposed := rows(tmp_path / "tags.csv")):
        assert (tmp_path / row["file"]).parent.name.replace("_", " ") in row["text"]
    assert [row["labelled_by"] for row in proposed] == ["model"] * 4
    status, _, error = cli("propose", teacher, photos, f"--out={tmp_path / 'tags.csv'}")
    assert (status, rows(tmp_path / "tags.csv")) == (2, proposed), error

    starts = ["", "two", "big", "two big", "big two", "blocks"]
    lines = [f"{start} {name} blocks" for name in NAMES.values() for start in starts]
    (sentences := tmp_path / "sentences.txt").write_text("\n".join([*lines, "an unknown word"]))
    cli("propose", teacher, photos / "blue", f"--sentences={sentences}", f"--out={tmp_path}/s.csv")
    paired = [row["text"] for row in rows(tmp_path / "s.csv")]
    assert len(paired) == 5 and all("blue" in text for text in paired)

    # A validation or test image in the extra data is never trained on.
    embedded.clear()
    held_out = next(iter(model.open_split(scenes, "test").records()))
    with (tmp_path / "tags.csv").open("a") as table:
        table.write(f"{held_out.origin},leaked,model\n./photos/red/0.png,a novelty,model\n")
    kept = {key: settings[key] for key in (*TINY_CAPTIONS, "data.path")}
    kept |= {"init_from": teacher, "data.extra": tmp_path / "tags.csv", "train.steps": 1}
    student = cond_attention.train(configured("captioner", kept), tmp_path / "student").predictor
    assert student.config.model.name == "attribute_captioner"
    assert sorted(embedded) == ["a", "novelty"]

    assert cli("export", tmp_path / "student", tmp_path / "export")[0] == 0
    assert str(tmp_path) not in json.dumps(
        json.loads((tmp_path / "export/config.json").read_text())
    )
