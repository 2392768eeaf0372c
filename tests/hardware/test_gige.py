"""The GigE driver against Aravis's fake camera, in a network namespace of its own."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from support.cameras import read_frames
from support.gige import EXPOSURE_US, HEIGHT, GigeRig, is_network_isolated
from support.peers import require_dependency
from thermart_hardware.cameras import aravis, create_real_camera, streaming
from thermart_hardware.errors import DeviceError


def test_the_error_without_aravis_names_the_package(monkeypatch):
    monkeypatch.setattr(aravis, "LIBRARY", "libabsent.so.0")
    with pytest.raises(DeviceError, match="libaravis"), create_real_camera("gige", "127.0.0.1"):
        pass


if not is_network_isolated():

    def test_in_a_loopback_only_namespace():
        namespace = ["unshare", "--map-root-user", "--net"]
        require_dependency(find_spec("gi"), "PyGObject and gir1.2-aravis-0.8")
        require_dependency(
            not subprocess.run([*namespace, "true"]).returncode, "network namespaces"
        )
        script = 'ip link set lo up && exec "$@"'
        tests = [sys.executable, "-m", "pytest", "-q", Path(__file__).parent, "-k", "gige"]
        process = subprocess.run(
            [*namespace, "sh", "-c", script, "-", *tests], capture_output=True, text=True
        )
        assert process.returncode == 0, process.stdout + process.stderr

else:

    def test_an_a35_is_set_to_high_temperature_resolution(tmp_path, monkeypatch):
        with GigeRig(tmp_path, monkeypatch, "A35") as rig:
            rig.write(EXPOSURE_US, 1700)
            with rig.create_camera() as camera:
                assert np.median(camera.read_frame(timeout_s=30).pixels) == pytest.approx(
                    302, rel=0.03
                )
                assert camera.hold_shutter()
            features = ["CMOSBitDepth", "TemperatureLinearMode", "TemperatureLinearResolution"]
            assert [rig.read_feature(feature) for feature in features] == [1, 1, 1]

    def test_an_a655sc_has_metadata_rows_removed_and_emissivity_recorded(tmp_path, monkeypatch):
        with GigeRig(tmp_path, monkeypatch) as rig:
            rig.write(HEIGHT, 123)
            with rig.create_camera() as camera:
                assert camera.read_frame(timeout_s=30).pixels.shape == (120, 256)
                assert camera.info.details["emissivity"] == 0.95
                assert rig.read_feature("IRFormat") == 2

    def test_another_vendor_gives_counts_only_when_configured_to(tmp_path, monkeypatch):
        with GigeRig(tmp_path, monkeypatch, "stock") as rig:
            with (
                pytest.raises(DeviceError, match="no temperature-linear mode"),
                rig.create_camera(),
            ):
                pass
            with rig.create_camera(radiometric=False) as camera:
                assert camera.info.unit == "counts"
                assert not camera.hold_shutter()

    @pytest.mark.parametrize("dtype", ["<u2", ">u2"])
    def test_either_byte_order_gives_the_true_temperatures(tmp_path, monkeypatch, dtype):
        random = np.random.default_rng(0)
        with GigeRig(tmp_path, monkeypatch) as rig:
            expected_k = np.broadcast_to(np.linspace(293, 298, rig.shape[1]), rig.shape)
            rig.send_images(lambda: np.rint(random.normal(100 * expected_k, 3)).astype(dtype))
            with rig.create_camera() as camera:
                np.testing.assert_allclose(
                    camera.read_frame(timeout_s=30).pixels, expected_k, atol=0.2
                )

    def test_closing_releases_the_sockets(tmp_path, monkeypatch):
        with GigeRig(tmp_path, monkeypatch) as rig:
            camera, closed_descriptor_counts = rig.create_camera(), []
            for _ in range(3):
                with camera:
                    camera.read_frame(timeout_s=30)
                    open_descriptor_count = len(list(Path("/proc/self/fd").iterdir()))
                closed_descriptor_counts.append(len(list(Path("/proc/self/fd").iterdir())))
            assert (
                closed_descriptor_counts[0] == closed_descriptor_counts[-1] < open_descriptor_count
            )

    def test_the_error_of_an_absent_camera_includes_the_aravis_message():
        expected = "127.0.0.1 cannot be opened: Can't connect"
        with pytest.raises(DeviceError, match=expected), create_real_camera("gige", "127.0.0.1"):
            pass

    def test_incomplete_images_are_dropped_and_reported(tmp_path, monkeypatch):
        with GigeRig(tmp_path, monkeypatch) as rig, rig.create_camera() as camera:
            monkeypatch.setattr(streaming, "STALL_TIMEOUT_S", 2)
            rig.set_packet_loss(0.5)
            with pytest.raises(DeviceError, match="loses packets"):
                for frame in read_frames(camera):
                    assert np.median(frame.pixels) == pytest.approx(rig.level, rel=rig.rel)
