"""Workers that each start a team of threads would crowd one another, so only some tests get a team."""

import os

import pytest
from threadpoolctl import threadpool_limits

THREADED = {"test_core", "test_dask", "test_kernels", "test_process", "test_regressor", "test_windows"}


@pytest.fixture(autouse=True, scope="module")
def threads(request):
    if request.module.__name__ in THREADED or "PYTEST_XDIST_WORKER" not in os.environ:
        yield
        return
    with threadpool_limits(1), pytest.MonkeyPatch.context() as patch:
        for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):  # for the scripts that a test starts
            patch.setenv(name, "1")
        yield
