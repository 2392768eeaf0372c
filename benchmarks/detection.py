"""Scores the analysis on simulated old objects, or on files with ground truth.

`python benchmarks/detection.py [COUNT]` simulates COUNT recordings of each kind in aged_cases.py.
`python benchmarks/detection.py FILE.npz…` scores files that have a FILE.truth.npz beside them.
Files named KIND-NUMBER.npz are reported together.
"""

import argparse
import re
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
from aged_cases import KINDS, RECORDINGS_PER_KIND, write_case
from detection_scores import Scores

import thermart
from thermart.domain.methods import CPCT, PCT
from thermart_training.process_pool import map_in_processes

GROUPS = {
    "All panels": ("aged", "restored", "impasto", "framed", "coarse"),
    "Walls and canvases": ("wall", "canvas"),
    "Pulse trains and lock-in": ("pulsed", "lockin"),
}


def score_file(options: argparse.Namespace, path: Path) -> Scores:
    truth = dict(np.load(path.with_suffix(".truth.npz")))
    frame_times_s = []
    result = thermart.analyze(
        path,
        [PCT.name] if options.no_cpct else [PCT.name, CPCT.name],
        models=options.model,
        progress=lambda _: frame_times_s.append(time.perf_counter()),
    )
    scores = Scores(latency_s=[time.perf_counter() - frame_times_s[-1]])
    scores.add_result(result, truth, float(np.load(path).get("pitch_mm", np.nan)))
    return scores


def score_case(options: argparse.Namespace, case: tuple[str, int]) -> Scores:
    with tempfile.TemporaryDirectory() as directory:
        return score_file(options, write_case(Path(directory), *case))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "inputs", nargs="*", default=[str(RECORDINGS_PER_KIND)], metavar="COUNT | FILE.npz"
    )
    parser.add_argument("--model", type=Path, nargs=1, default=[], metavar="FILE.onnx")
    parser.add_argument("--no-cpct", action="store_true", help="skip the CAE, which is slow")
    options = parser.parse_args()
    if options.inputs[0].isdigit():
        items = [(kind, index) for kind in KINDS for index in range(int(options.inputs[0]))]
        score_item, kinds = score_case, [kind for kind, _ in items]
    else:
        items = [Path(item) for item in options.inputs if not item.endswith(".truth.npz")]
        score_item, kinds = score_file, [re.sub(r"-\d+$", "", path.stem) for path in items]
    by_kind, by_group, total = defaultdict(Scores), defaultdict(Scores), Scores()
    with map_in_processes(partial(score_item, options), items) as results:
        for kind, scores in zip(kinds, results, strict=True):
            groups = [by_group[title] for title, members in GROUPS.items() if kind in members]
            for target in by_kind[kind], *groups, total:
                target.extend(scores)
    for title, scores in {**by_kind, **by_group, "All": total}.items():
        print(title, *scores.format_lines(), sep="\n  ")


if __name__ == "__main__":
    main()
