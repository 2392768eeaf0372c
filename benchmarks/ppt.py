"""Times the phase transform against pyThermoNDT's, in the environment from its peer script:

PYTHONPATH=edge:hardware .venv/peers/pythermondt/bin/python benchmarks/ppt.py
"""

import sys

import numpy as np
import torch
from panels import simulate_demo_frames
from pythermondt.data import ThermoContainer
from pythermondt.transforms import ExtractPhase, PulsePhaseThermography
from timing import measure_medians, print_comparison

from thermart.analysis.ppt import ppt


def compare_transforms(frames, harmonics):
    times = np.arange(len(frames), dtype=np.float32)
    # Each gets the frames in its own order of axes, outside the timing.
    time_last = torch.from_numpy(np.ascontiguousarray(frames.transpose(1, 2, 0)))
    transform = PulsePhaseThermography(range(1, harmonics + 1))

    def run_peer():
        container = ThermoContainer()
        container.update_dataset("/Data/Tdata", time_last)
        container.update_dataset("/MetaData/DomainValues", torch.from_numpy(times))
        return ExtractPhase(unwrap=False)(transform(container)).get_dataset("/Data/Tdata")

    def run_thermart():
        return ppt(frames, times, harmonics=harmonics).phase

    seconds = measure_medians(
        {"thermart": run_thermart, "pyThermoNDT": run_peer}, round_count=3, calls_per_round=3
    )
    is_met = print_comparison(
        f"{harmonics} phase maps of {frames.shape}", seconds, subject="thermart", target_ratio=2
    )
    difference = np.abs(
        np.angle(np.exp(1j * (run_thermart() - run_peer().numpy().transpose(2, 0, 1))))
    )
    median, high_quantile = np.quantile(difference, [0.5, 0.999])
    print(f"  phases differ by {median:.1e} rad (median), {high_quantile:.1e} (99.9%)")
    return is_met and high_quantile < 0.01


if __name__ == "__main__":
    sequence = simulate_demo_frames()
    sys.exit(
        not all([compare_transforms(sequence, 8), compare_transforms(sequence, len(sequence) // 2)])
    )
