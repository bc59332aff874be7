"""Reading whole images with the bundled `text`, and tuning it on them."""

import csv
import json

import numpy as np
import pytest
from browser import needs_chromium, opened
from helpers import configured, serving, written
from PIL import Image, ImageDraw

import cond_attention
from cond_attention.data.fonts import font
from cond_attention.storage.models import read_model

pytestmark = pytest.mark.slow
INVOICE = {
    "Harbour Bakery": (30, 20),
    "Date: 2031-04-17": (30, 70),
    "Rye bread": (30, 120),
    "3.40": (380, 120),
    "Apple cake": (30, 150),
    "12.75": (368, 150),
    "Pay to NL91 ABNA 0417 1643 00": (30, 200),
}
TEXT = "\n".join(["Harbour Bakery", "Date: 2031-04-17", "Rye bread 3.40", "Apple cake 12.75"])
TEXT += "\nPay to NL91 ABNA 0417 1643 00"


def page(texts=INVOICE, scale=1, size=(480, 250), height=20):
    """Returns an image, and the left, top, right and bottom of each of its texts."""
    image = Image.new("RGB", (size[0] * scale, size[1] * scale), "white")
    draw = ImageDraw.Draw(image)
    draw.font = font("DejaVuSans", height * scale)
    edges = []
    for text, (x, y) in texts.items():
        draw.text((x * scale, y * scale), text, "black")
        edges.append(draw.textbbox((x * scale, y * scale), text))
    return image, np.array(edges)


@pytest.mark.parametrize("scale", [1, 7])
def test_every_text_is_a_region_in_reading_order(text_model, scale):
    image, edges = page(scale=scale)
    [found] = text_model.predict(image)
    assert (found.text, [x.text for x in found.regions]) == (TEXT, list(INVOICE))
    boxes = np.array([x.box for x in found.regions])
    boxes[:, 2:] += boxes[:, :2]
    np.testing.assert_allclose(boxes, edges, atol=6 * scale)
    assert found.confidence == pytest.approx(np.prod([x.confidence for x in found.regions]), 1e-3)
    assert all(len(maps) == len(TEXT) for maps in found.attention.values())


@pytest.mark.parametrize("angle", [8, 90, 180, 270])
def test_a_turned_page_is_read_in_the_same_order(text_model, angle):
    image = page()[0].rotate(angle, Image.Resampling.BICUBIC, expand=True, fillcolor="white")
    assert text_model.predict(image)[0].text == TEXT


def test_a_line_of_more_than_100_characters_is_read_in_pieces(text_model):
    line = "Passengers who travel with heavy luggage should use the lift at the north end of the "
    line += "platform and keep their tickets until they have left the station"
    image, _ = page({line: (10, 40)}, size=(1400, 100), height=16)
    assert text_model.predict(image)[0].text == line


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({"pattern": r"\d{4}-\d\d-\d\d"}, ["2031-04-17"]),
        ({"pattern": r"\d+\.\d\d"}, ["3.40", "12.75"]),
        ({"pattern": r"[A-Z]{2}\d\d[A-Z]{4}\d{10}"}, ["NL91ABNA0417164300"]),
        ({"lexicon": ["apple cake", "cheesecake"]}, ["apple cake"]),
    ],
)
def test_a_constraint_keeps_only_what_fits_it(text_model, options, wanted):
    [found] = text_model.predict(page()[0], **options)
    assert ([x.text for x in found.regions], found.accepted) == (wanted, True)


def test_a_page_on_which_nothing_fits_is_rejected(text_model):
    [found] = text_model.predict(page()[0], pattern=r"\w+@\w+\.org")
    assert (found.text, found.accepted, found.unconstrained.text) == ("", False, TEXT)


def test_a_column_of_single_digits_is_read(text_model):
    rows = [("Rye bread", (60, 60 + 45 * digit), str(digit)) for digit in range(10)]
    texts = {f"{name} no. {digit}0": place for name, place, digit in rows}
    texts |= {digit: (500, place[1]) for _, place, digit in rows}
    [found] = text_model.predict(page(texts, size=(850, 1100), height=22)[0])
    assert found.text.splitlines() == [f"Rye bread no. {x}0 {x}" for x in range(10)]


