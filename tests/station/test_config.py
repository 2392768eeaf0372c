"""Loading a hand-written station config."""

import re
from pathlib import Path

import msgspec
import pytest

from thermart.domain.plan import Limits
from thermart.errors import ThermartError
from thermart.station.config.loader import load_config, load_station_paths
from thermart.station.config.schema import Config

MANUAL_PATH = Path(__file__).parents[2] / "docs" / "config.md"


@pytest.fixture
def write_toml(tmp_path):
    def write_text(text, encoding="utf-8"):
        path = tmp_path / "station.toml"
        path.write_bytes(text.encode(encoding))
        return path

    return write_text


def test_the_defaults_are_the_safety_policy_and_loopback(write_toml):
    config = load_config(write_toml('[camera]\ndriver = "virtual"'))
    assert config.limits == Limits(max_rise_k=5, max_celsius=30, max_lamp_s=120, max_rate_k_s=1)
    plan = config.resolve_plan()
    assert (plan.baseline_s, plan.heat_s, plan.rise_k, plan.cool_s) == (10, 90, 3, 180)
    assert config.network.publish == "tcp://127.0.0.1:5556"
    assert config.analysis.methods == ("pct", "cpct")


def test_bom_crlf_letter_case_and_quoted_numbers_do_not_change_the_config(write_toml):
    expected = load_config(write_toml('[plan]\nname = "fragile"\n[limits]\nmax_rise_k = 2.5\n'))
    notepad_text = '[Plan]\r\nName = " Fragile "\r\n[LIMITS]\r\nmax_rise_K = "2.5"\r\n'
    assert load_config(write_toml(notepad_text, "utf-8-sig")) == expected
    assert (expected.resolve_plan().rise_k, expected.limits.max_rise_k) == (1.5, 2.5)


def test_paths_are_relative_to_the_config_directory(write_toml, tmp_path):
    text = 'data_dir = "Gemälde"\n[camera]\ndriver = "replay"\nsource = "a.npz"\n'
    config = load_config(write_toml(text + '[models]\ncae = "~/cae.onnx"'))
    assert Path(config.data_dir) == tmp_path / "Gemälde"
    assert Path(config.camera.source) == tmp_path / "a.npz"
    assert Path(config.models.cae) == Path.home() / "cae.onnx"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[limits]\nmax_rize_k = 3", "'max_rize_k' under [limits]; did you mean max_rise_k?"),
        ("[limit]\nmax_rise_k = 3", "did you mean limits?"),
        ("[plan]\nmax_rise_k = 3", "it belongs under [limits]"),
        ('[plan]\ndata_dir = "x"', "it belongs above the first [table]"),
        ("[camera.file]\nfsp = 3", "under [camera.file]; did you mean fps?"),
        ("[limits]\nmax_rise_k = 3\nMAX_RISE_K = 9", "given twice"),
        ("[limits]\nmax_rise_k = nan", "limits.max_rise_k: expected a number >= 0.2"),
        ("[limits]\nmax_celsius = 303", "limits.max_celsius: expected a number <= 80"),
        ("[limits]\nmax_rise_k = true", "expected a number, got true or false"),
        ("[limits]\nmax_rise_k = 4,5", "line 2"),
        ('[plan]\nheat_s = "45 s"', "plan.heat_s: expected a number, got text in quotes"),
        ("[plan]\nname = “gentle”", 'straight "quotes"'),
        ('[plan]\nname = "gently"', "choose from gentle, fragile, paper"),
        ("[plan]\nlamps = [false, false]", "both lamps off"),
        ('[camera]\nsource = "/dev/video0"', "camera: it needs a driver"),
        ('[analysis]\nmethods = ["pca"]', "no method 'pca'"),
        ('[models]\ncae = ""', "cae must be a path"),
        ("# nothing\n", "it is empty"),
    ],
)
def test_an_error_names_the_file_and_the_cause(write_toml, text, cause):
    with pytest.raises(ThermartError, match=rf"station\.toml.*{re.escape(cause)}"):
        load_config(write_toml(text))


def test_a_missing_or_non_utf8_file_is_reported(write_toml, tmp_path):
    with pytest.raises(ThermartError, match="No such file"):
        load_config(tmp_path / "absent.toml")
    with pytest.raises(ThermartError, match="save it as UTF-8"):
        load_config(write_toml("[plan]", "utf-16"))


def test_station_paths_load_from_an_otherwise_invalid_config(write_toml, tmp_path):
    paths = load_station_paths(write_toml('data_dir = "data"\n[limit]\nx = 1\n[models]\ncae = ""'))
    assert paths.control_socket == tmp_path / "data" / ".station" / "control.sock"


def test_the_config_caps_the_heat_of_every_plan(write_toml):
    config = load_config(write_toml("[plan]\nheat_s = 20\nrise_k = 2\nlamps = [true, false]"))
    plans = [config.resolve_plan(name) for name in ("gentle", "fragile", "paper")]
    assert [plan.rise_k for plan in plans] == [2, 1.5, 2]
    assert {(plan.heat_s, plan.lamps) for plan in plans} == {(20, (True, False))}


def test_overrides_do_not_raise_the_heat_of_other_plans(write_toml):
    config = load_config(write_toml("[plan]\nheat_s = 110\nrise_k = 4"))
    gentle, fragile = config.resolve_plan(), config.resolve_plan("fragile")
    assert (gentle.heat_s, gentle.rise_k, fragile.heat_s, fragile.rise_k) == (110, 4, 90, 1.5)


def test_open_loop_plans_require_and_use_the_configured_heat_s(write_toml):
    with pytest.raises(ThermartError, match="set heat_s"):
        load_config(write_toml("[plan]")).resolve_plan(is_open_loop=True)
    plan = load_config(write_toml("[plan]\nheat_s = 20")).resolve_plan("paper", is_open_loop=True)
    assert (plan.heat_s, plan.rise_k) == (20, None)


def test_the_manual_lists_every_key_and_its_example_loads(write_toml):
    manual = MANUAL_PATH.read_text()
    for table in msgspec.structs.fields(Config):
        keys = getattr(table.default, "__struct_fields__", None)
        for name in [f"{table.name}.{key}" for key in keys] if keys else [table.name]:
            assert f"| `{name}` |" in manual
    example = manual.split("```toml\n")[1].split("```")[0]
    assert load_config(write_toml(example)).camera.driver == "lepton"


def test_a_plan_gives_its_lamp_intervals_and_duration(write_toml):
    plan = load_config(
        write_toml("[plan]\nbaseline_s = 4\nheat_s = 20\ncool_s = 30")
    ).resolve_plan()
    assert (plan.excitation.intervals_s, plan.duration_s) == (((4, 24),), 54)
