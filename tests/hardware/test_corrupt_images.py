"""A corrupt image reaches no frame, and no camera falls back to counts by itself."""

from itertools import count, permutations

import numpy as np
import pytest

from support.cameras import ROOM_K, BosonRig, InfiRayRig, LeptonRig, V4l2Rig, read_frames
from support.usb_camera import BUFFER_FLAG_ERROR, Transfer
from thermart.station.config.loader import load_config
from thermart.station.devices import open_rig
from thermart_hardware.cameras import streaming
from thermart_hardware.cameras.byte_order import is_byte_swapped
from thermart_hardware.errors import DeviceError

PACKET_SIZE = 960
NO_TEMPERATURES = r"gives no temperatures: .*{}.*radiometric = false"


def use_rigs(*rigs):
    return pytest.mark.parametrize("rig", rigs, indirect=True)


def corrupt_images(rig, corrupt, is_selected):
    """Pass each image for whose index `is_selected` is true through `corrupt`."""
    create_words, indices = rig.device.generate_words, count()

    def create_corrupt_words(time_s):
        words = create_words(time_s).astype("<u2")
        return corrupt(words) if is_selected(next(indices)) else words

    rig.device.generate_words = create_corrupt_words


def lose_packet(words):
    data = words.tobytes()
    return Transfer(data[:PACKET_SIZE] + data[2 * PACKET_SIZE :])


def flag_error(words):
    return Transfer((words // 2).tobytes(), BUFFER_FLAG_ERROR)


def reorder_segments(*order):
    return lambda words: words.reshape(4, -1)[list(order)].reshape(words.shape)


def set_telemetry(index, value):
    def corrupt(words):
        words[:120] += 500
        words[120:].reshape(-1)[index] = value
        return words

    return corrupt


def assert_frames_show_scene(rig, frame_count=3):
    with rig.create_camera() as camera:
        assert camera.info.unit == rig.unit
        for frame in read_frames(camera, frame_count):
            kelvin = frame.pixels * ROOM_K / rig.level
            np.testing.assert_allclose(kelvin, rig.kelvin, atol=0.3)


@use_rigs(V4l2Rig, LeptonRig, BosonRig, InfiRayRig)
@pytest.mark.parametrize("corrupt", [lose_packet, flag_error])
def test_short_and_flagged_images_are_dropped(rig, corrupt):
    rig.kelvin += np.linspace(0, 20, rig.shape[0])[:, None]
    corrupt_images(rig, corrupt, lambda index: index % 2 == 0)
    assert_frames_show_scene(rig)


@use_rigs(LeptonRig)
def test_lepton_images_with_pixels_in_the_telemetry_rows_are_dropped(rig):
    rig.kelvin += np.linspace(0, 20, rig.shape[0])[:, None]
    orders = [order for order in permutations(range(4)) if order[-1] != 3]
    corrupt_images(
        rig, lambda words: reorder_segments(*orders.pop())(words), lambda i: orders and i % 2 == 0
    )
    assert_frames_show_scene(rig, frame_count=12)


@use_rigs(LeptonRig)
@pytest.mark.parametrize(
    ("index", "value"),
    [(208, 0), (209, 0), (21, 7), (slice(None), 0)],
    ids=["tlinear_off", "coarse_scale", "frame_counter", "all_zero"],
)
def test_one_lepton_image_with_wrong_telemetry_changes_nothing(rig, index, value):
    corrupt_images(rig, set_telemetry(index, value), lambda index: index in (0, 8))
    assert_frames_show_scene(rig, frame_count=4)


@use_rigs(LeptonRig)
def test_a_lepton_resumes_after_its_frame_counter_restarts(rig):
    rig.frame_counter = 50_000
    with rig.create_camera() as camera:
        rig.frame_counter = 0
        rig.kelvin += 1
        assert any(frame.pixels.mean() > ROOM_K + 0.9 for frame in read_frames(camera))


@use_rigs(LeptonRig, BosonRig, InfiRayRig)
def test_implausible_images_at_startup_do_not_select_counts(rig):
    def scale_down(words):
        words[: 120 if isinstance(rig, LeptonRig) else None] //= 4
        return words

    corrupt_images(rig, scale_down, lambda index: index < 5)
    assert_frames_show_scene(rig)


@use_rigs(LeptonRig)
@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lose_packet, "sent 38080 bytes for an image of 39040"),
        (flag_error, "sends corrupt images"),
        (reorder_segments(0, 1, 3, 2), "invalid telemetry"),
    ],
)
def test_a_stream_of_only_corrupt_images_fails_with_the_cause(rig, monkeypatch, corrupt, message):
    monkeypatch.setattr(streaming, "STALL_TIMEOUT_S", 0.2)
    with rig.create_camera() as camera:
        corrupt_images(rig, corrupt, lambda index: True)
        with pytest.raises(DeviceError, match=message):
            list(read_frames(camera))


