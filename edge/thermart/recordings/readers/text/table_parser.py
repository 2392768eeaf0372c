"""Splitting of text into numeric rows and other lines, in any CSV dialect or locale."""

import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from thermart.errors import ThermartError
from thermart.recordings.raw_sequence import Values

_NUMBER = re.compile(r"[-+]?(([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[-+]?[0-9]+)?|nan|inf|infinity)", re.I)
# 1,234.5 or 1.234,5 or 1'234. Without a decimal mark, a lone point or comma is one itself.
_GROUPED = re.compile(
    r"[-+]?[0-9]{1,3}(?P<mark>[.,' ])[0-9]{3}((?P=mark)[0-9]{3})*"
    r"((?!(?P=mark))[.,][0-9]+|(?<![.,][0-9]{3}))"
)
_NUMBER_LIKE = re.compile(r"[^\w\s]{0,2}\d[\d.,]*[^\w\s]{0,2}")
_MISSING = {"", "na", "n/a", "#n/a", "null", "none", "-", "--", "?"}
_DELETE_PLAIN_CHARACTERS = str.maketrans("", "", '0123456789+-.,;| \t"eE')
_QUOTED = re.compile(r'"[^"]*"')
_MAX_CELL_LENGTH = 64
_SAMPLED_CHARACTERS = 10_000
MAX_WIDTH = 2**14


@dataclass
class RowBlock:
    """Consecutive numeric rows as comma-separated text. `after_text`: a text line precedes them."""

    line_number: int
    after_text: bool
    rows: list[str] = field(default_factory=list)

    def parse_values(self) -> Values:
        try:
            return np.loadtxt(self.rows, delimiter=",", comments=None, ndmin=2)
        except ValueError:
            row, cell = next(
                (row, cell)
                for row, cells in enumerate(self.rows)
                for cell in cells.split(",")
                if not _NUMBER.fullmatch(cell.strip())
            )
        raise _create_cell_error(self.line_number + row, cell)


