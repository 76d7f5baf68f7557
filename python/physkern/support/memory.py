"""Refuses work that cannot fit in memory, before any of it is allocated."""

import functools
import math
from collections.abc import Iterator

import psutil

from physkern.support import cgroups

_USABLE_SHARE = 0.8
_ALWAYS_FITS = 1 << 20  # doubles; asking the system would cost more than such work
_BLOCK_VALUES = 1 << 21


@functools.cache
def _installed_memory() -> float:
    return min(psutil.virtual_memory().total, cgroups.memory_limit())


def machine_memory() -> float:
    """Bytes that this process may take: the least of the machine's, its container's and what `ulimit` leaves."""
    allowed = _installed_memory()
    if hasattr(psutil.Process, "rlimit"):
        process = psutil.Process()
        used = process.memory_info()
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            limit = process.rlimit(kind)[0]
            if limit != psutil.RLIM_INFINITY:
                allowed = min(allowed, max(0, limit - taken))
    return allowed


def require_memory(doubles: int, what: str, advice: str) -> None:
    if doubles > _ALWAYS_FITS and 8 * doubles > _USABLE_SHARE * (allowed := machine_memory()):
        gigabytes = 8 * doubles // 10**7 / 100 if doubles < 10**300 else math.inf
        raise MemoryError(
            f"{what} needs {gigabytes:,.1f} GB, and this process may take {allowed / 1e9:,.1f} GB; {advice}"
        )


def row_blocks(rows: int, width: int, least: int = 192) -> Iterator[slice]:
    """Slices of rows, so that a block of this many columns stays small and yet keeps products efficient."""
    step = max(least, _BLOCK_VALUES // max(width, 1))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))
