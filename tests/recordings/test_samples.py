"""Real cameras' files, against values from other programs."""

import csv
import re

import numpy as np
import pytest

import thermart


def test_every_expected_row_matches(shared):
    with (shared / "samples/EXPECTED.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert len(rows) >= 15
    for row in rows:
        name = row["file"]
        sequence = thermart.load(shared / "samples" / name)
        values = sequence.frames.astype(float) - (273.15 if row["unit"] == "celsius" else 0)
        assert values.shape == tuple(int(row[key]) for key in ("frames", "height", "width")), name
        assert (sequence.unit == "kelvin") == (row["unit"] in ("celsius", "kelvin")), name
        actual = [values[0].min(), values[0].mean(), values[0].max()]
        expected = [float(row[f"first_{key}"]) for key in ("min", "mean", "max")]
        for position, value in re.findall(r"\[(.*?)\]=(\S+)", row["pixels[frame,row,column]"]):
            actual.append(values[tuple(map(int, position.split(",")))])
            expected.append(float(value))
        np.testing.assert_allclose(actual, expected, rtol=0, atol=0.003, err_msg=name)
        if row["frame_rate_hz"]:
            rate_hz = 1 / np.diff(sequence.times_s).mean()
            assert rate_hz == pytest.approx(float(row["frame_rate_hz"]), rel=0.005), name
        assert not any("truncated" in note for note in sequence.notes), name


def test_tiff_counts_become_temperatures_with_a_scale(shared):
    duo = thermart.load(shared / "samples/flir-duo.tiff", scale=0.04)
    assert (duo.unit, duo.frames.mean()) == (
        "kelvin",
        pytest.approx(279.33, abs=0.001),
    )
    wiris = shared / "samples/workswell-wiris.tiff"
    wall = thermart.load(wiris, scale=1 / 40, offset=-100, unit="celsius")
    assert wall.frames.min() == pytest.approx(273.15 + 14.05)
    with pytest.raises(thermart.ThermartError, match="--unit"):
        thermart.load(wiris, scale=1 / 40, offset=-100)


@pytest.mark.parametrize("name", ["flir-sc660.seq", "flir-t1030.csq", "jade-lwir.ptw"])
def test_a_truncated_copy_gives_its_complete_frames(shared, load_content, name):
    complete = thermart.load(shared / "samples" / name)
    truncated = load_content(name, (shared / "samples" / name).read_bytes()[:-3000])
    np.testing.assert_array_equal(truncated.frames, complete.frames[:-1])
    assert "truncated" in truncated.notes[0]


@pytest.fixture
def reported_directory(shared):
    return shared / "samples/reported"


def test_flir_temperatures_match_flir_tools_at_every_pixel(reported_directory):
    celsius = (
        thermart.load(reported_directory / "t420-atmosphere.jpg").frames[0].astype(float) - 273.15
    )
    expected = thermart.load(
        reported_directory / "t420-atmosphere.flirtools.csv", unit="celsius"
    ).frames[0]
    expected = expected.astype(float) - 273.15
    # FLIR Tools clips at -40 °C.
    unclipped = expected > -39.999
    assert unclipped.mean() > 0.9
    np.testing.assert_allclose(celsius[unclipped], expected[unclipped], rtol=0, atol=0.002)


def test_nonzero_jpeg_padding_is_not_truncation(reported_directory):
    sequence = thermart.load(reported_directory / "e60-false-truncated.jpg")
    assert sequence.frames.mean(dtype=float) - 273.15 == pytest.approx(19.8846, abs=0.001)
    assert sequence.notes == ()


def test_implausible_reflected_temperature_is_named(reported_directory):
    (note,) = thermart.load(reported_directory / "reflected-298c.jpg").notes
    assert "reflected temperature is set to 298 °C" in note
    assert (
        thermart.load(reported_directory / "reflected-298c.jpg", reflected_celsius=25).notes == ()
    )


def test_accented_heading_states_no_unit(reported_directory):
    assert thermart.load(reported_directory / "french-heading.csv").unit == "counts"
    sequence = thermart.load(reported_directory / "french-heading.csv", unit="celsius")
    assert sequence.frames.mean() - 273.15 == pytest.approx(21.5, abs=0.05)


def test_16_bit_png_video_keeps_its_low_byte(reported_directory):
    frames = thermart.load(reported_directory / "gray16be-png.avi").frames
    assert (frames.shape, len(np.unique(frames[0]))) == ((6, 96, 128), 122)
    assert frames[0].mean(dtype=float) == pytest.approx(29538.2158, abs=1e-4)


@pytest.mark.parametrize("name", ["a.RAVI", "renamed.avi"])
def test_optris_video_gives_counts(reported_directory, load_content, name):
    sequence = load_content(name, (reported_directory / "optris-rebuilt.ravi").read_bytes())
    assert (sequence.unit, sequence.frames.shape) == ("counts", (6, 96, 128))
    assert sequence.frames[0].mean(dtype=float) == pytest.approx(1018.0777, abs=1e-4)


def test_magenta_is_warmer_than_red(reported_directory):
    frames = thermart.load(reported_directory / "rainbow-magenta.avi").frames
    assert frames.shape == (16, 170, 160) and np.isfinite(frames).all()
    green, yellow, red, magenta = frames[-1, [0, 10, 128, 147], [50, 50, 135, 135]]
    assert green < yellow < red < magenta
    assert magenta > np.quantile(frames[-1], 0.99)


def test_researchir_directory_has_its_times(reported_directory):
    sequence = thermart.load(reported_directory / "researchir-times")
    expected_s = [0, 1798.2, 3595.934, 5398.697, 7196.73]
    np.testing.assert_allclose(sequence.times_s, expected_s, rtol=0, atol=1e-6)
    assert sequence.frames[0].mean(dtype=float) - 273.15 == pytest.approx(6.3424, abs=1e-4)
    assert (sequence.frames.shape, sequence.timed, sequence.notes) == ((5, 48, 64), True, ())