def split_table(lines: list[str]) -> tuple[list[RowBlock], list[str], ThermartError | None]:
    """Return the numeric blocks, all of one width, the text lines, and the last line's error.

    An invalid last line may result from truncation, so its error is returned and not raised.
    """
    nonblank_lines = [line for line in lines if line.strip(' \t,;|"')]
    step = min(sum(map(len, nonblank_lines)) // _SAMPLED_CHARACTERS, len(nonblank_lines) // 5)
    sample = nonblank_lines[step // 2 :: max(1, step)]
    delimiter = _detect_delimiter(sample)
    first_column, width = _detect_column_range([_split_cells(line, delimiter) for line in sample])
    blocks: list[RowBlock] = []
    texts: list[str] = []
    after_text, starts_block, labelled = True, True, False
    for line_number, line in enumerate(lines, 1):
        row, label = _parse_plain_row(line, delimiter, first_column, width), ""
        if row is None:
            cells = _split_cells(line, delimiter)
            label = " ".join(cells[:first_column]).strip()
            try:
                row = _parse_row(cells, first_column, width, line_number, among_rows=not after_text)
            except ThermartError as error:
                if any(map(str.strip, lines[line_number:])):
                    raise
                return blocks, texts, error
        if row is None:
            starts_block = True
            if line.strip(' \t,;|"\x1a'):
                texts.append(line)
                after_text = True
            continue
        # FLIR's software writes "Frame 2" before a frame's first row, and nothing before the rest.
        if label and not labelled:
            starts_block = after_text = True
        if starts_block:
            blocks.append(RowBlock(line_number, after_text))
        blocks[-1].rows.append(row)
        after_text, starts_block, labelled = False, False, bool(label)
    return blocks, texts, None


def _detect_delimiter(sample: list[str]) -> str:
    """Return the delimiter that yields the most numbers. A comma is last: it can be decimal."""
    scores = Counter(dict.fromkeys("\t;| ,", 0))
    for line in sample:
        unquoted = _QUOTED.sub("0", line).strip()
        separator = next((separator for separator in "\t;|" if separator in unquoted), ",")
        word_indices = unquoted.split()
        if separator == "," and len(word_indices) > 1:
            spaced = all(word.count(",") < 2 and word.strip(",") == word for word in word_indices)
            separator = " " if spaced else ","
        scores[separator] += sum(map(_is_number, _split_cells(line, separator)))
    return scores.most_common(1)[0][0]


def _split_cells(line: str, delimiter: str) -> list[str]:
    if len(line) > _MAX_CELL_LENGTH * MAX_WIDTH:
        raise ThermartError(
            f"a line of {len(line):,} characters is too long for a row of at most {MAX_WIDTH:,}"
            " pixels"
        )
    if delimiter == ",":
        line = _QUOTED.sub(lambda quoted: quoted[0].replace(",", "\0"), line)
    cells = line.split(None if delimiter == " " else delimiter)
    return [cell.strip().strip("\"'").strip().replace("\0", ",") for cell in cells]


def _is_number(cell: str) -> bool:
    return len(cell) <= _MAX_CELL_LENGTH and bool(
        _NUMBER.fullmatch(cell) or _GROUPED.fullmatch(cell)
    )


def _detect_column_range(rows: list[list[str]]) -> tuple[int, int]:
    """Return the index of the first numeric column, and the number of numeric columns."""
    spans: Counter[tuple[int, int]] = Counter()
    for cells in rows:
        if number_indices := [index for index, cell in enumerate(cells) if _is_number(cell)]:
            spans[number_indices[0], number_indices[-1] + 1] += len(number_indices)
    if not spans:
        raise ThermartError("the file holds no rows of numbers")
    (first, end), _ = spans.most_common(1)[0]
    return first, end - first


def _parse_plain_row(line: str, delimiter: str, first_column: int, width: int) -> str | None:
    """Fast path: return the row if `line` holds exactly `width` unquoted numbers, else None."""
    if line.translate(_DELETE_PLAIN_CHARACTERS) or '"' in line:
        return None
    if delimiter != ",":
        if "," in line and "." in line:
            return None
        line = line.replace(",", ".")
        line = ",".join(line.split()) if delimiter == " " else line.replace(delimiter, ",")
    if " " in line:
        if re.search(r"[0-9] +[0-9]", line):
            return None
        line = line.replace(" ", "")
    row = line[first_column:].rstrip(",")
    fits = (
        line[:first_column] == "," * first_column
        and row.count(",") == width - 1
        and ",," not in f",{row},"
    )
    return row if fits else None


def _parse_row(
    cells: list[str], first_column: int, width: int, line_number: int, *, among_rows: bool
) -> str | None:
    """Return `cells` as a row of `width` numbers, or None for a header. Raise if neither."""
    number_indices = [index for index, cell in enumerate(cells) if _is_number(cell)]
    word_indices = [
        index for index, c in enumerate(cells) if c.lower() not in _MISSING and not _is_number(c)
    ]
    if not any(cells) or _is_header(
        cells, number_indices, word_indices, width, among_rows=among_rows
    ):
        return None
    if invalid_indices := [
        index for index in word_indices if first_column <= index < first_column + width
    ]:
        raise _create_cell_error(line_number, cells[invalid_indices[0]])
    if len(cells) < first_column + width or any(
        not first_column <= index < first_column + width for index in number_indices
    ):
        raise ThermartError(
            f"expected {width} values on line {line_number}, got {len(number_indices)}"
        )
    return ",".join(map(_normalize_cell, cells[first_column : first_column + width]))


def _is_header(
    cells: list[str],
    number_indices: list[int],
    word_indices: list[int],
    width: int,
    *,
    among_rows: bool,
) -> bool:
    # "(0.2)" and "<-20" are unparsable values, which must not be taken for a header.
    unparsable_count = sum(bool(_NUMBER_LIKE.fullmatch(cells[index])) for index in word_indices)
    if word_indices and 2 * (len(number_indices) + unparsable_count) <= width:
        return True
    if among_rows:
        return False
    if not number_indices:
        return len(cells) < width
    # Above the rows: a size such as "640 480", or column numbers after a corner such as "y/x".
    short = (
        len(number_indices) < width
        and number_indices[-1] < 3
        and (bool(word_indices) or width > 4 or len(cells) < width)
    )
    numbering = any(cells[1:] == [str(n + k) for n in range(len(cells) - 1)] for k in (0, 1))
    return short or (numbering and word_indices == [0])


def _normalize_cell(cell: str) -> str:
    if cell.lower() in _MISSING:
        return "nan"
    if grouped := _GROUPED.fullmatch(cell):
        cell = cell.replace(grouped["mark"], "")
    return cell.replace(",", ".")


def _create_cell_error(line_number: int, cell: str) -> ThermartError:
    return ThermartError(f"expected a number on line {line_number}, got {cell.strip()[:30]!r}")
