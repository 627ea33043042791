"""The formulas that take a record to its leaf. Every layout, and What-if, gets them from here.

A tree is one nested IF that gives the leaf's id. Where that would not fit, the IF covers the top levels and each
further level is a column that looks its split up, so that a record costs the tree's depth and not its size. Those
columns hold a state: the split's row in the table, or minus the leaf's.
"""

from collections.abc import Iterator

import numpy as np

from tree2xl.arrays import Ints
from tree2xl.expression.addresses import Area, here
from tree2xl.expression.functions import FIND, IF, INDEX, ISNUMBER, SUM, VLOOKUP, N
from tree2xl.expression.nodes import Expr, Literal
from tree2xl.ir import Bound, Leaf, Split, Tree
from tree2xl.workbook.places import TreePlaces
from tree2xl.workbook.scoring.prepared import PreparedBlock, key_of
from tree2xl.xlsx.grid import Lookup, Sheet

TESTS = _BELOW, _AT_MOST, _HAS_CODE = "<", "<=", "has code"


def kind_of_test(split: Split) -> str:
    if not isinstance(split.test, Bound):
        return _HAS_CODE
    return _AT_MOST if split.test.inclusive else _BELOW


def compared_with(split: Split) -> float | str:
    return split.test.compared if isinstance(split.test, Bound) else key_of(split.test, split.missing_left)


def passes(test: str, value: Expr, threshold: Expr) -> Expr:
    if test == _HAS_CODE:
        return ISNUMBER(FIND(value, threshold))
    return value <= threshold if test == _AT_MOST else value < threshold


def goes_left(split: Split, threshold: Area, inputs: PreparedBlock) -> Expr:
    return passes(kind_of_test(split), inputs.tested_by(split), threshold.ref)


def states(tree: Tree) -> list[int]:
    """For each node, what a walk holds on reaching it."""
    return [
        -leaves - 1 if isinstance(node, Leaf) else place - leaves + 1
        for place, (node, leaves) in enumerate(zip(tree.nodes, tree.leaves_before))
    ]


def walk_table(tree: Tree, inputs: PreparedBlock) -> list[list[int]]:
    """The columns that WALK_HEADERS names."""
    state, prepared = states(tree), inputs.prepared
    return [
        [prepared.offsets[prepared.tested_by(split)] + 1 for split in tree.splits],
        [TESTS.index(kind_of_test(split)) + 1 for split in tree.splits],
        [state[split.left] for split in tree.splits],
        [state[split.right] for split in tree.splits],
    ]


def add_walk_table(sheet: Sheet, area: Area, tree: Tree, inputs: PreparedBlock) -> None:
    for right, values in enumerate(walk_table(tree, inputs)):
        sheet.down(area.row, area.column + right, values)


def leaf_formulas(tree: Tree, own: TreePlaces, inputs: PreparedBlock, first: int) -> Iterator[tuple[str, Expr]]:
    """The header and formula of each of a walk's columns, which start at `first`. All give "" in a spare row."""
    state = states(tree)

    def nested(place: int, depth: int) -> Expr:
        node = tree.nodes[place]
        if isinstance(node, Leaf) or depth == own.nested_depth:
            return Literal(state[place] if own.steps else node.id)
        test = goes_left(node, own.thresholds.cell(state[place] - 1), inputs)
        return IF(test, nested(node.left, depth + 1), nested(node.right, depth + 1))

    def by_level() -> Expr:
        tests = (goes_left(split, own.thresholds.cell(at), inputs) for at, split in enumerate(tree.listed_splits))
        return SUM(*(IF(test, 0, tree.added_to_id(level)) for level, test in enumerate(tests)))

    body = by_level() if tree.is_symmetric else nested(0, 0)
    yield f"After level {own.nested_depth}" if own.steps else "Leaf", IF(inputs.record.eq(""), "", body)
    if own.walk is None:
        return
    column, kind, yes, no = (own.walk.column_at(right).ref for right in range(4))
    *others, last = sorted({kind_of_test(split) for split in tree.splits}, key=TESTS.index)
    for step in range(own.steps):
        at = here(first + step)
        value, threshold = INDEX(inputs.whole_row, 1, INDEX(column, at)), INDEX(own.thresholds.ref, at)
        test = passes(last, value, threshold)
        for each in others[::-1]:
            test = IF(INDEX(kind, at).eq(TESTS.index(each) + 1), passes(each, value, threshold), test)
        yield f"After level {own.nested_depth + step + 1}", IF(N(at) > 0, IF(test, INDEX(yes, at), INDEX(no, at)), at)
    yield "Leaf", IF(here(first).eq(""), "", INDEX(own.leaf_ids.ref, -here(first + own.steps)))


def walk_columns(
    tree: Tree, own: TreePlaces, inputs: PreparedBlock, first: int, reached: Ints
) -> Iterator[tuple[int, str, Expr, Lookup]]:
    """Each column's number, header, formula and saved values, for records that end at these places."""
    formulas = leaf_formulas(tree, own, inputs, first)
    for column, ((header, formula), values) in enumerate(zip(formulas, leaf_results(tree, own, reached)), first):
        yield column, header, formula, values


def leaf_results(tree: Tree, own: TreePlaces, places: Ints) -> Iterator[Lookup]:
    """What those columns hold for records that end at these places among the tree's nodes."""
    if own.steps:
        state, depths = states(tree), np.array(tree.depths)
        parents = np.zeros(len(depths), dtype=int)
        for place, node in enumerate(tree.nodes):
            if isinstance(node, Split):
                parents[node.left] = parents[node.right] = place
        reached: list[np.ndarray] = [places]
        for depth in range(tree.depth - 1, own.nested_depth - 1, -1):
            reached.append(np.where(depths[reached[-1]] > depth, parents[reached[-1]], reached[-1]))
        yield from (Lookup(state, each) for each in reached[::-1])
    yield Lookup([node.id for node in tree.nodes], places)


def value_formula(own: TreePlaces, value: int, walk_sheet: str, first: int) -> Expr:
    """One of the reached leaf's values, times the tree's weight. The walk starts at column `first` of `walk_sheet`."""
    at = here(first + own.steps, walk_sheet)
    if own.steps:
        found = INDEX(own.leaf_ids.column_at(value + 1).ref, -at)
    else:
        found = VLOOKUP(at, own.leaf_ids._replace(width=value + 2).ref, value + 2, 0)
    return found * own.weight.ref if own.weight else found


def value_results(tree: Tree, value: int, places: Ints) -> Lookup:
    return Lookup([node.values[value] * tree.weight if isinstance(node, Leaf) else 0 for node in tree.nodes], places)
