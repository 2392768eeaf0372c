"""A complete inspection in the browser, against a real station. Screenshots go to `tmp_path`."""

import csv
import json

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from support.browser import TABLET, click_image, open_tab
from support.site import format_virtual_config, run_station, serve_page
from thermart.storage.inspection_directory import InspectionDirectory
from thermart_hardware.virtual.scene.panel import build_demo_panel

OBJECT = "Św. Łucja <script>alert(1)</script>"
CORNERS = [(0.05, 0.05), (0.95, 0.05), (0.95, 0.95), (0.05, 0.95)]
SKEWED_CORNERS = [(0.2, 0.15), (0.85, 0.22), (0.8, 0.85), (0.12, 0.78)]


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def write_skewed_photo(path):
    """Write the painting's photograph with perspective distortion, and return the original."""
    true_photo = build_demo_panel((96, 128)).photo
    size = np.float32(true_photo.shape[1::-1])
    matrix = cv2.getPerspectiveTransform(
        np.float32(CORNERS) * size, np.float32(SKEWED_CORNERS) * np.float32([800, 700])
    )
    cv2.imwrite(str(path), cv2.warpPerspective(true_photo, matrix, (800, 700))[..., ::-1])
    return true_photo


def fill_setup_form(page, directory):
    page.get_by_label("Object").fill(OBJECT)
    page.get_by_label("Inventory number").fill("../x")
    page.get_by_label("Operator").fill("=1+1")
    page.get_by_label("Plan").select_option("paper")
    view = page.get_by_label("Live infrared view")
    expect(page.get_by_text("Temperature (°C)")).to_be_visible()
    click_button(page, "Mark a region")
    click_image(view, 4 / 128, 4 / 96)
    click_image(view, 124 / 128, 92 / 96)
    click_button(page, "Measure the scale")
    click_image(view, 0.25, 0.5)
    click_image(view, 0.75, 0.5)
    page.get_by_label("Distance between the two points").fill("105")

    with page.expect_file_chooser() as chooser:
        click_button(page, "Add a photograph")
    chooser.value.set_files(directory / "skewed.png")
    for photo_point, view_point in zip(SKEWED_CORNERS, CORNERS, strict=True):
        click_image(page.get_by_role("application", name="Photograph"), *photo_point)
        click_image(page.get_by_role("application", name="Infrared view"), *view_point)
    expect(page.get_by_role("button", name="Use this photograph")).to_be_enabled()
    page.screenshot(path=directory / "1-align.png")
    click_button(page, "Use this photograph")
    click_button(page, "Save set-up")
    expect(page.get_by_text(f"Saved for the next inspection only: {OBJECT}")).to_be_visible()
    page.reload()
    expect(page.get_by_label("Object")).to_have_value(OBJECT)
    expect(page.get_by_role("button", name="Remove")).to_be_visible()
    page.screenshot(path=directory / "2-set-up.png")


def watch_run(page, directory):
    click_button(page, "Press the virtual button")
    expect(page.locator("header")).to_contain_text("Lamps on")
    expect(page.locator("main")).to_contain_text("limit 5 K", ignore_case=True)
    expect(page.get_by_role("button", name="Stop heating")).to_be_in_viewport()
    expect(page.get_by_label("Defect map so far").locator("polygon")).not_to_have_count(0)
    page.screenshot(path=directory / "3-cooling.png")


