"""Stop requests, loss of the connection, remote subscribers, and real lamps."""

import httpx
from playwright.sync_api import expect

from support.bench import Bench
from support.browser import TABLET, click_image, open_tab
from support.polling import wait_until
from support.site import format_virtual_config, run_station, serve_page
from thermart.domain.inspection import Setup
from thermart.station.config.loader import load_station_paths
from thermart.station.control.client import ControlClient
from thermart.web.server import serve_live_page

SHORT_PLAN = "[plan]\nbaseline_s = 2\ncool_s = 4\n"


def test_stop_ends_the_heating_and_a_lost_connection_raises_an_alarm(browser, tmp_path):
    config = format_virtual_config(speed=2, shape=(48, 64)) + SHORT_PLAN
    with (
        run_station(tmp_path, config) as (daemon, address),
        serve_live_page(address) as server,
        open_tab(browser, server.url, TABLET) as page,
    ):
        header, alarm = page.locator("header"), page.get_by_role("alert")
        page.get_by_role("button", name="Press the virtual button").tap()
        expect(header).to_contain_text("Lamps on")
        page.screenshot(path=tmp_path / "heating.png")
        page.get_by_role("button", name="Stop heating").press("Enter")
        expect(header).to_contain_text("Lamps off")
        expect(page.get_by_role("button", name="To the report")).to_be_visible()
        run = (
            ControlClient(load_station_paths(tmp_path / "station.toml").control_socket)
            .get_status()
            .run
        )
        assert run.outcome == "stopped"
        expect(page.locator("main")).to_contain_text("cut short")
        page.screenshot(path=tmp_path / "stopped.png")
        page.get_by_role("link", name="Past inspections").tap()
        expect(page.locator("main")).to_contain_text("Cut short")

        page.get_by_role("link", name="Station").tap()
        expect(alarm).to_be_empty()
        daemon.process.kill()
        expect(alarm).to_contain_text("No connection to the station")
        expect(header).to_contain_text("Lamps unknown")
        page.screenshot(path=tmp_path / "lost.png")
        with run_station(tmp_path, config, address=address):
            expect(alarm).to_be_empty()
            expect(header).to_contain_text("Lamps off")


def test_a_remote_page_can_read_results_but_not_set_up_or_edit(browser, tmp_path):
    plan = "[plan]\nbaseline_s = 2\nheat_s = 40\ncool_s = 40\n"
    with run_station(tmp_path, format_virtual_config(speed=60, shape=(48, 64)) + plan) as (
        _,
        address,
    ):
        socket_path = load_station_paths(tmp_path / "station.toml").control_socket
        ControlClient(socket_path).start_inspection(Setup(object="Far away"))
        wait_until(lambda: ControlClient(socket_path).get_status().run.analysed, "the result")
        # A remote subscriber differs only in having no control socket.
        socket_path.unlink()
        with serve_live_page(address) as server, open_tab(browser, server.url) as page:
            expect(page.get_by_text("Following from elsewhere")).to_be_visible()
            page.screenshot(path=tmp_path / "remote.png")
            page.get_by_role("link", name="Latest result: Far away").click()
            click_image(page.get_by_role("application"), 0.5, 0.7)
            expect(page.get_by_role("img", name="Rise over time")).to_be_visible()
            expect(page.get_by_role("link", name="Open report 1")).to_be_visible()
            expect(page.get_by_role("button", name="Issue the report")).to_have_count(0)
            page.screenshot(path=tmp_path / "remote-review.png")
            name = page.url.rpartition("/")[2]
            for path, body in {
                "press": {},
                "setup": {"changes": {}},
                f"inspections/{name}/edits": {
                    "analysis": "",
                    "source_key": "",
                    "operation": {"type": "remove_photo"},
                },
            }.items():
                response = page.request.post(f"{server.url}api/{path}", data=body)
                assert "at the station" in response.json()["error"]


def test_the_page_cannot_turn_on_real_lamps(tmp_path):
    with (
        Bench(tmp_path) as bench,
        run_station(tmp_path, bench.config_toml, command=bench.thermart) as (_, address),
        serve_page(tmp_path, "watch", address) as url,
        httpx.Client(base_url=f"{url}api/", trust_env=False, timeout=60) as page,
    ):
        wait_until(lambda: page.get("live").json()["on_site"], "the station")
        assert page.post("setup", json={"changes": {"object": "Panel"}}).status_code == 200
        assert "only the button" in page.post("press").json()["error"]
        state = page.post("reset").json()
        assert (state["state"], state["run"], state["virtual_button"]) == ("idle", None, False)
        assert not any(any(lamps_on) for _, lamps_on in bench.controller.switches)
