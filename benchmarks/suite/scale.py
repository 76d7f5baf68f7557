"""Streams, threads and large bases."""

from threadpoolctl import threadpool_limits

from . import problems


class Stream:
    """The same chunk again and again: time should be linear in their number, and memory flat."""

    params, param_names, timeout = (1, 10, 100), ("millions of rows",), 300

    def setup(self, chunks: int) -> None:
        self.chunk = problems.plane_wave_chunk(1_000_000, 0)

    def time_partial_fit(self, chunks: int) -> None:
        model = problems.plane_wave_model(94, chunks * 1_000_000)
        for _ in range(chunks):
            model.partial_fit(*self.chunk)

    def peakmem_partial_fit(self, chunks: int) -> None:
        self.time_partial_fit(chunks)


class LargeBasis:
    params, param_names, timeout = (94, 250), ("modes",), 300

    def setup(self, modes: int) -> None:
        self.chunk = problems.plane_wave_chunk(2_000_000, 0)

    def time_fit(self, modes: int) -> None:
        problems.plane_wave_model(modes, 2_000_000).fit(*self.chunk)

    def peakmem_fit(self, modes: int) -> None:
        self.time_fit(modes)


class Threads:
    params, param_names = (1, 2), ("threads",)

    def setup(self, threads: int) -> None:
        self.X, self.y = problems.readings(10_000_000, 2)

    def time_pass(self, threads: int) -> None:
        with threadpool_limits(threads):
            problems.regressor(2, 16).partial_fit(self.X, self.y)

    def time_cholesky(self, threads: int) -> None:
        with threadpool_limits(threads):
            problems.regressor(2, 38).fit(self.X[:1000], self.y[:1000])
