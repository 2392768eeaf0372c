"""What the review page shows is what is stored and reported."""

import json
from contextlib import contextmanager

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from support.browser import PHONE, click_image, open_tab
from support.results import make_result
from thermart.domain.inspection import Setup
from thermart.domain.summary import DetectionLimits
from thermart.web.server import serve_review_page

TRIANGLES = [[(x, 0.1), (x + 0.1, 0.1), (x, 0.3)] for x in (0.4, 0.6, 0.8)]


@pytest.fixture
def url(tmp_path):
    make_result().save(tmp_path)
    with serve_review_page(tmp_path) as server:
        yield server.url


@pytest.fixture
def page(browser, url):
    with open_tab(browser, url) as opened:
        expect(get_button(opened, "Issue the report")).to_be_visible()
        yield opened


@pytest.fixture
def other_page(browser, url):
    with open_tab(browser, url) as opened:
        expect(get_button(opened, "Issue the report")).to_be_visible()
        yield opened


def get_button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def get_row(page, name):
    return page.get_by_role("listitem", name=f"Finding {name}", exact=True)


def get_field(page, name):
    return page.get_by_label(name)


def read_edits(directory):
    return json.loads((directory / "edits.json").read_text())


@contextmanager
def block_requests(page, resource):
    page.route(f"**/{resource}", lambda route: route.abort())
    yield
    page.unroute(f"**/{resource}")


def draw_outline(page, points):
    get_button(page, "Draw a finding").click()
    for point in points:
        click_image(page.get_by_role("application"), *point)
    get_button(page, "Finish the outline").click()


def issue_report(page, directory, number=2):
    get_button(page, "Issue the report").click()
    expect(page.get_by_text(f"Report {number} is issued")).to_be_visible()
    return (directory / "report.html").read_text()


def save_field(page, name, text):
    with page.expect_response("**/edits"):
        get_field(page, name).fill(text)
        get_field(page, name).blur()


def test_two_windows_keep_each_others_edits(page, other_page, tmp_path):
    with block_requests(other_page, "version"):
        for name, text in {"Object": "Predella", "Width": "240,5", "Remarks": "Flaking"}.items():
            save_field(page, name, text)
        get_button(get_row(page, 1), "Accept").click()
        expect(page.get_by_text("1 accepted")).to_be_visible()
        get_button(get_row(other_page, 2), "Reject").click()
        save_field(other_page, "Operator", "Operator B")
    expect(get_field(other_page, "Remarks")).to_have_value("Flaking")
    expect(get_field(other_page, "Width")).to_have_value("240.5")
    expect(get_field(page, "Operator")).to_have_value("Operator B")
    report = issue_report(page, tmp_path)
    for text in ("Predella", "Flaking", "Operator B", "Accepted", "Rejected"):
        assert text in report
    assert read_edits(tmp_path)["details"]["pitch_mm"] == pytest.approx(240.5 / 80)


@pytest.mark.parametrize(("choice", "expected"), [("Keep mine", "B"), ("Use the other", "A")])
def test_a_conflict_in_one_field_is_resolved_by_the_user(
    page, other_page, tmp_path, choice, expected
):
    with block_requests(other_page, "version"):
        save_field(page, "Remarks", "Remark A")
        save_field(other_page, "Remarks", "Remark B")
        expect(other_page.get_by_text("changed elsewhere to “Remark A”")).to_be_visible()
    expect(get_field(other_page, "Remarks")).to_have_value("Remark B")
    get_button(other_page, "Issue the report").click()
    expect(other_page.get_by_role("alert").filter(has_text="No report was issued")).to_be_visible()
    assert read_edits(tmp_path)["details"]["remarks"] == "Remark A"
    other_page.screenshot(path=tmp_path / "conflict.png")
    get_button(other_page, choice).click()
    assert f"Remark {expected}" in issue_report(other_page, tmp_path)
    for window in (page, other_page):
        expect(get_field(window, "Remarks")).to_have_value(f"Remark {expected}")


def test_no_report_is_issued_for_a_state_that_is_not_on_screen(page, other_page, tmp_path):
    with block_requests(page, "version"):
        save_field(other_page, "Remarks", "Unseen")
        get_button(page, "Issue the report").click()
        expect(page.get_by_text("No report was issued")).to_be_visible()
        expect(get_field(page, "Remarks")).to_have_value("Unseen")
        assert not (tmp_path / "reports/report-2.html").exists()
        assert "Unseen" in issue_report(page, tmp_path)


def save_new_analysis(directory):
    source = replace(make_result().summary.input, pitch_mm=3.0)
    make_result([(10, 10, 10)], input=source, gilded=False).save(directory)


