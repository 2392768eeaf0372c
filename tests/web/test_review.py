"""`thermart report --web` on an imported file, and the printed report."""

import re
import shutil
import subprocess
from base64 import b64decode

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image
from playwright.sync_api import expect

from support.browser import click_image, open_tab
from support.command import run_thermart
from support.peers import require_dependency
from support.results import make_result
from support.site import serve_page
from thermart import Result
from thermart.imaging.photographs import decode_photo
from thermart.web.server import serve_review_page
from thermart_hardware.virtual.scene.panel import build_demo_panel
from thermart_hardware.virtual.simulate import record_panel


def focus_with_tab(page, control):
    for _ in range(60):
        page.keyboard.press("Tab")
        if control.evaluate("element => element === document.activeElement"):
            return
    pytest.fail("the keyboard cannot reach it")


def test_an_imported_file_is_named_and_reviewed_by_keyboard(browser, tmp_path):
    recording = record_panel(
        np.random.default_rng(0), build_demo_panel((48, 64)), heat_s=40, cool_s=40
    )
    source, output_directory = tmp_path / "=1+1.npz", tmp_path / "out"
    np.savez(source, frames=recording.frames, times=recording.times_s, unit="kelvin")
    assert (
        run_thermart("analyze", source, "--out", output_directory, "--method", "pct").returncode
        == 0
    )
    with serve_page(tmp_path, "report", output_directory) as url, open_tab(browser, url) as page:
        keyboard, image_view = page.keyboard, page.get_by_role("application")
        expect(page.get_by_role("heading", level=1)).to_contain_text("=1+1")
        focus_with_tab(page, image_view)
        keyboard.press("Enter")
        expect(page.get_by_role("img", name="Rise over time")).to_be_visible()
        focus_with_tab(page, page.get_by_role("button", name="Draw a finding"))
        keyboard.press("Enter")
        for key in ["Enter", *["ArrowRight"] * 5, "Enter", *["ArrowDown"] * 5, "Enter"]:
            keyboard.press(key)
        focus_with_tab(page, page.get_by_role("button", name="Finish the outline"))
        keyboard.press("Enter")
        expect(page.get_by_role("listitem", name="Finding D1")).to_contain_text("15 px")
        page.screenshot(path=tmp_path / "imported.png", full_page=True)
        for label, text in {"Object": "Predella", "Width of the view": "640"}.items():
            focus_with_tab(page, page.get_by_label(label))
            keyboard.type(text)
        focus_with_tab(page, page.get_by_role("button", name="Issue the report"))
        keyboard.press("Enter")
        expect(page.get_by_role("link", name="Open report 2")).to_be_visible()
    assert "<h1>Predella</h1>" in (output_directory / "report.html").read_text()
    assert "1,536 mm²" in (output_directory / "report.html").read_text()

    np.savez(source, frames=recording.frames + 1)
    with serve_review_page(output_directory) as server, open_tab(browser, server.url) as page:
        page.get_by_role("application").click()
        expect(page.get_by_text("has changed since it was analysed")).to_be_visible()


def test_naming_the_operator_does_not_pin_the_scale_against_a_new_analysis(browser, tmp_path):
    make_result().save(tmp_path)
    with serve_review_page(tmp_path) as server, open_tab(browser, server.url) as page:
        page.get_by_label("Operator").fill("Operator B")
        page.get_by_role("button", name="Issue the report").click()
        expect(page.get_by_role("link", name="Open report 2")).to_be_visible()
    report = make_result(input=replace(make_result().summary.input, pitch_mm=3.0)).save(tmp_path)
    assert "Operator B" in report.read_text()
    assert "900 mm²" in report.read_text()


def test_each_map_of_a_method_is_named_for_what_it_shows(browser, tmp_path):
    result = make_result()
    names = ("pct_standardized", "ppt", "ppt_amplitude", "tsr", "tsr_second")
    maps = {**result.maps, **dict.fromkeys(names, result.maps["pct"])}
    Result(result.summary, maps, result.photo).save(tmp_path)
    with serve_review_page(tmp_path) as server, open_tab(browser, server.url) as page:
        page.get_by_role("button", name="Components").click()
        expected_labels = [
            "PCT",
            "standardised",
            "phase",
            "amplitude",
            "first",
            "second derivative",
        ]
        expect(page.get_by_label("Method").locator("option")).to_contain_text(expected_labels)


def test_a_photograph_aligned_afterwards_goes_into_the_next_report(browser, tmp_path):
    make_result().save(tmp_path)
    recorded = (tmp_path / "photo.jpg").read_bytes()
    Image.new("RGB", (300, 400), (0, 0, 200)).save(tmp_path / "blue.tif")
    with serve_review_page(tmp_path) as server, open_tab(browser, server.url) as page:
        page.locator("[type=file]").set_input_files(tmp_path / "blue.tif")
        for corner in [(0.2, 0.2), (0.8, 0.2), (0.8, 0.8), (0.2, 0.8)]:
            for name in ("Photograph", "Infrared view"):
                click_image(page.get_by_role("application", name=name), *corner)
        page.get_by_role("button", name="Use this photograph").click()
        page.get_by_role("button", name="Issue the report").click()
        expect(page.get_by_role("link", name="Open report 2")).to_be_visible()
    encoded_photo = re.search(r'image/jpeg;base64,([^"]*)', (tmp_path / "report.html").read_text())[
        1
    ]
    assert np.allclose(decode_photo(b64decode(encoded_photo))[600, 800], (0, 0, 200), atol=3)
    assert (tmp_path / "photo.jpg").read_bytes() == recorded


@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_every_printed_page_says_simulated_and_no_finding_is_cut(browser, tmp_path, paper):
    require_dependency(shutil.which("pdftotext"), "pdftotext")
    squares = [(top, left, 3) for top in range(2, 50, 8) for left in range(2, 78, 8)]
    report = make_result(squares).save(tmp_path)
    with open_tab(browser, report.as_uri()) as page:
        page.pdf(path=tmp_path / "report.pdf", format=paper)
    command = ["pdftotext", "-layout", tmp_path / "report.pdf", "-"]
    *pages, _ = subprocess.check_output(command, text=True).split("\f")
    assert 3 <= len(pages) <= 6
    for number, text in enumerate(pages, 1):
        assert "SIMULATED" in text
        assert f"Page {number} of {len(pages)}" in text
    assert "".join(pages).count("Not reviewed") == len(squares)
    assert "ab" * 32 in pages[-1]
    assert "Signature" in pages[-1]
