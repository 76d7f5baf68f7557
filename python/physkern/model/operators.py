"""Linear differential operators, as immutable values."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from physkern.support.arguments import integer, is_real
from physkern.support.rows import Rows
from physkern.support.tables import evaluate_function, numeric
lazy from physkern.model import expressions  # for arithmetic that leaves the linear operators; it builds on this module

HIGHEST_ORDER = 100  # of an operator, a power or the smoothness
_REFLECTED = {"add": "__radd__", "subtract": "__rsub__", "multiply": "__rmul__", "divide": "__rtruediv__"}
_MOST_PRODUCTS = 100_000  # of terms, in one multiplication


@dataclass(frozen=True, eq=False)
class Function:
    """A coefficient, compared by identity, since interpolators have no useful equality."""

    call: Callable[[np.ndarray], Any]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Function) and self.call is other.call

    def __hash__(self) -> int:
        return id(self.call)

    def __repr__(self) -> str:
        return f"coefficient({getattr(self.call, '__name__', type(self.call).__name__)})"


class Bounds(NamedTuple):
    """An unknown's name and range."""

    name: str
    low: float
    high: float


class Monomial(NamedTuple):
    orders: tuple[int, ...] = ()  # of the derivative on each axis; empty for none
    unknowns: tuple[Bounds, ...] = ()
    functions: tuple[Function, ...] = ()

    def times(self, other: Monomial) -> Monomial:
        orders = tuple(map(sum, itertools.zip_longest(self.orders, other.orders, fillvalue=0)))
        return Monomial(orders, tuple(sorted(self.unknowns + other.unknowns)), self.functions + other.functions)


class Piece(NamedTuple):
    """A product of coefficient functions, times an operator with constant coefficients."""

    functions: tuple[Function, ...]
    polynomial: dict[tuple[int, ...], float]

    @property
    def on_constants(self) -> float:
        return self.polynomial.get((), 0.0)

    def multiplier(self, points: np.ndarray) -> np.ndarray:
        """The product of the functions, as a column."""
        values = (evaluate_function(function.call, points, repr(function)) for function in self.functions)
        return math.prod(values, start=np.ones((len(points), 1)))

    def symbol(self, omega: np.ndarray) -> np.ndarray:
        """σ(ω) = Σ p_α (iω)^α for each row of ω."""
        total = np.zeros(len(omega), complex)
        for orders, factor in self.polynomial.items():
            powers = (omega[:, axis] ** order for axis, order in enumerate(orders) if order)
            total += math.prod(powers, start=factor) * 1j ** (sum(orders) % 4)
        return total


def multipliers(pieces: list[Piece], rows: Rows) -> list[Any]:
    """What each piece is multiplied by at the rows. A user's function never sees a bad row."""
    if not any(piece.functions for piece in pieces):
        return [1.0] * len(pieces)
    rows.check_finite()
    points = rows.points
    return [piece.multiplier(points) for piece in pieces]


