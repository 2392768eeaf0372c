"""The "Over time" mode on imported files."""

import io
import os
import subprocess
from base64 import b64decode

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image
from playwright.sync_api import expect

from support.browser import PHONE, open_tab
from support.command import THERMART_COMMAND
from support.results import SHAPE, make_result
from thermart.storage.inspection_directory import InspectionDirectory
from thermart.utils.files import compute_sha256
from thermart.web.playback import PlaybackData
from thermart.web.server import serve_review_page

FRAME_COUNT = 30
TIMES = np.arange(FRAME_COUNT)
PATTERN = np.linspace(0.5, 1, SHAPE[1]) * np.ones(SHAPE)
RISES = {
    "step": np.interp(TIMES, [0, 4, 14, 29], [0, 0, 3, 1]),
    "cooling": 3 * np.exp(-TIMES / 10),
    "none": np.zeros(FRAME_COUNT),
}


def save_imported_result(directory, frames):
    path = directory / "frames.npz"
    np.savez(path, frames=frames.astype(np.float32), times=TIMES, unit="kelvin")
    source = {"path": str(path), "sha256": compute_sha256(path), "options": {}}
    summary_input = replace(make_result().summary.input, frames=FRAME_COUNT)
    make_result(input=summary_input, inspection=None, settings={"source": source}).save(
        directory / "result"
    )
    return directory / "result"


def get_legend(page, title):
    legend = page.locator(".scale", has_text=title)
    expect(legend).to_be_visible()
    return [float(text) for text in legend.locator("span:not(.title)").all_inner_texts()]


@pytest.mark.parametrize(
    ("kind", "title", "expected_limits", "recorded_limits"),
    [
        ("step", "Rise (K)", (1.5, 3), (22, 24)),
        ("cooling", "Above the last frame (K)", (1.4, 2.8), (22, 24)),
        ("none", "Temperature (°C)", (20.5, 21), (20.5, 21)),
    ],
)
def test_playback_opens_on_a_frame_with_contrast_and_shows_recorded_values(
    browser, tmp_path, kind, title, expected_limits, recorded_limits
):
    directory = save_imported_result(tmp_path, 293.15 + PATTERN * (1 + RISES[kind][:, None, None]))
    with serve_review_page(directory) as server, open_tab(browser, server.url, PHONE) as page:
        page.get_by_role("button", name="Over time").click()
        assert get_legend(page, title) == pytest.approx(expected_limits, abs=0.06)
        encoded = page.locator("img.layer").nth(1).get_attribute("src").partition(",")[2]
        assert np.asarray(Image.open(io.BytesIO(b64decode(encoded))).convert("L")).std() > 40
        page.screenshot(path=tmp_path / "playback.png")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        page.get_by_role("button", name="As recorded").click()
        assert get_legend(page, "Temperature (°C)") == pytest.approx(recorded_limits, abs=0.06)


def test_playback_finds_a_source_whose_name_is_not_utf8(tmp_path):
    path, directory = tmp_path / os.fsdecode(b"piet\xe0.npz"), tmp_path / "result"
    frames = (293.15 + PATTERN * RISES["step"][:, None, None]).astype(np.float32)
    np.savez(path, frames=frames, times=TIMES, unit="kelvin")
    subprocess.run([*THERMART_COMMAND, "analyze", path, "--out", directory], check=True)
    playback = PlaybackData.load_recording(directory, InspectionDirectory(directory).read_summary())
    np.testing.assert_array_equal(playback.frames, frames)