def assert_counts_need_the_setting(rig, monkeypatch, cause, expected_count):
    with monkeypatch.context() as patch:
        patch.setattr(streaming, "STARTUP_TIMEOUT_S", 1.0)
        with pytest.raises(DeviceError, match=NO_TEMPERATURES.format(cause)), rig.create_camera():
            pass
    with rig.create_camera(radiometric=False) as camera:
        assert camera.info.unit == "counts"
        assert camera.read_frame(timeout_s=30).pixels.mean() == pytest.approx(expected_count, abs=1)


@use_rigs(LeptonRig)
@pytest.mark.parametrize(("row_count", "cause"), [(122, "not radiometric"), (120, "-191 °C")])
def test_a_lepton_without_radiometry_needs_the_setting(rig, monkeypatch, row_count, cause):
    rig.kelvin[:], rig.telemetry = 81.92, {"tlinear": False}
    encode_image = rig.encode_image
    rig.device.formats = [("Y16 ", row_count, 160)]
    rig.encode_image = lambda image: encode_image(image)[:row_count]
    assert_counts_need_the_setting(rig, monkeypatch, cause, 8192)


@use_rigs(InfiRayRig)
def test_an_infiray_on_another_scale_needs_the_setting(rig, monkeypatch):
    rig.counts_per_k = 16
    assert_counts_need_the_setting(rig, monkeypatch, "-199 °C", 16 * ROOM_K)


@use_rigs(BosonRig)
@pytest.mark.parametrize(
    ("missing", "cause"), [("radiometric", "not a radiometric Boson"), ("ports", "control port")]
)
def test_a_boson_without_temperatures_needs_the_setting(rig, monkeypatch, missing, cause):
    setattr(rig, missing, [])
    assert_counts_need_the_setting(rig, monkeypatch, cause, 100 * ROOM_K)


@pytest.mark.parametrize("counts_per_k", [25, 100])
@pytest.mark.parametrize("contrast_k", [0, 2, 30])
def test_byte_order_is_detected_at_any_temperature(counts_per_k, contrast_k):
    random = np.random.default_rng(0)
    texture = np.kron(random.random((12, 16)), np.ones((4, 4)))
    for kelvin in np.arange(235, 420, 1.7):
        scene_k = random.normal(kelvin + contrast_k * texture, 0.03)
        words = np.rint(counts_per_k * scene_k).astype(np.uint16)
        assert not is_byte_swapped(words)
        assert is_byte_swapped(words.byteswap())


@use_rigs(BosonRig)
def test_only_the_config_selects_counts(rig, tmp_path):
    rig.radiometric = False
    config_path = tmp_path / "station.toml"
    table = f'[plan]\nheat_s = 20\n[camera]\ndriver = "boson"\nsource = "{rig.device.path}"\n'
    config_path.write_text(table)
    with pytest.raises(DeviceError, match="no temperatures"), open_rig(load_config(config_path)):
        pass
    config_path.write_text(f"{table}radiometric = false\n")
    with open_rig(load_config(config_path)) as opened:
        assert opened.describe().temperature_monitored is False
