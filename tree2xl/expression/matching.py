"""Reading a formula back: whether it has a pattern's shape, and what stands in the pattern's holes."""

import math
from dataclasses import dataclass, field

from tree2xl.expression.nodes import Call, Expr, Hole, Infix, Literal, Negative, Parameter, Table


@dataclass
class Match:
    holes: dict[str, Expr] = field(default_factory=dict)
    constants: list[tuple[Parameter | Table, Expr]] = field(default_factory=list)
    """Each of the pattern's constants, and what stands for it. Their values are for the caller to compare."""

    def __getitem__(self, name: str) -> Expr:
        return self.holes[name]


def is_same_value(found: object, wanted: object) -> bool:
    """Other programs save 15 or 16 digits, and LibreOffice may round the last of them either way."""
    if found is None:
        return wanted == ""
    if isinstance(wanted, str | bool) or isinstance(found, str | bool):
        return type(found) is type(wanted) and found == wanted
    if not isinstance(found, int | float) or not isinstance(wanted, int | float):
        return False
    return found == wanted or (float(f"{wanted:.15g}") != wanted and math.isclose(found, wanted, rel_tol=1e-14))


def match(pattern: Expr, expr: Expr) -> Match | None:
    found = Match()
    return found if _fits(pattern, expr, found) else None


def _fits(pattern: Expr, expr: Expr, found: Match) -> bool:
    match pattern, expr:
        case Hole(name), _:
            return found.holes.setdefault(name, expr) == expr
        case Parameter() | Table(), _:
            found.constants.append((pattern, expr))
            return True
        case Call(name, wanted), Call(other, arguments):
            is_same_call = name == other and len(wanted) == len(arguments)
            return is_same_call and all(_fits(each, argument, found) for each, argument in zip(wanted, arguments))
        case Infix(symbol, left, right), Infix():
            return symbol == expr.symbol and _fits(left, expr.left, found) and _fits(right, expr.right, found)
        case Negative(operand), Negative():
            return _fits(operand, expr.operand, found)
        case Literal(value), Literal():
            return is_same_value(expr.value, value)
    return pattern == expr
