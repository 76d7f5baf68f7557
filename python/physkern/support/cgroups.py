"""The limits that Linux's control groups set on this process, in versions 1 and 2. Infinite where there are none."""

import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_MEMBERSHIP = Path("/proc/self/cgroup")
_MOUNT = Path("/sys/fs/cgroup")


def memory_limit() -> float:
    """In bytes."""
    files = (folder / name for folder in _folders("memory") for name in ("memory.max", "memory.limit_in_bytes"))
    return min((limit for file in files for limit in _numbers(file)), default=math.inf)


def core_limit() -> float:
    limit = math.inf
    for folder in _folders("cpu"):
        quota_and_period = _numbers(folder / "cpu.max", folder / "cpu.cfs_quota_us", folder / "cpu.cfs_period_us")
        if len(quota_and_period) == 2:
            limit = min(limit, quota_and_period[0] / quota_and_period[1])
    return limit


def _folders(controller: str) -> Iterator[Path]:
    """Our group and all above it, since each one's limit binds. In a container only the topmost may exist."""
    for line in _text(_MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = PurePosixPath(path.lstrip("/"))
            yield from (_MOUNT / controllers / ancestor for ancestor in (group, *group.parents))


def _numbers(*files: Path) -> list[int]:
    """No limit is written as "max" or as -1, and neither is returned."""
    return [int(word) for file in files for word in _text(file).split() if word.isdigit()]


def _text(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:
        return ""
