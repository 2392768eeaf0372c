"""Reclassification and the depth slider on the review page."""

from playwright.sync_api import expect

from support.browser import open_tab
from support.results import make_restored_result, read_review
from thermart.web.server import serve_review_page


def test_reclassification_and_the_depth_slider(browser, tmp_path):
    make_restored_result().save(tmp_path)
    with serve_review_page(tmp_path) as server, open_tab(browser, server.url) as page:
        findings, structures = (
            page.get_by_role("list", name=name).locator(".name")
            for name in ("Findings", "Structures")
        )
        expect(structures).to_have_text(["S1", "S2"])
        expect(page.locator("polygon.structure")).to_have_count(2)
        expect(page.get_by_role("listitem", name="Finding 2")).to_contain_text(
            "0.05–0.18 mm air gap90% confidenceCut by the edge of the view"
        )
        expect(page.get_by_role("row", name="2 mm 14 mm")).to_be_visible()

        page.get_by_label("Kind of 1").focus()
        page.keyboard.press("ArrowDown")
        expect(structures).to_have_text(["S1", "S2", "1"])
        expect(page.get_by_label("Kind of 1")).to_be_focused()
        expect(page.get_by_role("heading", name="1 finding")).to_be_visible()
        page.get_by_label("Kind of S2").select_option("Detachment")
        expect(findings).to_have_text(["2", "S2"])
        kinds = {item.name: item.kind for item in read_review(tmp_path).items}
        assert kinds == {"1": "fill", "2": "detachment", "S1": "fill", "S2": "detachment"}

        page.get_by_role("button", name="Slices").click()
        scale, overlay = page.locator("figcaption"), page.locator("img.layer").nth(1)
        expect(scale).to_contain_text("(standard deviations)-1212")
        expect(page.locator("output")).to_have_text("0.2–0.6 mm deep")
        shallow_image = overlay.get_attribute("src")
        page.get_by_role("slider", name="Depth").press("End")
        expect(page.locator("output")).to_have_text("1.5–4 mm deep")
        expect(overlay).not_to_have_attribute("src", shallow_image)
        expect(scale).to_contain_text("(standard deviations)-1212")
        page.get_by_role("button", name="Components").click()
        expect(page.get_by_label("Method").locator("option")).to_have_count(1)
