"""Thermographic inspection of paintings.

The public names load on first use, so that the command line starts quickly.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from thermart.analysis.decomposition.batch_pct import pct
    from thermart.analysis.decomposition.incremental_pct import IncrementalPCT
    from thermart.api import Result, analyze
    from thermart.domain.inspection import Region
    from thermart.domain.sequence import Sequence
    from thermart.errors import ThermartError
    from thermart.recordings.loader import load
    from thermart.wire.client import Client

# Importing onnxruntime stores a device id and starts an uploader, unless this variable is set by
# then. This module runs before every other module of the package, and child processes inherit it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__version__ = "0.3.0"
__all__ = [
    "Client",
    "IncrementalPCT",
    "Region",
    "Result",
    "Sequence",
    "ThermartError",
    "analyze",
    "load",
    "pct",
]

_EXPORT_MODULES = {
    "Client": "wire.client",
    "IncrementalPCT": "analysis.decomposition.incremental_pct",
    "Region": "domain.inspection",
    "Result": "api",
    "Sequence": "domain.sequence",
    "ThermartError": "errors",
    "analyze": "api",
    "load": "recordings.loader",
    "pct": "analysis.decomposition.batch_pct",
}


def __getattr__(name: str) -> Any:
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module 'thermart' has no attribute {name!r}")
    return getattr(import_module(f"thermart.{_EXPORT_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
