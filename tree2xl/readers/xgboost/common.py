"""What XGBoost's dumps and model files have in common."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tree2xl.errors import InputError, quoted
from tree2xl.expression.nodes import Expr
from tree2xl.expression.operators import MISSING, REFUSED
from tree2xl.expression.steps import Replace, WholeCode
from tree2xl.ir import SINGLE_EPSILON, Columns, Ensemble, Feature, Input, Rounding, Tree, margin_variables
from tree2xl.options import ModelOptions
from tree2xl.readers.inputs import categorical_input
from tree2xl.readers.thresholds import doubles_rounding_to
from tree2xl.readers.xgboost.objectives import Meaning, loss_of

CODE_LIMIT = 1 << 24
"""XGBoost holds a category's code as a float32, which skips whole numbers from here on."""


def with_marker(value: Expr, missing: float | None) -> Expr:
    return value if missing is None else Replace(value, *doubles_rounding_to(missing), MISSING)


def categorical_column(name: str, labels: Sequence[Any] | None, value: Expr, largest_code: int) -> tuple[Input, Expr]:
    """XGBoost refuses an unseen label. Without labels, the column holds codes."""
    if labels is None:
        return Input(name), WholeCode(value, downwards=True)
    if largest_code >= len(labels):
        raise InputError(
            f"The model uses code {largest_code} of {quoted(name)}, which has only {len(labels)} labels. "
            "Give all of them, in the order of their codes, with --categories."
        )
    return categorical_input(name, labels, value, unseen=REFUSED)


def largest_codes(trees: Sequence[Tree]) -> dict[int, int]:
    """For each feature with a categorical split, the largest code in any."""
    largest: dict[int, int] = {}
    for tree in trees:
        for split in tree.splits:
            if isinstance(split.test, frozenset):
                largest[split.feature] = max(largest.get(split.feature, 0), *split.test, 0)
                if largest[split.feature] >= CODE_LIMIT or min(split.test, default=0) < 0:
                    raise InputError(f"A category code lies outside 0 to {CODE_LIMIT - 1:,}. The file is damaged.")
    return largest


def xgboost_ensemble(
    columns: Sequence[tuple[Input, Expr]], trees: tuple[Tree, ...], meaning: Meaning, options: ModelOptions, named: bool
) -> Ensemble:
    if options.offset or options.exposure:
        # base_margin takes the place of the intercept.
        meaning = replace(meaning, base=(0.0,) * len(meaning.base))
    return Ensemble(
        inputs=tuple(source for source, _ in columns),
        features=tuple(Feature(source.name, expression) for source, expression in columns),
        trees=trees,
        base=meaning.base,
        outputs=meaning.link(margin_variables(len(meaning.base))),
        classes=meaning.classes,
        predicts_target=meaning.predicts_target,
        loss=loss_of(options.objective or "", {}, len(meaning.base)),
        columns=Columns(are_named=named, absent_is_missing=True),
        rounding=Rounding(of_sums=SINGLE_EPSILON, of_leaves=SINGLE_EPSILON / 2),
    )
