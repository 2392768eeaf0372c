"""The set-up form shows what the next press of the button runs."""

import numpy as np
from playwright.sync_api import expect

from support.browser import click_image, open_tab
from support.polling import wait_until
from support.site import format_virtual_config, run_station
from thermart.imaging.codecs import encode_jpeg
from thermart.station.control.client import ControlClient, SetupChanges
from thermart.station.control.discovery import find_control_socket
from thermart.web.server import serve_live_page

PHOTO = encode_jpeg(np.full((48, 64, 3), 90, np.uint8))
LONG_BASELINE = (
    format_virtual_config(speed=1, shape=(48, 64)) + "[plan]\nname = 'fragile'\nbaseline_s = 300\n"
)
FAST_AND_GENTLE = format_virtual_config(speed=100, shape=(48, 64))


def get_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def expect_filled_form(page):
    expect(page.get_by_label("Object")).to_have_value("Icon")
    expect(page.get_by_label("Inventory number")).to_have_value("A 7")
    expect(page.get_by_label("Plan")).to_have_value("fragile")
    expect(page.get_by_label("Support")).to_have_value("canvas")
    expect(get_button(page, "Remove the photograph")).to_be_visible()
    expect(page.get_by_text("next inspection only: Icon, with the plan fragile")).to_be_visible()


def test_the_form_outlives_restarts_and_a_cancelled_run_but_not_a_finished_one(browser, tmp_path):
    with run_station(tmp_path, LONG_BASELINE) as (daemon, address):
        control = ControlClient(find_control_socket(tmp_path / "station.toml"))
        control.update_setup(SetupChanges(photo=PHOTO))
        with (
            serve_live_page(address) as server,
            open_tab(browser, server.url) as page,
            open_tab(browser, server.url) as other_page,
        ):
            page.get_by_label("Object").press_sequentially("Icon")
            other_page.get_by_label("Inventory number").fill("A 7")
            page.get_by_label("Support").select_option("Canvas")
            page.get_by_label("Plan").select_option("paper")
            page.get_by_label("Plan").select_option("fragile")
            page.get_by_label("Width of the view").fill("240,5")
            get_button(page, "Mark a region").click()
            click_image(page.get_by_label("Live infrared view"), 0.1, 0.1)
            page.keyboard.press("Escape")
            expect(get_button(page, "Mark a region")).to_be_focused()
            expect_filled_form(other_page)
            expect(other_page.get_by_label("Width of the view")).to_have_value("240.5")

            control.press_button()
            expect(page.locator("header")).to_contain_text("Measuring at rest")
            control.press_button()
            wait_until(lambda: control.get_status().refusal, "the refusal")
            get_button(page, "Stop heating").click()
            expect_filled_form(page)
            expect(page.get_by_label("Width of the view")).to_have_value("240,5")
            expect(page.get_by_text("Called off before heating")).to_be_visible()
            expect(page.get_by_text("refused")).to_have_count(0)
            page.screenshot(path=tmp_path / "called-off.png")

        with serve_live_page(address) as server, open_tab(browser, server.url) as page:
            expect_filled_form(page)
            daemon.process.kill()
            expect(page.get_by_role("alert")).to_contain_text("No connection")
            page.get_by_label("Operator").fill("Ana")
            expect(page.get_by_text("This set-up is not saved")).to_be_visible()
            page.screenshot(path=tmp_path / "unsaved.png")
            with run_station(tmp_path, FAST_AND_GENTLE, address=address):
                expect_filled_form(page)
                get_button(page, "Press the virtual button").click()
                expect(get_button(page, "To the report")).to_be_visible()
                setup = control.get_status().run.setup
                assert (setup.object, setup.operator, setup.plan) == ("Icon", "Ana", "fragile")
                assert (setup.pitch_mm, setup.region) == (240.5 / 64, None)

                with page.expect_response("**/edits"):
                    page.get_by_label("Operator").fill("Eva")
                    page.get_by_label("Operator").blur()
                wait_until(
                    lambda: control.get_status().run.setup.operator == "Eva", "the edited name"
                )

                page.get_by_role("link", name="Station").click()
                for label in ("Object", "Inventory number", "Width of the view"):
                    expect(page.get_by_label(label)).to_have_value("")
                expect(page.get_by_label("Plan")).to_have_value("gentle")
                expect(get_button(page, "Remove the photograph")).to_be_hidden()
                control.update_setup(SetupChanges(photo=PHOTO))
                get_button(page, "Remove the photograph").click()
                wait_until(lambda: not control.get_status().next_has_photo, "the removal")

                page.get_by_role("link", name="Past inspections").click()
                expect(page.get_by_role("heading", level=2)).to_have_text("IconA 7")
                expect(page.locator("main")).to_contain_text("ended before the lamps were lit")
                page.screenshot(path=tmp_path / "past.png")
                page.set_viewport_size({"width": 390, "height": 844})
                page.screenshot(path=tmp_path / "past-phone.png")
                assert page.evaluate("document.documentElement.scrollWidth") == 390
                assert page.get_by_text("Automatic result").bounding_box()["width"] > 200
