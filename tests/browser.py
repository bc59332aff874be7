"""Opens the package's pages in headless Chromium."""

import contextlib
import shutil

import pytest

CHROMIUM = shutil.which("chromium")
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")


@contextlib.contextmanager
def opened(url, ready="label:visible", **options):
    """Fails if the page asks another host, shows a dialog or throws."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic"]
        flags += ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=flags)
        page, events, asked = browser.new_page(**options), [], []
        for event in ("dialog", "pageerror", "requestfailed"):
            page.on(event, lambda what: events.append(what))
        page.on("request", lambda request: asked.append(request.url))
        page.on("filechooser", lambda _: None)  # Only then does the browser hand them over.
        page.goto(url)
        page.locator(ready).wait_for(timeout=120_000)
        yield page
        assert not events
        assert all(address.startswith((url, "data:")) for address in asked)
