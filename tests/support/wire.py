"""A publisher with stored results, and helpers that wait for its messages."""

import subprocess
import tempfile
import time
from pathlib import Path

import msgspec
import numpy as np

from thermart.domain.inspection import Inspection, Setup
from thermart.domain.plan import Limits
from thermart.domain.state import StationState
from thermart.domain.summary import DetectionLimits, Dose, Finding, InputInfo, Summary
from thermart.storage.inspection_directory import InspectionDirectory
from thermart.wire.publisher import Publisher

TIMEOUT_S = 60
IDLE_STATE = StationState(
    state="idle",
    lamps=(False, False),
    rise_k=None,
    peak_celsius=None,
    warm_spot=None,
    limits=Limits(),
    faults=(),
    not_ready=None,
    refusal=None,
    run=None,
    next_setup=None,
    next_has_photo=False,
    plans={},
    default_plan="gentle",
    shape=(6, 8),
    unit="kelvin",
    simulated=False,
    virtual_button=False,
    station_id="test",
    address="",
    data_dir="",
    control_socket="",
)


class ScriptedPublisher(Publisher):
    """The real publisher, driven by a test instead of a station."""

    def __init__(self, data_directory, address="tcp://127.0.0.1:0", *, keys=None, state=None):
        self._initial_state = state or IDLE_STATE
        self.data_directory, self.stop_times_s = data_directory, []
        data_directory.mkdir(exist_ok=True)
        super().__init__(
            address,
            keys=keys,
            on_stop=lambda: self.stop_times_s.append(time.monotonic()),
            inspections=lambda: {path.name: path for path in sorted(data_directory.glob("[!.]*"))},
        )

    def __enter__(self):
        super().__enter__()
        self.publish_state(self._initial_state)
        return self

    def publish_constant_frame(self, index, shape=(6, 8)):
        frame = np.full(shape, index, np.float32)
        self.publish_frame(
            frame, inspection="run", index=index, time_s=index, unit="kelvin", lamp=False
        )

    def store_and_publish_result(self, name, **options):
        directory = store_inspection(self.data_directory, name, **options)
        self.publish_result(name, directory)
        return directory


class BackgroundProcess:
    """A subprocess that runs during a `with` block, with its output so far."""

    def __init__(self, command, parent_directory):
        self._command, self._log_directory = (
            list(map(str, command)),
            Path(tempfile.mkdtemp(dir=parent_directory)),
        )

    def __enter__(self):
        with (
            (self._log_directory / "stdout").open("w") as stdout,
            (self._log_directory / "stderr").open("w") as stderr,
        ):
            self.process = subprocess.Popen(self._command, stdout=stdout, stderr=stderr)
        return self

    def __exit__(self, *exc):
        self.process.terminate()
        try:
            self.process.wait(TIMEOUT_S)
        finally:
            self.process.kill()
            print(self.stderr, end="")

    @property
    def stdout(self):
        return self._read_complete_lines("stdout")

    @property
    def stderr(self):
        return self._read_complete_lines("stderr")

    def _read_complete_lines(self, name):
        text = (self._log_directory / name).read_bytes()
        return text[: text.rfind(b"\n") + 1].decode()


def store_inspection(
    data_directory, name, *, shape=(6, 8), object_name="Panel", recording_bytes=1000
):
    directory = data_directory / f".{name}"
    (directory / "reports").mkdir(parents=True)
    rng = np.random.default_rng(list(name.encode()))
    input_fields = {"name": name, "sha256": "", "frames": 9, "unit": "kelvin", "duration_s": 8.0}
    summary = Summary(
        findings=(Finding(id=1, row=2, column=3, area_px=4, confidence=0.9),),
        verdict="Good",
        quality=(),
        reach=DetectionLimits(text="Down to 5 mm"),
        path="detector",
        calibration="",
        visible_fraction=1.0,
        dose=Dose(),
        simulated=True,
        input=InputInfo(**input_fields, height=shape[0], width=shape[1], pitch_mm=None),
        models={},
        versions={},
        settings={},
        inspection=Inspection(id=name, started_utc="2027-01-04", setup=Setup(object=object_name)),
    )
    (directory / "result.json").write_bytes(msgspec.json.encode(summary))
    np.savez(
        directory / "maps.npz",
        pct=rng.random((8, *shape), np.float32),
        defects=rng.random(shape, np.float32),
        contrast=rng.random(shape, np.float32),
        findings=np.zeros(shape, np.int32),
        visible=np.ones(shape, bool),
    )
    (directory / "recording.sqlite").write_bytes(rng.bytes(recording_bytes))
    for report in ("report.html", "reports/report-1.html"):
        (directory / report).write_text(name)
    InspectionDirectory(directory).update_checksums()
    return directory.rename(data_directory / name)


def read_until(client, predicate):
    """Return the client's messages, up to and including the first that satisfies `predicate`."""
    messages, deadline_s = [], time.monotonic() + TIMEOUT_S
    while not (messages and predicate(messages[-1])):
        message = client.receive(deadline_s - time.monotonic())
        assert message and time.monotonic() < deadline_s, client.problem or "timeout"
        messages.append(message)
    return messages


def read_first_message(client, kind):
    return read_until(client, lambda message: message.kind == kind)[-1]


def wait_for_subscription(client):
    """Wait until the client is past its snapshot and on the subscription."""
    return read_until(client, lambda message: not message.snapshot)
