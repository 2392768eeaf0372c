"""The Python names that the user documentation promises, with their members and parameters."""

import inspect
from annotationlib import Format
from pkgutil import resolve_name

import numpy as np
import pytest

import thermart
from thermart.analysis.ppt import ppt
from thermart.analysis.tsr import tsr

# The names before the semicolon may also be passed by position, in this order.
PARAMETERS = {
    "thermart:analyze": "sequence methods; models components region progress settings",
    "thermart:Region": "; top left height width",
    "thermart:Sequence": (
        "; frames unit times_s timed lamps obscured frozen pitch_mm photo name simulated notes "
        "details inspection"
    ),
    "thermart:pct": "frames components; standardize",
    "thermart:IncrementalPCT": "shape components; standardize exact_frames",
    "thermart:IncrementalPCT.push": "self frame;",
    "thermart.analysis.ppt:ppt": "frames times_s; harmonics",
    "thermart.analysis.tsr:tsr": "frames times_s; rest pulse_s degree",
    "thermart:Client": "address; key server_key kinds",
    "thermart:Client.receive": "self timeout_s;",
    "thermart:Client.files": "self inspection;",
    "thermart.wire.fetching:fetch_inspection": "client inspection into; recording",
    "thermart_hardware.virtual.simulate:simulate": "seed;",
}
MEMBERS = {
    "thermart": "load ThermartError",
    "thermart:Result": "load save findings maps summary",
    "thermart.domain.summary:Summary": "verdict",
    "thermart.domain.summary:Finding": "row column area_mm2 depth_mm confidence",
    "thermart.recordings.lazy_frames:LazyFrames": "__getitem__ __iter__ __array__",
    "thermart:IncrementalPCT": "push maps",
    "thermart:Client": "__iter__ receive connected problem stop inspections files",
    "thermart.wire.protocol:Message": "seq kind header arrays snapshot",
    "thermart_hardware.virtual.simulate:SimulatedRecording": "frames clean",
    "thermart_hardware.virtual.foreign": "__name__",
}


@pytest.mark.parametrize("name", PARAMETERS)
def test_documented_parameters_are_accepted(name):
    positional, keywords = (group.split() for group in PARAMETERS[name].split(";"))
    signature = inspect.signature(resolve_name(name), annotation_format=Format.STRING)
    assert list(signature.bind_partial(*positional).arguments) == positional
    signature.bind_partial(**dict.fromkeys(positional + keywords))
    assert set(keywords) <= set(signature.parameters)


@pytest.mark.parametrize("name", MEMBERS)
def test_documented_members_exist(name):
    target = resolve_name(name)
    members = {*dir(target), *getattr(target, "__dataclass_fields__", ())}
    assert set(MEMBERS[name].split()) <= members


def test_all_lists_the_documented_exports():
    expected = "Client IncrementalPCT Region Result Sequence ThermartError analyze load pct"
    assert set(expected.split()) <= set(thermart.__all__)


def test_load_accepts_the_documented_keywords(tmp_path):
    np.savez(tmp_path / "frames.npz", data=np.ones((4, 5, 3)), other=np.zeros((4, 5, 3)))
    sequence = thermart.load(
        tmp_path / "frames.npz",
        unit="kelvin",
        scale=2,
        offset=290,
        fps=4,
        axes="hwt",
        variable="data",
        emissivity=None,
        reflected_celsius=None,
        pitch_mm=0.5,
    )
    np.testing.assert_array_equal(sequence.frames, np.full((3, 4, 5), 292))
    assert (sequence.times_s.tolist(), sequence.pitch_mm) == ([0, 0.25, 0.5], 0.5)


def test_ppt_and_tsr_results_have_the_documented_members():
    times_s = np.arange(1.0, 9)
    frames = np.ones((8, 2, 3)) / np.sqrt(times_s)[:, None, None]
    spectrum = ppt(frames, times_s, harmonics=2)
    assert spectrum.phase.shape == spectrum.amplitude.shape == (2, 2, 3)
    np.testing.assert_allclose(spectrum.frequencies_hz, [1 / 8, 2 / 8])
    np.testing.assert_allclose(tsr(frames, times_s).at([3.0], derivative=1), -0.5, atol=1e-3)
