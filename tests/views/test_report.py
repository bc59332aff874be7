"""The report in a real browser, where there is one."""

import html.parser
import json
import os
import shutil

import pytest
from helpers import TINY_CAPTIONS, configured

import cond_attention
from cond_attention.captioning.scorer import CaptionerScorer
from cond_attention.reading.scorer import ReaderScorer
from cond_attention.report.page import marked_html

pytestmark = [pytest.mark.usefixtures("without_meteor"), pytest.mark.slow]
CHROMIUM = shutil.which("chromium")
HOSTILE = "<img src=x onerror=alert(1)>'</figure><script>alert(2)</script> $title &amp;"
FILE = "<svg onload=alert(3)>\"'&.png"


@pytest.fixture(scope="module")
def reports(folder, workdir, scenes, tmp_path_factory, without_meteor):
    from cond_attention.cli import main

    root = tmp_path_factory.mktemp("reports")
    (root / "<b>data").mkdir()
    shutil.copy(folder / "0.png", root / "<b>data" / FILE)
    quoted = FILE.replace('"', '""')
    (root / "<b>data" / "labels.csv").write_text(f'file,text,split\n"{quoted}",{HOSTILE},test\n')
    settings = TINY_CAPTIONS | {"data.path": scenes, "train.steps": 2}
    cond_attention.train(configured("coco_hybrid:small", settings), root / "<i>run")
    stored = json.loads((config := root / "<i>run" / "config.json").read_text())
    config.write_text(json.dumps(stored | {"vocabulary_checksum": None}))
    # A model says what its vocabulary holds, and that file may come from anyone.
    words = root / "<i>run" / "vocabulary.json"
    words.write_text(words.read_text().replace('", "', '<script>alert(4)</script>", "'))
    for name, model in (("reader", workdir), ("captioner", root / "<i>run")):
        assert (
            main(["report", str(model), f"--data={root}/<b>data", f"--out={root}/{name}.html"]) == 0
        )
    return root


@pytest.mark.parametrize("name", ["reader", "captioner"])
def test_hostile_text_stays_text_and_nothing_is_loaded(reports, name):
    tags, texts = [], []
    parser = html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed((reports / f"{name}.html").read_text("utf-8"))
    assert (HOSTILE in "".join(texts).replace("␣", " "), FILE in texts) == (True, True)
    assert not {tag for tag, _ in tags} & {"script", "svg", "b", "i"}
    links = [value for _, found in tags for key, value in found.items() if key in ("src", "href")]
    assert links and all(link.startswith(("data:image/", "#")) for link in links)


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
@pytest.mark.parametrize("name", ["reader", "captioner"])
def test_the_pointer_and_the_keyboard_light_up_a_map(reports, name, monkeypatch):
    from playwright.sync_api import sync_playwright

    monkeypatch.setenv("PATH", os.defpath)  # Debian's launcher is a shell script.
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-quic"]
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=offline)
        page, events = browser.new_page(offline=True), []
        for event in ("dialog", "pageerror", "requestfailed"):
            page.on(event, lambda what: events.append(what))
        page.goto((reports / f"{name}.html").as_uri())
        shown, first = page.locator("img.map:visible"), page.locator("img.map").first
        assert shown.count() == 0
        for _ in range(page.locator("a").count() + 1):
            page.keyboard.press("Tab")
        assert (shown.count(), first.is_visible()) == (1, True)
        assert first.bounding_box() == page.locator("figure > img").first.bounding_box()
        page.keyboard.press("Shift+Tab")
        assert shown.count() == 0
        page.locator("button").last.hover()
        assert (shown.count(), page.locator("img.map").last.is_visible()) == (1, True)
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
        assert not events


@pytest.mark.parametrize(
    ("text", "label", "wanted"),
    [
        ("MSH 861", "MSH861", ("MSH<mark>␣</mark>861", "MSH861")),
        ("O<1", "0<1", ("<mark>O</mark>&lt;1", "<mark>0</mark>&lt;1")),
        ("ab", "a\u200eb", ("ab", "a<mark>[U+200E]</mark>b")),
    ],
)
def test_a_mistake_shows_where_it_differs(text, label, wanted):
    assert tuple(map(marked_html, ReaderScorer().differences(text, [], [label]))) == wanted


def test_a_caption_s_words_that_no_reference_has_are_marked():
    found, _ = CaptionerScorer().differences(
        "a man's cat", ["a", "man", "'s", "cat"], ["A woman's cat."]
    )
    assert marked_html(found) == "a <mark>man</mark>&#x27;s cat"


def test_the_report_shows_both_texts_and_explains_its_scores(reports):
    page = (reports / "reader.html").read_text("utf-8")
    assert all(x in page for x in ("<dt>Model</dt>", "<dt>Label</dt>", "<mark>", "Lower is better"))
