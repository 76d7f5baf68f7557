"""Grids, files and pictures."""

import contextlib
import itertools
import os
from pathlib import Path

import matplotlib
import matplotlib.figure
import numpy as np
import physkern as pk
import pytest
from reference import problem
from test_kernels import kernel_of

matplotlib.use("Agg")
DATA = Path(__file__).parent / "data"


def fitted(d, names=None, targets=2):
    reference = problem(d)
    X, y = reference.sample(200)
    model = reference.regressor().set_params(**({"operator": pk.laplacian(*names)} if names else {}))
    return model.fit(X, np.column_stack([y, y**2]) if targets == 2 else y)


@pytest.mark.parametrize("d", [1, 2, 3, 4])
@pytest.mark.parametrize("varying", [False, True])
def test_a_grid_is_its_points(d, varying):
    field, (X, _) = fitted(d).field_, problem(d).sample(6)
    operator = (pk.coefficient(lambda X: X[:, 0]) if varying else 2) * pk.partials(d)[-1] + 1
    axes = [X[: 3 + j, j] for j in range(d)]
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    expected = field(points.reshape(-1, d), operator).reshape(*points.shape[:-1], 2)
    np.testing.assert_allclose(field.grid(*axes, operator=operator), expected, atol=1e-10)


def test_xarray_and_the_guards_of_a_grid():
    field = fitted(2, ("t", "x"), targets=1).field_
    array = field.to_xarray(5, [-1.0, 0.25])
    assert array.dims == ("t", "x")
    assert array.sel(t=1.75, x=0.25).item() == pytest.approx(field([[1.75, 0.25]])[0])
    with pytest.raises(ValueError, match="outside the domain"):
        field.grid(5, [0, 9])
    with pytest.raises(MemoryError, match="grid"):
        field.grid(10**6, 10**6)


def test_a_saved_field_comes_back_whole(tmp_path):
    field, (X, _) = fitted(2, ("t/$", "é"), targets=2).field_, problem(2).sample(9)
    field.save(tmp_path / "no suffix")
    loaded = pk.Field.load(tmp_path / "no suffix")
    np.testing.assert_array_equal(loaded(X), field(X))
    assert loaded.names == field.names and type(loaded) is pk.Field
    assert os.listdir(tmp_path) == ["no suffix"]


def test_format_1():
    """A solution of f_t = f_xx on a ring, saved by the first release."""
    solution, X = pk.Field.load(DATA / "format_1.npz"), np.array([[0.0, 1.0], [0.3, 9.0]])
    np.testing.assert_allclose(solution(X), np.exp(-X[:, 0]) * np.sin(X[:, 1] + 1), atol=1e-10)
    assert solution.names == ("t", "x") and 0 < solution.residual < solution.error_estimate < 1e-10


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("no space left")

    (tmp_path / "field.npz").write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        fitted(1).field_.save(tmp_path / "field.npz")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_bad_file_is_named(tmp_path):
    whole, path = (DATA / "format_1.npz").read_bytes(), tmp_path / "bad.npz"
    flipped = whole[:3000] + bytes([whole[3000] ^ 1]) + whole[3001:]
    for content in (b"", b"t,x\n", flipped, *(whole[:length] for length in range(1, len(whole), 311))):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"bad\.npz is damaged"):
            pk.Field.load(path)
    with np.load(DATA / "format_1.npz") as archive:
        arrays = dict(archive)
    changes = {
        "upgrade": {"physkern_format": 99},
        "match": {"coefficients": [1.0]},
        "pickle": {"names": np.array([{}, {}])},
    }
    for message, change in changes.items():
        np.savez(path, **(arrays | change))
        with pytest.raises(ValueError, match=message):
            pk.Field.load(path)


@pytest.fixture
def ax():
    return matplotlib.figure.Figure().subplots()


def test_a_curve_with_its_band_and_readings(ax):
    model, (X, y) = fitted(1, targets=1), problem(1).sample(30)
    assert pk.plot.field(model, X, y, ax=ax) is ax
    x, values = ax.lines[0].get_data()
    np.testing.assert_allclose(values, model.predict(x))
    np.testing.assert_allclose(ax.collections[1].get_offsets(), np.column_stack([X, y]))
    mean, std = model.predict(x, return_std=True)
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx((mean + 2 * std).max())


