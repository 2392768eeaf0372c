"""Camera formats, in the variations that the public samples lack."""

import math
import struct

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from support import camera_files
from thermart import ThermartError

KELVIN = camera_files.create_warming_frames(4)
COUNTS = camera_files.compute_black_body_counts(KELVIN)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("coding", ["uncompressed", "png", "swapped png", "jpeg-ls"])
def test_flir_codings_and_byte_orders(load_content, coding, order):
    sequence = load_content(
        "a.SEQ",
        b"".join(camera_files.encode_seq_frames(KELVIN, coding=coding, order=order, outer=order)),
    )
    assert_allclose(sequence.frames, KELVIN, atol=0.005)
    assert_array_equal(sequence.times_s, [0, 0.5, 1, 1.5])
    assert sequence.notes == ()


def test_flir_formula_inverts_each_layer(load_content):
    def compute_signal(kelvin):
        p = camera_files.PLANCK
        return p["r1"] / (p["r2"] * (math.exp(p["b"] / kelvin) - p["f"])) - p["o"]

    a1, a2, b1, b2, x = camera_files.AIR
    root = math.sqrt(0.8 * math.exp(1.5587 + 0.06939 * 10 - 2.7816e-2 + 6.8455e-4))
    path = math.sqrt(18)
    air = x * math.exp(-path * (a1 + b1 * root)) + (1 - x) * math.exp(-path * (a2 + b2 * root))
    measured = compute_signal(310)
    for transmission, kelvin in ((0.7, 303.15), (air, 283.15), (0.9, 288)):
        measured = transmission * measured + (1 - transmission) * compute_signal(kelvin)
    counts = np.full((4, 4), round(measured), np.uint16)
    with_true_settings = camera_files.encode_fff(
        counts, scene=(0.7, 18, 303.15, 283.15, 288, 0.9, 80)
    )
    assert_allclose(load_content("a.fff", with_true_settings).frames, 310, atol=0.005)
    with_false_settings = camera_files.encode_fff(counts, scene=(1, 18, 250, 283.15, 288, 0.9, 0.8))
    assert_allclose(
        load_content("a.fff", with_false_settings, emissivity=0.7, reflected_celsius=30).frames,
        310,
        atol=0.005,
    )


def test_flir_counts_below_the_calibration_are_nan(load_content):
    frames = load_content(
        "a.fff", camera_files.encode_fff(np.array([[0, 7000], [7340, 18000]], np.uint16))
    ).frames
    assert np.isnan(frames).ravel().tolist() == [True, True, True, False]


def test_flir_padding_and_pixels_that_match_the_header_pattern(load_content):
    counts = COUNTS[0].copy()
    counts.ravel()[:12] = np.frombuffer(camera_files.encode_fff(counts)[:24], "<u2")
    frames = [camera_files.encode_fff(counts, epoch_s=1e9 + n) + bytes(100) for n in range(3)]
    sequence = load_content("a.seq", b"".join(frames))
    assert (len(sequence.frames), sequence.notes) == (3, ())


def test_flir_frames_without_a_camera_record_keep_the_last_calibration(load_content):
    sequence = load_content(
        "a.seq", camera_files.encode_fff(COUNTS[0]) + camera_files.encode_fff(COUNTS[1], info=False)
    )
    assert_allclose(sequence.frames, KELVIN[:2], atol=0.005)
    assert "stated rate of 30" in sequence.notes[0]
    assert load_content("b.fff", camera_files.encode_fff(COUNTS[0], info=False)).unit == "counts"


@pytest.mark.parametrize("count_field", [True, False])
def test_flir_corruption_loses_only_the_affected_frame(load_content, count_field):
    frames = camera_files.encode_seq_frames(KELVIN)
    frames[1] = (
        frames[1][:28] + b"\xff" * 4 + frames[1][32:] if count_field else b"X" + frames[1][1:]
    )
    sequence = load_content("a.seq", b"".join(frames))
    assert_array_equal(sequence.times_s, [0, 1, 1.5])
    assert "missing before frame 1" in sequence.notes[0]


@pytest.mark.parametrize("coding", ["uncompressed", "jpeg-ls"])
def test_flir_truncation_at_any_offset_gives_the_preceding_frames(load_content, coding):
    frames = camera_files.encode_seq_frames(KELVIN, coding=coding)
    for size in range(1, len(frames[3]) - 2, 37):
        sequence = load_content("a.seq", b"".join(frames[:3]) + frames[3][:size])
        assert len(sequence.frames) == 3
        assert "truncated" in sequence.notes[0]


@pytest.mark.parametrize(
    ("stamps", "times", "note"),
    [
        ([0, 2, 1, 3], [0, 2, 4, 6], "steps back"),
        ([0, 0, 1, 1], [0, 0.5, 1, 1.5], "spread evenly"),
        ([0, 0, 0, 0], np.arange(4) / 30, "stated rate"),
    ],
)
def test_a_faulty_camera_clock_is_corrected_with_a_note(load_content, stamps, times, note):
    data = b"".join(camera_files.encode_fff(COUNTS[0], epoch_s=1e9 + stamp) for stamp in stamps)
    assert_allclose(load_content("a.seq", data).times_s, times)
    assert note in load_content("a.seq", data).notes[0]
    assert_allclose(load_content("a.seq", data, fps=4).times_s, np.arange(4) / 4)


