"""Whole calls with the core's dense algebra, and with SciPy's in its place: `python benchmarks/own_code.py`.

Each is timed on an idle machine, and beside a busy process. The FFT cannot be swapped, and is timed alone.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import physkern as pk
import scipy.fft
from compare import report, seconds
from physkern.support.native import core
from scipy.linalg import blas, lapack
from suite import problems


def _as_it_lies(matrix: np.ndarray) -> tuple[np.ndarray, bool]:
    """With whether that is its transpose. BLAS then needs no copy."""
    return (matrix, False) if matrix.strides[0] == matrix.itemsize else (matrix.T, True)


def _keep(out: np.ndarray, result: np.ndarray) -> None:
    if not np.may_share_memory(out, result):
        out[...] = result


def add_product(c: np.ndarray, alpha: float, a: np.ndarray, b: np.ndarray, lower: bool) -> None:
    if not (c.size and a.size):
        return
    if _as_it_lies(c)[1]:
        return add_product(c.T, alpha, b.T, a.T, False)
    (left, flips_left), (right, flips_right) = _as_it_lies(a), _as_it_lies(b)
    if lower and np.may_share_memory(a, b):
        return _keep(c, blas.dsyrk(alpha, left, 1.0, c, flips_left, lower=True, overwrite_c=True))
    _keep(c, blas.dgemm(alpha, left, right, 1.0, c, flips_left, flips_right, overwrite_c=True))


def cholesky(a: np.ndarray) -> bool:
    factor, failure = lapack.dpotrf(a, lower=True, clean=False, overwrite_a=True) if a.size else (a, 0)
    _keep(a, factor)
    return not failure


def solve_triangular(lower: np.ndarray, b: np.ndarray, transposed: bool) -> None:
    if b.size:
        own, flips = _as_it_lies(b)
        _keep(own, blas.dtrsm(1.0, lower, own, side=flips, lower=True, trans_a=transposed != flips, overwrite_b=True))


def invert_from_factor(lower: np.ndarray, out: np.ndarray) -> None:
    if out.size:
        _keep(out, lapack.dpotri(lower, lower=True)[0])


def add_rows_to_factor(lower: np.ndarray, rows: np.ndarray) -> None:
    _keep(lower.T, lapack.dtpqrt(0, min(64, len(lower)), lower.T, rows, overwrite_b=True)[0])


DENSE = [add_product, cholesky, solve_triangular, invert_from_factor]


def calls() -> dict[str, tuple[Callable[[], Any], list[Callable[..., Any]]]]:
    """Each with the routines that are swapped."""
    rows, defaults = problems.readings(20_000, 2), pk.PhysicsInformedRegressor(pk.laplacian(2))
    return {
        "defaults, 1,500 rows": (partial(defaults.fit, *problems.readings(1500, 2)), DENSE),
        "fit, 625 functions": (partial(problems.regressor(2, 12).fit, *rows), DENSE),
        "fit, 4,225 functions": (partial(problems.regressor(2, 32).fit, *rows), DENSE),
        "fit by conjugate gradients": (partial(problems.regressor(2, 60).fit, *rows), DENSE),
        "solve, by QR": (partial(problems.solve_wave, 1e-10), [add_rows_to_factor]),
    }


def dense(label: str) -> None:
    for name, (call, routines) in calls().items():
        ours = seconds(call)
        with mock.patch.multiple(core, **{routine.__name__: routine for routine in routines}):
            report(f"{name}, {label}", ours, seconds(call))


def fft() -> None:
    """On one thread, with SciPy's lines in a batch that stays in the cache."""
    here, lengths = Path(__file__).parent, [48, 320, 2048]
    with tempfile.TemporaryDirectory() as folder:
        includes = [f"-I{here.parent / 'cpp'}", f"-I{here.parent / 'cpp/third_party/eigen'}"]
        flags = ["-std=c++20", "-O3", "-march=native", "-w", *includes]
        subprocess.run(["c++", *flags, here / "fft.cpp", "-o", Path(folder, "fft")], check=True)
        times = subprocess.check_output([Path(folder, "fft"), *map(str, lengths)]).split()
    for length, ours in zip(lengths, times, strict=True):
        lines = np.zeros((30_000 // length, length), complex)
        theirs = seconds(partial(scipy.fft.fft, lines, overwrite_x=True)) / len(lines)
        report(f"a million FFTs of length {length}", 1e6 * float(ours), 1e6 * theirs)


if __name__ == "__main__":
    dense("idle")
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
        try:
            dense("busy")
        finally:
            neighbour.kill()
    fft()
