"""Threads, forks, interrupts and the choice of instruction set."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import physkern as pk
import pytest
from physkern.support import cgroups
from physkern.support.native import USABLE_VARIANTS
from reference import problem
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def run(code, **environment):
    prelude = "import numpy as np, physkern as pk\nfrom reference import problem\n"
    options = {"cwd": Path(__file__).parent, "env": os.environ | environment, "timeout": 120}
    return subprocess.run([sys.executable, "-c", prelude + code], capture_output=True, text=True, **options)


def fit_and_predict(d):
    reference = problem(d)
    X, y = reference.sample(400_000)
    return reference.regressor().fit(X, y).predict(X)


@pytest.mark.parametrize("d", [1, 2, 3])
def test_the_same_threads_give_the_same_bits_and_others_the_same_answer(d):
    expected = fit_and_predict(d)
    for threads in (1, 3, 16):
        with threadpool_limits(threads, "openmp"):
            found = fit_and_predict(d)
            np.testing.assert_array_equal(fit_and_predict(d), found)
        np.testing.assert_allclose(found, expected, atol=1e-8)


def test_concurrent_fits():
    with ThreadPoolExecutor(3) as pool:
        for d, found in zip([1, 2, 3] * 2, list(pool.map(fit_and_predict, [1, 2, 3] * 2)), strict=True):
            np.testing.assert_array_equal(found, fit_and_predict(d))


@pytest.mark.parametrize("variant", USABLE_VARIANTS)
def test_each_variant_can_be_chosen_and_agrees(variant):
    code = "pk.show_config(); p = problem(2); X, y = p.sample(30_000); print(p.regressor().fit(X, y).predict(X)[0])"
    output = run(code, PHYSKERN_ISA=variant).stdout
    X, y = problem(2).sample(30_000)
    assert f"variant: {variant}" in output
    assert float(output.split()[-1]) == pytest.approx(problem(2).regressor().fit(X, y).predict(X)[0], abs=1e-8)


def test_an_unknown_variant_is_refused():
    assert "PHYSKERN_ISA is 'mmx'" in run("", PHYSKERN_ISA="mmx").stderr


@posix_only
def test_a_forked_child_fits():
    code = """
import os
p = problem(2); X, y = p.sample(200_000)
before = p.regressor().fit(X, y).predict(X)
if os.fork() == 0:
    os._exit(0 if np.allclose(p.regressor().fit(X, y).predict(X), before, atol=1e-8) else 1)
print(os.wait()[1])
"""
    assert run(code).stdout.strip() == "0"


# Each call would run for far longer than the test's timeout, or at least well past the signal.
LONG_CALLS = {
    "line pass": "problem(1).regressor().fit(endless(0.0, 1), endless(0.0, 1))",
    "sorted pass": "model.fit(endless([1.5, 0.0], 2), endless(0.0, 1))",
    "direct pass": "problem(4).regressor().fit(endless(0.5, 4), endless(0.0, 1))",
    "bounds": "model.set_params(domain=None).fit(endless(0.5, 2), endless(0.0, 1))",
    "cholesky": "model.set_params(modes=55, solver='cholesky').fit(X, y)",
    "selection": "pk.PhysicsInformedRegressor().fit(*rough(60_000))",
    "conjugate gradients": "model.set_params(modes=300, lambda_pde=1.0).fit(X, y)",
    "predict": "model.predict(np.broadcast_to([1.5, 0.0], (5 * 10**8, 2)))",
    "error bars": "model.predict(np.broadcast_to([1.5, 0.0], (10**7, 2)), True, pk.coefficient(lambda Z: Z[:, 0]))",
    "solve": "pk.solve(pk.laplacian(2), model.domain, pk.Condition.dirichlet(model.domain, 1), modes=45)",
    "lanczos": "pk.spectrum(pk.PhysicsInformedKernel(None, **problem(2, modes=30).settings()), 1200)",
}


@posix_only
@pytest.mark.parametrize("call", LONG_CALLS)
def test_ctrl_c_stops_a_long_call_and_leaves_the_fit(call):
    code = f"""
import os, signal, threading
endless = lambda row, d: np.broadcast_to(row, (10**12, d))
rough = lambda n: (Z := np.random.default_rng(0).random((n, 2)), np.sin(150 * Z**2).sum(axis=1))
X, y = problem(2).sample(100)
model = problem(2).regressor().fit(X, y)
before = model.predict(X)
threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    {LONG_CALLS[call]}
except KeyboardInterrupt:
    print(np.array_equal(model.predict(X), before))
