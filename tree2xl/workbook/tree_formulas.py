"""The formulas that take a record to its leaf. Every layout, and What-if, gets them from here.

A tree is one nested IF that gives the leaf's id. Where that would not fit, the IF covers the top levels and each
further level is a column that looks its split up, so that a record costs the tree's depth and not its size. Those
columns hold a state: the split's row in the table, or minus the leaf's.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tree2xl.arrays import Ints
from tree2xl.ir import Bound, Leaf, Split, Tree
from tree2xl.workbook.addresses import ROW, across, here, letters, prefix
from tree2xl.workbook.grid import Lookup
from tree2xl.workbook.layout import TreeCells
from tree2xl.workbook.prepared import RECORD, Prepared, form_of, key_of

TESTS = ("<", "<=", "has code")


class Inputs(NamedTuple):
    """Where the prepared inputs stand."""

    prepared: Prepared
    sheet: str
    first: int


def kind_of_test(split: Split) -> int:
    return int(split.test.inclusive) if isinstance(split.test, Bound) else 2


def compared_with(split: Split) -> float | str:
    return split.test.compared if isinstance(split.test, Bound) else key_of(split.test, split.missing_left)


def _test(kind: int, value: str, threshold: str) -> str:
    return f"ISNUMBER(FIND({value},{threshold}))" if kind == 2 else f"{value}{TESTS[kind]}{threshold}"


def split_tests(tree: Tree, cells: TreeCells, inputs: Inputs, seen_from: str, row: str = ROW) -> list[str]:
    """For each split, the formula that is true if a record goes left."""
    on_inputs, tested, first = prefix(inputs.sheet, seen_from), inputs.prepared.tested, inputs.first
    thresholds = f"{prefix(cells.thresholds.sheet, seen_from)}${letters(cells.thresholds.column)}$"
    return [
        _test(
            kind_of_test(split),
            f"{on_inputs}{letters(first + tested[split.feature, form_of(split)])}{row}",
            f"{thresholds}{number}",
        )
        for number, split in enumerate(tree.splits, cells.thresholds.row)
    ]


def states(tree: Tree) -> list[int]:
    """For each node, what a walk holds on reaching it."""
    return [
        -leaves - 1 if isinstance(node, Leaf) else place - leaves + 1
        for place, (node, leaves) in enumerate(zip(tree.nodes, tree.leaves_before))
    ]


def walk_table(tree: Tree, prepared: Prepared) -> list[list[int]]:
    """The columns that WALK_HEADERS names."""
    state = states(tree)
    return [
        [prepared.tested[split.feature, form_of(split)] + 1 for split in tree.splits],
        [kind_of_test(split) + 1 for split in tree.splits],
        [state[split.left] for split in tree.splits],
        [state[split.right] for split in tree.splits],
    ]


def leaf_formulas(tree: Tree, cells: TreeCells, inputs: Inputs, sheet: str, first: int) -> Iterator[tuple[str, str]]:
    """The header and formula of each of a walk's columns, which start at `first`. All give "" in a spare row."""
    record = prefix(inputs.sheet, sheet) + here(inputs.first + RECORD)
    tests, state = split_tests(tree, cells, inputs, sheet), states(tree)

    def nested(place: int, depth: int) -> str:
        node = tree.nodes[place]
        if isinstance(node, Leaf) or depth == cells.nested_depth:
            return str(state[place] if cells.steps else node.id)
        return f"IF({tests[state[place] - 1]},{nested(node.left, depth + 1)},{nested(node.right, depth + 1)})"

    yield f"After level {cells.nested_depth}" if cells.steps else "Leaf", f'IF({record}="","",{nested(0, 0)})'
    if cells.walk is None:
        return
    column, kind, yes, no = (cells.walk.column_at(right).ref(sheet) for right in range(4))
    row = prefix(inputs.sheet, sheet) + across(inputs.first, inputs.first + len(inputs.prepared) - 1)
    kinds = sorted({kind_of_test(split) for split in tree.splits})
    for step in range(cells.steps):
        at = here(first + step)
        value, threshold = f"INDEX({row},1,INDEX({column},{at}))", f"INDEX({cells.thresholds.ref(sheet)},{at})"
        test = _test(kinds[-1], value, threshold)
        for each in kinds[-2::-1]:
            test = f"IF(INDEX({kind},{at})={each + 1},{_test(each, value, threshold)},{test})"
        yield (
            f"After level {cells.nested_depth + step + 1}",
            f"IF(N({at})>0,IF({test},INDEX({yes},{at}),INDEX({no},{at})),{at})",
        )
    yield "Leaf", f'IF({here(first)}="","",INDEX({cells.leaf_ids.ref(sheet)},-{here(first + cells.steps)}))'


def leaf_results(tree: Tree, cells: TreeCells, places: Ints) -> Iterator[Lookup]:
    """What those columns hold for records that end at these places among the tree's nodes."""
    if cells.steps:
        state, depths = states(tree), np.array(tree.depths)
        parents = np.zeros(len(depths), dtype=int)
        for place, node in enumerate(tree.nodes):
            if isinstance(node, Split):
                parents[node.left] = parents[node.right] = place
        reached: list[np.ndarray] = [places]
        for depth in range(tree.depth - 1, cells.nested_depth - 1, -1):
            reached.append(np.where(depths[reached[-1]] > depth, parents[reached[-1]], reached[-1]))
        yield from (Lookup(state, each) for each in reached[::-1])
    yield Lookup([node.id for node in tree.nodes], places)


def value_formula(cells: TreeCells, value: int, seen_from: str, walk_sheet: str, first: int) -> str:
    """One of the reached leaf's values, times the tree's weight. The walk starts at column `first` of `walk_sheet`."""
    at = prefix(walk_sheet, seen_from) + here(first + cells.steps)
    if cells.steps:
        found = f"INDEX({cells.leaf_ids.column_at(value + 1).ref(seen_from)},-{at})"
    else:
        found = f"VLOOKUP({at},{cells.leaf_ids._replace(width=value + 2).ref(seen_from)},{value + 2},0)"
    return f"{found}*{cells.weight.ref(seen_from)}" if cells.weight else found


def value_results(tree: Tree, value: int, places: Ints) -> Lookup:
    return Lookup([node.values[value] * tree.weight if isinstance(node, Leaf) else 0 for node in tree.nodes], places)
