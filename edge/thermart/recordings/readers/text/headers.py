"""Parsing of a text frame's header lines: the unit, time stamps and IRBIS settings."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from thermart.domain.units import parse_unit
from thermart.errors import ThermartError
from thermart.recordings.raw_sequence import RawSequence, format_start_detail, validate_shape

_MAX_HEADER_LINES = 2000
_SECTION = re.compile(r'[\s"]*\[(\w+)\][\s",;]*')
_UNIT = re.compile(
    r"\b(?:celsius|centigrade|fahrenheit|(?:centi|milli)?kelvin)\b"
    # In "n° C" the sign abbreviates "number", and in "deg f=0.05" the letter is a variable.
    r"|(?:(?<!\bn)[°º˚]|\bdeg(?:rees?)?[ ._]?) ?[CF]\b(?! ?=)|[℃℉]",
    re.IGNORECASE,
)
_BRACKETED_UNIT = re.compile(r"[(\[][^ -~]{0,2}([CF]|m?K|counts)[)\]]", re.IGNORECASE)
# "(C)" and "(f)" are also a copyright sign and a figure's label, unless they follow a quantity.
_LABEL = re.compile(r"\([CF]\)", re.IGNORECASE)
_QUANTITY = re.compile(
    r"^\W*$|\bT\W*$|temp|\b(?:unit|value|data|frame|pixel|signal|surface|therm|IR\b)", re.IGNORECASE
)
_YEAR = re.compile(r" *(?:19|20)\d\d\b")
# ResearchIR: day of the year, hours, minutes and seconds.
_DAY_OF_YEAR_STAMP = re.compile(
    r'[\s"]*Time[\s",;]*=[\s",;]*(\d{1,3}):(\d\d):(\d\d):(\d\d)(?:[.,](\d{1,9}))?[\s",;]*',
    re.IGNORECASE,
)
_NAMED_UNIT = re.compile(
    r"units?\b[\s\"]*[:=,;\t ][\s\",;]*(m?K|C|F|counts)[\s\",;]*$", re.IGNORECASE
)
# "Ambient: 20 °C" gives the unit of a setting, which need not be that of the pixels.
_SETTING = re.compile(
    r"ambient|reflect|refl\b|atmos|\bair\b|background|room|sensor|detector|optic|window|housing"
    r"|range|netd|\b(min|max|mean|average)",
    re.IGNORECASE,
)


def find_declared_unit(texts: list[str], cell_units: set[str]) -> str | None:
    """Return the pixels' unit if `cell_units`, or else the lines `texts`, name exactly one."""
    spellings = set(cell_units)
    for line in [] if cell_units else texts[:_MAX_HEADER_LINES]:
        line = line[:500]
        if match := _NAMED_UNIT.search(line):
            spellings.add(match[1])
        elif not _SETTING.search(line):
            spellings |= _find_bracketed_units(line)
            units = _UNIT.finditer(line)
            spellings |= {
                u[0] for u in units if not line[: u.start()].rstrip(" ,;\t")[-1:].isdigit()
            }
    declared_units = {parse_unit(spelling) for spelling in spellings}
    if len(declared_units) > 1 and cell_units:
        raise ThermartError(f"expected one unit in the cells, got {', '.join(sorted(cell_units))}")
    return declared_units.pop() if len(declared_units) == 1 else None


def _find_bracketed_units(line: str) -> set[str]:
    return {
        match[1]
        for match in _BRACKETED_UNIT.finditer(line)
        if not _LABEL.fullmatch(match[0])
        or (_QUANTITY.search(line[: match.start()]) and not _YEAR.match(line, match.end()))
    }


def parse_day_of_year_stamps(texts: list[str]) -> list[float]:
    """Return each ResearchIR `Time` line in `texts` as seconds from day 0 of an unknown year."""
    stamps_s = []
    for line in texts:
        if match := _DAY_OF_YEAR_STAMP.fullmatch(line[:500]):
            day, hour, minute, second = map(int, match.groups()[:4])
            fraction_s = float(f"0.{match[5] or 0}")
            stamps_s.append(((day * 24 + hour) * 60 + minute) * 60 + second + fraction_s)
    return stamps_s


@dataclass(frozen=True)
class IrbisHeader:
    """The `key=value` lines of an IRBIS export, by lower-case key, and the header's length."""

    settings: dict[str, str]
    line_count: int

    @property
    def shape(self) -> tuple[int, int] | None:
        sides = [self.settings.get(key, "") for key in ("imageheight", "imagewidth")]
        if not all(re.fullmatch(r"[0-9]{1,18}", side) for side in sides):
            return None
        return validate_shape(1, int(sides[0]), int(sides[1]))[1:]

    def apply_metadata(self, source: RawSequence) -> None:
        source.format = "IRBIS text"
        content = self.settings.get("content", "temperature")
        source.unit = parse_unit(self.settings.get("tempunit", ""))
        if "content" in self.settings:
            source.details["content"] = content
        # A difference in K or °C must not be converted as an absolute temperature.
        if re.search(r"ampl|phase|diff|complex", content, re.IGNORECASE):
            source.notes.append(f"The file holds {content.lower()[:40]}, not temperature.")
            source.unit = source.unit if source.unit == "millikelvin" else "counts"
        source.epoch_s = self._parse_epoch_s()
        source.details |= format_start_detail(source.epoch_s, utc=False)

    def _parse_epoch_s(self) -> float | None:
        date, time = (
            self.settings.get(f"params.rec.{key}") or self.settings.get(f"rec{key}", "")
            for key in ("date", "time")
        )
        date = re.sub(r"^(\d\d)\.(\d\d)\.(\d{4})$", r"\3-\2-\1", date)
        with suppress(ValueError):
            return datetime.fromisoformat(f"{date}T{time}").replace(tzinfo=UTC).timestamp()
        return None


def parse_irbis_header(lines: list[str]) -> IrbisHeader | None:
    """Parse the lines before `[Data]`, or return None if this is not an IRBIS export."""
    settings: dict[str, str] = {}
    for line_number, line in enumerate(lines[:_MAX_HEADER_LINES], 1):
        if len(line) > 100_000:
            return None
        if (section := _SECTION.fullmatch(line)) and section[1].lower() == "data":
            return IrbisHeader(settings, line_number) if "imagewidth" in settings else None
        key, equals, value = line.partition("=")
        if equals:
            settings[key.strip(' "').lower()] = value.strip(' \t",;')
    return None
