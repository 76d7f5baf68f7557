"""A progress bar for long work, on a terminal or in a notebook. A log and a quick call get none."""

import time
from collections.abc import Iterable, Iterator, Sized

lazy from tqdm.auto import tqdm

_PATIENCE = 1.0  # seconds


def progress[Item](items: Iterable[Item], label: str, unit: str = "step") -> Iterator[Item]:
    remaining, deadline = iter(items), time.monotonic() + _PATIENCE
    for done, item in enumerate(remaining, start=1):
        yield item
        if time.monotonic() > deadline:
            total = len(items) if isinstance(items, Sized) else None
            yield from tqdm(remaining, label, total, leave=False, initial=done, unit=unit, disable=None)
            return