"""
    result = run(code)
    assert result.stdout.strip() == "True", result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
def test_a_memory_cap_ends_in_an_error_and_leaves_the_fit():
    code = """
import resource
X, y = problem(2).sample(100)
model = problem(2).regressor(solver="cholesky").fit(X, y)
before = model.predict(X)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 10**8, -1))
for change in ({"modes": 60}, {"modes": 600, "solver": "cg"}):
    try:
        model.set_params(**change).fit(X, y)
    except MemoryError as error:
        print("may take 0.1 GB" in str(error) and np.array_equal(model.predict(X), before))
"""
    assert run(code).stdout.split() == ["True", "True"]


def test_a_grid_search_in_two_processes():
    X, y = problem(2).sample(300)
    searches = (GridSearchCV(problem(2).regressor(), {"lambda_pde": [1e-6, 1.0]}, n_jobs=jobs) for jobs in (1, 2))
    np.testing.assert_allclose(*(search.fit(X, y).cv_results_["mean_test_score"] for search in searches), atol=1e-8)


def test_show_config_counts_the_threads(capsys):
    with threadpool_limits(1, "openmp"):
        pk.show_config()
    assert "threads: 1\n" in capsys.readouterr().out


def test_threads_may_share_a_polygon():
    code = """
from concurrent.futures import ThreadPoolExecutor
angle = np.linspace(0, 2 * np.pi, 20_000, endpoint=False)
ring = np.c_[np.cos(angle), np.sin(angle)] * (1 + np.sin(50 * angle) / 10)[:, None]
points = np.random.default_rng(0).uniform(-1, 1, (2000, 2))
inside = pk.Polygon(ring).contains(points)
with ThreadPoolExecutor(4) as pool:
    answers = (found for _ in range(60) for found in pool.map(pk.Polygon(ring).contains, [points] * 4))
    print(all((found == inside).all() for found in answers))
"""
    assert run(code).stdout.strip() == "True"


@pytest.mark.parametrize("rows", [10**6, 10**12])  # leaving the core, and looking for Ctrl-C within it
def test_exit_while_a_daemon_thread_is_in_the_core(rows):
    code = f"""
import threading, time
class Slow:
    def __del__(self, sleep=time.sleep):
        sleep(0.3)
def work(model=problem(1).regressor(), X=np.broadcast_to(0.0, ({rows}, 1))):
    while True:
        model.partial_fit(X, X)
threading.Thread(target=work, daemon=True).start()
time.sleep(0.3)
import sys
sys.slow = Slow()
"""
    assert run(code).returncode == 0


def test_one_models_solve_does_not_block_anothers():
    entered, released = threading.Event(), threading.Event()

    def waiting(points):
        entered.set()
        assert released.wait(60)
        return points[:, 0]

    X, y = problem(2).sample(50)
    slow, quick = (problem(2).regressor(source=source).partial_fit(X, y) for source in (waiting, None))
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(slow.predict, X)
        assert entered.wait(60)
        quick.predict(X)
        released.set()
        assert np.isfinite(pending.result()).all()


@pytest.mark.parametrize(
    "membership, files",
    [
        (
            "0::/a/b",
            {"a/memory.max": "2000", "a/b/memory.max": "max", "a/cpu.max": "150 100", "a/b/cpu.max": "max 100"},
        ),
        (
            "4:memory:/docker/x\n2:cpu,cpuacct:/docker/x\n1:name=systemd:/",
            {
                "memory/memory.limit_in_bytes": "2000",
                "cpu,cpuacct/cpu.cfs_quota_us": "150",
                "cpu,cpuacct/cpu.cfs_period_us": "100",
                "cpu,cpuacct/docker/cpu.cfs_quota_us": "-1",
                "cpu,cpuacct/docker/cpu.cfs_period_us": "100",
            },
        ),
    ],
)
def test_a_containers_limits_are_found(membership, files, tmp_path, monkeypatch):
    for name, text in (files | {"cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(cgroups, "_MOUNT", tmp_path)
    monkeypatch.setattr(cgroups, "_MEMBERSHIP", tmp_path / "cgroup")
    assert (cgroups.memory_limit(), cgroups.core_limit()) == (2000, 1.5)
