"""A progress bar for long work, on a terminal or in a notebook. A log and a quick call get none."""

import time
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

_Item = TypeVar("_Item")
_PATIENCE = 1.0  # seconds


def progress(items: Iterable[_Item], label: str, unit: str = "step") -> Iterator[_Item]:
    remaining, deadline = iter(items), time.monotonic() + _PATIENCE
    for done, item in enumerate(remaining, start=1):
        yield item
        if time.monotonic() > deadline:
            from tqdm.auto import tqdm  # slow to import, and seldom needed

            total = len(items) if isinstance(items, Sized) else None
            yield from tqdm(remaining, label, total, leave=False, initial=done, unit=unit, disable=None)
            return
