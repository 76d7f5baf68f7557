"""The file format of a `Field`, which docs/api.md describes."""

from __future__ import annotations

import os
import secrets
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from physkern.basis import Basis
from physkern.torus import Torus

FORMAT = 1
FACTS = ("residual", "error_estimate")  # of a forward solution


class Contents(NamedTuple):
    basis: Basis
    coefficients: np.ndarray
    names: tuple[str, ...] | None
    facts: dict[str, float]


def write(path: str | os.PathLike[str], contents: Contents) -> None:
    torus, target = contents.basis.torus, Path(path).resolve()
    arrays: dict[str, Any] = {
        "lower": torus.lower,
        "upper": torus.upper,
        "periodic": torus.periodic,
        "period": torus.period,
    }
    arrays |= {"frequencies": contents.basis.frequencies.astype(np.int64), "coefficients": contents.coefficients}
    arrays |= {"physkern_format": FORMAT, "names": np.array(contents.names or (), dtype=str), **contents.facts}
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read(path: str | os.PathLike[str]) -> Contents:
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                version = int(archive["physkern_format"])
                if version <= FORMAT:
                    return _checked(dict(archive))
        except (zipfile.BadZipFile, EOFError, KeyError, ValueError, TypeError, OSError, RuntimeError) as error:
            raise ValueError(f"{os.fspath(path)} is damaged, or is not a physkern field: {error}") from None
    raise ValueError(
        f"{os.fspath(path)} has format {version}, and this physkern reads up to {FORMAT}; upgrade physkern"
    )


def _checked(arrays: dict[str, np.ndarray]) -> Contents:
    lower, upper, periodic, period = (arrays[name] for name in ("lower", "upper", "periodic", "period"))
    k, coefficients, names = arrays["frequencies"], arrays["coefficients"], tuple(arrays["names"].tolist())
    shapes = {lower.shape, upper.shape, periodic.shape, period.shape, k.shape[1:]}
    if len(shapes) > 1 or k.ndim != 2 or not k.size or len(names) not in (0, len(lower)):
        raise ValueError("its arrays disagree on the number of axes")
    if (
        not ((lower < upper) & (upper - lower <= period) & np.isfinite(period)).all()
        or not np.isfinite(coefficients).all()
    ):
        raise ValueError("its numbers are out of range")
    basis = Basis(Torus(lower, upper, periodic, period / (upper - lower)), k)
    if coefficients.shape[:1] != (basis.size,):
        raise ValueError("its coefficients do not match its frequencies")
    return Contents(basis, coefficients, names or None, {name: float(arrays[name]) for name in FACTS if name in arrays})