class Operator:
    """A linear differential operator Σ p_α(x) ∂^α.

    Build one from `partials`, `laplacian`, `coefficient` and `Unknown` with `+ - * / **`. The product is
    composition, and a number stands for that multiple of the identity. Call it on an expression to apply it.
    """

    def __init__(
        self,
        terms: Iterable[tuple[Monomial, float]],
        dimension: int | None = None,
        names: tuple[str, ...] | None = None,
    ) -> None:
        merged: dict[Monomial, float] = {}
        for monomial, factor in terms:
            merged[monomial] = merged.get(monomial, 0.0) + factor
        if not all(map(math.isfinite, merged.values())):
            raise ValueError("an operator's coefficients must be finite")
        self.terms = {monomial: factor for monomial, factor in merged.items() if factor != 0}
        self._dimension, self._names = dimension, names
        if len({unknown.name for unknown in self.unknowns}) < len(self.unknowns):
            raise ValueError(f"two unknowns share a name but not their range: {self.unknowns}")

    @property
    def dimension(self) -> int | None:
        """The number of axes, or None for a mere multiplication, which fits any."""
        return self._dimension

    @property
    def names(self) -> tuple[str, ...] | None:
        return self._names

    @property
    def order(self) -> int:
        return max((sum(monomial.orders) for monomial in self.terms), default=0)

    @property
    def has_functions(self) -> bool:
        return any(monomial.functions for monomial in self.terms)

    @property
    def annihilates_constants(self) -> bool:
        return all(monomial.orders for monomial in self.terms)

    @property
    def unknowns(self) -> tuple[Bounds, ...]:
        return tuple(sorted({unknown for monomial in self.terms for unknown in monomial.unknowns}))

    def substitute(self, values: Mapping[str, float]) -> Operator:
        """The operator with numbers for all its unknowns."""
        terms = (
            (monomial._replace(unknowns=()), factor * math.prod(values[unknown.name] for unknown in monomial.unknowns))
            for monomial, factor in self.terms.items()
        )
        return Operator(terms, self._dimension, self._names)

    def pieces(self) -> list[Piece]:
        """The operator as a sum, with one piece for each distinct coefficient function."""
        if self.unknowns:
            raise ValueError(f"the operator has the unknown {self.unknowns[0].name!r}, but needs a number here")
        grouped: dict[tuple[Function, ...], dict[tuple[int, ...], float]] = {}
        for monomial, factor in self.terms.items():
            grouped.setdefault(monomial.functions, {})[monomial.orders] = factor
        return [Piece(*item) for item in grouped.items()] or [Piece((), {})]

    def differentiates(self, axis: int) -> bool:
        return any(monomial.orders[axis] for monomial in self.terms if monomial.orders)

    def in_units(self, units: np.ndarray) -> Operator:
        """The same operator for coordinates that are `units` times ours."""
        terms = (
            (monomial, factor * math.prod(unit**order for unit, order in zip(units, monomial.orders, strict=False)))
            for monomial, factor in self.terms.items()
        )
        return Operator(terms, self._dimension, self._names)

    def mean_square_symbol(self, points: np.ndarray, omega: np.ndarray) -> np.ndarray:
        """The mean over the points of |σ(ω)|², for each row of ω."""
        pieces = self.pieces()
        factors = np.hstack([piece.multiplier(points) for piece in pieces])
        symbols = np.array([piece.symbol(omega) for piece in pieces])
        return np.einsum("ak,ab,bk->k", symbols.conj(), factors.T @ factors / len(points), symbols).real

    def check_axes(self, dimension: int, names: tuple[str, ...] | None, label: str = "operator") -> None:
        if self._dimension not in (None, dimension):
            raise ValueError(f"{label} has {self._dimension} dimensions, but the problem has {dimension}")
        check_same_order(self._names, names, f"the axes of {label}")

    def _with(self, other: Operator, terms: Iterable[tuple[Monomial, float]]) -> Operator:
        if len({self._dimension, other._dimension} - {None}) > 1:
            raise ValueError(f"cannot combine operators in {self._dimension} and {other._dimension} dimensions")
        if len({self._names, other._names} - {None}) > 1:
            raise ValueError(f"cannot combine operators on the axes {self._names} and {other._names}")
        return Operator(terms, self._dimension or other._dimension, self._names or other._names)

    def __add__(self, other: Operator | float) -> Operator:
        if (right := _lift(other)) is None:
            return NotImplemented
        return self._with(right, [*self.terms.items(), *right.terms.items()])

    def __mul__(self, other: Operator | float) -> Any:
        if (right := _lift(other)) is None:
            return NotImplemented
        if self.order and right.has_functions:
            return expressions.Composition.of(self) * right
        if self.order + right.order > HIGHEST_ORDER:
            raise ValueError(f"an operator's order may be at most {HIGHEST_ORDER}, got {self.order + right.order}")
        if len(self.terms) * len(right.terms) > _MOST_PRODUCTS:
            raise ValueError(f"a product of operators may expand to at most {_MOST_PRODUCTS:,} terms")
        pairs = itertools.product(self.terms.items(), right.terms.items())
        return self._with(right, [(a.times(b), p * q) for (a, p), (b, q) in pairs])

    __radd__ = __add__
    __rmul__ = __mul__  # only numbers get here, and they commute

    def __pos__(self) -> Operator:
        return self

    def __neg__(self) -> Operator:
        return self * -1

    def __sub__(self, other: Operator | float) -> Operator:
        return NotImplemented if (right := _lift(other)) is None else self + -right

    def __rsub__(self, other: float) -> Operator:
        return (-self).__add__(other)

    def __call__(self, argument: Any) -> Any:
        return expressions.Composition.of(self)(argument)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        """NumPy's numbers defer to our arithmetic, and its functions make expressions."""
        if ufunc.__name__ in _REFLECTED and inputs[0] is not self and method == "__call__":
            return getattr(self, _REFLECTED[ufunc.__name__])(inputs[0])
        return expressions.as_factor(self).__array_ufunc__(ufunc, method, *inputs, **options)

    def __rtruediv__(self, other: float) -> Any:
        return other / expressions.as_factor(self)

    def __rpow__(self, other: float) -> Any:
        return other ** expressions.as_factor(self)

    def __truediv__(self, other: Operator | float) -> Any:
        if isinstance(other, Operator):
            if other.order:
                raise TypeError("an operator cannot be divided by a derivative")
            return (1 / other) * self
        if _lift(other) is None:
            return NotImplemented
        return self._with(self, [(monomial, factor / float(other)) for monomial, factor in self.terms.items()])

    def __pow__(self, power: Any) -> Any:
        if not self.order and not (isinstance(power, int | np.integer) and power >= 0):
            return expressions.as_factor(self) ** power
        result = self._with(self, [(Monomial(), 1.0)])
        for _ in range(integer(power, "the power of an operator", 0, HIGHEST_ORDER)):
            result = result * self
        return result

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Operator):
            return NotImplemented
        return self.terms == other.terms and (self.order == 0 or self._names == other._names)

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    def __deepcopy__(self, memo: object) -> Operator:
        return self

    def __repr__(self) -> str:
        names = self._names or [f"x{axis}" for axis in range(self._dimension or 0)]
        text = ""
        for (orders, unknowns, functions), factor in self.terms.items():
            words = [unknown.name for unknown in unknowns] + list(map(repr, functions))
            words += [f"d{names[j]}" + (f"**{order}" if order > 1 else "") for j, order in enumerate(orders) if order]
            if abs(factor) != 1 or not words:
                words.insert(0, f"{abs(factor):.12g}")
            text += (" - " if factor < 0 else " + ") + "*".join(words)
        return ("-" if text.startswith(" -") else "") + text[3:] or "0"


