"""Loads a hand-written TOML config, and reports each error with its key and a suggestion."""

import difflib
import os
import tomllib
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from thermart.domain.methods import parse_methods
from thermart.errors import ThermartError
from thermart.station.config.schema import Config, ModelsConfig, StationPaths
from thermart.utils.serialization import format_validation_error

_MAX_BYTES = 2**20


def load_config(path: Path) -> Config:
    """Load and validate a config. Relative paths in it are resolved from its own directory."""
    table = _read_toml(path)
    try:
        if not table:
            raise ThermartError("it is empty; delete it, and `thermart doctor` writes another")
        _reject_unknown_keys(table, Config, "")
        config = _convert_table(_normalize_values(table, path), Config)
        config.resolve_plan()
        if config.plan.lamps == (False, False):
            raise ThermartError("lamps under [plan] leaves both lamps off")
        analysis = replace(config.analysis, methods=parse_methods(config.analysis.methods))
    except ThermartError as error:
        raise ThermartError(f"{path}: {error}") from None
    return replace(config, analysis=analysis)


def load_station_paths(path: Path) -> StationPaths:
    """Load only the keys that locate a station, so that an invalid value elsewhere is harmless."""
    table = {
        key: value
        for key, value in _read_toml(path).items()
        if key in StationPaths.__struct_fields__
    }
    try:
        return _convert_table(_normalize_values(table, path), StationPaths)
    except ThermartError as error:
        raise ThermartError(f"{path}: {error}") from None


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MAX_BYTES + 1)
        if len(text) > _MAX_BYTES:
            raise ThermartError("it is larger than 1 MB, the limit for a config")
        return _lowercase_keys(tomllib.loads(text))
    except OSError as error:
        raise ThermartError(f"cannot read the config {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ThermartError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        advice = 'use plain spaces, put text in straight "quotes", and write numbers as 2.5'
        raise ThermartError(f"{path} is not valid TOML: {error}; {advice}") from None
    except RecursionError:
        raise ThermartError(f"{path} is nested too deeply") from None
    except ThermartError as error:
        raise ThermartError(f"{path}: {error}") from None


def _normalize_values(table: dict[str, Any], path: Path) -> dict[str, Any]:
    """Convert driver and plan names to lower case, and make paths absolute."""
    for section, key in (("camera", "driver"), ("lamps", "driver"), ("plan", "name")):
        if isinstance(value := _get_section(table, section).get(key), str):
            table[section][key] = value.strip().lower()
    table.setdefault("data_dir", StationPaths().data_dir)
    paths = [(table, "data_dir")]
    paths += [(_get_section(table, "models"), key) for key in ModelsConfig.__struct_fields__]
    paths += [(_get_section(table, "network"), "keys"), (_get_section(table, "control"), "socket")]
    if _get_section(table, "camera").get("driver") == "replay":
        paths.append((table["camera"], "source"))
    for parent_table, key in paths:
        if isinstance(value := parent_table.get(key), str):
            if not value.strip() or "\0" in value:
                raise ThermartError(f"{key} must be a path, not {value!r}")
            parent_table[key] = str(path.absolute().parent / os.path.expanduser(value))  # noqa: PTH111
    return table


def _get_section(table: dict[str, Any], name: str) -> dict[str, Any]:
    section = table.get(name)
    return section if isinstance(section, dict) else {}


def _lowercase_keys(table: dict[str, Any]) -> dict[str, Any]:
    lowered: dict[str, Any] = {}
    for key, value in table.items():
        if key.lower() in lowered:
            raise ThermartError(f"{key!r} is given twice")
        lowered[key.lower()] = _lowercase_keys(value) if isinstance(value, dict) else value
    return lowered


def _reject_unknown_keys(
    table: dict[str, Any], table_type: type[msgspec.Struct], section_name: str
) -> None:
    """Raise for a key at any depth. Some types, such as `Limits`, would ignore it in a message."""
    defaults = {field.name: field.default for field in msgspec.structs.fields(table_type)}
    for key, value in table.items():
        if key not in defaults:
            location = f" under [{section_name}]" if section_name else ""
            suggestion = _suggest_key(key, list(defaults))
            raise ThermartError(f"unknown key {key!r}{location}; {suggestion}")
        if isinstance(value, dict) and isinstance(default := defaults[key], msgspec.Struct):
            _reject_unknown_keys(value, type(default), f"{section_name}.{key}".lstrip("."))


def _suggest_key(key: str, known_keys: list[str]) -> str:
    tables = {field.name: field.default for field in msgspec.structs.fields(Config)}
    if key in tables:
        return "it belongs above the first [table]" if key == "data_dir" else f"write [{key}]"
    section_names = [
        name for name, table in tables.items() if key in getattr(table, "__struct_fields__", ())
    ]
    if section_names:
        return "it belongs under " + " or ".join(f"[{name}]" for name in section_names)
    matches = difflib.get_close_matches(key, known_keys, n=1)
    return f"did you mean {matches[0]}?" if matches else f"choose from {', '.join(known_keys)}"


def _convert_table[T](table: dict[str, Any], table_type: type[T]) -> T:
    try:
        return msgspec.convert(table, table_type, strict=False)
    except msgspec.ValidationError as error:
        raise ThermartError(format_validation_error(error)) from None
