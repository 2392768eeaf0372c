"""Side-by-side timing, shared by the benchmarks."""

from collections.abc import Callable, Mapping
from statistics import median
from time import perf_counter, sleep

# OpenBLAS's threads spin for about 0.1 s after a call, which would slow the next candidate.
_SETTLE_S = 0.15


def measure_times(
    candidates: Mapping[str, Callable[[], object]], *, round_count: int, calls_per_round: int = 1
) -> dict[str, list[float]]:
    """Return the duration of each call, in seconds.

    The candidates alternate every `calls_per_round` calls, so that a change in load affects all.
    """
    times: dict[str, list[float]] = {name: [] for name in candidates}
    for _ in range(round_count):
        for name, function in candidates.items():
            sleep(_SETTLE_S)
            for _ in range(calls_per_round):
                start_s = perf_counter()
                function()
                times[name].append(perf_counter() - start_s)
    return times


def measure_medians(
    candidates: Mapping[str, Callable[[], object]],
    *,
    round_count: int = 7,
    calls_per_round: int = 1,
) -> dict[str, float]:
    """Return each candidate's median time in seconds, after one warm-up round."""
    times = measure_times(candidates, round_count=round_count + 1, calls_per_round=calls_per_round)
    return {name: median(times_s[calls_per_round:]) for name, times_s in times.items()}


def print_comparison(
    title: str, seconds: Mapping[str, float], *, subject: str, target_ratio: float | None = None
) -> bool:
    """Print the times. Return whether `subject` beats the fastest other by `target_ratio`."""
    print(title)
    width = max(map(len, seconds))
    for name, time_s in seconds.items():
        print(f"  {name:<{width}}  {time_s * 1e3:10.1f} ms  {time_s / seconds[subject]:7.2f} ×")
    if target_ratio is None:
        return True
    ratio = min(time_s for name, time_s in seconds.items() if name != subject) / seconds[subject]
    print(
        f"  speed ratio {ratio:.2f}, target {target_ratio:.2f}: "
        f"{'met' if ratio >= target_ratio else 'MISSED'}"
    )
    return ratio >= target_ratio