def test_an_open_page_reloads_completely_after_a_new_analysis(page, tmp_path):
    old_layers = page.locator("img.layer").evaluate_all("images => images.map(image => image.src)")
    with block_requests(page, "edits"):
        get_field(page, "Remarks").fill("Typed meanwhile")
        save_new_analysis(tmp_path)
        expect(page.get_by_text("has been analysed again")).to_be_visible()
    expect(get_field(page, "Remarks")).to_be_focused()
    expect(get_field(page, "Width")).to_have_value("240")
    expect(get_row(page, 2)).to_have_count(0)
    new_layers = page.locator("img.layer").evaluate_all("images => images.map(image => image.src)")
    assert [old != new for old, new in zip(old_layers, new_layers, strict=True)][1:] == [True] * 2
    report = issue_report(page, tmp_path, 3)
    assert "Typed meanwhile" in report
    assert "900 mm²" in report


def test_edits_from_a_stale_page_keep_their_text_and_not_the_old_scale(page, tmp_path):
    get_button(get_row(page, 2), "Note").click()
    with block_requests(page, "version"):
        save_new_analysis(tmp_path)
        save_field(page, "Note on finding 2", "A nail")
        expect(get_field(page, "Note on finding E1")).to_have_value("A nail")
        save_field(page, "Operator", "Operator B")
    assert read_edits(tmp_path)["details"]["pitch_mm"] is None


def test_a_refused_width_blocks_the_report_and_no_other_field(page, tmp_path):
    get_field(page, "Width").fill("0.42")
    save_field(page, "Remarks", "Flaking")
    expect(page.get_by_text("must be 5 to 20000 mm")).to_be_visible()
    assert read_edits(tmp_path)["details"]["remarks"] == "Flaking"
    get_button(page, "Issue the report").click()
    expect(page.get_by_text("No report was issued, since “Width")).to_be_visible()
    expect(get_field(page, "Width")).to_be_focused()
    assert not (tmp_path / "reports/report-2.html").exists()
    get_field(page, "Width").fill("240")
    assert "900 mm²" in issue_report(page, tmp_path)
    expect(page.locator(".error-notice, .error")).to_have_count(0)


def test_typed_numbers_are_parsed_or_refused(page):
    script = """async texts => {
        const {parseNumber} = await import("./js/numbers.js");
        return texts.map(text => {
            try { return parseNumber(text, {unit: "mm"}); } catch (error) { return error.message; }
        });
    }"""
    valid = {"240,5": 240.5, " 240.5 mm": 240.5, "0,125": 0.125, "1 200": 1200, "": None}
    valid |= {"1.200,5": 1200.5, "1,200.5": 1200.5, "1200,125": 1200.125}
    assert page.evaluate(script, list(valid)) == list(valid.values())
    for message in page.evaluate(script, ["1,200", "1.200"]):
        assert "could mean 1200 or 1.2" in message
    for message in page.evaluate(script, ["24 cm", "-3", "2,4,5", "24 0", "1e3", "mm"]):
        assert "must be a number" in message


def test_a_failed_save_blocks_the_report_and_is_retried(page, tmp_path):
    with block_requests(page, "edits"):
        get_field(page, "Remarks").fill("Flaking")
        expect(page.get_by_text("Not saved")).to_be_visible()
        get_button(page, "Issue the report").click()
        expect(page.get_by_text("No report was issued, since “Remarks”")).to_be_visible()
        get_button(get_row(page, 1), "Accept").click()
        expect(get_row(page, 1)).to_contain_text("Not saved")
        page.screenshot(path=tmp_path / "failures.png", full_page=True)
        assert page.evaluate(
            """() => [...document.querySelectorAll(".error-notice, .error")]
                .every(notice => getComputedStyle(notice).position === "static")"""
        )
    get_button(get_row(page, 1), "Accept").click()
    expect(page.locator(".error-notice, .error")).to_have_count(0)
    assert read_edits(tmp_path)["details"]["remarks"] == "Flaking"


def test_typed_text_survives_a_reload_without_leaving_the_field(page, tmp_path):
    with block_requests(page, "edits"):
        get_button(get_row(page, 1), "Note").click()
        page.keyboard.type("A nail")
        get_field(page, "Remarks").press_sequentially("Flaking ")
        page.reload()
        expect(get_field(page, "Remarks")).to_have_value("Flaking ")
        expect(get_field(page, "Note on finding 1")).to_have_value("A nail")
    report = issue_report(page, tmp_path)
    assert "Flaking" in report
    assert "A nail" in report


def test_a_save_during_typing_does_not_change_the_text(page, tmp_path):
    with page.expect_response("**/edits"):
        get_field(page, "Object").fill("Saint ")
    expect(page.get_by_role("heading", level=1)).not_to_contain_text("Lucy")
    page.keyboard.type("Anne")
    assert "<h1>Saint Anne</h1>" in issue_report(page, tmp_path)


