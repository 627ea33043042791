"""The libraries' links and decisions, as expressions of a model's margins."""

from collections.abc import Callable

from tree2xl.expression.links import Above, Decision, Exponential, Largest, Row, Sigmoid
from tree2xl.expression.nodes import Expr
from tree2xl.expression.operators import Variable
from tree2xl.ir import Classes, Ensemble, margin_variables

Link = Callable[[tuple[Expr, ...]], tuple[Expr, ...]]


def on_each(operator: Callable[[Expr], Expr]) -> Link:
    return lambda values: tuple(map(operator, values))


def sigmoid(slope: float = 1.0) -> Link:
    return on_each(lambda margin: Sigmoid(margin, slope))


identity: Link = tuple
exp = on_each(Exponential)
expm1 = on_each(lambda margin: Exponential(margin, less_one=True))


def decision_on(margins: int, cut: float = 0.0, tie_picks_second: bool = False) -> Decision:
    """The largest margin wins. A single one is held to `cut`."""
    return Largest(Row(margin_variables(margins))) if margins > 1 else Above(Variable(0), cut, tie_picks_second)


def classes_by_half(ensemble: Ensemble) -> Classes | None:
    """A wrapper's predict holds one output to 0.5, whatever the objective. None if that output is no probability."""
    if ensemble.margin_count == 1 and isinstance(ensemble.outputs[0], Sigmoid | Variable):
        return Classes((), decision_on(1, cut=0.0 if ensemble.has_link else 0.5))
    return None
