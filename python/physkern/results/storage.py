"""The file format of a `Field`, which docs/api.md describes."""

import contextlib
import itertools
import json
import os
import secrets
import stat
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from physkern.model.axes import Axes
from physkern.model.domains import Domain
from physkern.results import formulas, shapes
from physkern.spaces.basis import Basis
from physkern.spaces.block import Block
from physkern.spaces.faces import DampedWaves
from physkern.spaces.singular import FundamentalSolution
from physkern.spaces.space import Space
from physkern.spaces.tapers import Taper, TaperedWaves
from physkern.spaces.torus import Torus
from physkern.spaces.warps import Layer, Warp, WarpedWaves
from physkern.spaces.windows import OpenSpace, WindowedSpace

FORMAT = 4
FACTS = ("residual", "error_estimate")  # of a forward solution


class Contents(NamedTuple):
    space: Space
    coefficients: np.ndarray
    axes: Axes
    facts: dict[str, float]
    domain: Domain | None = None
    system: formulas.System | None = None


def write(path: str | os.PathLike[str], contents: Contents) -> None:
    target = Path(path).resolve()
    arrays: dict[str, Any] = _arrays_of(contents.space) | {"coefficients": contents.coefficients}
    arrays |= {"physkern_format": FORMAT, "names": np.array(contents.axes.names or (), dtype=str), **contents.facts}
    arrays |= {"kinds": np.array(contents.axes.kinds, dtype=str), "time_unit": contents.axes.time_unit or np.nan}
    if contents.system is not None:
        arrays["system"] = formulas.to_text(contents.system)
    if tree := shapes.to_tree(contents.domain):
        arrays["domain"] = json.dumps(tree)
    with _replacing(target) as file:
        np.savez(file, **arrays)


def _arrays_of(space: Space) -> dict[str, Any]:
    if isinstance(space, WindowedSpace):
        arrays: dict[str, Any] = {
            "tapers": np.array([taper.corners for taper in space.tapers]),
            "open": space.extrapolates,
        }
        for number, part in enumerate([space.coarse, *space.windows]):
            arrays |= {f"part_{number}/{name}": array for name, array in _arrays_of(part).items()}
        return arrays
    torus = space.torus
    arrays = {"lower": torus.lower, "upper": torus.upper, "periodic": torus.periodic, "open": space.extrapolates}
    for number, block in enumerate(space.blocks):
        suffix = f"_{number}" if number else ""
        if isinstance(block, TaperedWaves):
            arrays["taper" + suffix] = block.taper.corners
        if isinstance(block, WarpedWaves):
            arrays["layers" + suffix] = np.array([[own.axis, own.centre, own.width] for own in block.warp.layers])
            block = block.basis
        if isinstance(block, Basis):
            arrays["period" + suffix] = block.torus.period
            arrays["frequencies" + suffix] = block.frequencies.astype(np.int64)
        elif isinstance(block, DampedWaves | TaperedWaves):
            arrays["wavenumbers" + suffix] = block.omega
        elif isinstance(block, FundamentalSolution):
            arrays["source" + suffix] = block.table
    return arrays


@contextlib.contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    """A draft that takes the target's place, with its owner and permissions, only once it is whole."""
    old = target.stat() if target.exists() else None
    if old and not stat.S_ISREG(old.st_mode):
        raise ValueError(f"{target} is not a regular file, so a field cannot be saved in its place")
    if old and not os.access(target, os.W_OK):
        raise PermissionError(f"{target} is read-only")
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        draft.touch(0o600 if old else 0o666, exist_ok=False)
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if old:
            if hasattr(os, "chown"):
                with contextlib.suppress(PermissionError):  # only root may give a file away
                    os.chown(draft, -1, old.st_gid)
                    os.chown(draft, old.st_uid, -1)
            draft.chmod(stat.S_IMODE(old.st_mode))
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read(path: str | os.PathLike[str]) -> Contents:
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                _check_whole(archive.zip)
                version = int(archive["physkern_format"])
                if version <= FORMAT:
                    return _checked(dict(archive))
        except MemoryError:
            raise
        except Exception as error:  # zipfile, its codecs and NumPy's parser each have errors of their own
            raise ValueError(f"{os.fspath(path)} is damaged, or is not a physkern field: {error}") from None
    raise ValueError(
        f"{os.fspath(path)} has format {version}, and this physkern reads up to {FORMAT}; upgrade physkern"
    )


