"""Pairs the partitions of X, y and the weights, when any of them is a Dask collection.

Dask does not promise that a partition's rows come in one order each time. So collections that share their tasks are
left unoptimised, which makes each task run once for all of them. Any other pairing is checked by checksums.
"""

import functools
import operator
import re
import uuid
import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
lazy from dask.dataframe.dask_expr import new_collection
lazy from dask.dataframe.dask_expr._expr import Projection, are_co_aligned
lazy from dask.delayed import Delayed
lazy from dask.highlevelgraph import HighLevelGraph

from physkern.support.tables import Table, columns_of, is_dask, unstable_order_error

_FAN_IN = 8  # of the tree that combines results
_MADE_FROM_A_FRAME = re.compile(r"values-[0-9a-f]{32}$")  # a layer of an array's graph; Dask has optimised it alone


def is_frame(table: Any) -> bool:
    return is_dask(table) and hasattr(table, "map_partitions")


def with_whole_rows(array: Any) -> Any:
    return array.rechunk({1: -1}) if array.ndim == 2 and array.numblocks[1] > 1 else array


class Piece(NamedTuple):
    """Part of a Dask partition."""

    partition: Any  # delayed
    cut: Callable[[Any], Any]


class Block(NamedTuple):
    """Rows that one task reads together."""

    pieces: dict[str, list[Piece]]  # by argument
    first: int | None  # its first row's number, if that is known


def paired_blocks(tables: dict[str, Any]) -> list[Block]:
    """`tables` holds each argument by name. At least one is lazy."""
    if all(map(is_frame, tables.values())) and are_co_aligned(*(table.expr for table in tables.values())):
        return _from_one_frame(tables)
    partitions, lengths = {}, {}
    for name, table in tables.items():
        partitions[name], lengths[name] = _measured_partitions(table, name)
    leader = next(name for name, table in tables.items() if is_dask(table))
    edges = np.cumsum([0, *lengths[leader]])
    blocks = [Block({}, int(first)) for first in edges[:-1]]
    for name in tables:
        if sum(lengths[name]) != sum(lengths["X"]):
            raise ValueError(f"{name} has {sum(lengths[name])} rows, but X has {sum(lengths['X'])}")
    for name in tables:
        own = np.cumsum([0, *lengths[name]])
        for block, start, stop in zip(blocks, edges, edges[1:], strict=False):
            overlapping = range(np.searchsorted(own, start, "right") - 1, np.searchsorted(own, stop))
            block.pieces[name] = [partitions[name][i](max(0, start - own[i]), stop - own[i]) for i in overlapping]
    return [block for block, length in zip(blocks, lengths[leader], strict=True) if length]


def _from_one_frame(tables: dict[str, Any]) -> list[Block]:
    expressions = [table.expr for table in tables.values()]
    if all(isinstance(e, Projection) and e.frame._name == expressions[0].frame._name for e in expressions):
        # Plain columns are taken as one frame, which Dask may optimise, and so need not read the other columns.
        labels = list(dict.fromkeys(label for expression in expressions for label in expression.columns))
        cuts = {name: operator.itemgetter(table.expr.operand("columns")) for name, table in tables.items()}
        shared = new_collection(expressions[0].frame)[labels].to_delayed()
        return [Block({name: [Piece(part, cut)] for name, cut in cuts.items()}, None) for part in shared]
    apart = zip(*(table.to_delayed(optimize_graph=False) for table in tables.values()), strict=True)
    return [Block({name: [Piece(p, _whole)] for name, p in zip(tables, parts, strict=True)}, None) for parts in apart]


def _measured_partitions(table: Any, name: str) -> tuple[list[Callable[[int, int], Piece]], Sequence[int]]:
    """For each partition, a function from a range of its rows to a piece; and their lengths."""
    if not is_dask(table):
        read = _read(table, name)
        if len(read.shape) not in (1, 2):
            raise ValueError(f"{name} must have a row for each reading, but has shape {read.shape}")
        return [lambda start, stop: Piece(as_graph_value(read[start:stop]), _whole)], [read.shape[0]]

    table = table if is_frame(table) else with_whole_rows(table)
    parts = list(np.ravel(table.to_delayed(optimize_graph=False)) if not is_frame(table) else table.to_delayed())
    if is_frame(table) or np.isnan(table.shape[0]) or any(map(_MADE_FROM_A_FRAME.search, table.dask.layers)):
        tasks = [(functools.partial(_measure, name), part.key) for part in parts]
        lengths, checksums = zip(*run_tasks(tasks, parts[:1], operator.add), strict=True)
    else:
        lengths, checksums = table.chunks[0], (None,) * len(parts)
    return [functools.partial(_piece, name, *pair) for pair in zip(parts, checksums, strict=True)], lengths


def read_pieces(parts: Sequence[Any], name: str) -> Table:
    """Consecutive pieces as one table."""
    read = [part if isinstance(part, Table) else _read(part, name) for part in parts]
    columns = [own[0] if len(own) == 1 else np.concatenate(own) for own in zip(*(p.columns for p in read), strict=True)]
    return Table(columns, (len(columns[0]), *read[0].shape[1:]), read[0].kinds)


def _read(partition: Any, name: str) -> Table:
    return columns_of(partition, name, times=name == "X")


def _whole(partition: Any) -> Any:
    return partition


def _checksum(columns: list[np.ndarray]) -> list[int]:
    return [zlib.crc32(np.ascontiguousarray(column).data) for column in columns]


def _measure(name: str, partition: Any) -> list[tuple[int, list[int]]]:
    read = _read(partition, name)
    return [(read.shape[0], _checksum(read.columns))]


def _piece(name: str, partition: Any, checksum: list[int] | None, start: int, stop: int) -> Piece:
    return Piece(partition, functools.partial(_checked_cut, name, checksum, slice(start, stop)))


def _checked_cut(name: str, checksum: list[int] | None, rows: slice, partition: Any) -> Table:
    read = _read(partition, name)
    if checksum is not None and _checksum(read.columns) != checksum:
        raise unstable_order_error(name)
    return read[rows]


def as_graph_value(value: Any) -> Any:
    """Delayed, so that it travels once to each worker and keeps its caches there."""
    key = f"physkern-value-{uuid.uuid4().hex}"
    return Delayed(key, {key: value})


def run_tasks(tasks: list[tuple[Any, ...]], inputs: Sequence[Any], combine: Callable[[Any, Any], Any]) -> Any:
    """Runs tasks on the current client, or else on threads, and combines their results in a tree, in order.

    `inputs` are delayed values whose graphs hold every key that the tasks name.
    """
    name = f"physkern-{uuid.uuid4().hex}"
    layer: dict[Any, Any] = {(name, i): task for i, task in enumerate(tasks)}
    level = list(layer)
    while len(level) > 1:
        groups = [level[start : start + _FAN_IN] for start in range(0, len(level), _FAN_IN)]
        level = [(name, len(layer) + i) for i in range(len(groups))]
        layer.update({key: (functools.reduce, combine, group) for key, group in zip(level, groups, strict=True)})
    graph = HighLevelGraph.from_collections(name, layer, dependencies=inputs)
    return Delayed(level[0], graph, layer=name).compute(optimize_graph=False)
