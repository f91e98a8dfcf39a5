"""Headless Chromium on a local file, with no way out to a network."""

import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
QUIET = [
    "--disable-background-networking",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
]


@contextmanager
def opened(path, **settings):
    """Fails at the end if the page logged an error or asked for anything but itself."""
    address, problems = Path(path).resolve().as_uri(), []
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET) as browser:
        page = browser.new_page(**settings)
        page.on("console", lambda message: message.type in ("error", "warning") and problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("dialog", problems.append)
        page.on("request", lambda request: request.url != address and problems.append(request.url))
        page.goto(address)
        yield page
    assert not problems, problems
