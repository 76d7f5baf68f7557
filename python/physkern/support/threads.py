"""Independent jobs, one to a core."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from physkern.support.native import core, one_thread
from physkern.support.progress import progress


def in_parallel[Job, Result](work: Callable[[Job], Result], jobs: Sequence[Job], label: str) -> list[Result]:
    """The results in order. The core releases the GIL, and within a job it takes one thread."""
    threads = min(core.available_threads(), len(jobs))
    if threads <= 1:
        return [work(job) for job in progress(jobs, label)]

    def alone(job: Job) -> Result:
        with one_thread():
            return work(job)

    pool = ThreadPoolExecutor(threads)
    try:
        return [future.result() for future in progress([pool.submit(alone, job) for job in jobs], label)]
    finally:
        pool.shutdown(cancel_futures=True)