class Unknown(Operator):
    """A number to be estimated from the data. It may stand in an equation, a source or a condition.

    Parameters
    ----------
    name : str
        Its key in `unknowns_` and `unknowns_std_`.
    low, high : float
        Its range, which may span many decades if it is positive. An estimate at an end raises a `RangeWarning`.

    Examples
    --------
    >>> dt, dx = pk.partials("t", "x")
    >>> dt - pk.Unknown("diffusivity", 1e-7, 1e-3) * dx**2
    dt - diffusivity*dx**2
    """

    def __init__(self, name: str, low: float, high: float) -> None:
        if not isinstance(name, str) or not name:
            raise ValueError(f"an unknown's name must be text, got {name!r}")
        if not (is_real(low) and is_real(high)) or not -math.inf < low < high < math.inf:
            raise ValueError(f"the unknown {name!r} needs finite bounds with low < high, got {low!r} and {high!r}")
        super().__init__([(Monomial(unknowns=(Bounds(name, float(low), float(high)),)), 1.0)])


def _lift(value: object) -> Operator | None:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = numeric(value, "a coefficient").item()
    if is_real(value):
        return Operator([(Monomial(), float(value))])
    return value if isinstance(value, Operator) else None


IDENTITY = Operator([(Monomial(), 1.0)])


def as_operator(value: object, label: str = "operator") -> Operator:
    """None stands for the identity, and a number for a multiple of it."""
    if isinstance(value, bool | np.bool_):
        raise ValueError(f"{label} is {value}; write an equation with all its terms on one side, and no ==")
    if (operator := IDENTITY if value is None else _lift(value)) is None:
        raise ValueError(f"{label} must be built from physkern.partials or physkern.fields, got {value!r}")
    return operator


def check_same_order(given: tuple[str, ...] | None, axes: tuple[str, ...] | None, label: str) -> None:
    """Axes go by position, so a name that stands at two different positions would be misread."""
    for position, name in enumerate(given or ()):
        found = [j for j, axis in enumerate(axes or ()) if axis.casefold() == name.casefold()]
        if found and position not in found:
            raise ValueError(
                f"{label} are {list(given or ())}, but the data's axes are in the order {list(axes or ())}; "
                "reorder the columns or the names given to partials so that they agree"
            )


def partials(*axes: int | str) -> tuple[Operator, ...]:
    """The first derivative along each axis.

    Parameters
    ----------
    *axes : int or str
        The count of axes, or a distinct name for each. Names find the columns of a frame.

    Examples
    --------
    >>> dt, dx = pk.partials("t", "x")
    >>> dt**2 - 9 * dx**2
    dt**2 - 9*dx**2
    """
    names = tuple(axis for axis in axes if isinstance(axis, str))
    if not axes or (len(axes) > 1 and len(set(names)) < len(axes)):
        raise ValueError(f"partials takes a dimension, or a distinct name for each axis, got {axes!r}")
    dimension = len(names) or integer(axes[0], "the dimension")
    units = (tuple(int(j == axis) for j in range(dimension)) for axis in range(dimension))
    return tuple(Operator([(Monomial(unit), 1.0)], dimension, names or None) for unit in units)


def laplacian(*axes: int | str) -> Operator:
    """The sum of the second derivatives along all axes, which are given as for `partials`.

    Examples
    --------
    >>> pk.laplacian("x", "y")
    dx**2 + dy**2
    """
    first, *rest = (partial * partial for partial in partials(*axes))
    return sum(rest, first)


def coefficient(function: Callable[[np.ndarray], Any]) -> Operator:
    """Multiplication by a function of the place.

    ``coefficient(k) * dx`` is k ∂x, and ``dx * coefficient(k) * dx`` is ∂x(k ∂x), in which k may jump.

    Parameters
    ----------
    function : callable
        It takes an (n, d) array and returns n finite values. SciPy's interpolators serve as they are.

    Examples
    --------
    >>> def current(points):
    ...     return 1 - points[:, 1] ** 2
    >>> pk.coefficient(current) * pk.partials("x", "y")[0]
    coefficient(current)*dx
    """
    if not callable(function):
        raise ValueError(f"coefficient takes a function of points, got {function!r}; multiply by a number directly")
    return Operator([(Monomial(functions=(Function(function),)), 1.0)])
