"""Chromium, driven by Playwright."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from support.peers import require_dependency

TIMEOUT_MS = 60_000
LAPTOP = {"viewport": {"width": 1366, "height": 768}}
TABLET = {"viewport": {"width": 820, "height": 1180}, "has_touch": True, "is_mobile": True}
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}

_OFFLINE_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def launch_chromium():
    executable = shutil.which("chromium")
    require_dependency(executable, "chromium")
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=_OFFLINE_FLAGS)


@contextmanager
def open_tab(browser, url, device=LAPTOP):
    """Open `url`. A script error, a dialog or a request outside `url` fails the test."""
    errors = []
    with browser.new_context(**device) as context:
        context.set_default_timeout(TIMEOUT_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
        page.on(
            "request",
            lambda request: request.url.startswith((url, "data:")) or errors.append(request),
        )
        page.goto(url)
        yield page
    assert not errors, errors


def click_image(image, x, y):
    """Click `image` at fractions of its width and height."""
    box = image.bounding_box()
    image.click(position={"x": x * box["width"], "y": y * box["height"]})
