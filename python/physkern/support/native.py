"""Loads the fastest compiled variant of the core that this processor can run."""

import functools
import importlib
import importlib.util
import math
import os
from contextlib import AbstractContextManager
from importlib.metadata import version
from typing import TYPE_CHECKING

from threadpoolctl import ThreadpoolController

from physkern.support import cgroups

_VARIANTS = ("avx512", "avx2", "baseline")


def _choose() -> tuple[str, list[str]]:
    usable = [name for name in _VARIANTS if importlib.util.find_spec(f"physkern._core_{name}")]
    if "baseline" in usable:  # otherwise a developer built for this very machine
        runnable = importlib.import_module("physkern._core_baseline").runnable_variants()
        usable = [name for name in usable if name in runnable]
    if not usable:
        raise ImportError("physkern's compiled core is missing; build it with `pip install .`")
    wanted = os.environ.get("PHYSKERN_ISA") or usable[0]
    if wanted not in usable:
        raise ImportError(f"PHYSKERN_ISA is {wanted!r}, but this build and processor can run only {usable}")
    return wanted, usable


VARIANT, USABLE_VARIANTS = _choose()

if TYPE_CHECKING:
    from physkern import _core as core
else:
    core = importlib.import_module(f"physkern._core_{VARIANT}")

# OpenMP counts the machine's cores, of which a container may get only a share.
if math.isfinite(quota := cgroups.core_limit()):
    core.limit_cores(max(1, round(quota)))


@functools.cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


def one_thread() -> AbstractContextManager[object]:
    """For work on this thread, when others already run on every core."""
    return _thread_pools().limit(limits=1)


def show_config() -> None:
    """Print the version, the instruction set in use, the thread count and how the core was built."""
    facts = {
        "physkern": version("physkern"),
        "variant": VARIANT,
        "usable variants": " ".join(USABLE_VARIANTS),
        "threads": core.available_threads(),
        **core.build_info(),
    }
    print("\n".join(f"{name}: {value}" for name, value in facts.items()))
