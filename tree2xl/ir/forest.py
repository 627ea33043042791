"""Vectorised routing and prediction over the IR."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import pandas as pd

from tree2xl.arrays import Flags, Floats, Ints, along_last_axis
from tree2xl.expression.evaluation import Values, applied, refusing_parts
from tree2xl.expression.nodes import Expr
from tree2xl.expression.operators import Operator, nodes_of
from tree2xl.ir import DOUBLE_EPSILON, SINGLE_EPSILON, Bound, Ensemble, Split

_PAIRS_AT_ONCE = 60_000
_CODES_PER_NODE = 1 << 32


def blocks(count: int, width: int, budget: int = _PAIRS_AT_ONCE) -> Iterator[slice]:
    """Cut `count` rows into slices that hold about `budget` items each."""
    height = max(1, budget // max(1, width))
    return (slice(start, min(start + height, count)) for start in range(0, count, height))


@dataclass(frozen=True)
class Scores:
    """Each array has a row for each record."""

    nodes: Ints
    """The node, in the Forest's numbering, that each tree ends at."""
    leaf_sums: Floats
    margins: Floats
    outputs: Floats
    classes: Ints | None

    def rows(self, rows: Ints | slice) -> "Scores":
        classes = None if self.classes is None else self.classes[rows]
        return Scores(self.nodes[rows], self.leaf_sums[rows], self.margins[rows], self.outputs[rows], classes)