def test_stored_stamps_and_unit_take_precedence_over_options(load_content):
    sequence = load_content(
        "a.seq", b"".join(camera_files.encode_seq_frames(KELVIN)), fps=9, unit="celsius"
    )
    assert_allclose(sequence.frames, KELVIN, atol=0.005)
    assert sequence.times_s[1] == 0.5
    assert all("not used" in note for note in sequence.notes) and len(sequence.notes) == 2


def test_radiometric_jpeg(load_content):
    jpeg = camera_files.encode_flir_jpeg(
        camera_files.encode_fff(COUNTS[0], coding="swapped png") + bytes(50)
    )
    assert_allclose(load_content("a.JPG", jpeg).frames[0], KELVIN[0], atol=0.005)


@pytest.mark.parametrize("padding", [b"c\x02", b"F", b"abc"])
def test_padding_after_a_jpegs_frame_is_not_truncation(load_content, padding):
    assert (
        load_content(
            "a.jpg", camera_files.encode_flir_jpeg(camera_files.encode_fff(COUNTS[0]) + padding)
        ).notes
        == ()
    )
    assert (
        load_content("extracted.fff", camera_files.encode_fff(COUNTS[0]) + b"c" + padding[1:]).notes
        == ()
    )


@pytest.mark.parametrize(
    ("scene", "setting"),
    [
        ((0.05, 1, 293, 293, 293, 1, 0.5), "emissivity"),
        ((0.95, 1, 20, 293, 293, 1, 0.5), "reflected temperature"),
        ((0.95, 1, 293, 360, 293, 1, 0.1), "air temperature"),
        ((0.95, 1, 293, 293, 571, 0.9, 0.5), "window temperature"),
    ],
)
def test_an_implausible_flir_setting_in_any_frame_is_named(load_content, scene, setting):
    data = camera_files.encode_fff(COUNTS[0], epoch_s=1e9) + camera_files.encode_fff(
        COUNTS[1], epoch_s=1e9 + 1, scene=scene
    )
    (note,) = load_content("a.seq", data).notes
    assert f"The {setting} is set to" in note


def test_ptw_times_continue_past_midnight(load_content):
    sequence = load_content(
        "a.ptw", camera_files.encode_ptw(COUNTS, 86399.5 + np.arange(4) * 0.333)
    )
    assert_array_equal(sequence.frames, COUNTS)
    assert_allclose(sequence.times_s, np.arange(4) * 0.333)


def test_irb(load_content):
    assert_allclose(
        load_content("a.irb", camera_files.encode_irb(KELVIN[0])).frames[0], KELVIN[0], atol=0.003
    )


@pytest.mark.parametrize("headers", ["none", "first", "each"])
def test_tc001(load_content, headers):
    counts = np.rint(camera_files.create_warming_frames(2, (192, 256)) * 64).astype("<u2")
    header = struct.pack("<4H", 384, 256, 8, 2)
    one, two = (b"\x50\x80" * frame.size + frame.tobytes() for frame in counts)
    data = header * (headers != "none") + one + header * (headers == "each") + two
    assert_array_equal(load_content("a.raw", data).frames, counts / 64)
    truncated = load_content("a.raw", data[:-9])
    assert len(truncated.frames) == 1 and "truncated" in truncated.notes[0]


def _patch_bytes(data, offset, layout, *values):
    patched = bytearray(data)
    struct.pack_into(layout, patched, offset, *values)
    return bytes(patched)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.jpg", camera_files.encode_plain_jpeg(), "no FLIR radiometric data"),
        ("a.seq", b"", "empty"),
        ("a.seq", b"hello", "signature of a .seq file at offset 0, got b'hello'"),
        ("a.docx", b"hello", r"unsupported file format \(suffix '.docx'\)"),
        (
            "a.seq",
            camera_files.encode_fff(COUNTS[0]) + camera_files.encode_fff(COUNTS[0, :8]),
            "differ in size",
        ),
        (
            "a.fff",
            _patch_bytes(camera_files.encode_fff(COUNTS[0], info=False), 98, "<HH", 65535, 65535),
            "limits",
        ),
        ("a.ptw", camera_files.encode_ptw(COUNTS, range(4), declared_count=2**32 - 1), "limits"),
        (
            "a.irb",
            _patch_bytes(camera_files.encode_irb(KELVIN[0]), 100, "<HH", 65535, 65535),
            "limits",
        ),
        ("a.irb", camera_files.encode_irb(KELVIN[0], compression=1), "compressed"),
        ("a.irb", camera_files.encode_irb(KELVIN[0]) * 3, "video"),
        (
            "a.irb",
            camera_files.encode_irb(KELVIN[0])[:-10],
            "truncated.*expected 384 bytes at offset 1824, got 374",
        ),
        ("a.raw", np.full((480, 640), 19000, "<u2").tobytes(), "TC001"),
        ("new\nline.seq", b"", "new line.seq: the file is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_name_their_cause(load_content, name, data, cause):
    with pytest.raises(ThermartError, match=cause):
        load_content(name, data)
