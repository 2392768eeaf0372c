"""A parallel map over one worker process per CPU core."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager

import cv2
from threadpoolctl import threadpool_limits

from thermart.errors import ThermartError


@contextmanager
def map_in_processes[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Iterator[Result]]:
    """Yield an iterator of `function(item)`, in order. Exiting cancels the pending items.

    Each process uses one thread, so the results do not depend on the number of cores.
    """
    cpu_count = os.process_cpu_count()
    # A fork would copy the locks of torch's threads, and its CUDA context.
    pool = ProcessPoolExecutor(
        cpu_count, multiprocessing.get_context("spawn"), _initialize_worker, (function,)
    )
    try:
        yield pool.map(function, items)
    except BrokenExecutor as error:
        raise ThermartError(
            "a worker process was killed, perhaps for lack of memory; run the command again"
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


def _initialize_worker(function: object) -> None:
    """Limit the thread pools of the libraries that unpickling `function` has just imported."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threadpool_limits(1)
    cv2.setNumThreads(1)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
