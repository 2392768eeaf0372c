"""The settings of each kind of training run, with their defaults.

The command line shows these in its help, so this module does not import torch. The field names
are stored in checkpoints and model cards.
"""

from typing import Annotated, Self

import msgspec

from thermart.errors import ThermartError
from thermart.utils.serialization import split_validation_error

Count = Annotated[int, msgspec.Meta(ge=1)]
Rate = Annotated[float, msgspec.Meta(gt=0, le=1)]
Width = Annotated[int, msgspec.Meta(ge=1, le=512)]


class TrainingSettings(msgspec.Struct, frozen=True, kw_only=True):
    """The settings common to all networks: `batch` is the batch size, `rate` the learning rate."""

    epochs: Count
    batch: Count = 30
    rate: Rate = 0.0002
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0

    @classmethod
    def from_options(cls, **options: object) -> Self:
        """Validate command-line `options`; None selects the default."""
        values = {name: value for name, value in options.items() if value is not None}
        try:
            return msgspec.convert(values, cls)
        except msgspec.ValidationError as error:
            field_path, description = split_validation_error(error)
            name = field_path.partition("[")[0]
            raise ThermartError(
                f"--{name} is out of range: {description}, got {values.get(name)}"
            ) from error


class CaeSettings(TrainingSettings, frozen=True, kw_only=True):
    epochs: Count = 50


class SnganSettings(TrainingSettings, frozen=True, kw_only=True):
    epochs: Count = 500
    dropout: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.25


class DenoiserSettings(TrainingSettings, frozen=True, kw_only=True):
    """`batch` counts whole inspections."""

    epochs: Count = 5
    batch: Count = 1
    rate: Rate = 0.015
    panels: Annotated[int, msgspec.Meta(ge=1, le=20_000)] = 240


class DetectorSettings(TrainingSettings, frozen=True, kw_only=True):
    """`widths` are the channels at the U-Net's levels, finest first.

    `repeats` is the mean number of times that each simulated recording is trained on. The epochs
    only divide that total into intervals between checkpoints.
    """

    epochs: Count = 60
    batch: Count = 12
    rate: Rate = 0.008
    panels: Annotated[int, msgspec.Meta(ge=1, le=50_000)] = 1200
    repeats: Count = 18
    widths: tuple[Width, Width, Width, Width] = (24, 40, 56, 72)
