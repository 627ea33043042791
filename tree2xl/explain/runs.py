"""Which nodes each of some points can reach, whatever a record's other inputs are."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tree2xl.arrays import Floats, Ints
from tree2xl.expression.evaluation import Values
from tree2xl.ir.forest import Forest, blocks


class Runs(NamedTuple):
    """A node admits the points from its start up to, but not including, its stop. It may have several runs."""

    nodes: Ints
    starts: Ints
    stops: Ints


def _turns(forest: Forest, splits: Ints, values: Floats) -> tuple[Ints, Ints]:
    """The points at which splits on one feature change their answer, each with its split."""
    bounds = forest.last_left[splits]
    if not np.isnan(bounds).any() and not np.isnan(values[0]) and (values[1:] >= values[:-1]).all():
        return splits, np.searchsorted(values, bounds, "right")
    found = []
    for block in blocks(len(splits), len(values), 2_000_000):
        right = forest.goes_right(splits[block, None], values[None])
        rows, points = np.nonzero(right[:, 1:] != right[:, :-1])
        found.append((splits[block][rows], points + 1))
    return np.concatenate([each for each, _ in found]), np.concatenate([each for _, each in found])


def leaf_runs(forest: Forest, inputs: Sequence[int], points: Floats) -> Runs:
    """For the leaves below a split on these inputs. No feature may mix those with others."""
    return _runs(forest, inputs, points)[0]


def branch_runs(forest: Forest, inputs: Sequence[int], points: Floats) -> Runs:
    """The same, for the nodes that those splits lead to."""
    return _runs(forest, inputs, points)[1]


def _runs(forest: Forest, inputs: Sequence[int], points: Floats) -> tuple[Runs, Runs]:
    columns, asks, count = forest.columns_reading(inputs), forest.asks_about(inputs), len(points)
    asking = np.flatnonzero(asks)
    if not len(asking) or not count:
        none = Runs(asking[:0], asking[:0], asking[:0])
        return none, none
    values = Values(lambda index: points[:, list(inputs).index(index)])
    prepared = np.array([values[forest.features[column].expression] for column in columns])
    turns = (_turns(forest, asking[forest.column[asking] == column], each) for column, each in zip(columns, prepared))
    # One sorted list holds them all, and ends with a key that is past any other.
    span = count + 1
    keys = np.sort(np.concatenate([*(splits * span + at for splits, at in turns), [len(asks) * span]]))

    nodes = forest.highest_asking(inputs)[0]
    pending = np.column_stack([nodes, np.zeros_like(nodes), np.full_like(nodes, count)])
    leaves, branches = [], []
    while len(pending):
        is_done, is_cut = forest.is_leaf[pending[:, 0]], asks[pending[:, 0]]
        leaves.append(pending[is_done])
        passing = pending[~is_done & ~is_cut]
        both_ways = np.repeat(passing, 2, axis=0)
        both_ways[:, 0] = forest.children[passing[:, 0]].ravel()
        nodes, starts, stops = _pieces(pending[is_cut], keys, span)
        right = forest.goes_right(nodes, prepared[np.searchsorted(columns, forest.column[nodes]), starts])
        branches.append(np.column_stack([forest.children[nodes, 1 * right], starts, stops]))
        pending = np.concatenate([both_ways, branches[-1]])
    return Runs(*np.concatenate(leaves).T), Runs(*np.concatenate(branches).T)


def _pieces(runs: Ints, keys: Ints, span: int) -> tuple[Ints, Ints, Ints]:
    """Each run at a split, cut wherever that turns within it."""
    nodes, starts, stops = runs.T
    first = np.searchsorted(keys, nodes * span + starts, "right")
    counts = np.searchsorted(keys, nodes * span + stops, "left") - first + 1
    own = np.repeat(np.arange(len(nodes)), counts)
    place = np.arange(len(own)) - np.repeat(counts.cumsum() - counts, counts)
    before, after = keys[first[own] + place - 1] % span, keys[first[own] + place] % span
    return nodes[own], np.where(place > 0, before, starts[own]), np.where(place < counts[own] - 1, after, stops[own])
