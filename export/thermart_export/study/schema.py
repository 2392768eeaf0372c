"""The parameters and results of a study. The field names are the keys of `study.json`."""

import msgspec

from thermart.analysis.metrics import MapScores
from thermart.domain import methods
from thermart.errors import ThermartError
from thermart.models.card import TrainingSource

STUDY_FORMAT = 1
# Row labels of the tables, and keys of `StudyResult.scores`.
PCT = methods.PCT.name.upper()
SPCT = methods.SPCT.name.upper()
GPCT = methods.GPCT.name.upper()
CPCT = methods.CPCT.name.upper()
HALF_PCT = f"{PCT}, half size"
HALF_GPCT = f"{GPCT}, half size"


class StudyDesign(msgspec.Struct, frozen=True):
    """A study's parameters. Round n of each network uses the seed `seed` + n."""

    rounds: int = 5
    full_rounds: int = 1
    cae_epochs: int = 50
    sngan_epochs: int = 500
    seed: int = 0
    cell_px: int = 4
    beta: float = 1.0

    def __post_init__(self) -> None:
        minimums = {"rounds": 1, "full_rounds": 0, "cae_epochs": 1, "sngan_epochs": 1, "seed": 0}
        for name, minimum in minimums.items():
            if (value := getattr(self, name)) < minimum:
                option = f"--{name.replace('_', '-')}"
                raise ThermartError(f"{option} must be at least {minimum}, not {value}")


class DiversityMetrics(msgspec.Struct, frozen=True):
    """How a generator's frames cover the measured sequence.

    Attributes
    ----------
    heating, cooling : int
        Generated frames whose nearest measured frame comes before, or after, the warmest.
    distinct : int
        Measured frames that are the nearest to at least one generated frame.
    span : float
        Range of the generated frames' means, over that of the measured frames.
    spread : float
        Standard deviation of the generated frames about their mean frame, over that of the
        measured frames. Copies of one frame give 0.
    error : float
        Median root-mean-square distance to the nearest measured frame, in the frames' unit.
    """

    heating: int
    cooling: int
    distinct: int
    span: float
    spread: float
    error: float


class StudyResult(msgspec.Struct, frozen=True, kw_only=True):
    """The scores of each method's rounds; a method without training has one round."""

    format: int = STUDY_FORMAT
    source: TrainingSource
    design: StudyDesign
    defects: list[int]
    scores: dict[str, list[MapScores]]
    variety: dict[str, list[DiversityMetrics]]
