"""Text frames in the dialects that users' programs write."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from support.camera_files import create_warming_frames, format_table
from thermart import ThermartError, load

STACK = (create_warming_frames(3) - 273.15).round(2)
FRAME = STACK[0]
ROWS = format_table(FRAME).splitlines()
NUMBERS = ",".join(map(str, range(16)))


@settings(max_examples=150)
@given(
    marks=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,", "|."]),
    trailing=st.booleans(),
    end=st.sampled_from(["\n", "\r\n", "\r", "\r\r\n"]),
    heading=st.lists(
        st.sampled_from(
            [
                "Panel 3, left",
                "Emissivity;0,95",
                "16 12",
                "# 2024-03-01 12:00",
                "Ambient: 20 °C",
                "",
                "sep=;",
            ]
        ),
        max_size=3,
    ),
    blanks=st.sets(st.integers(0, 12), max_size=2),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_any_dialect_gives_the_values_as_written(
    tmp_path_factory, marks, trailing, end, heading, blanks, encoding
):
    rows = [row + marks[0] * trailing for row in format_table(FRAME, *marks).splitlines()]
    for index in sorted(blanks, reverse=True):
        rows.insert(index, marks[0] * 15 * trailing)
    path = tmp_path_factory.getbasetemp() / "frame.CSV"
    path.write_bytes(end.join([*heading, *rows]).encode(encoding))
    sequence = load(path)
    assert_array_equal(sequence.frames, FRAME[None])
    assert sequence.unit == "counts"


@pytest.mark.parametrize(
    "lines",
    [
        [NUMBERS, *ROWS],
        [f",{NUMBERS}", *(f"{index},{row}" for index, row in enumerate(ROWS))],
        [f"y/x,{NUMBERS}", *(f"{index + 1},{row}" for index, row in enumerate(ROWS))],
        [",".join(f"x{n}" for n in range(17)), *(f"Row {n},{row}" for n, row in enumerate(ROWS))],
        ["File:,IR_1.jpg", "", f"Frame 1,{ROWS[0]}", *(f",{row}" for row in ROWS[1:])],
        ["Emissivity,0.95" + "," * 14, *ROWS, "", "Exported by version 2.1"],
        ['"' + row + '"' for row in format_table(FRAME, '","', ",").splitlines()],
        format_table(FRAME, ", ").splitlines(),
        ["   " + row for row in format_table(FRAME, "    ").splitlines()],
        [" ".join(f"{value:.8e}" for value in row) for row in FRAME],
    ],
)
def test_labels_numbering_and_quotes_are_not_pixels(load_content, lines):
    assert_array_equal(load_content("a.csv", "\n".join(lines)).frames, FRAME[None])


def test_a_ramp_is_not_taken_for_numbering(load_content):
    ramp = np.arange(48).reshape(6, 8)
    assert_array_equal(load_content("a.csv", format_table(ramp)).frames[0], ramp)


@pytest.mark.parametrize(
    "heading",
    ["Temperature [°C]", "Unit: C", "Frame 1 (deg C)", "T in Celsius", "x0 [C]", "temp (c)"],
)
def test_a_stated_unit_gives_kelvin(load_content, heading):
    sequence = load_content(
        "a.txt", f"{heading}\nReflected (K);293\n{format_table(FRAME, ';')}".encode("cp1252")
    )
    assert sequence.unit == "kelvin"
    assert_allclose(sequence.frames[0], FRAME + 273.15, atol=1e-4)


def test_units_in_cells_missing_cells_and_grouped_digits(load_content):
    in_cells = load_content("a.csv", format_table(FRAME, " °C;", end=" °C\n"))
    assert_allclose(in_cells.frames[0], FRAME + 273.15, atol=1e-4)
    frame = load_content("a.csv", "1.234,5;\u22122,5;1 000;7\n;NaN;#N/A;8\n3;4;5;\n9;9;9;9").frames[
        0
    ]
    nan = np.nan
    assert_array_equal(
        frame, [[1234.5, -2.5, 1000, 7], [nan, nan, nan, 8], [3, 4, 5, nan], [9] * 4]
    )


@pytest.mark.parametrize("separator", ["\n", "Next frame\n"])
def test_several_frames_in_one_file(load_content, separator):
    text = separator.join(map(format_table, STACK))
    assert_array_equal(load_content("a.csv", text).frames, STACK)
    for removed_length in (len(ROWS[0]) + 1, 30):
        truncated = load_content("a.csv", text[:-removed_length])
        assert_array_equal(truncated.frames, STACK[:2])
        assert "truncated" in truncated.notes[0]


def test_ambiguous_blank_rows_require_the_axes_option(load_content):
    text = "\n".join(map(format_table, create_warming_frames(2, (10, 12))))
    with pytest.raises(ThermartError, match="--axes"):
        load_content("a.csv", text)
    assert load_content("a.csv", text, axes="THW").frames.shape == (2, 10, 12)
    assert load_content("a.csv", text, axes="HW").frames.shape == (1, 20, 12)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([*ROWS[:5], ROWS[5][:-6], *ROWS[6:]], "expected 16 values on line 6, got 15"),
        ([*ROWS[:-1], ROWS[-1][:11]], "expected 16 values on line 12, got 2"),
        ([ROWS[0] + ",1", *ROWS[1:]], "expected 16 values on line 1, got 17"),
        (["oops" + ROWS[0][5:], *ROWS[1:]], "expected a number on line 1, got 'oops'"),
        ([*ROWS[:-1], ROWS[-1] + ".5"], "expected a number on line 12, got '"),
        (format_table(FRAME, ",", ",").splitlines(), "both separators and decimal marks"),
        ([f"{n},{n % 7},21.5" for n in range(100)], "not a frame"),
        (
            ["(0.2),(0.3),(0.1),(0.4)", "1,2,3,5", "4,4,4,4"],
            "expected a number on line 1, got '.0.2.'",
        ),
        (["998;1,002;1,013", "987;996;1,001"], "thousands separators"),
        (["just", "words"], "no rows of numbers"),
    ],
)
def test_ambiguous_or_invalid_text_is_rejected(load_content, lines, cause):
    with pytest.raises(ThermartError, match=cause):
        load_content("a.csv", "\n".join(lines))


def test_irbis_export(load_content):
    head = "[Settings]\nImageWidth=16\nImageHeight=12\nShotRange=1,5;9,5\nTempUnit=°C\n\n[Data]\n"
    data = (head + format_table(FRAME, "\t", ",", "\t\r\n")).encode("latin-1")
    assert_allclose(load_content("a.asc", data).frames[0], FRAME + 273.15, atol=1e-4)
    amplitude = load_content("a.asc", data.replace(b"TempUnit", b"Content=Amplitude\nTempUnit"))
    assert_array_equal(amplitude.frames[0], FRAME)
    with pytest.raises(ThermartError, match=r"expected 13 × 16 values .*, got 12 × 16"):
        load_content("a.asc", data.replace(b"=12", b"=13"))


ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(
    "heading",
    [
        "Chauffage modulé f=0.05 Hz",
        "Essai à côté C",
        "Échantillon n° F",
        "Phase in deg f=2 Hz",
        "Panel (f)",
        "Data (C) 2021 Museum",
    ],
)
def test_a_heading_without_a_unit_does_not_override_the_option(load_content, heading, encoding):
    sequence = load_content(
        "a.csv", f"{heading}\n{format_table(FRAME)}".encode(encoding), unit="kelvin"
    )
    assert_array_equal(sequence.frames[0], FRAME)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_the_degree_sign_is_read_in_each_encoding(load_content, encoding):
    for text in (
        f"Température en °C\n{format_table(FRAME)}",
        format_table(FRAME, "°C;", end="°C\n"),
    ):
        assert_allclose(
            load_content("a.csv", text.encode(encoding)).frames[0], FRAME + 273.15, atol=1e-4
        )


@pytest.mark.parametrize("last_day", [365, 366])
def test_researchir_times_continue_past_new_year(tmp_path, load_content, last_day):
    stamps = [f"{last_day}:23:59:58.500000", "001:00:00:00.000000", "001:00:00:02.250000"]
    texts = [
        f"Time = {stamp}\n\n{format_table(frame)}"
        for stamp, frame in zip(stamps, STACK, strict=True)
    ]
    for index, text in enumerate(texts):
        (tmp_path / f"rec_{index}.csv").write_text(text)
    assert_allclose(load(tmp_path).times_s, [0, 1.5, 3.75])
    assert_allclose(load_content("joined.txt", "".join(texts)).times_s, [0, 1.5, 3.75])


@pytest.mark.parametrize("mark", ",.")
def test_three_decimals_are_rejected_where_integers_are_expected(load_content, mark):
    text = "14,567;14,518;14,602\n14,555;14,571;14,498\n".replace(",", mark)
    assert load_content("a.csv", text).frames[0, 0, 0] == np.float32(14.567)
    for heading, options in (("Unit: counts\n", {}), ("", {"scale": 0.02}), ("", {"unit": "cK"})):
        with pytest.raises(ThermartError, match="thousands separator"):
            load_content("a.csv", heading + text, **options)
