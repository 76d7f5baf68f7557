"""Independent jobs, one to a core."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from physkern.support.native import core, one_thread
from physkern.support.progress import progress

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")


def in_parallel(work: Callable[[_Job], _Result], jobs: Sequence[_Job], label: str) -> list[_Result]:
    """The results in order. The core releases the GIL, and within a job it takes one thread."""
    threads = min(core.available_threads(), len(jobs))
    if threads <= 1:
        return [work(job) for job in progress(jobs, label)]

    def alone(job: _Job) -> _Result:
        with one_thread():
            return work(job)

    pool = ThreadPoolExecutor(threads)
    try:
        return [future.result() for future in progress([pool.submit(alone, job) for job in jobs], label)]
    finally:
        pool.shutdown(cancel_futures=True)
