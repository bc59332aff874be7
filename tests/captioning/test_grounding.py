"""Flickr30k Entities, attention correctness, and supervised attention."""

import json

import jax
import numpy as np
import pytest
from helpers import NAMES, ROOT, TINY_CAPTIONS, configured, log_rows, mutated, shared
from ml_collections import ConfigDict

import cond_attention
from cond_attention import InputError
from cond_attention.captioning.datasets.entities import read_entities
from cond_attention.captioning.grounding import Supervision, coverage
from cond_attention.captioning.loss import attention_loss
from cond_attention.runtime.devices import AXIS

pytestmark = pytest.mark.usefixtures("without_meteor")
SENTENCES = [
    "[/EN#1/people A child 's] ball hits [/EN#2/animals/other two black-and-white dogs] .",
    "[/EN#0/notvisual It] is near [/EN#3/scene the sea] , with [/EN#1/people a boy]",
]
OBJECTS = [((1,), (1, 1, 50, 100)), ((2, 1), (51, 1, 100, 50)), ((2,), (151, 51, 200, 100))]


def write_entities(folder, name, sentences=SENTENCES, objects=OBJECTS):
    things = "".join(
        "<object>{}<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
        "</object>".format("".join(f"<name>{x}</name>" for x in names), *box)
        for names, box in objects
    )
    size = "<size><width>200</width><height>100</height></size>"
    unboxed = "<object><name>3</name><scene>1</scene><nobndbox>0</nobndbox></object>"
    for file, text in {
        f"Sentences/{name}.txt": "\n".join(sentences) + "\n",
        f"Annotations/{name}.xml": f"<annotation>{size}{things}{unboxed}</annotation>",
    }.items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text(text)
    return folder


@pytest.mark.parametrize("saved", ["plainly", "on Windows", "in a subfolder"])
def test_phrases_get_their_words_and_all_their_boxes(tmp_path, saved):
    write_entities(tmp_path / "annotations" if saved == "in a subfolder" else tmp_path, "12")
    for file in tmp_path.glob("*/12.*") if saved == "on Windows" else ():
        file.write_text(file.read_text(), "utf-8-sig", newline="\r\n")
    (first, second), other = read_entities(tmp_path, ["a/12_ab.jpg", "123.jpg"], "words")
    assert " ".join(first.words) == "a child 's ball hits two black-and-white dogs"
    assert [list(x.words) for x in first.phrases + second.phrases] == [[0, 1, 2], [5, 6, 7], [6, 7]]
    assert first.phrases[1].boxes.tolist() == [[0.25, 0, 0.5, 0.5], [0.75, 0.5, 1, 1]]
    assert (len(first.phrases[0].boxes), other) == (2, [])


def test_a_wrong_or_damaged_folder_is_named(tmp_path):
    with pytest.raises(InputError, match="no folders Sentences and Annotations"):
        read_entities(tmp_path, ["1.jpg"], "words")
    with pytest.raises(InputError, match="no boxes for these images"):
        read_entities(write_entities(tmp_path, "1"), ["2.jpg"], "words")
    refused = 0
    for seed in range(100):
        file = sorted(write_entities(tmp_path, "1").glob("*/1.*"))[seed % 2]
        file.write_bytes(mutated(file.read_bytes(), seed))
        try:
            read_entities(tmp_path, ["1.jpg"], "words")
        except InputError as error:
            refused += str(tmp_path) in str(error)
    assert refused > 30


def test_the_real_entities_cover_flickr8k():
    names = (shared("flickr8k") / "Flickr_8k.testImages.txt").read_text().split()
    images = read_entities(shared("flickr30k-entities"), names, "words")
    assert {len(sentences) for sentences in images} == {5}


def counted(boxes, grid, trim, side=60):
    """By pixels, of which the boxes have whole ones."""
    mask = np.zeros((side, side))
    for left, top, right, bottom in np.rint(boxes * side).astype(int):
        mask[top:bottom, left:right] = 1
    view = np.kron(mask[trim : side - trim, trim : side - trim], np.ones(grid))
    return view.reshape(grid[0], side - 2 * trim, grid[1], -1).mean(axis=(1, 3))


@pytest.mark.parametrize("seed", range(20))
def test_coverage_equals_a_count_of_pixels(seed):
    rng = np.random.default_rng(seed)
    boxes = np.sort(rng.integers(0, 61, (rng.integers(1, 5), 2, 2)), axis=1).reshape(-1, 4) / 60
    grid, trim = tuple(rng.integers(1, 8, 2)), seed % 3 * 4
    found = coverage(boxes, grid, ConfigDict({"height": 60, "width": 60, "trim": trim}))
    np.testing.assert_allclose(found, counted(boxes, grid, trim), atol=1e-9)


