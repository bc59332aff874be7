"""`serve`, through HTTP and in a real browser."""

import concurrent.futures
import contextlib
import http.client
import io
import json
import re
import shutil
import socket
import urllib.parse

import pytest
import requests
from browser import needs_chromium, opened
from helpers import ROOT, serving
from PIL import Image

pytestmark = pytest.mark.slow
NUMBER = ROOT / "docs" / "number.png"
HOSTILE = "../<img src=x onerror=alert(1)>'$(id)&amp; 京.png"


@pytest.fixture(scope="module")
def url():
    with serving("house-numbers", "--allow-host=proxy.test") as url:
        yield url


def post(url, content=None, name="number.png", files=(), **fields):
    files = {"image": (name, NUMBER.read_bytes() if content is None else content), **dict(files)}
    response = requests.post(f"{url}predict", fields, files=files, timeout=60)
    return response.status_code, response.json()


def test_it_answers_as_predict_does(url, cli, monkeypatch):
    monkeypatch.chdir(NUMBER.parent)
    flags = "--top=3", r"--pattern=\d{3}", "--min-confidence=0.5"
    wanted = [
        json.loads(cli("predict", "house-numbers", "number.png", "--json", *x)[1])
        for x in ((), flags)
    ]
    assert post(url, pattern="") == (200, wanted[0])
    assert post(url, top=3, pattern=r"\d{3}", min_confidence=0.5) == (200, wanted[1])
    assert post(url, name=HOSTILE)[1]["file"] == HOSTILE
    assert post(url, lexicon="27\r\n2747")[1]["text"] == "2747"
    assert post(url, files={"lexicon": io.BytesIO("2747".encode("utf-16"))})[1]["text"] == "2747"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"content": b""}, "is empty or not an image"),
        ({"content": NUMBER.read_bytes()[:300]}, "truncated"),
        ({"name": None, "content": str(NUMBER)}, "Send one file"),
        ({"top": "many"}, "give a whole number"),
        ({"top": 0}, "from 1 to 100"),
        ({"diverse": "perhaps"}, "true or false"),
        ({"prefix": "a"}, "for captioners"),
        ({"pattern": "["}, "not a regular expression"),
        ({"patern": "1"}, "did you mean 'pattern'"),
    ],
    ids=range(9),
)
def test_a_bad_request_gets_400_and_its_cause(url, given, message):
    status, answer = post(url, **given)
    assert (status, message in answer["error"]) == (400, True)


def test_no_file_of_the_machine_is_opened_or_served(url, tmp_path):
    (tmp_path / "list.txt").write_text("2741")
    assert "can give no entry" in post(url, lexicon=str(tmp_path / "list.txt"))[1]["error"]
    for path in ("server.py", "page/../server.py", f"file={NUMBER}", "%2e%2e/setup.py"):
        assert requests.get(url + path, timeout=60).status_code == 404


