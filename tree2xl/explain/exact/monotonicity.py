"""A proof that a prediction never falls, or never rises, as one input grows.

At each cut, a tree's value can jump only from a leaf that ends there to one that starts there, and only if some record
meets the other conditions of both. The trees' worst such jumps must add up to no fall.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

import numpy as np

from tree2xl.arrays import Floats, Ints
from tree2xl.explain.conditions import Conditions
from tree2xl.explain.domains import Condition
from tree2xl.explain.runs import leaf_runs
from tree2xl.expression.arithmetic import WeightedSum
from tree2xl.expression.evaluation import applied
from tree2xl.expression.links import Complement, Odds, Share, Sigmoid
from tree2xl.expression.nodes import Expr
from tree2xl.expression.operators import Operator, Variable
from tree2xl.expression.steps import Stretch
from tree2xl.ir.forest import Forest

_PAIRS_TRIED = 300_000
"""For one input and direction. Past these it is left undecided."""
_ROUNDING = 1e-12

Signs = dict[int, float]


def _combined(parts: Iterable[tuple[Expr, float]]) -> Signs | None:
    signs: Signs = {}
    for part, weight in parts:
        own = _signs(part) if weight else {}
        if own is None:
            return None
        for margin, sign in own.items():
            if signs.setdefault(margin, sign * np.sign(weight)) != sign * np.sign(weight):
                return None
    return signs


def _signs(output: Expr) -> Signs | None:
    """Which way it moves with each margin, if that is known."""
    if isinstance(output, Variable):
        return {output.index: 1.0}
    assert isinstance(output, Operator)
    if isinstance(output, WeightedSum):
        return _combined((item, weight / output.divisor) for item, weight in zip(output.items, output.weights))
    if isinstance(output, Sigmoid | Stretch):
        return _combined([(output.of, output.slope if isinstance(output, Sigmoid) else output.factor)])
    if isinstance(output, Complement):
        return _combined([(output.of, -1)])
    is_rising = output.order.keeps_order and len(output.operands) == 1 and not output.special_ranges(())
    return _signs(output.operands[0]) if is_rising else None


def contrasts(output: Expr, margins: int) -> Floats | None:
    """Rows of weights on the margins. If no such sum falls, nor does the output."""
    unit = np.eye(margins)
    if isinstance(output, Share) and isinstance(output.of, Odds) and isinstance(output.of.of, Variable):
        own = output.of.of.index
        return unit[own] - unit[[other for other in output.variables if other != own]]
    signs = _signs(output)
    return None if signs is None else np.array([sign * unit[margin] for margin, sign in signs.items()])


class Prover:
    def __init__(self, forest: Forest, conditions: Conditions) -> None:
        self._forest, self._conditions = forest, conditions
        self._paths = cache(self._paths_of)
        self._tried = 0

    def _paths_of(self, tree: int) -> list[dict[int, Condition]]:
        return [path for _, path in self._conditions.of_nodes(self._forest.ensemble.trees[tree])]

    def _can_meet(self, tree: int, leaves: tuple[int, int], index: int) -> bool:
        """Whether one record could reach both, by changing only this input."""
        conditions = self._conditions
        one, other = (self._paths(tree)[leaf - self._forest.roots[tree]] for leaf in leaves)
        for subject in one.keys() & other.keys():
            bands = conditions.domains[subject].bands
            if (bands.input if bands else subject) != index and not conditions.is_possible(
                one[subject] & other[subject]
            ):
                return False
        return True

    def never_falls(self, index: int, points: Floats, weights: Floats) -> bool:
        """Each row of `weights` makes one sum of the margins. `points` has a value from each of the stretches."""
        forest, ensemble = self._forest, self._forest.ensemble
        runs = leaf_runs(forest, [index], points[:, None])
        trees = forest.tree[runs.nodes]
        fed = forest.first_margin[trees][:, None] + np.arange(ensemble.leaf_width)
        self._tried = 0
        for row in weights / ensemble.divisor:
            values = (forest.values[runs.nodes] * row[fed]).sum(axis=1)
            if not self._adds_up(index, points, runs.nodes, values, (runs.stops, runs.starts)):
                return False
        return True

    def _adds_up(self, index: int, points: Floats, leaves: Ints, values: Floats, cuts: tuple[Ints, Ints]) -> bool:
        forest, span = self._forest, len(points) + 1
        sides: dict[int, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for side, at in enumerate(cuts):
            inner = np.flatnonzero((at > 0) & (at < len(points)))
            for place, key in zip(inner.tolist(), (forest.tree[leaves[inner]] * span + at[inner]).tolist()):
                sides[key][side].append(place)
        listed, by_cut = values.tolist(), defaultdict(list)
        for key, (ending, starting) in sides.items():
            tree, cut = divmod(key, span)
            worst = min(listed[place] for place in starting) - max(listed[place] for place in ending)
            if worst > 0 and not self._root_turns(tree, index, points[cut - 1 : cut + 1]):
                worst = 0  # Some records never come to this cut.
            by_cut[cut].append((worst, tree, ending, starting))
        allowed = -_ROUNDING * forest.margin_size
        for bounds in by_cut.values():
            total = sum(worst for worst, *_ in bounds)
            for worst, tree, ending, starting in sorted(bounds):
                if total >= allowed or worst >= 0:
                    break
                total += self._worst_jump(tree, index, leaves, values, ending, starting) - worst
            if total < allowed:
                return False
        return True

    def _root_turns(self, tree: int, index: int, points: Floats) -> bool:
        forest, root = self._forest, self._forest.roots[tree : tree + 1]
        feature = forest.features[forest.column[root[0]]]
        if feature.inputs != [index]:
            return False
        before, after = forest.goes_right(root, applied(feature.expression, points))
        return bool(before != after)

    def _worst_jump(
        self, tree: int, index: int, leaves: Ints, values: Floats, ending: list[int], starting: list[int]
    ) -> float:
        """Or 0, if none is a fall."""
        jumps = values[starting][None] - values[ending][:, None]
        for pair in np.argsort(jumps, axis=None).tolist():
            before, after = divmod(pair, len(starting))
            self._tried += 1
            if jumps[before, after] >= 0:
                break
            if self._tried > _PAIRS_TRIED or self._can_meet(
                tree, (leaves[ending[before]], leaves[starting[after]]), index
            ):
                return float(jumps[before, after])
        return 0.0
