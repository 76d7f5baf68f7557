import pickle

import numpy as np
import physkern as pk
import pytest

dt, dx = pk.partials("t", "x")


def test_algebra():
    assert (dt + dx) * (dt - dx) == dt**2 - dx**2
    assert (dx + 1) ** 2 == dx * dx + 2 * dx + 1
    assert 3 - dx / 2 == -(0.5 * dx - 3)
    assert dt**2 + dx**2 == pk.laplacian("t", "x")
    assert dx != dt
    assert len({dt + dx, dx + dt, pickle.loads(pickle.dumps(dt + dx))}) == 1


@pytest.mark.parametrize("two", [np.float32(2), np.float64(2), np.int8(2), np.array(2.0)])
def test_numpy_scalars_are_numbers(two):
    assert two * dx == dx * two == 2 * dx
    assert two - dx / two == 2 - 0.5 * dx
    assert dx ** np.int64(2) == dx * dx


def test_repr_reads_as_it_was_written():
    assert repr(dt - 9.7e-5 * dx**2) == "dt - 9.7e-05*dx**2"
    assert repr(-pk.Unknown("k", 1, 2) * pk.coefficient(np.sin) * dt * dx + 1) == "-k*coefficient(sin)*dt*dx + 1"
    assert repr(dx - dx) == "0"


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: dx + pk.partials(3)[0], "2 and 3 dimensions"),
        (lambda: dx + pk.partials("x", "t")[0], "axes"),
        (lambda: dx**-1, "power"),
        (lambda: dx**0.5, "power"),
        (lambda: np.nan * dx, "finite"),
        (lambda: pk.partials("x", "x"), "distinct"),
        (lambda: pk.partials(0), "dimension"),
        (lambda: pk.coefficient(2.0), "function"),
        (lambda: pk.Unknown("k", 2, 1), "low < high"),
        (lambda: pk.Unknown("k", 1, 2) + pk.Unknown("k", 1, 3), "share a name"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
