"""Where the trees cut each input. That shows the range of its training values, which the model does not hold."""

from collections import defaultdict

import numpy as np

from tree2xl.arrays import Floats
from tree2xl.expression.evaluation import last_raw_at_most
from tree2xl.ir import Bound, Ensemble
from tree2xl.limits import MAGNITUDE

_MANY_VALUES = 5
_BEYOND_THE_END = 5
"""Such a cut is twice the largest training value, which may not be among the records."""


def raw_cuts(ensemble: Ensemble) -> dict[int, Floats]:
    """By input, in raw units and rising order. An input that is never cut as a number is left out."""
    by_feature: dict[int, set[float]] = defaultdict(set)
    for tree in ensemble.trees:
        for split in tree.listed_splits:
            if isinstance(split.test, Bound):
                by_feature[split.feature].add(split.test.last_left)
    cuts: dict[int, Floats] = {}
    for index, bounds in by_feature.items():
        feature = ensemble.features[index]
        if feature.keeps_order and not ensemble.inputs[feature.input].categories:
            raw = last_raw_at_most(feature.steps, np.array(list(bounds)))
            cuts[feature.input] = np.union1d(cuts.get(feature.input, []), raw[np.abs(raw) < MAGNITUDE])
    return {index: each for index, each in cuts.items() if len(each)}


def spans(values: Floats, cuts: Floats) -> bool:
    """Whether these could be the values that were cut there: most cuts lie among them, and not all in one gap."""
    values = values[~np.isnan(values)]
    if not len(values) or ((cuts >= values.min()) & (cuts <= values.max())).mean() < 0.5:
        return False
    return len(cuts) < 3 or len(values) < 50 or bool(((values >= cuts[0]) & (values <= cuts[-1])).mean() > 0.02)


def parts_blanks(values: Floats, cuts: Floats) -> bool:
    """Whether they could be, but for a cut beyond either end, with which XGBoost parts blanks from all numbers."""
    present = values[~np.isnan(values)]
    if not 0 < len(present) < len(values):
        return False
    is_end = ((cuts == cuts[0]) & (cuts < present.min())) | ((cuts == cuts[-1]) & (cuts > present.max()))
    others = cuts[~(is_end & (np.abs(cuts) <= _BEYOND_THE_END * np.abs(present).max()))]
    return not len(others) or spans(values, others)


def orders_apart(values: Floats, cuts: Floats) -> float:
    """By how many powers of ten the typical value lies outside the cuts."""
    sizes, cut_sizes = np.abs(values[np.abs(values) > 0]), np.abs(cuts[np.abs(cuts) > 1e-4])
    if not len(sizes) or not len(cut_sizes):
        return 0.0
    # A few values may lie anywhere. Many that miss most of the cuts are held to the middle half of those.
    shares = (0.25, 0.75) if len(sizes) >= _MANY_VALUES and not spans(values, cuts) else (0, 1)
    typical, (low, high) = np.median(sizes[:1000]), np.quantile(cut_sizes, shares)
    return float(max(0, np.log10(low / typical), np.log10(typical / high)))
