"""The paper's Figures 7 and 8."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from thermart.analysis.metrics import compute_best_snr, compute_snr
from thermart.domain.arrays import Float32Array, Labels
from thermart.utils.files import write_atomically
from thermart_export.study.schema import CPCT, HALF_GPCT, HALF_PCT, PCT, StudyResult

_COMPONENT_COUNT = 8


def draw_components(maps: dict[str, Float32Array], labels: Labels, path: Path) -> None:
    """Draw Figure 7: a row for each method, centred or standardised, whichever scores higher."""
    height, width = labels.shape
    row_height = 1.7 * min(max(height / width, 0.3), 2) + 0.25
    figure = Figure((1.7 * _COMPONENT_COUNT + 0.6, row_height * len(maps)), layout="constrained")
    rows = figure.subplots(len(maps), _COMPONENT_COUNT, squeeze=False)
    for row, (method, components) in zip(rows, maps.items(), strict=True):
        variants = {
            "centred": components[:_COMPONENT_COUNT],
            "standardised": components[_COMPONENT_COUNT:],
        }
        variant = max(variants, key=lambda name: compute_best_snr(variants[name], labels).mean())
        row[0].set_ylabel("\n".join([*method.split(", "), variant]), fontsize=8)
        for rank, (axes, component) in enumerate(zip(row, variants[variant], strict=True), 1):
            low, high = np.percentile(component, [0.2, 99.8])
            axes.imshow(component, cmap="gray", vmin=low, vmax=high)
            axes.set_title(
                f"PC{rank}, SNR {compute_snr(component, labels).mean():.1f}", size=8, pad=2
            )
            axes.set(xticks=[], yticks=[])
        row[0].contour(labels > 0, [0.5], colors="tab:orange", linewidths=0.6)
    _save_figure(figure, path)


def draw_rounds(study: StudyResult, path: Path) -> None:
    """Draw Figure 8: each round's SNR beside that of PCT on the same frames."""
    figure = Figure((11, 3.6), layout="constrained")
    names = [*(f"Defect {label}" for label in study.defects), "Mean"]
    positions = np.arange(len(names))
    pairs = (HALF_GPCT, HALF_PCT), (CPCT, PCT)
    for axes, (method, control) in zip(figure.subplots(1, 2, sharey=True), pairs, strict=True):
        control_snr, *rounds = (
            np.array([*(scores.snr or ()), scores.mean_snr])
            for scores in (*study.scores[control], *study.scores[method])
        )
        step = 0.8 / len(rounds)
        for index, values in enumerate(rounds):
            label = None if index else f"{len(rounds)} rounds"
            axes.bar(
                positions - 0.4 + (index + 0.5) * step, values, 0.85 * step, color="C0", label=label
            )
        axes.hlines(control_snr, positions - 0.45, positions + 0.45, color="black", label=control)
        axes.set_xticks(positions, names)
        axes.set(title=method, ylabel="SNR of the best component")
        axes.legend(frameon=False)
    _save_figure(figure, path)


def _save_figure(figure: Figure, path: Path) -> None:
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, dpi=100)
