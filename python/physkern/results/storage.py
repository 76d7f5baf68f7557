"""The file format of a `Field`, which docs/api.md describes."""

from __future__ import annotations

import contextlib
import os
import secrets
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from physkern.spaces.basis import Basis
from physkern.spaces.torus import Torus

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
    with _replacing(target) as file:
        np.savez(file, **arrays)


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
