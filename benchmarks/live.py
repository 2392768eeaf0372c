"""CPU time per frame of live analysis on one core: preprocessing, methods and detection."""

from pathlib import Path
from time import process_time

import cv2
import numpy as np
from cases import Case, ResultColumn, format_duration, run_grid
from threadpoolctl import threadpool_limits

import thermart
from thermart.domain.methods import DEFAULT_METHODS, GPCT, SPCT
from thermart.models.generator import DEMO_GENERATOR
from thermart.models.model_set import ModelSet
from thermart.pipeline.analysis import Analysis

TARGETS_S = {(240, 320): 0.05, (512, 640): 0.25}


def measure_frame_costs_s(case: Case, methods: tuple[str, ...]) -> list[float]:
    sequence = thermart.load(case.path)
    models = ModelSet.load(methods, generator=DEMO_GENERATOR if GPCT.name in methods else None)
    analysis = Analysis(
        case.shape, unit="kelvin", methods=methods, models=models, pitch_mm=sequence.pitch_mm
    )
    costs = []
    for record in sequence.iter_records():
        start_s = process_time()
        analysis.push(record)
        analysis.get_preview()
        costs.append(process_time() - start_s)
    return costs


def measure_case(case: Case, temporary_directory: Path, column: ResultColumn) -> None:
    cv2.setNumThreads(1)
    method_sets = {"PCT, CPCT and findings": DEFAULT_METHODS}
    if case.is_standard:
        method_sets["The same with sparse PCT and GPCT"] = (*DEFAULT_METHODS, SPCT.name, GPCT.name)
    for name, methods in method_sets.items():
        with threadpool_limits(1):
            costs = measure_frame_costs_s(case, methods)
        column.add_cell(name, format_duration(np.mean(costs)))
        column.add_cell(f"{name}\nthe slowest frame", format_duration(max(costs)))
        if target_s := TARGETS_S.get(case.shape):
            column.check_target(f"{name} in {format_duration(target_s)}", np.mean(costs) < target_s)


if __name__ == "__main__":
    run_grid(measure_case, __doc__)
