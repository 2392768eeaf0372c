"""The simulated old objects on which `detection.py` scores the analysis.

`python benchmarks/aged_cases.py DIRECTORY` writes them, each with its ground truth.
"""

import sys
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from thermart_hardware.virtual.aged.artwork import generate_aged_panel
from thermart_hardware.virtual.low_rank import record_schedule
from thermart_hardware.virtual.scene.sensor import SensorNoise
from thermart_hardware.virtual.schedules import LampSchedule

SHAPE = (120, 160)
RECORDINGS_PER_KIND = 3
# The first integer of a training or calibration seed is `--seed`, so these are held out.
_SEED_PREFIX = (2**20, 1)
_DEFAULT_OBJECT = {
    "support": "panel",
    "defect_count": 6,
    "gap_range_mm": (0.05, 0.3),
    "large_gap": False,
    "restored": False,
    "framed": False,
    "gilding": False,
    "impasto": False,
}


def create_steps(*times_s: tuple[int, int]) -> tuple[LampSchedule, ...]:
    """Return one schedule for each pair of heating and cooling times."""
    return tuple(LampSchedule.from_durations(10, list(pair)) for pair in times_s)


def create_train(count: int, on_s: int, off_s: int) -> LampSchedule:
    return LampSchedule.from_durations(10, [on_s, off_s] * count)


def create_sine(count: int, period_s: int) -> LampSchedule:
    times_s = np.arange(10 + count * period_s, dtype=np.float64)
    return LampSchedule(times_s, np.sin(np.pi * np.maximum(times_s - 10, 0) / period_s) ** 2)


@dataclass(frozen=True)
class CaseKind:
    """`options` go to `generate_aged_panel`. Successive recordings cycle through `schedules`."""

    options: dict = field(default_factory=dict)
    pitch_range_mm: tuple[float, float] = (0.9, 1.5)
    rise_k: float = 3.0
    schedules: tuple[LampSchedule, ...] = create_steps((30, 120), (90, 120), (60, 120))


# The order of the entries is part of what a seed gives.
KINDS = {
    "aged": CaseKind(),
    "restored": CaseKind({"restored": True}),
    "impasto": CaseKind({"impasto": True}),
    "framed": CaseKind({"framed": True, "defect_count": 4}),
    "coarse": CaseKind(pitch_range_mm=(2.2, 3.5)),
    "gilded": CaseKind({"gilding": True}),
    "sound": CaseKind({"restored": True, "defect_count": 0}),
    "large": CaseKind({"large_gap": True, "defect_count": 2}, (1.2, 2.0)),
    "canvas": CaseKind({"support": "canvas"}, schedules=create_steps((20, 90), (30, 120))),
    "wall": CaseKind(
        {"support": "wall", "defect_count": 4, "gap_range_mm": (0.3, 2.0)},
        (3.0, 6.0),
        schedules=create_steps((300, 500), (90, 400), (200, 500)),
    ),
    "pulsed": CaseKind(rise_k=1.0, schedules=(create_train(8, 4, 26), create_train(5, 10, 40))),
    "lockin": CaseKind(
        rise_k=2.0, schedules=(create_sine(6, 40), create_train(8, 15, 15), create_sine(4, 60))
    ),
}


def write_case(directory: Path, kind_name: str, index: int) -> Path:
    """Write KIND-INDEX.npz and KIND-INDEX.truth.npz in `directory`; return the first."""
    kind = KINDS[kind_name]
    rng = np.random.default_rng([*_SEED_PREFIX, list(KINDS).index(kind_name), index])
    pitch_mm = round(rng.uniform(*kind.pitch_range_mm), 2)
    panel = generate_aged_panel(rng, SHAPE, pitch_mm=pitch_mm, **_DEFAULT_OBJECT | kind.options)
    schedule = kind.schedules[index % len(kind.schedules)]
    recording = record_schedule(
        rng, panel, schedule, rise_k=kind.rise_k, noise=SensorNoise(), camera_faults=False
    )
    path = directory / f"{kind_name}-{index}.npz"
    np.savez(
        path,
        frames=np.rint(recording.frames * 100).astype(np.uint16),
        unit="centikelvin",
        times=recording.times_s,
        lamps=recording.lamps,
        pitch_mm=pitch_mm,
        photo=panel.photo,
    )
    np.savez_compressed(path.with_suffix(".truth.npz"), **panel.get_ground_truth())
    return path


if __name__ == "__main__":
    output_directory = Path(sys.argv[1])
    output_directory.mkdir(parents=True, exist_ok=True)
    for recording_index in range(RECORDINGS_PER_KIND):
        for name in KINDS:
            print(write_case(output_directory, name, recording_index), flush=True)
