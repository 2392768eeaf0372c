"""`thermart demo`, with a subscriber in this process."""

import json
import subprocess
from collections import defaultdict

import numpy as np

import thermart
from support.command import THERMART_COMMAND, run_expecting_error, run_thermart


def run_subscribed_demo(directory, *options):
    """Run a demo to its end, and return its output and its messages by kind."""
    command = [*THERMART_COMMAND, "demo", "--headless", "--out", str(directory), *map(str, options)]
    messages = defaultdict(list)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            address = demo.stdout.readline().split()[-1]
            with thermart.Client(address, kinds=["state", "components", "result"]) as client:
                while not messages["result"]:
                    message = client.receive(240)
                    messages[message.kind].append(message)
            output = demo.communicate(timeout=120)[0]
        finally:
            demo.kill()
    assert demo.returncode == 0
    return output, messages


def load_maps(directory):
    with np.load(directory / "maps.npz") as maps:
        return dict(maps)


def test_the_demo_runs_the_papers_plan_and_publishes_its_four_methods(tmp_path):
    output, messages = run_subscribed_demo(tmp_path)
    recorded, maps = thermart.load(tmp_path), load_maps(tmp_path)
    assert len(recorded.frames) >= 270
    assert recorded.frames[0].shape == (240, 320)
    np.testing.assert_array_equal(np.diff(recorded.times_s), 1)
    inspection = recorded.inspection
    assert (inspection.plan.name, inspection.outcome) == ("paper", "complete")
    assert (recorded.lamps.sum(), inspection.simulated) == (90, True)
    assert 3 < max(state.header["rise_k"] for state in messages["state"]) < 5

    live = {message.header["method"]: message for message in messages["components"]}
    assert set(live) == {"pct", "spct", "gpct", "cpct"}
    for method, message in live.items():
        assert message.arrays["maps"].shape[1:] == (240, 320)
        assert message.header["generated"] == (method == "gpct")
        assert np.isfinite(maps[method]).all() and maps[method].std() > 0
        np.testing.assert_array_equal(messages["result"][0].arrays[method], maps[method])
        assert (tmp_path / f"{method}.png").read_bytes().startswith(b"\x89PNG")
    assert "findings" in json.loads((tmp_path / "result.json").read_text())
    assert f"Report: {tmp_path / 'report.html'}" in output
    assert "never overwritten" in run_expecting_error("demo", "--headless", "--out", tmp_path)


def test_a_replayed_inspection_gives_the_same_maps_as_analyze(shared, tmp_path):
    file = shared / "samples" / "cfrp-cooling.npz"
    _, messages = run_subscribed_demo(tmp_path / "live", "--replay", file)
    assert run_thermart("analyze", file, "--out", tmp_path / "offline").returncode == 0
    frames = thermart.load(file).frames
    np.testing.assert_array_equal(thermart.load(tmp_path / "live").frames, frames)
    plan = json.loads((tmp_path / "live" / "result.json").read_text())["inspection"]["plan"]
    assert plan == {"name": "replay", "timed": thermart.load(file).timed}
    assert not any(any(state.header["lamps"]) for state in messages["state"])

    previews = [m for m in messages["components"] if m.header["frames"] < len(frames)]
    assert {message.header["method"] for message in previews} == {"pct", "cpct"}
    message = [message for message in previews if message.header["method"] == "pct"][-1]
    expected = thermart.pct(frames[: message.header["frames"]], components=1)
    assert abs(np.corrcoef(expected.ravel(), message.arrays["maps"][0].ravel())[0, 1]) > 0.999

    live, offline = load_maps(tmp_path / "live"), load_maps(tmp_path / "offline")
    assert live.keys() == offline.keys()
    for name in offline:
        np.testing.assert_array_equal(live[name], offline[name], err_msg=name)
