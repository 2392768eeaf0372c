"""After a restart, the station analyses the recordings that were left without a result."""

import shutil
from pathlib import Path

import numpy as np

import thermart
from support.station import StationProcess, write_config
from thermart.domain.inspection import Event, Inspection, Setup
from thermart.domain.sequence import FrameRecord
from thermart.recordings.sqlite_store import RecordingWriter
from thermart.station.app import Station
from thermart.station.config.loader import load_config
from thermart.storage import heat_log
from thermart.storage.analysis_failures import MAX_ATTEMPT_COUNT, AnalysisFailure, write_failure
from thermart.storage.inspection_directory import InspectionDirectory

CONFIG = (
    "[virtual]\nspeed = 5\nheight = 24\nwidth = 32\n"
    "[analysis]\nmethods = ['pct']\n[plan]\nbaseline_s = 2\nheat_s = 6\n"
)


def write_recording(directory, frame_count, *, shape=(24, 32)):
    directory.mkdir(parents=True)
    inspection = Inspection(
        id=directory.name,
        started_utc="2027-01-04T10:00:00+00:00",
        setup=Setup(object=directory.name),
        events=(Event(time_s=0, kind="lamps_on", text="lamps on"),),
    )
    generator = np.random.default_rng(0)
    with RecordingWriter(directory / "recording.sqlite", inspection, unit="kelvin") as recorder:
        for index in range(frame_count):
            frame = generator.normal(293 + 0.1 * max(index - 2, 0), 0.05, shape).astype(np.float32)
            recorder.append_frame(FrameRecord(frame, index, (index >= 2, index >= 2)))
    return directory


def test_a_killed_run_is_analysed_and_listed_with_its_names(tmp_path):
    daemon = StationProcess(tmp_path, CONFIG)
    with daemon:
        daemon.control.prepare_setup(Setup(object="Icon", inventory="A 7"))
        daemon.control.press_button()
        run = daemon.wait_for_state(lambda state: state.run and state.run.frames >= 12).run
        daemon.process.kill()
    with daemon:
        state = daemon.wait_for_state(lambda state: state.recovery and state.recovery.analysed)
        with thermart.Client(state.address, kinds=[]) as client:
            (listing,) = client.inspections()
    assert (state.recovery.id, state.next_setup) == (run.id, None)
    assert [entry.lamp_s for entry in heat_log.read_entries(Path(state.data_dir))] == [run.lamp_s]
    assert "`" not in state.faults[0].text
    assert (listing.object, listing.inventory, listing.outcome) == ("Icon", "A 7", "interrupted")
    assert listing.findings is not None
    recovered, expected = thermart.Result.load(run.folder), thermart.analyze(run.folder, ["pct"])
    assert recovered.summary.input.frames == expected.summary.input.frames >= run.frames
    np.testing.assert_allclose(recovered.maps["defects"], expected.maps["defects"], atol=1e-3)
    assert InspectionDirectory(Path(run.folder)).find_altered_files() == []


def test_attempts_are_bounded_and_a_listing_gives_the_reason_for_no_result(tmp_path):
    data_directory = tmp_path / "inspections"
    last_attempt = AnalysisFailure(MAX_ATTEMPT_COUNT - 1, "earlier failure")
    write_failure(write_recording(data_directory / "a-short", 1), last_attempt)
    exhausted = AnalysisFailure(MAX_ATTEMPT_COUNT, "the analysis crashed")
    write_failure(write_recording(data_directory / "b-exhausted", 12), exhausted)
    (write_recording(data_directory / "c-corrupt", 1) / "recording.sqlite").write_bytes(b"x" * 999)
    write_recording(data_directory / "d-other-camera", 12, shape=(32, 40))
    config = load_config(write_config(tmp_path, CONFIG))
    with Station(config) as station:
        assert "wait about" in station.state.not_ready
        station.run(until=lambda state: not state.not_ready)
        with thermart.Client(station.state.address, kinds=[]) as client:
            short, exhausted, corrupt, other_camera = client.inspections()
    assert (short.object, short.findings) == ("a-short", None)
    assert "frames" in short.problem
    assert (exhausted.findings, exhausted.problem) == (None, "the analysis crashed")
    assert "cannot be read" in corrupt.problem
    assert (other_camera.findings is None, other_camera.problem) == (False, "")

    shutil.rmtree(data_directory / "c-corrupt")
    with Station(config) as station:
        assert (station.state.recovery, station.state.not_ready) == (None, None)