def test_a_double_click_deletes_one_finding_and_undo_restores_it(page, tmp_path):
    for number, triangle in enumerate(TRIANGLES, 1):
        draw_outline(page, triangle)
        expect(get_button(page, f"Show finding D{number}")).to_be_focused()
    get_button(get_row(page, "D1"), "Note").click()
    page.keyboard.type("A blister")
    get_button(get_row(page, "D1"), "Delete").dblclick(delay=150)
    expect(get_button(page, "Undo")).to_be_focused()
    expect(page.locator(".pin.tag")).to_have_text(["1", "2", "D2", "D3"])
    page.screenshot(path=tmp_path / "deleted.png")
    get_button(page, "Undo").click()
    expect(get_field(page, "Note on finding D1")).to_have_value("A blister")
    get_button(get_row(page, "D3"), "Delete").click()
    expect(get_button(page, "Undo")).to_be_visible()
    page.reload()
    draw_outline(page, [(0.1, 0.6), (0.3, 0.6), (0.2, 0.8)])
    expect(page.locator(".pin.tag")).to_have_text(["1", "2", "D1", "D2", "D4"])


def test_an_outline_without_area_is_refused_and_escape_cancels_it(page, tmp_path):
    draw_outline(page, [(0.2, 0.5), (0.4, 0.5), (0.6, 0.5)])
    expect(page.locator(".error-notice")).to_contain_text("no area")
    get_button(page, "Issue the report").click()
    expect(page.get_by_text("finish or cancel the outline")).to_be_visible()
    page.keyboard.press("Escape")
    expect(get_button(page, "Draw a finding")).to_be_focused()
    expect(page.get_by_text("no area")).to_have_count(0)
    assert not (tmp_path / "edits.json").exists()


def test_a_corrected_scale_updates_the_verdict_and_the_detection_limits(browser, tmp_path):
    depth_text = "2 mm deep"
    limits = DetectionLimits(
        smallest_px=4, smallest_mm=8, deepest_mm=2, text=f"Gaps show {depth_text}."
    )
    make_result((), reach=limits, verdict=f"Nothing found: gaps show {depth_text}.").save(tmp_path)
    with serve_review_page(tmp_path) as server, open_tab(browser, server.url) as page:
        expect(page.get_by_text(depth_text)).to_have_count(4)
        save_field(page, "Width", "16")
        expect(page.get_by_text(depth_text)).to_have_count(0)
        expect(get_button(page, "2 warnings")).to_be_visible()
        save_field(page, "Width", "")
        expect(get_field(page, "Width")).to_have_value("160")
        expect(page.get_by_text(depth_text)).to_have_count(4)


def test_a_photograph_is_removed_and_restored(page, other_page, tmp_path):
    background = other_page.locator("img.layer").first
    photograph = background.get_attribute("src")
    get_button(page, "Remove the photograph").click()
    expect(get_button(page, "Add a photograph")).to_be_visible()
    expect(background).not_to_have_attribute("src", photograph)
    assert photograph in (tmp_path / "report.html").read_text()
    assert photograph not in issue_report(page, tmp_path)
    get_button(page, "Restore the photograph").click()
    expect(background).to_have_attribute("src", photograph)


def test_the_review_fits_a_phone(browser, tmp_path):
    setup = Setup(object="W" * 200, inventory="M" * 200, operator="O" * 200)
    result = make_result(setup=setup)
    result.maps["gpct_standardized"] = result.maps["pct"]
    result.save(tmp_path)
    with serve_review_page(tmp_path) as server, open_tab(browser, server.url, PHONE) as page:
        draw_outline(page, TRIANGLES[0])
        get_field(page, "Width").fill("1,200")
        get_button(page, "Draw a finding").click()
        for name in ("Findings", "Contrast", "Components"):
            get_button(page, name).click()
            expect(page.locator(".scale .title")).to_be_visible()
            page.screenshot(path=tmp_path / f"{name}.png", full_page=True)
            assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert get_row(page, "1").locator(".measurements").bounding_box()["width"] > 200


def test_a_region_is_outlined_and_not_called_the_view(browser, tmp_path):
    region = {"top": 0, "left": 0, "height": 60, "width": 70}
    limits = DetectionLimits(smallest_px=4, smallest_mm=8, deepest_mm=2, text="")
    make_result(reach=limits, settings={"region": region}).save(tmp_path)
    with serve_review_page(tmp_path) as server, open_tab(browser, server.url) as page:
        expect(page.locator("polygon.region")).to_have_count(1)
        expect(page.get_by_text("The automatic analysis concluded")).to_contain_text("region")
        assert "% of the view" not in page.locator("main").inner_text()


def test_a_ring_is_drawn_with_its_hole_and_is_not_selected_through_it(browser, tmp_path):
    make_result([(10, 10, 30)], holes=[(20, 20, 10)]).save(tmp_path)
    with serve_review_page(tmp_path) as server, open_tab(browser, server.url) as page:
        image_view = page.get_by_role("application")
        click_image(image_view, 15 / 80, 15 / 60)
        expect(image_view.locator("polygon.selected")).to_have_count(2)
        page.screenshot(path=tmp_path / "ring.png")
        click_image(image_view, 25 / 80, 25 / 60)
        expect(image_view.locator("polygon.selected")).to_have_count(0)
        get_button(get_row(page, 1), "Accept").click()
        expect(image_view.locator("polygon.accepted")).to_have_count(2)
