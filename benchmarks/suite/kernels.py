"""The kernel view."""

import physkern as pk

from . import problems


class Kernels:
    def setup(self) -> None:
        self.X, self.y = problems.readings(200_000, 2)

    def time_gram(self) -> None:
        problems.kernel(16)(self.X[:5000])

    def time_nystrom(self) -> None:
        pk.KernelRegressor(problems.kernel(16), solver="nystrom", n_components=400, random_state=0).fit(self.X, self.y)

    def peakmem_nystrom(self) -> None:
        self.time_nystrom()

    def time_lanczos(self) -> None:
        pk.spectrum(problems.kernel(28), 100)

    def time_effective_dimension(self) -> None:
        pk.effective_dimension(problems.kernel(28))
