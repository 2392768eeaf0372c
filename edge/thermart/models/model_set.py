"""The networks that an analysis runs."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from thermart.domain.methods import DEFAULT_METHODS, METHODS, parse_methods
from thermart.errors import ThermartError
from thermart.models.cae import Cae
from thermart.models.detector import STEP_DETECTOR, Detector
from thermart.models.generator import Generator
from thermart.models.runtime import OnnxModel

_METHOD_BY_KIND: dict[str, str] = {
    info.model_kind: info.name for info in METHODS.values() if info.model_kind
}


@dataclass(frozen=True)
class ModelSet:
    """Loaded models, which any number of analyses can share."""

    detector: Detector
    cae: Cae | None = None
    generator: Generator | None = None
    step_detector: Detector | None = None  # complements the shipped detector

    @classmethod
    def load(
        cls,
        methods: Iterable[str] = DEFAULT_METHODS,
        *,
        cae: Path | None = None,
        detector: Path | None = None,
        generator: Path | None = None,
    ) -> Self:
        """Open the given files, and the shipped models for any other kind that `methods` need."""
        methods = parse_methods(methods)
        models = cls(
            Detector(detector),
            Cae(cae) if cae else None,
            Generator(generator) if generator else None,
            None if detector else Detector(STEP_DETECTOR),
        )
        return models.select_for_methods(methods)

    @classmethod
    def from_files(cls, methods: Iterable[str], files: Iterable[str | os.PathLike[str]]) -> Self:
        """As `load`, reading each file's kind from its card."""
        paths: dict[str, Path] = {}
        for path in map(Path, files):
            kind = OnnxModel(path).card.kind
            if paths.setdefault(kind, path) != path:
                raise ThermartError(f"{paths[kind]} and {path} are both {kind} models; give one")
        methods = parse_methods(methods)
        # Passing a model file enables its method.
        methods += tuple(_METHOD_BY_KIND[kind] for kind in paths if kind in _METHOD_BY_KIND)
        return cls.load(methods, **paths)

    @property
    def methods(self) -> tuple[str, ...]:
        """The names of the methods that these models enable."""
        return tuple(method for kind, method in _METHOD_BY_KIND.items() if getattr(self, kind))

    def select_for_methods(self, methods: tuple[str, ...]) -> Self:
        """Return a set with only the models that `methods` use."""
        kinds = {METHODS[name].model_kind for name in methods}
        if "generator" in kinds and not self.generator:
            raise ThermartError(
                f"{_METHOD_BY_KIND['generator']} needs a generator trained on this view: make one "
                "with `thermart train sngan` and `thermart export`, then give it as --model or "
                "under [models]"
            )
        return type(self)(
            self.detector,
            (self.cae or Cae()) if "cae" in kinds else None,
            self.generator if "generator" in kinds else None,
            self.step_detector,
        )

    def check_input(self, shape: tuple[int, int], unit: str) -> None:
        """Raise a `ThermartError` if a model rejects `shape` or `unit`. Call it before heating."""
        for model in self.cae, self.generator:
            if model:
                model.check_input(shape, unit)

    def get_hashes(self) -> dict[str, str]:
        return {kind: model.sha256 for kind, model in vars(self).items() if model}
