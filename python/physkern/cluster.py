"""Rows held in Dask arrays or DataFrames. Only sums and coefficients travel, and Dask does all the scheduling."""

from __future__ import annotations

import functools
import math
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


def _is_frame(table: Any) -> bool:
    return hasattr(table, "map_partitions")


def _as_array(table: Any) -> Any:
    """A Dask array whose blocks hold whole rows."""
    import dask.array as da

    array = table.astype(float).to_dask_array() if _is_frame(table) else da.asarray(table)
    return array.rechunk({1: -1}) if array.ndim == 2 and array.numblocks[1] > 1 else array


def _side_by_side(*parts: Any) -> Any:
    import pandas as pd

    if len({len(part) for part in parts}) > 1:
        raise ValueError("X, y and sample_weight must have the same rows in each partition")
    return pd.DataFrame(np.column_stack([part.to_numpy(float, na_value=np.nan) for part in parts]))


def _from_frames(*frames: Any) -> list[Any]:
    """Arrays cut from one. Converted apart, each would be read anew, and Dask might merge its partitions otherwise."""
    metas = [frame._meta for frame in frames]
    for meta, name in zip(metas, ("X", "y", "sample_weight"), strict=False):
        as_points(meta, name=name, takes_vector=True)  # names a column of dates or text
    joined = frames[0].map_partitions(_side_by_side, *frames[1:], meta=_side_by_side(*metas)).to_dask_array()
    starts = np.cumsum([0] + [math.prod(meta.shape[1:]) for meta in metas])
    return [
        joined[:, a:b] if meta.ndim == 2 else joined[:, int(a)]
        for meta, a, b in zip(metas, starts, starts[1:], strict=False)
    ]


def _aligned(points: Any, other: Any, name: str) -> Any:
    array = _as_array(other)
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
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None")
        self.dimension = len(first_rows(X, takes_vector).x)
        if all(map(_is_frame, given := [X, y] if sample_weight is None else [X, y, sample_weight])):
            X, y, sample_weight = [*_from_frames(*given), None][:3]
        self._points = _as_array(X)
        self._values = _aligned(self._points, y, "y")
        self._weights = None if sample_weight is None else _aligned(self._points, sample_weight, "sample_weight")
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
    return as_points(X._meta if _is_frame(X) else np.empty((0, *X.shape[1:])), takes_vector=takes_vector)


def map_rows(function: Callable[[Rows], np.ndarray], X: Any, shape: tuple[int, ...]) -> Any:
    """A function's values, which have this shape at each row: a lazy array, or for a frame one with its index."""
    import dask
    import dask.array as da

    if _is_frame(X):
        return X.map_partitions(functools.partial(_map_partition, function), meta=_map_partition(function, X._meta))
    points, shared = _as_array(X), dask.delayed(function, traverse=False)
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


def _map_partition(function: Callable[[Rows], np.ndarray], X: Any, partition_info: Any = None) -> Any:
    import pandas as pd

    values = _map_block(function, X, (np.nan,) * (block := partition_info["number"] if partition_info else 0), block)
    return (pd.Series if values.ndim == 1 else pd.DataFrame)(values, index=X.index)