@pytest.mark.parametrize("picture", ["field", "uncertainty", "residual"])
def test_a_slice_shows_the_right_values_and_keeps_names_as_text(ax, picture):
    model, point = fitted(3, ("t", r"$\nonsense$", "cost in $")), [[2.0, 0.0, 4.5]]
    getattr(pk.plot, picture)(model, at={"cost in $": 4.5}, target=1, ax=ax)
    expected = {
        "field": model.predict(point),
        "uncertainty": model.predict(point, return_std=True)[1],
        "residual": model.predict(point, operator=model.operator),
    }[picture]
    assert ax.collections[0].get_array()[0, -1] == pytest.approx(expected[0, 1])
    ax.figure.draw_without_rendering()


def test_a_fine_curve_and_a_slice_far_from_the_origin(ax):
    box = pk.Box([1.7e9, 0], [1.7e9 + 100, 1])
    model = problem(2, lower=box.lower, upper=box.upper, modes=(1, 300)).regressor().fit(box.scatter(9), np.arange(9))
    pk.plot.field(model, at={0: 1.7e9 + 50}, ax=ax)
    assert ax.get_title() == "x0 = 1700000050" and len(ax.lines[0].get_xdata()) == 1200


@pytest.mark.parametrize(
    "draw, cause",
    [
        (lambda model: pk.plot.field(model, target=9), "target is 9"),
        (lambda model: pk.plot.field(model, [[1.5, 0]]), "both X and y"),
        (lambda model: pk.plot.field(model, [[1.5, 0]], [1], operator=model.operator), "cannot be drawn with operator"),
        (lambda model: pk.plot.uncertainty(model.field_), "model must be a PhysicsInformedRegressor, got a Field"),
        (lambda model: pk.plot.spectrum(model), "found must be a Spectrum"),
    ],
)
def test_bad_pictures_are_refused(draw, cause):
    with pytest.raises(ValueError, match=cause):
        draw(fitted(2))


def test_a_map_is_blank_outside_its_domain(ax):
    pk.plot.field(fitted(2).field_, domain=pk.Ball([1.5, 0], 0.5), ax=ax)
    assert 1 - ax.collections[0].get_array().mask.mean() == pytest.approx(np.pi / 4 / 2.5, abs=0.01)


def test_spectra_and_dimensions(ax):
    kernel = kernel_of(problem(1))
    found = pk.spectrum(kernel, 9)
    pk.plot.effective_dimension(kernel, [10, 100], label="_$x", ax=pk.plot.spectrum(found, label="a", ax=ax))
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), found.values)
    expected = pk.effective_dimension(kernel.set_params(**pk.theory.speedup_weights(100)._asdict()))
    assert ax.lines[1].get_ydata()[1] == pytest.approx(expected)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["a", "_$x"]


def test_no_flipped_bit_loads_as_another_field(tmp_path):
    path = tmp_path / "field.npz"
    whole, expected = (DATA / "format_1.npz").read_bytes(), pk.Field.load(DATA / "format_1.npz")
    headers = [at + i for at in range(len(whole)) if whole.startswith(b"\x93NUMPY", at) for i in range(6, 12)]
    for at, bit in itertools.product([*headers, *range(whole.index(b"PK\x01\x02"), len(whole))], (0, 3, 7)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << bit]) + whole[at + 1 :])
        with contextlib.suppress(ValueError):
            found = pk.Field.load(path)
            assert np.array_equal(found.coefficients, expected.coefficients)
            assert (found.residual, found.error_estimate) == (expected.residual, expected.error_estimate)


@pytest.mark.skipif(os.name != "posix", reason="needs permissions and pipes")
def test_saving_keeps_permissions_and_spares_a_pipe(tmp_path):
    field, path = fitted(1).field_, tmp_path / "field.npz"
    field.save(path)
    path.chmod(0o640)
    field.save(path)
    assert path.stat().st_mode & 0o777 == 0o640
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="not a regular file"):
        field.save(tmp_path / "pipe")
    assert (tmp_path / "pipe").is_fifo()


