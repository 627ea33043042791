"""What each branch would add to the What-if record's margin, if one input alone were changed so as to take it.

A split is "blocked by" the one feature that keeps the record from it: 0 if none does, and -1 if several do. If that is
none or its own, its other branch gains the difference of the leaves that the record would reach on the two sides.
Along one input, the margin changes by the gains of all the branches whose conditions the value meets.
"""

from collections import defaultdict

import numpy as np

from tree2xl.arrays import Flags, Floats, Ints
from tree2xl.explain.runs import Runs, branch_runs
from tree2xl.expression.addresses import Area, here
from tree2xl.expression.functions import IF, SUM
from tree2xl.expression.nodes import Cell, Expr, Literal, Symbol
from tree2xl.ir.forest import Forest
from tree2xl.workbook.sheets.split_rows import FIRST_ROW, NO, SIDES, YES, Level, SplitRows
from tree2xl.workbook_format.names import SPLIT_WORKINGS
from tree2xl.xlsx.grid import Sheet

_NOTE = (
    "The curve. Blocked by: the one feature that keeps the record from the split, 0 if none does and -1 if several do. "
    "Gain: what the margin gains if the split's feature alone takes the record that way."
)
_MOST_TERMS = 100
_SEVERAL = -1


class BranchGains:
    def __init__(self, table: SplitRows, long_sums: Sheet, column: int) -> None:
        """The parts of any sum that is too long for one formula go down `column` of `long_sums`."""
        self._table, self._sheet, self._free = table, long_sums, Area(long_sums.name, 2, column)
        table.note(_NOTE)
        self._blocker, blockers = table.column("Blocked by feature number"), self._saved_blockers()
        for level in table.levels:
            level.fill(self._blocker, self._blocker_at(level), blockers)
        is_open = (blockers == 0) | (blockers == table.forest.credited[table.splits] + 1)
        self._saved = np.zeros((len(table.forest.ids), table.forest.ensemble.leaf_width))
        """By the node that a branch leads to."""
        self._gains = [self._add_gains(value, is_open) for value in range(self._saved.shape[1])]

    def _saved_blockers(self) -> Ints:
        table, forest = self._table, self._table.forest
        blockers = np.zeros(len(forest.ids), dtype=int)
        for level in table.levels:
            splits, right = table.splits[level.rows], table.goes_right[level.rows].astype(int)
            above, own = blockers[splits], forest.credited[splits] + 1
            blockers[forest.children[splits, right]] = above
            blockers[forest.children[splits, 1 - right]] = np.where((above == 0) | (above == own), own, _SEVERAL)
        return blockers[table.splits]

    def _blocker_at(self, level: Level) -> Expr:
        if level.is_top:
            return Literal(0)
        table = self._table
        above, feature = level.of_parent(self._blocker), level.of_parent(table.feature)
        is_taken = level.of_parent(table.taken).eq(here(table.parent + 1))
        return IF(is_taken, above, IF(above * (above - feature), _SEVERAL, feature))

    def _add_gains(self, value: int, is_open: Flags) -> int:
        table = self._table
        leaf, reached = table.leaves(value), table.column(table.of_value("Value reached", value))
        gain = table.column(*(f"{table.of_value('Gain', value)}, if {side}" for side in SIDES))
        values = table.leaf_values[:, value].copy()
        for level in table.levels[::-1]:
            splits = table.splits[level.rows]
            values[splits] = values[table.forest.children[splits, 1 * table.goes_right[level.rows]]]
        gains = (values[table.children] - values[table.splits, None]) * is_open[:, None]
        self._saved[table.children, value] = gains

        taken, blocker = here(table.taken), here(self._blocker)
        for level in table.levels:
            yes, no = (level.of_child(reached, side, here(leaf + side)) for side in range(2))
            level.fill(reached, IF(taken.eq(YES), yes, no), values[table.splits], table.of_margin)
            for side, (own, other) in enumerate(((yes, NO), (no, YES))):
                could_turn = IF(blocker * (blocker - here(table.feature)), 0, own - here(reached))
                level.fill(gain + side, IF(taken.eq(other), could_turn, 0), gains[:, side], table.of_margin)
        return gain

    def steps(self, forest: Forest, index: int, values: Floats) -> list[list[list[tuple[Symbol, Expr]]]]:
        """By margin and stretch, what to add to the change at the stretch before, and what to take off.

        The trees of `forest` are the first of the table's.
        """
        runs = branch_runs(forest, [index], values[:, None])
        found: list[list[list[tuple[Symbol, Expr]]]] = [[[] for _ in values] for _ in forest.ensemble.base]
        turns = _turns(runs, forest.first_margin[forest.tree[runs.nodes]], len(values))
        for value in range(len(self._gains)):
            cells = self._cells(runs.nodes, value)
            for (symbol, margin, point), own in turns.items():
                total = self._total([cells[run] for run in own], self._saved[runs.nodes[own], value])
                found[margin + value][point].append((symbol, total))
        return found

    def _cells(self, nodes: Ints, value: int) -> list[Expr]:
        """The gains of the branches that lead to these."""
        forest, above = self._table.forest, self._table.forest.parent[nodes]
        columns = self._gains[value] + (forest.children[above, 1] == nodes)
        rows = FIRST_ROW - 1 + self._table.place_of[above].astype(int)
        return [Cell(column, row, SPLIT_WORKINGS) for column, row in zip(columns.tolist(), rows.tolist())]

    def _total(self, terms: list[Expr], saved: Floats) -> Expr:
        if len(terms) <= _MOST_TERMS:
            return SUM(*terms) if terms[1:] else terms[0]
        top, starts = self._free, range(0, len(terms), _MOST_TERMS)
        if top.row == 2:
            self._sheet.header(1, top.column, "Part of a long sum")
        parts = [SUM(*terms[start : start + _MOST_TERMS]) for start in starts]
        self._free = top.cell(len(parts))
        return SUM(self._sheet.formulas(top.row, top.column, parts, np.add.reduceat(saved, starts)).area.ref)


def _turns(runs: Runs, margins: Ints, stretches: int) -> dict[tuple[Symbol, int, int], list[int]]:
    """By sign, margin and stretch: the runs that start there, and then those that have just stopped."""
    turns: dict[tuple[Symbol, int, int], list[int]] = defaultdict(list)
    symbol: Symbol
    for symbol, points in (("+", runs.starts), ("-", runs.stops)):
        for run, (margin, point) in enumerate(zip(margins.tolist(), points.tolist())):
            if point < stretches:
                turns[symbol, margin, point].append(run)
    return turns
