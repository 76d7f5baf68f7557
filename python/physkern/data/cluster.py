"""Rows held in Dask arrays or DataFrames. Dask does all the scheduling, and each task takes one thread."""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
lazy import pandas as pd

from physkern.data.partitions import as_graph_value, is_frame, paired_blocks, read_pieces, run_tasks, with_whole_rows
from physkern.data.rowset import LocalRows, RowSet
from physkern.support.native import one_thread
from physkern.support.rows import Rows
from physkern.support.tables import as_points, as_readings, columns_of, is_dask, numeric
from physkern.support.times import check_kinds


def as_row_set(X: Any, y: Any, sample_weight: Any, takes_vector: bool, times: bool = False) -> RowSet:
    if y is not None and any(map(is_dask, (X, y, sample_weight))):
        return LazyRows(X, y, sample_weight, takes_vector, times)
    return LocalRows(as_readings(X, y, sample_weight, takes_vector, times))


class LazyRows(RowSet):
    def __init__(self, X: Any, y: Any, sample_weight: Any, takes_vector: bool, times: bool) -> None:
        tables = {"X": X, "y": y}
        self._common_weight = None
        if sample_weight is not None:
            if getattr(sample_weight, "ndim", None) == 0 or np.isscalar(sample_weight):
                self._common_weight = numeric(sample_weight, "sample_weight")
            else:
                tables["sample_weight"] = sample_weight
        empty = no_rows(X, takes_vector, times)
        self.dimension = len(empty.x)
        self.kinds = empty.kinds
        self.target_shape = columns_of(_emptied(y), "y").shape[1:]
        self._blocks = paired_blocks(tables)

    def reduce[Result](self, work: Callable[[Rows], Result], combine: Callable[[Result, Result], Result]) -> Result:
        shared = as_graph_value(work)
        tasks, inputs = [], {shared.key: shared}
        for number, (pieces, first) in enumerate(self._blocks):
            cuts = {name: [piece.cut for piece in own] for name, own in pieces.items()}
            read = functools.partial(_read_block, cuts, self.kinds, self._common_weight, number, first)
            tasks.append((_on_block, shared.key, read, [[p.partition.key for p in own] for own in pieces.values()]))
            # The partitions of one collection share its graph.
            inputs.update({id(p.partition.dask): p.partition for own in pieces.values() for p in own})
        found = tasks and run_tasks(tasks, list(inputs.values()), functools.partial(_combined, combine))
        if not found:
            raise ValueError("X has no rows")
        return found[0]

    def gather(self) -> Rows:
        return Rows.joined(self.reduce(lambda rows: [rows], operator.add))

    def each[Job, Result](self, work: Callable[[Job], Result], jobs: Sequence[Job], label: str) -> list[Result]:
        if not jobs:
            return []
        shared = as_graph_value(work)
        # Dask would search a bare job for keys, and take it apart.
        tasks = [(_on_job, shared.key, functools.partial(_itself, job)) for job in jobs]
        return run_tasks(tasks, [shared], operator.add)


def _itself[Job](job: Job) -> Job:
    return job


def _on_job[Job, Result](work: Callable[[Job], Result], job: Callable[[], Job]) -> list[Result]:
    with one_thread():
        return [work(job())]


def _read_block(
    cuts: dict[str, list[Callable[[Any], Any]]],
    kinds: tuple[str, ...],
    weight: Any,
    number: int,
    first: int | None,
    parts: list[list[Any]],
) -> Rows:
    tables = {}
    for (name, own_cuts), own in zip(cuts.items(), parts, strict=True):
        tables[name] = read_pieces([cut(part) for cut, part in zip(own_cuts, own, strict=True)], name)
        if tables[name].shape[0] != (count := tables["X"].shape[0]):
            raise ValueError(f"partition {number} has {count} rows in X, but {tables[name].shape[0]} in {name}")
    check_kinds(tables["X"].kinds, kinds, f"partition {number} of X")
    if "sample_weight" in tables:
        weight, *others = tables["sample_weight"].columns
        if others:
            raise ValueError("sample_weight must have one column")
    weights = None if weight is None else np.broadcast_to(weight, count)
    rows = Rows(tables["X"].columns, tables["y"].columns, weights, target_shape=tables["y"].shape[1:], kinds=kinds)
    return _placed(rows, number, first)


def _placed(rows: Rows, number: int, first: float | None) -> Rows:
    """Errors number a row within the whole where the blocks' lengths are known, and else within its partition."""
    if first is None or np.isnan(first):
        return replace(rows, name=f"partition {number} of X")
    return replace(rows, first=int(first))


def _on_block(work: Callable[[Rows], Any], read: Callable[[Any], Rows], parts: list[list[Any]]) -> list[Any]:
    """A list of the result, or an empty one if the block is."""
    rows = read(parts)
    with one_thread():
        return [work(rows)] if len(rows) else []


def _combined(combine: Callable[[Any, Any], Any], left: list[Any], right: list[Any]) -> list[Any]:
    return [combine(left[0], right[0])] if left and right else left + right


def _emptied(table: Any) -> Any:
    if not is_dask(table):
        return table
    return table._meta if is_frame(table) else np.empty((0, *table.shape[1:]), table.dtype)


def no_rows(X: Any, takes_vector: bool, times: bool) -> Rows:
    """The columns of a lazy table, checked as far as they can be without reading it."""
    return as_points(_emptied(X), takes_vector=takes_vector, times=times)


def map_rows(function: Callable[[Rows], np.ndarray], X: Any, shape: tuple[int, ...]) -> Any:
    """A function's values, which have this shape at each row: a lazy array, or for a frame one with its index."""
    if is_frame(X):
        return X.map_partitions(
            _map_partition, as_graph_value(function), meta=_labelled(np.empty((0, *shape)), X._meta)
        )
    points = with_whole_rows(X)
    firsts = as_graph_value(np.cumsum([0, *points.chunks[0]]).item)
    return points.map_blocks(
        _map_block,
        as_graph_value(function),
        firsts,
        drop_axis=list(range(1, points.ndim)),
        new_axis=list(range(1, 1 + len(shape))),
        chunks=(points.chunks[0], *((size,) for size in shape)),
        meta=np.empty((0,) * (1 + len(shape))),
    )


def _map_block(X: Any, function: Callable[[Rows], np.ndarray], first_of: Callable[[int], Any], block_id: Any) -> Any:
    with one_thread():
        return function(_placed(as_points(X, takes_vector=True, times=True), block_id[0], first_of(block_id[0])))


def _map_partition(X: Any, function: Callable[[Rows], np.ndarray], partition_info: Any = None) -> Any:
    return _labelled(_map_block(X, function, lambda number: None, [partition_info["number"]]), X)


def _labelled(values: np.ndarray, X: Any) -> Any:
    return (pd.Series if values.ndim == 1 else pd.DataFrame)(values, index=X.index)