def test_format_3_still_opens():
    windows, system = (
        pk.Field.load(Path(__file__).parent / "data" / f"format_3_{name}.npz") for name in ("windows", "system")
    )
    np.testing.assert_allclose(
        windows([[0.2], [0.505], [300.5], [150], [1e4]]),
        [0.932146652, 2.449649878, -0.263868675, -1.099021593, -1.450793742],
        atol=1e-8,
    )
    np.testing.assert_allclose(system([[0.5, 0]]), [[-0.347329649, -0.346150747]], atol=1e-8)
    assert system.unknowns["rate"] == pytest.approx(np.pi, rel=0.02)
    assert np.isnan(system.grid(3, 3)[0, 0]).all()


def test_format_4_still_opens():
    """It holds 1 + √2 (2 cos θ + 3 sin θ), with its second axis stretched around 0.5."""
    points = pk.Box([0, 0], [1, 2]).scatter(20)
    here, first, last = (np.arcsinh((at - 0.5) / 0.05) for at in (points[:, 1], 0, 2))
    phases = 2 * np.pi * ((points[:, 0] - 0.5) / 1.5 + 2 * ((here - first) / (last - first) - 0.5) / 1.2)
    field = pk.Field.load(Path(__file__).parent / "data" / "format_4.npz")
    np.testing.assert_allclose(field(points), 1 + np.sqrt(2) * (2 * np.cos(phases) + 3 * np.sin(phases)))


@pytest.mark.parametrize("name", ["windows", "system"])
def test_a_file_that_lacks_an_array_is_refused(name, tmp_path):
    whole = Path(__file__).parent / "data" / f"format_3_{name}.npz"
    arrays = dict(np.load(whole))
    for missing in (
        key for key in arrays if key.rpartition("/")[2] not in ("open", "domain", "system") and "taper_" not in key
    ):
        np.savez(tmp_path / "part.npz", **{key: array for key, array in arrays.items() if key != missing})
        with pytest.raises(ValueError, match="damaged"):
            pk.Field.load(tmp_path / "part.npz")


def test_grids_leave_out_what_is_not_in_the_domain(tmp_path):
    lake = pk.Product(pk.Box([0], [1]), pk.Polygon([(0, 0), (2, 0), (0, 2)]))
    X = lake.scatter(200)
    field = pk.PhysicsInformedRegressor(domain=lake).fit(X, X[:, 1]).field_
    field.save(tmp_path / "lake.npz")
    for each in (field, pk.Field.load(tmp_path / "lake.npz")):
        assert np.isnan(each.to_xarray([0.5], [0.2, 1.8], [1.0]).values.ravel()).tolist() == [False, True]
        assert np.isfinite(each.grid([0.5], [0.2, 1.8], [1.0], mask=False)).all()


def test_the_check_shows_a_lost_cycle_and_a_drifting_sensor():
    import matplotlib.pyplot as plt

    X = np.stack(np.meshgrid(np.arange(0, 30, 0.05), [0.0, 1.0, 2.0]), -1).reshape(-1, 2)
    y = np.random.default_rng(0).normal(0, 0.1, len(X))
    model = pk.PhysicsInformedRegressor().fit(X, y)
    figure = pk.plot.check(model, X, y + 0.05 * np.sin(2 * np.pi * X[:, 0]) + 0.01 * X[:, 0] * (X[:, 1] == 2))
    amplitudes, chance = figure.axes[2].lines
    periods, sizes = (np.ravel(each) for each in amplitudes.get_data())
    assert periods[(periods < 5) & (sizes > chance.get_ydata()[0])] == pytest.approx(1, abs=0.04)
    ends = [line.get_ydata()[-1] for line in figure.axes[3].lines[:3]]
    assert ends == pytest.approx([0, 0, 0.29], abs=0.07)
    assert figure.axes[3].get_legend().get_texts()[2].get_text() == "x1 = 2"
    plt.close(figure)


def test_a_summary_flags_a_fit_that_ignores_its_equation_and_keeps_names_as_text():
    (dx, dy), X = pk.partials("<x>", "y"), np.random.default_rng(0).random((200, 2))
    y = np.sin(4 * X[:, 0]) + np.random.default_rng(1).normal(0, 0.05, 200)
    summary = pk.PhysicsInformedRegressor(dx - dy).fit(X, y).summary()
    assert any("does not obey" in caution for caution in summary.cautions)
    assert "&lt;x&gt;" in summary._repr_html_()
    assert not pk.PhysicsInformedRegressor(dy).fit(X, y).summary().cautions
