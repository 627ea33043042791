"""What XGBoost's dumps and model files have in common."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tree2xl.errors import InputError, quoted
from tree2xl.ir import SINGLE_EPSILON, Ensemble, Feature, Input, Tree
from tree2xl.options import ModelOptions
from tree2xl.readers.inputs import categorical_input
from tree2xl.readers.objectives import Meaning
from tree2xl.readers.thresholds import doubles_rounding_to
from tree2xl.steps import MISSING, REFUSED, Replace, Step, WholeCode

LARGEST_CODE = 1 << 24


def missing_steps(missing: float | None) -> tuple[Step, ...]:
    if missing is None:
        return ()
    return (Replace(*doubles_rounding_to(missing), MISSING),)


def categorical_column(name: str, labels: Sequence[Any] | None, largest_code: int) -> tuple[Input, tuple[Step, ...]]:
    """XGBoost refuses an unseen label. Without labels, the column holds codes."""
    if labels is None:
        return Input(name), (WholeCode(downwards=True),)
    if largest_code >= len(labels):
        raise InputError(
            f"The model uses code {largest_code} of {quoted(name)}, which has only {len(labels)} labels. "
            "Give all of them, in the order of their codes, with --categories."
        )
    return categorical_input(name, labels, unseen=REFUSED)


def largest_codes(trees: Sequence[Tree]) -> dict[int, int]:
    """For each feature with a categorical split, the largest code in any."""
    largest: dict[int, int] = {}
    for tree in trees:
        for split in tree.splits:
            if isinstance(split.test, frozenset):
                largest[split.feature] = max(largest.get(split.feature, 0), *split.test, 0)
                if largest[split.feature] >= LARGEST_CODE or min(split.test, default=0) < 0:
                    raise InputError(f"A category code lies outside 0 to {LARGEST_CODE - 1:,}. The file is damaged.")
    return largest


def xgboost_ensemble(
    columns: Sequence[tuple[Input, tuple[Step, ...]]], trees: tuple[Tree, ...], meaning: Meaning, options: ModelOptions
) -> Ensemble:
    if options.offset or options.exposure:
        # base_margin takes the place of the intercept.
        meaning = replace(meaning, base=(0.0,) * len(meaning.base))
    return Ensemble(
        inputs=tuple(source for source, _ in columns),
        features=tuple(Feature(source.name, index, steps) for index, (source, steps) in enumerate(columns)),
        trees=trees,
        base=meaning.base,
        links=meaning.links,
        classes=meaning.classes,
        predicts_target=meaning.predicts_target,
        absent_is_missing=True,
        sum_epsilon=SINGLE_EPSILON,
        leaf_epsilon=SINGLE_EPSILON / 2,
    )
