"""Refuses work that cannot fit in memory, before any of it is allocated."""

import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path

_USABLE_SHARE = 0.8
_BLOCK_VALUES = 1 << 21


@functools.cache
def machine_memory() -> float:
    """Bytes of physical memory, or the container's limit if that is less. Infinite where the system does not say."""
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else math.inf
    limit = Path("/sys/fs/cgroup/memory.max")
    text = limit.read_text().strip() if limit.is_file() else ""
    return min(physical, int(text)) if text.isdigit() else physical


def require_memory(doubles: int, what: str, advice: str) -> None:
    if 8 * doubles > _USABLE_SHARE * machine_memory():
        gigabytes = 8 * doubles // 10**7 / 100 if doubles < 10**300 else math.inf
        raise MemoryError(
            f"{what} needs {gigabytes:,.1f} GB, and this machine has {machine_memory() / 1e9:,.1f} GB; {advice}"
        )


def row_blocks(rows: int, width: int) -> Iterator[slice]:
    """Slices of rows, so that a block of this many columns stays small and yet keeps products efficient."""
    step = max(192, _BLOCK_VALUES // max(width, 1))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))