def test_boxes_follow_their_words_into_edited_shuffled_and_cut_captions(tmp_path):
    data = ConfigDict({"height": 8, "width": 8, "trim": 0, "tokens": "words"})
    data.entities = str(write_entities(tmp_path, "1"))
    texts = "it is near the sea with a boy", "oh a child 's ball hits two dogs", "a boy sleeps"
    boxes = Supervision(data, ["1.jpg"], [[text.split() for text in texts]], {"places": (1, 4)})
    is_word = np.arange(8) < np.array([[[8], [7], [3], [0]]])
    [covered] = boxes.covered([0], [np.array([1, 0, 2])], is_word)["places"]
    child, dogs, none = [1, 0.5, 0, 0], [0, 0.5, 0, 0.5], [0] * 4
    assert covered[0, :, 0].tolist() == [none, *[child] * 3, none, none, dogs, dogs]
    assert covered[1, :, 0].tolist() == [*[none] * 6, child, none]
    assert not covered[2:].any()


def test_the_loss_is_the_mean_over_boxed_words_however_they_fall_on_devices():
    rng = np.random.default_rng(0)
    maps = rng.dirichlet(np.ones(4), (2, 1, 1, 3))
    covered = rng.random(maps.shape) * np.array([[1, 1, 0], [0, 1, 0]])[:, None, None, :, None]
    given = ({"places": x.reshape(2, 1, 1, 3, 2, 2)} for x in (maps, covered))
    wanted = -np.log((maps * covered).sum(axis=-1)[covered.any(axis=-1)]).mean()
    assert jax.vmap(attention_loss, axis_name=AXIS)(*given).mean() == pytest.approx(wanted, 1e-4)


@pytest.fixture(scope="module")
def entities(scenes, tmp_path_factory):
    """The colour's name has the right quarter of each scene as its box, and "two big" the left."""
    folder = tmp_path_factory.mktemp("entities")
    for line in (scenes / "labels.csv").read_text().splitlines()[1:]:
        [colour] = [name for name in NAMES.values() if name in line]
        sentence = f"[/EN#1/other Two big] [/EN#2/other {colour}] blocks ."
        boxes = [((1,), (1, 1, 50, 100)), ((2,), (151, 1, 200, 100))]
        write_entities(folder, line.partition(".")[0], [sentence], boxes)
    return folder


@pytest.mark.slow
def test_supervision_moves_attention_and_eval_agrees_with_the_predicted_maps(
    scenes, entities, tmp_path, cli
):
    settings = {"data.path": scenes, "data.height": 32, "data.width": 32, "data.trim": 0}
    settings |= {"model.positions": True, "data.entities": entities, "train.attention_loss": 1}
    model = cond_attention.train(configured("coco_cond:small", TINY_CAPTIONS | settings), tmp_path)
    assert log_rows(tmp_path)[0]["loss/attention"] == pytest.approx(np.log(4), abs=0.2)
    scores = json.loads(cli("eval", tmp_path, f"--entities={entities}", "--json")[1])
    assert scores["uniform_correctness"] == pytest.approx(0.25)
    assert scores["word_correctness"] > 0.7

    shares = []
    for name in model.evaluation(None, "test").examples.names:
        maps = model.predict(scenes / name)[0].attention["places"]  # It writes the reference.
        left, right = maps[:2, :, 0].sum(axis=1), maps[2, :, 3].sum()
        shares += [(left.max(), left.mean()), (right, right)]
    found = scores["attention_correctness"], scores["word_correctness"]
    np.testing.assert_allclose(found, np.mean(shares, axis=0), rtol=1e-4)


@pytest.mark.slow
def test_a_model_with_no_maps_of_places_is_refused(scenes, entities, workdir, tmp_path, cli):
    guided = ROOT / "tests" / "stored" / "v1" / "guided_export"
    status, _, err = cli("eval", guided, f"--data={scenes}", f"--entities={entities}")
    assert (status, "does not attend to spatial positions" in err) == (2, True)
    assert "for a reader" in cli("eval", workdir, f"--entities={entities}")[2]
    settings = TINY_CAPTIONS | {"data.path": scenes, "train.attention_loss": 1}
    with pytest.raises(InputError, match=r"set data\.entities"):
        cond_attention.train(configured("coco_cond:small", settings), tmp_path)
    with pytest.raises(InputError, match="does not attend to spatial positions"):
        settings["data.entities"] = entities
        cond_attention.train(configured("coco_nic:small", settings), tmp_path)