class Forest:
    """All the nodes of an ensemble in flat arrays, tree after tree."""

    def __init__(self, ensemble: Ensemble) -> None:
        self.ensemble = ensemble
        trees = ensemble.trees
        sizes = [len(tree.nodes) for tree in trees]
        self.roots = np.cumsum([0, *sizes[:-1]])
        self.tree = np.repeat(np.arange(len(trees)), sizes)
        nodes = [node for tree in trees for node in tree.nodes]
        splits = [split for tree in trees for split in tree.splits]
        self.is_leaf = np.array([not isinstance(node, Split) for node in nodes])
        self.splits = at = np.flatnonzero(~self.is_leaf)
        self.ids = np.array([node.id for node in nodes], dtype=np.int32)
        self.cover = np.array([node.cover for node in nodes])
        self.depth = np.concatenate([tree.depths for tree in trees])

        # A leaf is its own child, so that a finished record can keep stepping.
        self.children = np.repeat(np.arange(len(nodes)), 2).reshape(-1, 2)
        self.children[at, 0] = at + 1
        self.children[at, 1] = self.roots[self.tree[at]] + np.array([split.right for split in splits], dtype=int)
        self.parent = np.arange(len(nodes))
        self.parent[self.children[at]] = at[:, None]

        self.used = ensemble.used_features
        """The features that `prepare` returns, in its column order."""
        self.column = np.zeros(len(nodes), dtype=int)
        self.column[at] = np.searchsorted(self.used, [split.feature for split in splits])
        self.features = [ensemble.features[index] for index in self.used]
        self.credited = np.full(len(nodes), -1)
        """For each split, a place in the ensemble's `credited`: its input, unless its feature has several."""
        self.credited[at] = np.array([*map(ensemble.credited_for, self.features)], dtype=int)[self.column[at]]
        self.missing_left = np.zeros(len(nodes), dtype=bool)
        self.missing_left[at] = [split.missing_left for split in splits]
        self.last_left = np.zeros(len(nodes))
        self.last_left[at] = [split.test.last_left if isinstance(split.test, Bound) else np.nan for split in splits]
        sets = ((node, split.test) for node, split in zip(at.tolist(), splits) if not isinstance(split.test, Bound))
        self._listed = pd.Index([node * _CODES_PER_NODE + code for node, codes in sets for code in codes], np.int64)
        """A hash table of the codes that go left."""
        self.values = np.zeros((len(nodes), ensemble.leaf_width))
        """Leaf values times their tree's weight."""
        self.values[self.is_leaf] = [leaf.values for tree in trees for leaf in tree.leaves]
        self.values *= np.array([tree.weight for tree in trees])[self.tree, None]
        self.first_margin = np.array([tree.margin for tree in trees])

    @cached_property
    def levels(self) -> list[Ints]:
        """The splits at each depth."""
        depths = self.depth[self.splits]
        return np.split(self.splits[np.argsort(depths, kind="stable")], np.cumsum(np.bincount(depths))[:-1])

    def values_in_margin(self) -> Floats:
        """A new array of what each leaf adds to its margin, once averaged trees are divided by their number."""
        return self.values / self.ensemble.divisor[self.first_margin[self.tree], None]

    @cached_property
    def margin_size(self) -> float:
        """About how large margins get, judged without records."""
        return max(*map(abs, self.ensemble.base), float(np.abs(self.values).max())) or 1.0

    @cached_property
    def _columns_by_input(self) -> dict[int, list[int]]:
        found: dict[int, list[int]] = {}
        for column, feature in enumerate(self.features):
            for index in feature.inputs:
                found.setdefault(index, []).append(column)
        return found

    def columns_reading(self, inputs: Collection[int]) -> list[int]:
        return sorted({column for index in inputs for column in self._columns_by_input.get(index, ())})

    def asks_about(self, inputs: Collection[int]) -> Flags:
        """By node."""
        is_read = np.zeros(len(self.features) + 1, dtype=bool)
        is_read[self.columns_reading(inputs)] = True
        return is_read[self.column] & ~self.is_leaf

    @cached_property
    def _subtree_ends(self) -> Ints:
        """A node's descendants follow it, up to this place."""
        ends = np.arange(1, len(self.ids) + 1)
        for splits in self.levels[::-1]:
            ends[splits] = ends[self.children[splits, 1]]
        return ends

    def highest_asking(self, inputs: Collection[int]) -> tuple[Ints, Ints]:
        """The splits on these inputs that have no such split above them, and where each one's subtree ends."""
        asking = np.flatnonzero(self.asks_about(inputs))
        ends = self._subtree_ends[asking]
        is_highest = asking >= np.r_[0, np.maximum.accumulate(ends)[:-1]][: len(asking)]
        return asking[is_highest], ends[is_highest]

    def prepare(self, raw: Floats) -> Floats:
        """From raw inputs to the features that the trees use."""
        prepared = np.zeros((len(raw), max(1, len(self.used))))
        values = Values.of_inputs(raw)
        for column, feature in enumerate(self.features):
            prepared[:, column] = values[feature.expression]
        return prepared

    @cached_property
    def _guards(self) -> dict[tuple[int, ...], set[Expr]]:
        """The expressions that could refuse a value, by their inputs."""
        guards: dict[tuple[int, ...], set[Expr]] = {}
        for node in nodes_of(*refusing_parts(*(feature.expression for feature in self.ensemble.every_feature))):
            if isinstance(node, Operator) and any(map(math.isinf, node.outcomes)):
                guards.setdefault(node.variables, set()).add(node)
        return guards

    def refuses(self, index: int, values: Floats) -> Flags:
        """Which values of one input the model cannot take, whatever the others are."""
        refused = np.isinf(values)
        for guard in self._guards.get((index,), ()):
            refused |= np.isinf(applied(guard, values))
        return refused

    def refused(self, raw: Floats) -> Flags:
        """By record and input. Values that are refused only together count against the last."""
        refused, values = np.isinf(raw), Values.of_inputs(raw)
        for inputs, guards in sorted(self._guards.items(), key=lambda each: len(each[0])):
            is_open = ~refused[:, inputs].any(axis=1)
            for guard in guards:
                refused[:, inputs[-1]] |= np.isinf(values[guard]) & is_open
        return refused

    def refuses_among(self, index: int, values: Floats, records: Floats) -> Flags:
        """Which values of one input the model cannot take in one or more of these records."""
        refused = self.refuses(index, values)
        for inputs, guards in self._guards.items():
            if index in inputs and len(inputs) > 1:
                varied = Values(lambda each: values[:, None] if each == index else records[None, :, each])
                for guard in guards:
                    refused |= np.isinf(varied[guard]).any(axis=1)
        return refused

    def goes_right(self, nodes: Ints, values: Floats) -> Flags:
        """The branch that each value takes at its node. The arguments broadcast."""
        bounds = self.last_left.take(nodes)
        left = values <= bounds
        if len(self._listed):
            asked = np.flatnonzero(np.isnan(bounds) & (values >= 0) & (values < _CODES_PER_NODE))
            at, codes = (each.take(asked).astype(np.int64) for each in np.broadcast_arrays(nodes, values))
            left.put(asked, self._listed.get_indexer(at * _CODES_PER_NODE + codes) >= 0)
        return ~(left | (np.isnan(values) & self.missing_left.take(nodes)))

    def step(self, prepared: Floats, records: Ints, nodes: Ints) -> Ints:
        values = prepared.ravel().take(records * prepared.shape[1] + self.column.take(nodes))
        return self.children.ravel().take(2 * nodes + self.goes_right(nodes, values))

    def descend(self, prepared: Floats, records: Ints, nodes: Ints) -> Ints:
        """Take each record from its node down to a leaf."""
        reached, pending = nodes.copy(), np.arange(len(nodes))
        while len(nodes):
            nodes = self.step(prepared, records, nodes)
            done = self.is_leaf.take(nodes)
            if 2 * np.count_nonzero(done) >= len(nodes):
                reached[pending] = nodes
                going = ~done
                pending, nodes, records = pending[going], nodes[going], records[going]
        return reached

    def route(self, prepared: Floats) -> Ints:
        """The leaf that each record reaches in each tree."""
        trees = len(self.roots)
        nodes = np.empty((len(prepared), trees), dtype=np.int32)
        for block in blocks(len(prepared), trees):
            count = block.stop - block.start
            records = np.repeat(np.arange(count), trees)
            nodes[block] = self.descend(prepared[block], records, np.tile(self.roots, count)).reshape(count, trees)
        return nodes

    def leaf_sums(self, nodes: Ints, values: Floats | None = None) -> Floats:
        values = self.values if values is None else values
        sums = np.zeros((len(nodes), self.ensemble.margin_count))
        width = self.values.shape[1]
        for tree, margin in enumerate(self.first_margin):
            sums[:, margin : margin + width] += values[nodes[:, tree]]
        return sums

    def offsets(self, raw: Floats) -> Floats:
        offset = self.ensemble.offset
        return Values.of_inputs(raw)[offset.expression] if offset else np.zeros(len(raw))

    def score(self, raw: Floats) -> Scores:
        ensemble = self.ensemble
        nodes = self.route(self.prepare(raw))
        sums = self.leaf_sums(nodes)
        margins = np.array(ensemble.base) + self.offsets(raw)[:, None] + sums / ensemble.divisor
        return self._scores(nodes, sums, margins)

    def rescored(self, scores: Scores, base: Floats) -> Scores:
        """The same scores from another base margin."""
        return self._scores(scores.nodes, scores.leaf_sums, scores.margins - self.ensemble.base + base)

    def _scores(self, nodes: Ints, sums: Floats, margins: Floats) -> Scores:
        return Scores(nodes, sums, margins, self.ensemble.outputs_from(margins), self.classify(margins))

    def classify(self, margins: Floats) -> Ints | None:
        classes = self.ensemble.classes
        return None if classes is None else Values.of_margins(margins)[classes.decision].astype(int) - 1

    def tolerances(self, scores: Scores) -> tuple[Floats, Floats]:
        """How far rounding can put the library's margins, and its outputs, from these.

        Each of the library's additions can be off by half an epsilon of the running sum.
        """
        ensemble, rounding = self.ensemble, self.ensemble.rounding
        start = np.abs(scores.margins - scores.leaf_sums / ensemble.divisor)
        running, sums, leaves = np.zeros_like(start), np.zeros_like(start), np.zeros_like(start)
        width = self.values.shape[1]
        for tree, margin in enumerate(self.first_margin):
            fed = slice(margin, margin + width)
            values = self.values[scores.nodes[:, tree]] / ensemble.divisor[margin]
            running[:, fed] += values
            sums[:, fed] += np.abs(running[:, fed]) + start[:, fed]
            leaves[:, fed] += np.abs(values)
        # A spreadsheet that saves the book again keeps 15 digits, and a link's own arithmetic rounds near 1.
        epsilon = max(rounding.of_sums, 50 * DOUBLE_EPSILON)
        of_the_link = epsilon if ensemble.has_link else 0.0
        on_margins = epsilon * (sums / 2 + leaves + 2 * start) + of_the_link + rounding.of_leaves * leaves

        def outputs(values: Values) -> Floats:
            return along_last_axis([values[output] for output in ensemble.outputs])

        of_the_margins = sensitivity(ensemble, outputs, scores.margins, on_margins)
        return on_margins, 4 * epsilon * np.abs(scores.outputs) + of_the_link + of_the_margins