@pytest.mark.parametrize("stated", [True, False])
def test_a_large_upload_gets_413_before_it_ends(url, stated):
    address = urllib.parse.urlsplit(url)
    with contextlib.closing(http.client.HTTPConnection(address.netloc, timeout=60)) as connection:
        connection.putrequest("POST", "/predict")
        connection.putheader("Content-Type", "multipart/form-data; boundary=x")
        connection.putheader(
            *("Content-Length", 10**10) if stated else ("Transfer-Encoding", "chunked")
        )
        connection.endheaders()
        head = b'--x\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n'
        for chunk in [] if stated else [head, bytes(32_000_000)]:
            connection.send(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        response = connection.getresponse()
        assert (response.status, "32 MB" in json.load(response)["error"]) == (413, True)
    assert post(url)[0] == 200


def test_each_of_eight_clients_gets_its_own_answers(url):
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        found = pool.map(lambda n: post(url, name=f"{n}", pattern=f"{n}")[1], range(48))
        assert [(x["file"], x["text"]) for x in found] == [(f"{n}", f"{n}") for n in range(48)]


def test_a_port_that_is_taken_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, _, err = cli("serve", "house-numbers", f"--port={taken.getsockname()[1]}")
    assert (status, "change --port" in err) == (2, True)


def given(event, content):
    """A script that drops or pastes a file."""
    kind = "DragEvent" if event == "drop" else "ClipboardEvent"
    return f"""() => {{
        const data = new DataTransfer();
        data.items.add(new File([new Uint8Array({list(content)})], {json.dumps(HOSTILE)}));
        const options = {{dataTransfer: data, clipboardData: data}};
        document.dispatchEvent(new {kind}("{event}", options));
    }}"""


@needs_chromium
def test_the_page_by_keyboard_at_a_phones_width(url):
    from playwright.sync_api import expect

    with opened(url, viewport={"width": 320, "height": 640}) as page:
        page.keyboard.press("Tab")
        with page.expect_file_chooser() as chooser:
            page.keyboard.press("Enter")
        chooser.value.set_files(
            {"name": HOSTILE, "mimeType": "image/png", "buffer": NUMBER.read_bytes()}
        )
        expect(page.locator("#text")).to_have_text("2741")
        expect(page.locator("#alternatives li")).to_have_count(3)
        expect(page.locator("#box")).to_contain_text("Box")
        picture, sources = page.locator("#picture"), set()
        for _ in range(3):
            page.keyboard.press("Tab")
        for character in "2741":
            page.keyboard.press("Tab")
            expect(picture).to_have_attribute("alt", f"Attention for {character}")
            sources.add(picture.get_attribute("src"))
        assert len(sources) == 4
        page.get_by_label("Pattern").press_sequentially("1..\n")
        expect(page.locator("#text")).to_have_text(re.compile("^1..$"))
        page.locator("#text [role=button]").first.hover()
        expect(picture).to_have_attribute("alt", "Attention for 1")

        page.evaluate(given("drop", b"no image"))
        expect(page.get_by_role("status")).to_contain_text("<img src=x onerror=alert(1)>")
        assert page.evaluate("document.documentElement.scrollWidth") <= 320
        page.evaluate(given("paste", NUMBER.read_bytes()))
        expect(picture).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 320

        page.get_by_text("Take a photo").click()
        page.wait_for_function("() => document.querySelector('video').videoWidth")
        page.get_by_text("Shoot").click()
        expect(picture).to_have_attribute("alt", "photo.jpg")


@needs_chromium
def test_a_captioners_page_has_a_prefix():
    from playwright.sync_api import expect

    with serving(ROOT / "tests/stored/v1/conditional_export") as url, opened(url) as page:
        expect(page.get_by_label("Pattern")).to_be_hidden()
        page.get_by_label("Start the caption with").fill("two")
        page.evaluate(given("drop", NUMBER.read_bytes()))
        expect(page.locator("#text")).to_have_text(re.compile("^two "), timeout=60_000)
        page.locator("#text [role=button]").first.hover()
        expect(page.locator("#picture")).to_have_attribute("alt", "Attention for two")
        assert page.locator("#text").bounding_box()["y"] < 200
        expect(page.locator("#status")).to_contain_text("after your words")
        page.get_by_label("Start the caption with").fill("zebra")
        page.get_by_text("Apply").click()
        expect(page.locator("#warnings")).to_contain_text("does not know 'zebra'")


@needs_chromium
def test_the_webcam_is_off_after_a_cancel_a_double_click_or_a_file(url):
    record = """() => {
        const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
        window.tracks = [];
        navigator.mediaDevices.getUserMedia = async (wanted) => {
            const stream = await open(wanted);
            tracks.push(...stream.getTracks());
            return stream;
        };
    }"""
    with opened(url) as page:
        page.evaluate(record)
        for count, end in enumerate(
            [
                page.get_by_text("Cancel").click,
                lambda: page.keyboard.press("Escape"),
                lambda: page.evaluate(given("drop", NUMBER.read_bytes())),
                page.get_by_text("Shoot").dblclick,
            ],
            start=1,
        ):
            page.get_by_text("Take a photo").dblclick()
            page.wait_for_function("() => document.querySelector('video').videoWidth")
            end()
            assert page.evaluate("tracks.map((x) => x.readyState)") == ["ended"] * count


@needs_chromium
def test_the_page_outlasts_a_changed_file_and_says_when_nothing_fits(url, tmp_path):
    from playwright.sync_api import expect

    with opened(url) as page:
        expect(page.get_by_label("Pattern")).to_have_attribute("placeholder", "[0-9]{3,5}")
        page.locator("#file").set_input_files(file := shutil.copy(NUMBER, tmp_path))
        expect(page.locator("#text")).to_have_text("2741")
        Image.new("RGB", (9, 9)).save(file)
        page.get_by_label("Pattern").press_sequentially("88888\n")
        expect(page.locator("#warnings")).to_contain_text("the model reads “2741”")
        expect(page.locator("#status")).to_have_text("Confidence under 0.0001%")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9", "Origin": "http://localhost:9"}, 200),
        ({"Host": "[::1]:9"}, 200),
        ({"Host": "proxy.test", "Origin": "https://proxy.test"}, 200),
        ({"Origin": "https://proxy.test"}, 200),
        ({"Host": "rebound.test", "Origin": "http://rebound.test"}, 403),
        ({"Host": "127.0.0.1.rebound.test"}, 403),
        ({"Host": "192.0.2.1"}, 403),
        ({"Origin": "https://other.test"}, 403),
        ({"Origin": "http://127.0.0.1:9"}, 403),
        ({"Origin": "null"}, 403),
    ],
    ids=str,
)
def test_only_its_own_names_and_pages_are_answered(url, headers, status):
    files = {"image": NUMBER.read_bytes()}
    response = requests.post(f"{url}predict", files=files, headers=headers, timeout=60)
    assert (response.status_code, "error" in response.json()) == (status, status == 403)


def test_every_page_is_answered_and_warnings_reach_the_client(url):
    number = Image.open(NUMBER)
    number.save(file := io.BytesIO(), "TIFF", save_all=True, append_images=[number])
    assert [(x["page"], x["text"]) for x in post(url, file.getvalue())[1]["pages"]] == [
        (1, "2741"),
        (2, "2741"),
    ]
    Image.new("RGBA", (9, 9)).save(file := io.BytesIO(), "PNG")
    for _ in range(2):
        assert "transparent" in post(url, file.getvalue())[1]["warnings"][0]
