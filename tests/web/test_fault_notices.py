"""The page under faults of the real drivers, with fake devices. Screenshots go to `tmp_path`."""

from playwright.sync_api import expect

from support.bench import Bench
from support.browser import open_tab
from support.station import StationProcess
from thermart.web.server import serve_live_page
from thermart_hardware.lamps import BOTH_OFF, BOTH_ON

PLAN = "[plan]\nbaseline_s = 2\ncool_s = 4\n[analysis]\nmethods = ['pct']\n"
VIEWPORTS = {"phone": {"width": 390, "height": 844}, "laptop": {"width": 1366, "height": 768}}


def check_fault_notice(page, daemon, code, directory):
    daemon.wait_for_state(lambda state: code in [fault.code for fault in state.faults])
    (fault,) = (fault for fault in daemon.control.get_status().faults if fault.code == code)
    expect(page.get_by_role("alert")).to_contain_text(fault.text.split("`")[0], ignore_case=True)
    for name, viewport in VIEWPORTS.items():
        page.set_viewport_size(viewport)
        page.screenshot(path=directory / f"{code}-{name}.png")
        assert page.evaluate("document.documentElement.scrollWidth") == viewport["width"]
        for label in ("Stop heating", "Clear the fault"):
            expect(page.get_by_role("button", name=label)).to_be_in_viewport()
    text = page.locator("body").inner_text()
    assert "`" not in text
    assert "thermart reset" not in text


def clear_fault(page):
    page.get_by_role("button", name="Clear the fault").click()
    expect(page.get_by_role("alert")).to_be_empty()


def test_each_fault_is_shown_and_can_be_cleared_once_its_cause_is_gone(browser, tmp_path):
    with (
        Bench(tmp_path) as bench,
        StationProcess(tmp_path, bench.config_toml + PLAN, command=bench.thermart) as daemon,
        serve_live_page(daemon.control.get_status().address) as server,
        open_tab(browser, server.url) as page,
    ):
        board, header = bench.controller, page.locator("header")
        page.get_by_label("Object").fill("Icon")
        expect(page.get_by_text("Saved for the next inspection only: Icon")).to_be_visible()

        heat_log = tmp_path / "inspections" / "heat-log.jsonl"
        heat_log.symlink_to("/dev/full")
        board.press_button()
        expect(page.get_by_text("The last run gave no result")).to_be_visible()
        check_fault_notice(page, daemon, "disk", tmp_path)
        expect(page.get_by_label("Object")).to_have_value("Icon")
        expect(page.get_by_role("alert")).to_contain_text("No space left on device")
        heat_log.unlink()
        clear_fault(page)

        daemon.wait_for_state(lambda state: not state.not_ready)
        board.press_button()
        expect(header).to_contain_text("Lamps on")
        board.byte_filter = lambda data: data.replace(b" ", b"!", 1)
        check_fault_notice(page, daemon, "lamp_board", tmp_path)
        expect(header).to_contain_text("Lamps unknown")
        board.byte_filter = bytes
        expect(page.get_by_role("button", name="To the report")).to_be_visible()
        expect(page.locator("main")).to_contain_text("cut short")
        page.screenshot(path=tmp_path / "result-after-fault.png")
        clear_fault(page)
        page.get_by_role("link", name="Station").click()

        board.set_stuck_relays(BOTH_ON)
        check_fault_notice(page, daemon, "lamp_stuck", tmp_path)
        expect(header).to_contain_text("Lamps may be on")
        board.set_stuck_relays(BOTH_OFF)
        clear_fault(page)

        bench.unplug_camera()
        expect(page.get_by_text("No picture from the camera")).to_be_visible()
        check_fault_notice(page, daemon, "camera_lost", tmp_path)
        page.get_by_role("button", name="Clear the fault").click()
        expect(page.get_by_text("its cause remains")).to_be_visible()
        check_fault_notice(page, daemon, "camera_lost", tmp_path)
