"""Rows held in Dask arrays or DataFrames. Only sums and coefficients travel, and Dask does all the scheduling."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from physkern._inputs import Rows, as_points, as_readings
from physkern.basis import Basis
from physkern.domains import Box
from physkern.sums import Sums


def is_lazy(value: object) -> bool:
    """Dask is imported only by those who use it."""
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(value)


def _as_array(table: Any, name: str) -> Any:
    """A Dask array whose blocks hold whole rows."""
    import dask.array as da

    if hasattr(table, "columns"):
        as_points(table._meta, name=name, takes_vector=True)  # names a column of dates or text
    array = table.astype(float).to_dask_array() if hasattr(table, "to_dask_array") else da.asarray(table)
    return array.rechunk({1: -1}) if array.ndim == 2 and array.numblocks[1] > 1 else array


def _aligned(points: Any, other: Any, name: str) -> Any:
    array = _as_array(other, name)
    if array.ndim == 0:
        raise ValueError(f"{name} must have a row for each row of X")
    if np.isnan(points.shape[0] + array.shape[0]):
        if array.numblocks[0] != points.numblocks[0]:
            raise ValueError(f"{name} has {array.numblocks[0]} partitions, but X has {points.numblocks[0]}")
        return array
    if array.shape[0] != points.shape[0]:
        raise ValueError(f"{name} has {array.shape[0]} rows, but X has {points.shape[0]}")
    return array.rechunk({0: points.chunks[0]})


def _placed(rows: Rows, chunks: tuple[float, ...], block: int) -> Rows:
    """Errors number a row within the whole where the blocks' lengths are known, and else within its partition."""
    first = sum(chunks[:block])
    return replace(rows, name=f"partition {block} of X") if np.isnan(first) else replace(rows, first=int(first))


def _on_block(work: Callable[[Rows], Any], place: Callable[[Rows], Rows], X: Any, y: Any, weights: Any) -> list[Any]:
    if not len(X) and not len(y):
        return []
    with threadpool_limits(1, "openmp"):  # Dask already runs a task on every core
        return [work(place(as_readings(X, y, weights, takes_vector=True)))]


def _widest(a: tuple[np.ndarray, np.ndarray], b: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    return np.minimum(a[0], b[0]), np.maximum(a[1], b[1])


class LazyReadings:
    def __init__(self, X: Any, y: Any, sample_weight: Any, takes_vector: bool) -> None:
        self._points = _as_array(X, "X")
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None")
        self._values = _aligned(self._points, y, "y")
        self._weights = None if sample_weight is None else _aligned(self._points, sample_weight, "sample_weight")
        self.dimension = len(first_rows(X, takes_vector).x)
        self.target_shape: tuple[int, ...] = self._values.shape[1:]

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return self._reduce(Box.bounds_of, _widest)

    def sums(self, basis: Basis, tolerance: float) -> Sums:
        return self._reduce(functools.partial(Sums.of, basis=basis, tolerance=tolerance), operator.add)

    def sample(self, count: int) -> None:
        """Rows stay where they are."""

    def _reduce(self, work: Callable[[Rows], Any], combine: Callable[[Any, Any], Any]) -> Any:
        import dask
        import dask.bag

        count, shared = self._points.numblocks[0], dask.delayed(work, traverse=False)
        blocks = [
            [None] * count if a is None else a.to_delayed().ravel() for a in (self._points, self._values, self._weights)
        ]
        places = (functools.partial(_placed, chunks=self._points.chunks[0][:i], block=i) for i in range(count))
        parts = [dask.delayed(_on_block)(shared, *block) for block in zip(places, *blocks, strict=True)]
        return dask.bag.from_delayed(parts).fold(combine).compute(scheduler=dask.base.get_scheduler() or "threads")


def first_rows(X: Any, takes_vector: bool) -> Rows:
    """No rows, but the columns of a lazy table, checked as any others are."""
    return as_points(np.empty((0, *_as_array(X, "X").shape[1:])), takes_vector=takes_vector)


def map_rows(function: Callable[[Rows], np.ndarray], X: Any, shape: tuple[int, ...]) -> Any:
    """A lazy array of a function's values, which have this shape at each row."""
    import dask
    import dask.array as da

    points, shared = _as_array(X, "X"), dask.delayed(function, traverse=False)
    lengths = points.chunks[0]
    blocks = (
        da.from_delayed(dask.delayed(_map_block)(shared, block, lengths[:i], i), (lengths[i], *shape), float)
        for i, block in enumerate(points.to_delayed().ravel())
    )
    return da.concatenate(list(blocks))


def _map_block(
    function: Callable[[Rows], np.ndarray], X: np.ndarray, before: tuple[float, ...], block: int
) -> np.ndarray:
    with threadpool_limits(1, "openmp"):
        return function(_placed(as_points(X, takes_vector=True), before, block))
