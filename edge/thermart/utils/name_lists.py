"""Grouping, sorting and formatting of lists of file or variable names."""

import re
from collections import defaultdict
from collections.abc import Iterable

_NUMBER = re.compile(r"[0-9]{1,30}(?:\.[0-9]{1,30})?")


def group_numbered_names(names: Iterable[str]) -> dict[str, list[str]]:
    """Group names that differ only in their numbers and case, each group in natural order."""
    groups = defaultdict(list)
    for name in names:
        groups[_NUMBER.sub("#", name.lower())].append(name)
    # File managers number "ir", "ir (2)", "ir (3)".
    for pattern in [p for p in groups if "#" not in p and f"{p} (#)" in groups]:
        groups[f"{pattern} (#)"] += groups.pop(pattern)
    return {pattern: sort_naturally(group) for pattern, group in groups.items()}


def sort_naturally(names: list[str]) -> list[str]:
    """Sort 2 before 10, and 0.25 before 0.5 unless a name such as 0.10 implies counters."""
    has_counters = any(re.search(r"[0-9]\.[0-9]+0(?![0-9])", name) for name in names)
    pattern = r"([0-9]{1,30})" if has_counters else f"({_NUMBER.pattern})"

    def get_sort_key(name: str) -> tuple[list[str | tuple[int, str]], str]:
        parts = re.split(pattern, name.lower())
        return [
            _parse_number(part) if index % 2 else part for index, part in enumerate(parts)
        ], name

    return sorted(names, key=get_sort_key)


def _parse_number(number: str) -> tuple[int, str]:
    integer, _, fraction = number.partition(".")
    return int(integer), fraction


def format_name_list(names: Iterable[str], max_count: int = 5) -> str:
    """Join the first `max_count` names for a message, and count the rest."""
    listed = list(names)
    more = f" and {len(listed) - max_count} more" if len(listed) > max_count else ""
    return ", ".join(name[:60] for name in listed[:max_count]) + more