def _check_whole(archive: Any) -> None:
    """NumPy stops reading where an array's header tells it to, and so may never reach the checksum."""
    if (member := archive.testzip()) is not None:
        raise ValueError(f"{member} fails its checksum")
    if any(member.comment for member in archive.infolist()):  # a comment of a damaged length hides later members
        raise ValueError("its directory is corrupt")


def _space(arrays: dict[str, np.ndarray]) -> Space:
    if "tapers" in arrays:
        parts: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
        for name, array in arrays.items():
            part, _, own = name.partition("/")
            parts[part][own] = array
        coarse, *windows = (_space(parts[f"part_{number}"]) for number in range(len(arrays["tapers"]) + 1))
        return WindowedSpace(
            coarse, [_taper(corners, coarse.torus) for corners in arrays["tapers"]], windows, bool(arrays["open"])
        )
    basis = _basis(arrays, "")
    others: list[Block] = []
    for suffix in (f"_{number}" for number in itertools.count(1)):
        if "taper" + suffix in arrays:
            omega = _waves(arrays["wavenumbers" + suffix], basis.torus.dimension)
            others.append(TaperedWaves(omega, _taper(arrays["taper" + suffix], basis.torus)))
        elif "layers" + suffix in arrays:
            others.append(WarpedWaves(_basis(arrays, suffix), _warp(arrays["layers" + suffix], basis.torus)))
        elif "frequencies" + suffix in arrays:
            others.append(_basis(arrays, suffix))
        elif "wavenumbers" + suffix in arrays:
            others.append(DampedWaves(basis.torus, _waves(arrays["wavenumbers" + suffix], basis.torus.dimension)))
        elif "source" + suffix in arrays:
            table = _waves(arrays["source" + suffix], basis.torus.dimension).reshape(basis.torus.dimension + 3, -1)
            others.append(FundamentalSolution(basis.torus, table))
        else:
            break
    return (OpenSpace if arrays.get("open") else Space)(basis, *others)


def _taper(corners: np.ndarray, torus: Torus) -> Taper:
    if corners.shape != (4, torus.dimension) or not (corners[1:] >= corners[:-1]).all():
        raise ValueError("its windows do not match its axes")
    return Taper(corners)


def _warp(table: np.ndarray, torus: Torus) -> Warp:
    axes, centres, widths = _waves(table, 3).T.tolist()
    if not set(axes) <= set(range(torus.dimension)) or min(widths) <= 0:
        raise ValueError("its layers do not match its axes")
    numbers = list(map(int, axes))
    return Warp(tuple(map(Layer, numbers, centres, widths, torus.lower[numbers], torus.upper[numbers], strict=True)))


def _checked(arrays: dict[str, np.ndarray]) -> Contents:
    space = _space(arrays)
    coefficients, names = arrays["coefficients"], tuple(arrays["names"].tolist())
    axes = Axes(names or None)
    if arrays["physkern_format"] >= 2:
        unit = float(arrays["time_unit"])
        axes = Axes(names or None, tuple(arrays["kinds"].tolist()), unit if unit > 0 else None)
    if not {len(names), len(axes.kinds)} <= {0, space.torus.dimension}:
        raise ValueError("its arrays disagree on the number of axes")
    if coefficients.shape[:1] != (space.size,) or not np.isfinite(coefficients).all():
        raise ValueError("its coefficients do not match its frequencies, or are not finite")
    facts = {name: float(arrays[name]) for name in FACTS if name in arrays}
    system = formulas.from_text(str(arrays["system"]), space.torus.dimension) if "system" in arrays else None
    if system is not None and coefficients.shape[1:][-1:] != (len(system[0]),):
        raise ValueError("its coefficients do not match its fields")
    domain = shapes.from_tree(json.loads(str(arrays["domain"]))) if "domain" in arrays else None
    return Contents(space, coefficients, axes, facts, domain, system)


def _basis(arrays: dict[str, np.ndarray], suffix: str) -> Basis:
    lower, upper, periodic, period = (arrays[name] for name in ("lower", "upper", "periodic", "period" + suffix))
    frequencies = _waves(arrays["frequencies" + suffix], len(lower))
    if {lower.shape, upper.shape, periodic.shape, period.shape} != {frequencies.shape[1:]}:
        raise ValueError("its arrays disagree on the number of axes")
    if not ((lower < upper) & (upper - lower <= period) & np.isfinite(period)).all():
        raise ValueError("its numbers are out of range")
    return Basis(Torus(lower, upper, periodic, period / (upper - lower)), frequencies)


def _waves(table: np.ndarray, dimension: int) -> np.ndarray:
    if table.shape[1:] != (dimension,) or not table.size or not np.isfinite(table).all():
        raise ValueError("its frequencies do not match its axes")
    return table
