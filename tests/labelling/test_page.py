"""The page of `label`, in headless Chromium."""

import contextlib
import csv
import re

import pytest
from browser import needs_chromium, opened
from helpers import ROOT, listening, written
from PIL import Image

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = [pytest.mark.slow, needs_chromium]
HOSTILE = "<img src=x onerror=alert(1)>"


@contextlib.contextmanager
def labelling(folder, *flags, **options):
    flags = *flags, "--tune-every=0", f"--workdir={folder / '.tuned'}"
    with listening("label", folder, *flags) as (url, _), opened(url, "#work", **options) as page:
        yield page


def rows(folder):
    with open(folder / "labels.csv", newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def press(page, key):
    """Presses a key that leads to another image, and returns the name of the one that it left."""
    name = page.locator("#name").text_content()
    page.keyboard.press(key)
    expect(page.locator("#name")).not_to_have_text(name, timeout=60_000)
    return name.removesuffix(" (labelled)")


def test_crops_by_keyboard_at_a_phone_s_width(tmp_path):
    for word in ("River", "Garden", "Bridge", "Market", "Museum", "Station", "Harbour"):
        written(word).save(tmp_path / f"{word}.png")
    with labelling(tmp_path, viewport={"width": 320, "height": 640}) as page:
        field = page.get_by_label("Label")
        accepted = press(page, "Enter")
        page.keyboard.type("=1+1")
        formula = press(page, "Enter")
        empty = press(page, "Shift+Enter")
        skipped = press(page, "PageDown")
        page.keyboard.press("ArrowDown")
        alternative = field.input_value()
        other = press(page, "Enter")
        press(page, "PageUp")
        expect(field).to_have_value(alternative)
        press(page, "Enter")
        assert skipped not in [row["file"] for row in rows(tmp_path)]  # A reload offers it again.

        page.keyboard.insert_text("שלום 12")
        assert field.evaluate("(field) => getComputedStyle(field).direction") == "rtl"
        page.reload()
        expect(field).to_have_value("שלום 12")
        hebrew = press(page, "Enter")
        page.keyboard.type(HOSTILE)
        hostile = press(page, "Enter")
        press(page, "PageUp")
        expect(page.locator(".alternatives")).to_contain_text(HOSTILE)

        page.locator(".tokens span").first.hover()
        expect(page.locator("#picture canvas")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 320
    wanted = {accepted: accepted[:-4], formula: " =1+1", empty: "", other: alternative}
    wanted |= {hebrew: "שלום 12", hostile: HOSTILE}
    assert {row["file"]: row["text"] for row in rows(tmp_path)} == wanted
    assert alternative != other[:-4]


def test_regions_are_proposed_moved_added_and_deleted(tmp_path):
    photo = Image.new("RGB", (500, 400), "ivory")
    for index, word in enumerate(("River", "Garden", "Bridge")):
        photo.paste(written(word), (40, 40 + 100 * index))
    photo.save(tmp_path / "a.png")
    with labelling(tmp_path) as page:
        fields = page.get_by_label("Label")
        assert [x.input_value() for x in fields.all()] == ["River", "Garden", "Bridge"]
        picture = page.locator("#picture").bounding_box()

        def drag(start, end):
            for action, (x, y) in ((page.mouse.down, start), (page.mouse.up, end)):
                scale = picture["width"] / 500
                page.mouse.move(picture["x"] + scale * x, picture["y"] + scale * y, steps=3)
                action()

        page.keyboard.press("Shift+Delete")
        drag((100, 260), (100, 60))  # The box of "Bridge" moves to "River", and is read again.
        expect(fields.nth(1)).to_have_value("River", timeout=60_000)
        drag((36, 236), (186, 286))
        expect(fields.nth(2)).to_have_value("Bridge", timeout=60_000)
        page.keyboard.type("Bridges")
        page.keyboard.press("Shift+Enter")
        expect(page.locator("#message")).to_contain_text("would delete all")
        press(page, "PageDown")
        press(page, "PageUp")
        press(page, "Control+Enter")
    found = {row["text"]: float(row["top"]) for row in rows(tmp_path)}
    assert found == pytest.approx({"Garden": 145, "River": 45, "Bridges": 236}, abs=7)


def test_a_slanted_region_is_proposed_as_predict_reads_it(tmp_path):
    lines = ["The museum opens at half past nine", "Tickets are sold at the north gate"]
    photo = Image.new("RGB", (800, 400), "ivory")
    for index, line in enumerate(lines):
        photo.paste(written(line, "DejaVuSans"), (60, 130 + 60 * index))
    photo.rotate(12, Image.Resampling.BICUBIC, fillcolor="ivory").save(tmp_path / "a.png")
    with labelling(tmp_path, "--regions") as page:
        assert [x.input_value() for x in page.get_by_label("Label").all()] == lines
        page.keyboard.press("Insert")
        expect(page.get_by_label("Label")).to_have_count(3)


def test_a_captioner_s_sentence_is_corrected(tmp_path):
    written("River").save(tmp_path / "a.png")
    with labelling(tmp_path, f"--model={ROOT / 'tests/stored/v1/conditional_export'}") as page:
        expect(page.get_by_label("Label")).to_have_value(re.compile(r"\w+"))
        page.keyboard.type('A sign, which says "River".')
        press(page, "Enter")
    assert rows(tmp_path) == [{"file": "a.png", "text": 'A sign, which says "River".'}]
