"""Boxes and points from attention, two-pass readers, calibration, and the bundled reader."""

import json
import weakref

import jax
import numpy as np
import pytest
from helpers import COLOURS, ROOT, TINY, configured, noise, shared, softmax
from PIL import Image

import cond_attention
from cond_attention.data.pixels.crops import Box
from cond_attention.decoding.positions import best_temperature, most_probable
from cond_attention.reading import boxes
from cond_attention.reading.datasets.rendered import render
from cond_attention.reading.metrics.locations import box_scores, iou, point_scores
from cond_attention.reading.metrics.texts import coverage
from cond_attention.reading.training.augment import random_framing
from cond_attention.settings.config import flatten
from cond_attention.storage.workdir import Workdir

RNG = np.random.default_rng(0)


def test_points_come_from_the_deepest_maps_and_the_box_from_their_spacing():
    deep = np.zeros((3, 2, 4))
    deep[0, 1, 1] = deep[1, 1, 2] = deep[2, 0, 0] = 1
    points = boxes.points({"a": np.ones((3, 4, 8)), "b": deep}, 2, Box(100, 10, 40, 20))
    np.testing.assert_allclose(points[:2], [[115, 25], [125, 25]])
    assert boxes.box_around(points, 2, lone_height=30) == (110, 15, 20, 20)
    assert boxes.box_around(points, 1, lone_height=30) == (107.5, 10, 15, 30)
    assert boxes.clip_to_image(Box(-5, 10, 20, 99), (50, 40)) == (0, 10, 15, 30)


def test_iou_is_the_share_of_pixels():
    a, b = RNG.integers(1, 9, (2, 100, 4))
    masks = np.zeros((2, 100, 20, 20), bool)
    for mask, (left, top, width, height) in zip(masks.reshape(-1, 20, 20), [*a, *b], strict=True):
        mask[top : top + height, left : left + width] = True
    np.testing.assert_allclose(iou(a, b), masks.all(0).sum((1, 2)) / masks.any(0).sum((1, 2)))


def test_a_digit_is_hit_only_by_its_own_point():
    digits = [[(0, 0, 10, 10), (10, 0, 10, 10), (20, 0, 10, 10)]]
    scores = point_scores([[(5, 5), (25, 5)]], digits, [(50, 10)])
    assert scores == {"digit_hit_rate": 1 / 3, "centre_digit_hit_rate": 1 / 3}
    scores = box_scores([(0, 0, 15, 10)], [(0, 0, 30, 10)], [(50, 10)])
    assert scores == {"box_iou": 0.5, "centre_box_iou": 0.5}


def test_a_reframed_box_still_holds_the_text():
    pixels, box = np.zeros((40, 80, 3), np.uint8), np.array([0.5, 0.25, 0.25, 0.5], np.float32)
    pixels[10:30, 40:60] = 255
    frame = jax.jit(jax.vmap(lambda key: random_framing(pixels, box, key, False)))
    for view, moved in zip(
        *jax.device_get(frame(jax.random.split(jax.random.key(0), 30))), strict=True
    ):
        rows, columns = np.nonzero(view[..., 0] > (view.max() + view.min()) / 2)
        found = [columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1]
        np.testing.assert_allclose(moved * np.array([80, 40, 80, 40]), found, atol=1.5)


def test_coverage_is_the_best_of_all_thresholds():
    for _ in range(50):
        right, confidences = RNG.random(30) < 0.8, RNG.integers(9, size=30) / 9
        kept = [confidences >= threshold for threshold in confidences]
        wanted = max((k.mean() for k in kept if right[k].mean() >= 0.9), default=0)
        assert coverage(right, [True] * 30, confidences, 0.9)[0] == pytest.approx(wanted)


def test_calibration_undoes_a_planted_overconfidence():
    logits = RNG.normal(0, 2, (20_000, 1, 5)).astype(np.float32)
    right = RNG.random(20_000) < softmax(logits)[:, 0, :-1].max(-1)
    assert best_temperature(2 * logits, right, False) == pytest.approx(2, rel=0.05)
    np.testing.assert_array_equal(most_probable(logits)[0], most_probable(2 * logits)[0])


def write_photos(folder, shift=0):
    """One block of colour at any place, with its box moved by `shift`."""
    rng, lines = np.random.default_rng(0), ["file,text,left,top,width,height"]
    folder.mkdir()
    for index in range(150):
        letter, left, top = rng.choice(list(COLOURS)), rng.integers(80), rng.integers(20)
        pixels = rng.integers(100, 130, (48, 96, 3), np.uint8)
        pixels[top : top + 28, left : left + 14] = COLOURS[letter]
        Image.fromarray(pixels).save(folder / f"{index}.png")
        lines.append(f"{index}.png,{letter},{left + shift},{top},14,28")
    (folder / "labels.csv").write_text("\n".join(lines))
    return folder


def two_pass(folder, name, steps):
    data = {"data.path": folder, "data.trim": 1, "data.alphabet": "rgb", "data.max_length": 2}
    locator = {"locator.name": name, "locator.height": 16, "locator.width": 32}
    train = {"train.steps": steps, "train.calibrate": True, "optimizer.learning_rate": 0.01}
    train |= {"train.eval_every": steps, "train.checkpoint_every": steps}
    return configured("svhn_two_pass:small", TINY | data | locator | train)