def review_findings(page, directory):
    first_row = page.get_by_role("listitem", name="Finding 1", exact=True)
    first_row.get_by_role("button", name="Note").click()
    first_row.get_by_role("textbox").fill("@hollow <b>when</b> tapped")
    first_row.get_by_role("button", name="Accept").click()
    second_row = page.get_by_role("listitem", name="Finding 2", exact=True)
    second_row.get_by_role("button", name="Reject").click()
    image_view = page.get_by_role("application")
    click_button(page, "Draw a finding")
    for corner in [(0.1, 0.8), (0.2, 0.8), (0.2, 0.9), (0.1, 0.9)]:
        click_image(image_view, *corner)
    click_button(page, "Finish the outline")
    expect(page.get_by_text("2 accepted. Not counted: 1 rejected.")).to_be_visible()

    click_button(page, "Components")
    click_button(page, "3")
    expect(page.get_by_text("Component 3")).to_be_visible()
    click_button(page, "Over time")
    page.get_by_role("slider", name="Time").fill("40")
    expect(page.get_by_text("40 s, heating")).to_be_visible()
    click_button(page, "Findings")
    page.get_by_label("Opacity").fill("0.5")
    expect(image_view.locator("img").nth(1)).to_have_css("opacity", "0.5")
    click_button(page, "Show finding 1")
    expect(page.get_by_role("img", name="Rise over time").locator("polyline")).to_have_count(2)
    page.screenshot(path=directory / "4-review.png", full_page=True)

    click_button(page, "Issue the report")
    expect(page.get_by_role("button", name="Stop heating")).to_be_in_viewport()
    with page.expect_popup() as opened:
        page.get_by_role("link", name="Open report 2").click()
    return opened.value


def test_from_set_up_through_an_edited_finding_to_the_report(browser, tmp_path):
    true_photo = write_skewed_photo(tmp_path / "skewed.png")
    with (
        run_station(tmp_path, format_virtual_config(speed=25)) as (_, address),
        serve_page(tmp_path, "watch", address) as url,
        open_tab(browser, url) as page,
    ):
        fill_setup_form(page, tmp_path)
        watch_run(page, tmp_path)
        report = review_findings(page, tmp_path)
        expect(report.get_by_role("heading", level=1)).to_have_text(OBJECT)
        for text in ("@hollow <b>when</b> tapped", "Rejected", "Drawn by hand", "SIMULATED"):
            expect(report.locator("body")).to_contain_text(text)
        report.pdf(path=tmp_path / "report.pdf", format="A4")

        page.get_by_role("link", name="Station").click()
        expect(page.get_by_label("Object")).to_have_value("")
        expect(page.get_by_text("Saved for the next")).to_have_count(0)
        with open_tab(browser, url, TABLET) as tablet:
            tablet.get_by_role("link", name="Past inspections").tap()
            tablet.get_by_label("Find an object").fill("sw. lucja")
            expect(tablet.get_by_role("heading", level=2)).to_contain_text(OBJECT)
            tablet.screenshot(path=tmp_path / "5-past.png")
            tablet.locator("main").get_by_role("link").tap()
            expect(tablet.get_by_label("Note on finding 1")).to_have_value(
                "@hollow <b>when</b> tapped"
            )
            assert tablet.evaluate("document.documentElement.scrollWidth") == 820
            tablet.screenshot(path=tmp_path / "6-tablet.png")

    (directory,) = (tmp_path / "inspections").glob("[0-9]*")
    stored = InspectionDirectory(directory).read_result()
    setup = stored.summary.inspection.setup
    assert (setup.object, setup.inventory, setup.operator) == (OBJECT, "../x", "=1+1")
    assert (setup.plan, setup.region.top, setup.region.width) == ("paper", 4, 120)
    assert setup.pitch_mm == pytest.approx(210 / 128, rel=0.01)
    aligned_photo = cv2.resize(stored.photo, true_photo.shape[1::-1], interpolation=cv2.INTER_AREA)
    assert stored.photo.shape != true_photo.shape
    assert np.abs(aligned_photo.astype(int) - true_photo).mean() < 6
    assert len(json.loads((directory / "edits.json").read_text())["marks"]) == 3
    with (directory / "findings.csv").open(encoding="utf-8-sig") as file:
        drawn = list(csv.DictReader(file))[-1]
    assert float(drawn["area_mm2"]) == pytest.approx(21 * 15.75, rel=0.05)
    assert InspectionDirectory(directory).find_altered_files() == []
