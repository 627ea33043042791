"""One description of a tree model, whichever library trained it.

    raw inputs -> features -> trees -> margins -> outputs -> decision

Features, outputs and the decision are expressions. Readers settle each library's meaning into these classes, so that
nothing downstream asks where a model came from.
"""

from tree2xl.expression.operators import BEYOND_ANY_INPUT
from tree2xl.ir.ensemble import (
    ANY_LABEL,
    DOUBLE_EPSILON,
    SINGLE_EPSILON,
    Classes,
    Columns,
    Ensemble,
    Feature,
    Input,
    Loss,
    Policy,
    Rivalry,
    Rounding,
    margin_variables,
)
from tree2xl.ir.text import Label, plain, sentence_case
from tree2xl.ir.trees import Bound, Leaf, Node, Split, Tree

__all__ = [
    "ANY_LABEL",
    "BEYOND_ANY_INPUT",
    "DOUBLE_EPSILON",
    "SINGLE_EPSILON",
    "Bound",
    "Classes",
    "Columns",
    "Ensemble",
    "Feature",
    "Input",
    "Label",
    "Leaf",
    "Loss",
    "Node",
    "Policy",
    "Rivalry",
    "Rounding",
    "Split",
    "Tree",
    "margin_variables",
    "plain",
    "sentence_case",
]
