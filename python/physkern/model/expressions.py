"""Expressions in fields and their derivatives, as immutable values. SymPy does the algebra, and loads on first use."""

import functools
import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
lazy import sympy
lazy from sympy.core.alphabets import greeks

from physkern.model.atoms import THE_FIELD, Delta, Jet, Variable
from physkern.model.operators import HIGHEST_ORDER, Bounds, Function, Monomial, Operator, as_operator, check_same_order
from physkern.support.arguments import is_real
from physkern.support.rows import Rows
from physkern.support.tables import evaluate_function

Atom = Jet | Bounds | Function | Delta

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "power": operator.pow,
    "negative": operator.neg,
    "positive": operator.pos,
    "square": lambda x: x**2,
    "reciprocal": lambda x: 1 / x,
}
# NumPy's names, and SymPy's.
FUNCTIONS = {name: name for name in ("exp", "log", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh", "erf", "sign")}
FUNCTIONS |= {"arcsin": "asin", "arccos": "acos", "arctan": "atan", "arcsinh": "asinh", "absolute": "Abs"}


class Slope(NamedTuple):
    """Part of an expression's derivative along one field: varying · Σ constant · (the derivative of those orders)."""

    variable: Variable
    varying: Expression
    constants: dict[tuple[int, ...], Expression]  # they may hold unknowns


class Expression:
    """A formula in `fields`, their derivatives, unknowns and coefficients.

    Build one with `+ - * / **`, NumPy's `exp`, `log`, `sin` and the like, and by calling an operator on it.
    """

    def __init__(
        self,
        formula: Any,
        atoms: Mapping[Any, Atom],
        dimension: int | None = None,
        names: tuple[str, ...] | None = None,
    ) -> None:
        """`atoms` says what each of SymPy's symbols stands for."""
        if formula.has(sympy.nan, sympy.zoo, sympy.oo, -sympy.oo, sympy.I):
            raise ValueError("an expression's numbers must be finite and real")
        self.formula = formula
        self.atoms = {symbol: atoms[symbol] for symbol in sorted(formula.free_symbols, key=str)}
        self.dimension = dimension
        self.names = names

    @classmethod
    def of_atom(cls, atom: Atom, dimension: int | None = None, names: tuple[str, ...] | None = None) -> Expression:
        symbol = sympy.Symbol(_key(atom), real=True)
        return cls(symbol, {symbol: atom}, dimension, names)

    @classmethod
    def combined(cls, function: Callable[..., Any], *operands: Any) -> Expression:
        """A function of SymPy's formulas, applied to expressions, numbers and multiplications."""
        parts = [as_factor(operand) for operand in operands]
        dimensions, names = {part.dimension for part in parts} - {None}, {part.names for part in parts} - {None}
        if len(dimensions) > 1 or len(names) > 1:
            raise ValueError(f"cannot combine expressions on different axes: {sorted(map(str, names or dimensions))}")
        atoms = {symbol: atom for part in parts for symbol, atom in part.atoms.items()}
        return cls(
            function(*(part.formula for part in parts)), atoms, next(iter(dimensions), None), next(iter(names), None)
        )

    def like(self, formula: Any) -> Expression:
        """Another formula in the same atoms."""
        return Expression(formula, self.atoms, self.dimension, self.names)

    def _of_kind(self, kind: type) -> dict[Any, Any]:
        return {symbol: atom for symbol, atom in self.atoms.items() if isinstance(atom, kind)}

    @property
    def jets(self) -> dict[Any, Jet]:
        return self._of_kind(Jet)

    @property
    def deltas(self) -> dict[Any, Delta]:
        return self._of_kind(Delta)

    @property
    def has_functions(self) -> bool:
        return bool(self._of_kind(Function))

    @functools.cached_property
    def variables(self) -> tuple[Variable, ...]:
        """With those in the definitions of fluxes."""
        own = [jet.variable for jet in self.jets.values()]
        inner = (variable for flux in own if flux.definition is not None for variable in flux.definition.variables)
        return tuple(dict.fromkeys([*own, *inner]))

    @property
    def unknowns(self) -> tuple[Bounds, ...]:
        places = (at for delta in self.deltas.values() for at in delta.place if isinstance(at, Bounds))
        return tuple(sorted({*self._of_kind(Bounds).values(), *places}))

    @property
    def order(self) -> int:
        return max((sum(jet.orders) for jet in self.jets.values()), default=0)

    def differentiates(self, axis: int) -> bool:
        return any(jet.orders[axis] for jet in self.jets.values() if jet.orders)

    def check_axes(self, dimension: int, names: tuple[str, ...] | None, label: str = "operator") -> None:
        if self.dimension not in (None, dimension):
            raise ValueError(f"{label} has {self.dimension} dimensions, but the problem has {dimension}")
        check_same_order(self.names, names, f"the axes of {label}")

    def replaced(self, replacement: Callable[[Atom], Any]) -> Expression:
        """With what a function gives for each atom, unless that is None."""
        found = {symbol: new for symbol, atom in self.atoms.items() if (new := replacement(atom)) is not None}
        return self.combined(lambda own, *new: own.xreplace(dict(zip(found, new, strict=True))), self, *found.values())

    def acting_on(self, argument: Expression) -> Expression:
        """With an expression in the place of the field on which a bare operator acts."""

        def replacement(atom: Atom) -> Expression | None:
            if not isinstance(atom, Jet):
                return None
            if atom.variable == THE_FIELD:
                return argument.derivative(atom.orders, self.names)
            inner = atom.variable.definition
            return None if inner is None else inner.acting_on(argument).derivative(atom.orders, self.names)

        return self.replaced(replacement)

    def derivative(self, orders: tuple[int, ...], names: tuple[str, ...] | None) -> Expression:
        if self.order + sum(orders) > HIGHEST_ORDER:
            raise ValueError(f"an expression's order may be at most {HIGHEST_ORDER}")
        result = self + Expression(sympy.S.Zero, {}, len(orders) or None, names)
        for axis, order in enumerate(orders):
            for _ in range(order):
                result = result._along(axis)
        return result

    def _along(self, axis: int) -> Expression:
        """A user's function may jump, so what holds one becomes a field of its own: a flux, which does not jump."""
        if self.deltas:
            raise ValueError("a point source cannot be differentiated")
        assert self.dimension is not None
        whole = self.of_atom(Jet(Variable(f"({self})", definition=self))) if self.has_functions else self
        total = self.like(sympy.S.Zero)
        for symbol, (variable, orders) in whole.jets.items():
            higher = tuple(order + (j == axis) for j, order in enumerate(orders or (0,) * self.dimension))
            total += whole.along(symbol) * self.of_atom(Jet(variable, higher))
        return total

    def along(self, symbol: Any) -> Expression:
        """The partial derivative along one atom."""
        return self.like(self.formula.diff(symbol).replace(sympy.DiracDelta, lambda *_: 0))

    @functools.cached_property
    def slopes(self) -> list[Slope]:
        """As few as may be, since assembly costs the square of their count."""
        varying = [symbol for symbol, atom in self.atoms.items() if not isinstance(atom, Bounds)]
        grouped: dict[tuple[Variable, Any], dict[tuple[int, ...], Expression]] = defaultdict(dict)
        for symbol, jet in self.jets.items():
            constant, rest = sympy.factor_terms(self.along(symbol).formula).as_independent(*varying, as_Add=False)
            grouped[jet.variable, rest][jet.orders] = self.like(constant)
        return [Slope(variable, self.like(rest), constants) for (variable, rest), constants in grouped.items()]

    @property
    def is_linear(self) -> bool:
        """In the fields, apart from a term that has none."""
        return not any(slope.varying.jets for slope in self.slopes)

    @property
    def without_fields(self) -> Expression:
        return self.replaced(lambda atom: 0 if isinstance(atom, Jet) else None)

    def evaluate(self, values: Mapping[Any, Any]) -> Any:
        """From a number or an array for each of its atoms."""
        with np.errstate(all="ignore"):
            return _compiled(self.formula, tuple(self.atoms))(
                *(np.asarray(values[atom]) for atom in self.atoms.values())
            )

    def arguments(self, rows: Rows, unknowns: Mapping[str, float]) -> dict[Any, Any]:
        """Those of its atoms that are no fields, at some rows. A point source is zero away from its place."""
        found: dict[Any, Any] = dict.fromkeys(self.deltas.values(), 0.0)
        for atom in self.atoms.values():
            if isinstance(atom, Function):
                rows.check_finite()
                found[atom] = evaluate_function(atom.call, rows.points, repr(atom))[:, 0]
            elif isinstance(atom, Bounds):
                if atom.name not in unknowns:
                    raise ValueError(f"the expression has the unknown {atom.name!r}, but needs a number here")
                found[atom] = unknowns[atom.name]
        return found

    def number(self, unknowns: Mapping[str, float]) -> float:
        """The value of one that has only unknowns."""
        return float(self.evaluate({atom: unknowns[atom.name] for atom in self.unknowns}))

    def substitute(self, values: Mapping[str, float]) -> Expression:
        """With numbers for those of its unknowns that have one. A flux keeps its definition, by which it is known."""

        def replacement(atom: Atom) -> Any:
            if isinstance(atom, Delta):
                place = tuple(values.get(at.name, at) if isinstance(at, Bounds) else at for at in atom.place)
                return self.of_atom(atom._replace(place=place))
            return values.get(atom.name) if isinstance(atom, Bounds) else None

        return self.replaced(replacement)

    def as_operator(self) -> Operator | None:
        """The same as a linear operator on one field, if it is a sum of products that can be written as one."""
        if len(self.variables) > 1 or any(own.axes is not None or own.definition is not None for own in self.variables):
            return None
        terms = []
        expanded = self.formula.expand()
        for term in sympy.Add.make_args(expanded) if expanded != 0 else ():
            factor, rest = term.as_independent(*self.atoms, as_Add=False)
            powers = {} if rest == 1 else rest.as_powers_dict()
            if not all(base in self.atoms and power.is_Integer and power > 0 for base, power in powers.items()):
                return None
            atoms = [self.atoms[base] for base, power in powers.items() for _ in range(power)]
            jets = [atom for atom in atoms if isinstance(atom, Jet)]
            if len(jets) != 1 or any(isinstance(atom, Delta) for atom in atoms):
                return None
            unknowns = tuple(sorted(atom for atom in atoms if isinstance(atom, Bounds)))
            functions = tuple(atom for atom in atoms if isinstance(atom, Function))
            terms.append((Monomial(jets[0].orders, unknowns, functions), float(factor)))
        return Operator(terms, self.dimension, self.names)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        name = ufunc.__name__
        if method != "__call__" or options or not all(map(_is_operand, inputs)):
            return NotImplemented
        if name not in _ARITHMETIC and name not in FUNCTIONS:
            raise TypeError(f"an expression takes NumPy's {', '.join(FUNCTIONS)}, but not {name}")
        return self.combined(_ARITHMETIC.get(name) or getattr(sympy, FUNCTIONS[name]), *inputs)

    def _with(self, function: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
        if not (_is_operand(left) and _is_operand(right)):
            return NotImplemented
        if any(isinstance(each, Operator) and each.order for each in (left, right)) and not self.jets:
            return function(*(Composition.of(each) for each in (left, right)))
        return self.combined(function, left, right)

    def __add__(self, other: Any) -> Any:
        return self._with(operator.add, self, other)

    def __radd__(self, other: Any) -> Any:
        return self._with(operator.add, other, self)

    def __sub__(self, other: Any) -> Any:
        return self._with(operator.sub, self, other)

    def __rsub__(self, other: Any) -> Any:
        return self._with(operator.sub, other, self)

    def __mul__(self, other: Any) -> Any:
        return self._with(operator.mul, self, other)

    def __rmul__(self, other: Any) -> Any:
        return self._with(operator.mul, other, self)

    def __truediv__(self, other: Any) -> Any:
        return self._with(operator.truediv, self, other)

    def __rtruediv__(self, other: Any) -> Any:
        return (1 / self) * other if isinstance(other, Operator) else self._with(operator.truediv, other, self)

    def __pow__(self, other: Any) -> Any:
        return self._with(operator.pow, self, other)

    def __rpow__(self, other: Any) -> Any:
        return self._with(operator.pow, other, self)

    def __neg__(self) -> Expression:
        return self.like(-self.formula)

    def __pos__(self) -> Expression:
        return self

    def __abs__(self) -> Expression:
        return self.like(abs(self.formula))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and self.formula == other.formula

    def __hash__(self) -> int:
        return hash(self.formula)

    def __deepcopy__(self, memo: object) -> Expression:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self.formula, self.atoms, self.dimension, self.names)

    def _shown(self, label: Callable[[str, str], str]) -> Any:
        """With short numbers, and symbols named from each atom's name and subscript."""
        names = self.names or [f"x{axis}" for axis in range(self.dimension or 0)]
        shown = {number: sympy.Float(number, 12) for number in self.formula.atoms(sympy.Float)}
        for symbol, atom in self.atoms.items():
            if isinstance(atom, Jet):
                words = atom.variable.name, "".join(map(operator.mul, names, atom.orders, strict=False))
            elif isinstance(atom, Delta):
                words = f"δ({', '.join(at.name if isinstance(at, Bounds) else f'{at:g}' for at in atom.place)})", ""
            else:
                words = (atom.name if isinstance(atom, Bounds) else repr(atom)), ""
            shown[symbol] = sympy.Symbol(label(*words))
        return self.formula.xreplace(shown)

    def __repr__(self) -> str:
        return str(sympy.sstr(self._shown(lambda name, below: f"{name}_{below}" if below else name), full_prec=False))

    def _repr_latex_(self) -> str:
        shown = self._shown(lambda name, below: _in_latex(name) + (f"_{{{_in_latex(below)}}}" if below else ""))
        return f"${sympy.latex(shown, symbol_names={symbol: symbol.name for symbol in shown.free_symbols})}$"


class Composition:
    """A linear operator that no sum of coefficients times derivatives can write, such as `dx * k * dx`."""

    __array_ufunc__ = None

    def __init__(self, expression: Expression) -> None:
        self.expression = expression
        self.dimension = expression.dimension
        self.names = expression.names

    @classmethod
    def of(cls, value: Any) -> Composition:
        if isinstance(value, Expression) and value.jets:
            raise TypeError("to apply an operator to an expression, call it: dx(u), and not dx * u")
        return cls(as_expression(value if isinstance(value, Operator | Composition) else value * _the_field()))

    def __call__(self, argument: Any) -> Expression:
        return self.expression.acting_on(as_factor(argument))

    def __add__(self, other: Any) -> Composition:
        return Composition(self.expression + self.of(other).expression)

    __radd__ = __add__

    def __neg__(self) -> Composition:
        return Composition(-self.expression)

    def __sub__(self, other: Any) -> Composition:
        return self + -other

    def __rsub__(self, other: Any) -> Composition:
        return -self + other

    def __mul__(self, other: Any) -> Composition:
        return Composition(self(self.of(other).expression))

    def __rmul__(self, other: Any) -> Composition:
        return self.of(other) * self

    def __truediv__(self, other: Any) -> Composition:
        return Composition(self.expression / other)

    def __deepcopy__(self, memo: object) -> Composition:
        return self

    def __repr__(self) -> str:
        return repr(self.expression)


def _unpickled(*arguments: Any) -> Expression:
    """Its functions are new objects, and so need new symbols."""
    return Expression(*arguments).replaced(Expression.of_atom)


def _key(atom: Atom) -> str:
    """A name for its symbol, which no other atom has."""
    if isinstance(atom, Function):
        return f"function {atom!r} {id(atom.call)}"
    if isinstance(atom, Jet) and atom.variable.definition is not None:
        return f"flux {atom.variable.definition.formula} {atom.orders}"
    return repr(atom)


def _the_field() -> Expression:
    return Expression.of_atom(Jet(THE_FIELD))


def _in_latex(text: str) -> str:
    """A user's name stays text."""
    if text in greeks:
        return "\\" + text
    safe = "".join(letter if letter.isalnum() else " " for letter in text)
    return safe if len(safe) == 1 else f"\\text{{{safe}}}"


@functools.lru_cache(maxsize=1024)
def _compiled(formula: Any, symbols: tuple[Any, ...]) -> Callable[..., Any]:
    """The symbols get plain names first, so that no name of a user's reaches the generated code."""
    plain = [sympy.Symbol(f"a{index}", real=True) for index in range(len(symbols))]
    renamed = formula.xreplace(dict(zip(symbols, plain, strict=True)))
    return sympy.lambdify(plain, renamed, ["scipy", "numpy"])  # type: ignore[no-any-return]


def _is_operand(value: Any) -> bool:
    is_number = is_real(value) or (isinstance(value, np.ndarray) and value.ndim == 0)
    return is_number or isinstance(value, Expression | Operator)


def _written_out(given: Operator, field: Callable[[tuple[int, ...]], Any]) -> Expression:
    total = Expression(sympy.S.Zero, {}, given.dimension, given.names)
    for (orders, unknowns, functions), factor in given.terms.items():
        atoms: list[Atom] = [*unknowns, *functions]
        total += math.prod(map(Expression.of_atom, atoms), start=as_factor(factor)) * field(orders)
    return total


def as_factor(value: Any) -> Expression:
    """A number, an `Unknown` or a `coefficient` stands for itself."""
    if isinstance(value, Expression):
        return value
    if isinstance(value, Operator) and not value.order:
        return _written_out(value, lambda orders: 1)
    if isinstance(value, Operator | Composition):
        raise TypeError("to apply an operator to an expression, call it: dx(u), and not dx * u")
    if not _is_operand(value):
        raise ValueError(f"expected an expression or a number, got {value!r}")
    number = float(value)
    return Expression(sympy.Integer(int(number)) if number.is_integer() else sympy.Float(number, 17), {})


def as_expression(value: Any, label: str = "operator") -> Expression:
    """An operator acts on the only field, which None stands for."""
    if isinstance(value, Expression):
        return value
    if isinstance(value, Composition):
        return value.expression
    if isinstance(value, Operator):
        return _written_out(value, lambda orders: Expression.of_atom(Jet(THE_FIELD, orders)))
    return as_expression(as_operator(value, label))


def on_the_only_field(expression: Expression, variables: Sequence[Variable]) -> Expression:
    """A bare operator acts on the one field among these that depends on all axes."""
    if THE_FIELD not in expression.variables or THE_FIELD in variables:
        return expression
    main = [variable for variable in variables if variable.definition is None and variable.axes is None]
    if len(main) != 1:
        names = ", ".join(variable.name for variable in main)
        raise ValueError(f"say which of the fields {names} is meant, as in dx({names.partition(',')[0]})")
    return expression.acting_on(Expression.of_atom(Jet(main[0])))


def linear_form(value: Any, label: str = "operator") -> Operator | None:
    """As an operator on the only field, if it can be written as one."""
    if isinstance(value, Expression | Composition):
        return as_expression(value).as_operator()
    return as_operator(value, label)


def fields(*names: str, axes: Sequence[int | str] | None = None) -> tuple[Expression, ...]:
    """Fields to be found, from which to write equations.

    Parameters
    ----------
    *names : str
        One for each field. They must differ.
    axes : list of names or positions, or None
        The axes on which they depend, if not all.

    Examples
    --------
    >>> (dt, dx), (u,) = pk.partials("t", "x"), pk.fields("u")
    >>> dt(u) + u * dx(u) - 0.1 * dx(dx(u))
    u*u_x + u_t - 0.1*u_xx
    """
    if not names or not all(isinstance(name, str) and name for name in names) or len(set(names)) < len(names):
        raise ValueError(f"fields takes a distinct name for each field, got {names!r}")
    own = None if axes is None else (axes,) if isinstance(axes, str | int) else tuple(axes)
    if own is not None and not (own and all(isinstance(axis, str | int) for axis in own)):
        raise ValueError(f"axes must list the names or the positions of some axes, got {axes!r}")
    return tuple(Expression.of_atom(Jet(Variable(name, own, rank))) for rank, name in enumerate(names))


def point_source(*place: Any, **named: Any) -> Expression:
    """A unit source at a point, for `source=` or an expression. Multiply it by its rate.

    Parameters
    ----------
    *place : number or Unknown
        A coordinate for each axis. A fit refuses a place outside its domain.
    **named : number or Unknown
        Or coordinates by the axes' names. The source then extends along any other axis.

    Examples
    --------
    >>> pk.Unknown("rate", 0, 5000) * pk.point_source(x=120, y=pk.Unknown("north", 0, 500))
    rate*δ(120, north)
    """
    if bool(place) == bool(named):
        raise ValueError("point_source takes its coordinates either all by position or all by name")
    coordinates: list[float | Bounds] = []
    for given in itertools.chain(place, named.values()):
        own = as_factor(given)
        if own.atoms and not (own.formula.is_Symbol and own.unknowns):
            raise ValueError(f"a point source's coordinate must be a number or an Unknown, got {given!r}")
        coordinates.append(own.unknowns[0] if own.atoms else float(own.formula))
    return Expression.of_atom(Delta(tuple(named or range(len(place))), tuple(coordinates)), len(place) or None)
