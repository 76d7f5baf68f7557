"""The manual's code and the examples run, and the examples print what they claim."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import physkern as pk
import pytest

ROOT = Path(__file__).parent.parent


def python_blocks(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))


def run(script, folder):
    command = [sys.executable, "-W", "error::UserWarning", script]
    environment = os.environ | {"MPLBACKEND": "Agg", "PYTHONUTF8": "1"}
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    return result.stdout


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if python_blocks(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs(page, tmp_path):
    (tmp_path / "page.py").write_text(python_blocks(page), encoding="utf-8")
    assert "nan" not in run("page.py", tmp_path).split()


@pytest.mark.parametrize(
    "example, ranges",
    [
        ("heated_rod", [(0, 0.04), (0.1, 1)]),
        ("plate_with_hole", [(0, 0.4), (0, 1e-5)]),
        ("transport_in_a_current", [(0, 0.04), (0.1, 1)]),
        ("rates", [(-1.1, -0.94), (-0.85, -0.69)]),
        ("parquet_folder", [(0, 0.01)]),
        ("long_record", [(0, 0.015)]),
        ("wells", [(0, 75)]),
        ("hidden_source", [(-1, 3)]),
        ("layers", [(0, 0.7)]),
        ("pressure", [(0, 0.015)]),
        ("tomography", [(0, 0.12)]),
        ("invasion_front", [(0, 0.03)]),
        ("next_readings", [(25, 60), (0, 20)]),
    ],
)
def test_an_example(example, ranges, tmp_path):
    figures = re.findall(
        r"^(?:error|slope) [^:]*: (\S+)", run(ROOT / "examples" / f"{example}.py", tmp_path), re.MULTILINE
    )
    for figure, (low, high) in zip(figures, ranges, strict=True):
        assert low < float(figure) < high
    assert (tmp_path / f"{example}.png").exists()


@pytest.mark.parametrize("name", [name for name in pk.__all__ if ">>>" in (getattr(pk, name).__doc__ or "")])
def test_a_docstrings_example(name):
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for test in doctest.DocTestFinder().find(getattr(pk, name), name, globs={"np": np, "pk": pk}):
        assert not runner.run(test).failed
