"""Loads the models that a config names."""

from pathlib import Path

from msgspec.structs import asdict

from thermart.models.model_set import ModelSet
from thermart.station.config.schema import Config


def load_models(config: Config, shape: tuple[int, int], unit: str) -> ModelSet:
    """Load the models of the config's methods, and check that they accept these frames."""
    paths = {kind: Path(path) for kind, path in asdict(config.models).items() if path}
    models = ModelSet.load(config.analysis.methods, **paths)
    models.check_input(shape, unit)
    return models
