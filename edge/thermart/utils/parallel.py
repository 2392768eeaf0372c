"""Parallel execution in blocks.

BLAS threads busy-wait between calls, which starves ONNX Runtime's, and NumPy's element-wise
operations use one core regardless. So BLAS is limited to one thread, and blocks run in parallel.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import cache
from itertools import pairwise, starmap
from typing import Any

from threadpoolctl import ThreadpoolController

# The partitioning does not depend on the number of cores, so neither does the rounding of sums.
_MAX_PARTITION_COUNT = 8
# A short queue keeps one slow job from blocking the producer, and the reverse.
_MAX_PENDING_JOBS = 8


class _BlasLimit:
    """The limit is process-wide: the first holder sets it, and the last one removes it."""

    lock = threading.Lock()
    holder_count = 0
    core_count = 1
    exit_stack = ExitStack()


@cache
def _get_blas_controller() -> Any:
    return ThreadpoolController().select(user_api="blas")


@cache
def _get_thread_pool() -> ThreadPoolExecutor:
    # A larger pool would keep adding threads, each with its own heap, over many inspections.
    thread_count = max(min(_MAX_PARTITION_COUNT, os.process_cpu_count() or 1) - 1, 1)
    return ThreadPoolExecutor(thread_count, thread_name_prefix="thermart-blocks")


@contextmanager
def limit_blas_threads() -> Iterator[int]:
    """Limit BLAS to one thread, and yield its previous thread count."""
    with _BlasLimit.lock:
        if not _BlasLimit.holder_count:
            _BlasLimit.core_count = max(
                (pool["num_threads"] for pool in _get_blas_controller().info()), default=1
            )
            _BlasLimit.exit_stack.enter_context(_get_blas_controller().limit(limits=1))
        _BlasLimit.holder_count += 1
    try:
        yield _BlasLimit.core_count
    finally:
        with _BlasLimit.lock:
            _BlasLimit.holder_count -= 1
            if not _BlasLimit.holder_count:
                _BlasLimit.exit_stack.close()


def map_blocks[T](
    function: Callable[[list[slice]], T], item_count: int, *, block_size: int
) -> list[T]:
    """Call `function` on each partition of `item_count` items, and return the results in order.

    A partition is a list of slices, each of at most `block_size` items.
    """
    partition_count = min(_MAX_PARTITION_COUNT, -(-item_count // block_size))
    blocks_per_partition = -(-item_count // (partition_count * block_size))
    block_count = partition_count * blocks_per_partition
    edges = [item_count * index // block_count for index in range(block_count + 1)]
    blocks = list(starmap(slice, pairwise(edges)))
    pending_indices = iter(range(partition_count))
    results: dict[int, T] = {}

    def process_partitions() -> None:
        for index in pending_indices:
            start = index * blocks_per_partition
            results[index] = function(blocks[start : start + blocks_per_partition])

    with limit_blas_threads() as core_count:
        # The context carries the caller's `np.errstate`.
        futures = [
            _get_thread_pool().submit(copy_context().run, process_partitions)
            for _ in range(min(core_count, partition_count) - 1)
        ]
        try:
            process_partitions()
        finally:
            for future in futures:
                if not future.cancel():
                    future.result()
    return [results[index] for index in range(partition_count)]


def run_parallel[T](*jobs: Callable[[], T]) -> list[T]:
    """Run `jobs` on the available cores, and return their results in order."""
    partitions = map_blocks(
        lambda blocks: [job() for block in blocks for job in jobs[block]], len(jobs), block_size=1
    )
    return [result for partition in partitions for result in partition]


class SerialExecutor:
    """Runs jobs in order on one background thread, or synchronously if there is only one core.

    The thread exits when the executor is collected.
    """

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(1, thread_name_prefix="thermart-serial")
        self._futures: deque[Future[object]] = deque()

    def submit_job(self, job: Callable[[], object]) -> None:
        with limit_blas_threads() as core_count:
            if core_count > 1:
                self.wait_for_jobs(max_pending_count=_MAX_PENDING_JOBS - 1)
                self._futures.append(self._pool.submit(job))
            else:
                self.wait_for_jobs()
                job()

    def wait_for_jobs(self, *, max_pending_count: int = 0) -> None:
        """Wait for all but the last `max_pending_count` jobs, and raise their first error."""
        while len(self._futures) > max_pending_count:
            self._futures.popleft().result()
