"""Workers that each start a team of threads would crowd one another, so only some tests get a team."""

import os

import pytest

if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

THREADED = {"test_core", "test_dask", "test_kernels", "test_process", "test_regressor", "test_windows"}


@pytest.fixture(autouse=True, scope="module")
def threads(request):
    import physkern  # noqa: F401 (it loads OpenMP, which must come after the settings above)
    from threadpoolctl import threadpool_limits

    with threadpool_limits(2 if request.module.__name__ in THREADED else None, "openmp"):
        yield