def credited_values(ensemble: Ensemble, raw: Floats) -> Floats:
    """The raw values, and then the mixtures'. A name that stands for several features has none."""
    values, none = Values.of_inputs(raw), np.full(len(raw), np.nan)
    mixed = (values[features[0].expression] if len(features) == 1 else none for features in ensemble.mixtures.values())
    return np.column_stack([raw, *mixed])


def sensitivity(ensemble: Ensemble, function: Callable[[Values], Floats], margins: Floats, tolerance: Floats) -> Floats:
    """How far a function of the margins moves if each is off by its tolerance, and each float32 step by its own."""
    values, count = Values.of_margins(margins), margins.shape[1]
    usual = function(values)

    def nudged(step: Expr, sign: int) -> Values:
        other = Values.of_margins(margins)
        other.take(step, values[step] * (1 + sign * 2 * SINGLE_EPSILON))
        return other

    moved = np.ones((1, count)) if ensemble.rounding.moves_together else np.eye(count)
    trials = chain(
        ([Values.of_margins(margins + sign * tolerance * each) for sign in (1, -1)] for each in moved),
        ([nudged(step, sign) for sign in (1, -1)] for step in ensemble.rounding.in_single),
    )
    total = np.zeros_like(usual)
    for up, down in trials:
        total += np.fmax(np.abs(function(up) - usual), np.abs(function(down) - usual))
    return total