def test_an_image_without_text_is_drawn_like_any_other(cli, tmp_path):
    Image.new("RGB", (480, 250), "white").save(tmp_path / "a.png")
    page()[0].save(tmp_path / "b.png")
    for folder, *flags in (["plain"], ["rejected", r"--pattern=\w+@\w+"]):
        images = tmp_path / "a.png", tmp_path / "b.png"
        _, _, err = cli("predict", "text", *images, f"--attention={tmp_path / folder}", *flags)
        assert (len(list((tmp_path / folder).iterdir())), "no attention" in err) == (2, False)


def test_each_alternative_changes_one_region(text_model):
    [found] = text_model.predict(page()[0], top=3)
    assert len(found.alternatives) == 2
    for other in found.alternatives:
        assert (
            sum(a != b for a, b in zip(*map(str.splitlines, (other.text, TEXT)), strict=True)) == 1
        )
        assert other.confidence <= found.confidence


def test_the_command_reads_each_page_of_a_pdf_file_and_draws_its_regions(cli, tmp_path):
    page(scale=2)[0].save(tmp_path / "a.pdf", append_images=[written("Thanks")], resolution=150)
    status, out, _ = cli("predict", "text", tmp_path / "a.pdf", "--json", f"--attention={tmp_path}")
    first, second = map(json.loads, out.splitlines())
    assert (status, first["text"], second["text"], second["page"]) == (0, TEXT, "Thanks", 2)
    assert list(first["regions"][0]) == ["text", "confidence", "box", "corners", "tokens"]
    assert Image.open(first["picture"]).height > 250


@needs_chromium
def test_the_page_shows_each_region_s_attention(tmp_path):
    from playwright.sync_api import expect

    page()[0].save(tmp_path / "a.png")
    with serving("text") as url, opened(url) as tab:
        tab.locator("input[type=file]").first.set_input_files(tmp_path / "a.png")
        parts = tab.locator("#text [role=button]")
        expect(parts).to_have_text(list(INVOICE), timeout=120_000)
        parts.nth(2).hover()
        expect(tab.get_by_alt_text("Attention for Rye bread")).to_be_visible()


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    rows = [["file", "text", "split", "left", "top", "width", "height"]]
    for number, split in enumerate(["train"] * 4 + ["validation", "test"]):
        texts = {f"Room {number + 23}": (20, 20 + number), "Exit": (150, 90), "Lift": (20, 150)}
        image, edges = page(texts, size=(240, 200))
        image.save(folder / f"{number}.png")
        for text, (left, top, right, bottom) in zip(texts, edges, strict=True):
            rows.append([f"{number}.png", text, split, left, top, right - left, bottom - top])
    rows[-1][1] = "Left"  # One of the test image's four words is now wrong.
    with open(folder / "labels.csv", "w", newline="") as file:
        csv.writer(file).writerows(rows)
    return folder


def test_eval_scores_words_and_regions(labelled, cli, tmp_path):
    status, out, _ = cli("eval", "text", f"--data={labelled}", "--json")
    scores = json.loads(out)
    assert (status, scores["word_f1"], scores["detection_f1"]) == (0, 0.75, 1)
    report = tmp_path / "report.html"
    assert cli("report", "text", f"--data={labelled}", f"--out={report}")[0] == 0
    assert "Room 28" in report.read_text()


def test_photo_reader_tunes_both_parts_of_text(labelled, tmp_path):
    settings = {"data.path": labelled, "train.steps": 4, "train.batch_size": 4}
    settings |= {"locator.height": 128, "locator.width": 128, "locator.share": 0.5}
    model = cond_attention.train(configured("photo_reader", settings), tmp_path)
    (_, before), (_, after) = read_model("text"), read_model(tmp_path)
    for name in ("params/locator/classifier/kernel", "params/classifier/kernel"):
        assert 0 < np.abs(after[name] - before[name]).max() < 0.05
    assert model.predict(labelled / "5.png")[0].text == "Room 28\nExit\nLift"