@pytest.mark.slow
def test_no_true_box_reaches_an_attention_locator(tmp_path):
    for shift in (0, 5):
        config = two_pass(write_photos(tmp_path / f"data{shift}", shift), "attention", 100)
        model = cond_attention.train(config, tmp_path / str(shift))
    np.testing.assert_equal(*(Workdir(tmp_path / n).best.newest().arrays for n in "05"))
    scores = model.evaluate()
    assert scores["first_pass_accuracy"] > 0.9
    assert 0 < scores["box_iou"] != cond_attention.load(tmp_path / "0").evaluate()["box_iou"]


@pytest.mark.slow
def test_a_supervised_locator_gives_boxes_in_the_users_upright_pixels(cli, tmp_path):
    folder = write_photos(tmp_path / "data")
    config = two_pass(folder, "supervised", 400)
    config.update(locator={"share": 0.75, "height": 24, "width": 48}, train={"batch_size": 8})
    model = cond_attention.train(config, tmp_path / "run")
    scores = model.evaluate()
    assert scores["sequence_accuracy"] > 0.9
    assert scores["box_iou"] > 0.6 > 0.3 > scores["centre_box_iou"]  # It reaches about 0.74.
    assert model.config.model.temperature != 1

    exif = Image.Exif()
    exif[0x0112] = 6  # Stored on its side.
    large = Image.open(folder / "0.png").resize((960, 480)).rotate(90, expand=True)
    large.save(tmp_path / "large.jpg", exif=exif)
    cli("export", tmp_path / "run", tmp_path / "export")
    words = folder / "0.png", tmp_path / "large.jpg", "--json", f"--coco={tmp_path / 'coco.json'}"
    small, big = map(json.loads, cli("predict", tmp_path / "export", *words)[1].splitlines())
    assert iou([np.multiply(small["box"], 10)], [big["box"]]) > 0.85
    assert small["confidence"] == pytest.approx(model.predict(folder / "0.png")[0].confidence)
    entry = json.loads((tmp_path / "coco.json").read_text())[1]
    assert (entry["bbox"], entry["score"], entry["category_id"]) == (
        big["box"],
        big["confidence"],
        1,
    )


def test_a_supervised_locator_needs_boxes(folder, tmp_path):
    with pytest.raises(cond_attention.InputError, match="have no box"):
        cond_attention.train(two_pass(folder, "supervised", 4), tmp_path)


@pytest.mark.slow
def test_the_bundled_reader_finds_and_reads_numbers_anywhere_in_a_picture(cli, tmp_path):
    truths = []
    for index, text in enumerate(["7", "42", "905", "1386"]):
        number, box = render(text, np.random.default_rng(index))
        photo = Image.fromarray(noise(110, 260) // 8 + 110)
        photo.paste(number, place := (100 - 30 * index, 10 * index))
        photo.save(tmp_path / f"{index}.png")
        truths.append((text, np.add(box, [*place, 0, 0])))
    out = cli("predict", "house-numbers", tmp_path, "--json", f"--attention={tmp_path / 'out'}")[1]
    for line, (text, box) in zip(map(json.loads, out.splitlines()), truths, strict=True):
        assert (line["text"], len(line["points"])) == (text, len(text))
        assert iou([line["box"]], [box]) > 0.4  # SVHN's boxes are looser than the ink.
    assert len(list(tmp_path.glob("out/*.png"))) == 4


def test_the_bundled_reader_is_small_and_is_what_its_config_trains():
    files = (ROOT / "cond_attention" / "bundled" / "house-numbers").iterdir()
    assert 0 < sum(file.stat().st_size for file in files) <= 5e6
    ours = flatten(cond_attention.load("house-numbers").config)
    wanted = flatten(cond_attention.get_config("house_numbers"))
    fitted = {"model.temperature", "data.split_by", "data.direction"}  # A run settles these.
    assert {key for key in wanted if ours[key] != wanted[key]} == fitted


@pytest.mark.slow
def test_the_bundled_reader_reaches_its_target_on_the_svhn_subset():
    scores = cond_attention.load("house-numbers").evaluate(shared("svhn"))
    assert scores["sequence_accuracy"] > 0.85


def test_large_photos_are_held_one_at_a_time_and_read_alike(monkeypatch):
    model, alive, most = cond_attention.load("house-numbers").predictor, weakref.WeakSet(), []
    photo = Image.open(ROOT / "docs" / "number.png").convert("RGB")

    class Photo(Image.Image):
        __hash__ = object.__hash__

    def photos():
        for _ in range(6):
            (copy := photo.copy()).__class__ = Photo
            alive.add(copy)
            most.append(len(alive))
            yield copy

    monkeypatch.setattr(
        "cond_attention.reading.locating.photos._MAX_BATCH_PIXELS", photo.width * photo.height
    )
    assert [model.answer(x).text for x in model.run(photos(), pad_to=6)] == ["2741"] * 6
    assert max(most) <= 2
