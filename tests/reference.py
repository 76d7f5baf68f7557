"""The estimator as one dense least-squares problem, from explicit sines and cosines. It shares no code with physkern.

An operator is a dict from a tuple of derivative orders to a number or a function of points.
"""

import itertools
from dataclasses import dataclass

import numpy as np
import physkern as pk
import scipy.linalg


def build(terms):
    derivatives = pk.partials(len(next(iter(terms))))
    operator = 0 * derivatives[0]
    for orders, factor in terms.items():
        term = pk.coefficient(factor) if callable(factor) else factor
        for derivative, order in zip(derivatives, orders, strict=True):
            term = term * derivative**order
        operator += term
    return operator


def gauss(lower, upper, count):
    x, w = np.polynomial.legendre.leggauss(count)
    picks = np.array(list(itertools.product(range(count), repeat=len(lower))))
    half = (np.asarray(upper, float) - lower) / 2
    return lower + half * (x[picks] + 1), w[picks].prod(axis=1) * half.prod()


@dataclass
class Reference:
    terms: dict
    lower: list
    upper: list
    modes: object
    smoothness: int
    lambda_sobolev: float
    lambda_pde: float
    length_scale: object = 1.0
    norm: str = "periodic"
    fit_intercept: bool = False
    periodic: object = False
    rule: tuple = None

    def __post_init__(self):
        self.d = len(self.lower)
        if np.ndim(self.modes) < 2:
            ranges = [range(-m, m + 1) for m in np.broadcast_to(self.modes, self.d)]
            self.k = np.array(list(itertools.product(*ranges)))
        else:
            self.k = np.asarray(self.modes)
        self.period = np.subtract(self.upper, self.lower) * np.where(self.periodic, 1.0, 2.0)
        self.omega = 2 * np.pi * self.k / self.period
        self.rule = self.rule or gauss(self.lower, self.upper, (4 if np.any(self.periodic) else 2) * self.k.max() + 12)

    def features(self, X, terms=None):
        """The Hartley functions cos + sin, for k of either sign. A derivative advances the phase by a quarter turn."""
        X = np.asarray(X, float)
        angle, total = (X - self.lower) @ self.omega.T + np.pi / 4, 0
        for orders, factor in (terms or {(0,) * self.d: 1}).items():
            column = factor(X)[:, None] if callable(factor) else factor
            total = total + column * (self.omega**orders).prod(axis=1) * np.sin(angle + sum(orders) * np.pi / 2)
        return total * np.sqrt(2 / self.period.prod())

    def sobolev_rows(self):
        every = [a for a in itertools.product(range(self.smoothness + 1), repeat=self.d) if sum(a) <= self.smoothness]
        scales = [np.prod(np.broadcast_to(self.length_scale, self.d) ** np.array(a, float)) for a in every]
        weights = sum((scale * (self.omega**a).prod(axis=1)) ** 2 for a, scale in zip(every, scales, strict=True))
        if self.fit_intercept:
            weights[~self.k.any(axis=1)] = 0
        if self.norm == "periodic":
            return np.diag(np.sqrt(weights))
        nodes, w = self.rule
        blocks = [self.features(nodes, {a: scale}) for a, scale in zip(every, scales, strict=True)]
        blocks[0] = blocks[0] - self.fit_intercept * (w @ blocks[0]) / w.sum()
        return np.vstack([np.diag(np.sqrt(1e-11 * weights)), *(np.sqrt(w)[:, None] * block for block in blocks)])

    def penalty_rows(self):
        nodes, w = self.rule
        physics = np.sqrt(self.lambda_pde * w)[:, None] * self.features(nodes, self.terms)
        return np.vstack([physics, np.sqrt(self.lambda_sobolev) * self.sobolev_rows()])

    def fit(self, X, y, weights=None, source=None, conditions=()):
        """`conditions` holds (points, values, terms, weight). Returns predict(Z, terms=None)."""
        root = np.sqrt(np.full(len(X), 1 / len(X)) if weights is None else weights / weights.sum())
        rows, targets = [self.penalty_rows(), root[:, None] * self.features(X)], [None, root * y]
        targets[0] = np.zeros(len(rows[0]))
        if source:
            targets[0][: len(self.rule[1])] = np.sqrt(self.lambda_pde * self.rule[1]) * source(self.rule[0])
        for points, values, terms, weight in conditions:
            rows.append(np.sqrt(weight / len(points)) * self.features(points, terms))
            targets.append(np.sqrt(weight / len(points)) * values)
        product, r = scipy.linalg.qr_multiply(np.vstack(rows), np.concatenate(targets))
        theta = scipy.linalg.solve_triangular(r, product)
        return lambda Z, terms=None: self.features(Z, terms) @ theta

    def whitened(self, X):
        r = np.linalg.qr(self.penalty_rows(), mode="r")
        return scipy.linalg.solve_triangular(r, self.features(X).T, trans="T").T

    def kernel(self, X, Y):
        return self.whitened(X) @ self.whitened(Y).T

    def spectrum(self, X, w):
        return scipy.linalg.svdvals(np.sqrt(w)[:, None] * self.whitened(X)) ** 2

    def settings(self):
        names = "modes", "smoothness", "lambda_sobolev", "lambda_pde", "length_scale", "norm"
        return {"domain": pk.Box(self.lower, self.upper, self.periodic)} | {name: getattr(self, name) for name in names}

    def regressor(self, **changes):
        settings = self.settings() | {"fit_intercept": self.fit_intercept} | changes
        return pk.PhysicsInformedRegressor(build(self.terms), **settings)

    def sample(self, n, seed=0):
        rng = np.random.default_rng(seed)
        unit = rng.uniform(size=(n, self.d))
        y = 3 + np.cos(4 * unit[:, 0] - 2 * unit[:, -1] ** 2) + 0.1 * rng.normal(size=n)
        return self.lower + unit * np.subtract(self.upper, self.lower), y


def problem(d, **changes):
    terms, lower, upper, modes = {
        1: ({(2,): 0.5, (1,): -1.0, (0,): 2.0}, [-3.0], [1.0], 30),
        2: ({(1, 0): 1.0, (0, 2): -0.2, (0, 1): 0.4}, [1.0, -2.0], [2.0, 0.5], (6, 8)),
        3: ({(1, 0, 0): 1.0, (0, 1, 1): 0.2}, [0.0, 0.0, 4.0], [2.0, 1.0, 5.0], (2, 3, 3)),
        4: ({(0, 1, 0, 0): 1.0, (0, 0, 0, 1): -2.0}, [0.0] * 4, [1.0, 2.0, 1.0, 1.0], (1, 1, 2, 1)),
    }[d]
    settings = {"modes": modes, "smoothness": max(2, d // 2 + 1), "lambda_sobolev": 2e-6, "lambda_pde": 3e-3}
    if d == 4:
        settings["rule"] = gauss(lower, upper, 12)
    return Reference(**({"terms": terms, "lower": lower, "upper": upper, "length_scale": 0.7} | settings | changes))
