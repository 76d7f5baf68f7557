"""The fields of a system and its observed quantities as JSON, which reading never executes."""

import json
from typing import Any

lazy import sympy

from physkern.model.atoms import Jet, Variable
from physkern.model.expressions import FUNCTIONS, Expression, as_factor
from physkern.model.operators import HIGHEST_ORDER

System = tuple[tuple[Variable, ...], Expression | tuple[Expression, ...], dict[str, float]]

_HEADS = {"Add", "Mul", "Pow", *FUNCTIONS.values()}


def to_text(system: System) -> str:
    variables, observed, unknowns = system

    def tree(formula: Any, atoms: dict[Any, Any]) -> Any:
        if formula.is_number:
            return float(formula)
        if not formula.is_Symbol:
            return [type(formula).__name__, *(tree(argument, atoms) for argument in formula.args)]
        if isinstance(atom := atoms[formula], Jet):
            return ["field", variables.index(atom.variable), *atom.orders]
        raise ValueError(f"an observed quantity holds {atom!r}, and a Python function cannot be saved")

    known = (each.substitute(unknowns) for each in (observed if isinstance(observed, tuple) else [observed]))
    trees = [tree(each.formula, each.atoms) for each in known]
    fields = [[variable.name, variable.axes] for variable in variables]
    return json.dumps(
        {"fields": fields, "observed": trees, "several": isinstance(observed, tuple), "unknowns": unknowns}
    )


def from_text(text: str, dimension: int) -> System:
    stored = json.loads(text)
    variables = tuple(Variable(str(name), axes and tuple(axes)) for name, axes in stored["fields"])

    def expression(tree: Any) -> Expression:
        if not isinstance(tree, list):
            return as_factor(tree)
        head, *arguments = tree
        if head == "field":
            orders = tuple(map(int, arguments[1:]))
            if len(orders) not in (0, dimension) or not all(0 <= order <= HIGHEST_ORDER for order in orders):
                raise ValueError("a derivative does not match its axes")
            return Expression.of_atom(Jet(variables[arguments[0]], orders))
        parts = [expression(argument) for argument in arguments]
        if head not in _HEADS or not any(part.atoms for part in parts):
            raise ValueError(f"it has the operation {head!r} where none is known")
        return Expression.combined(getattr(sympy, head), *parts)

    observed = tuple(map(expression, stored["observed"]))
    unknowns = {str(name): float(value) for name, value in stored["unknowns"].items()}
    return variables, observed if stored["several"] else observed[0], unknowns
