"""Hold the formulas that take a record to its leaf to one of the model's trees, split by split."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from tree2xl.checking.proof.cells import Column, Refuted, Rows
from tree2xl.checking.proof.features import Features
from tree2xl.expression.addresses import Area
from tree2xl.expression.functions import IF
from tree2xl.expression.matching import is_same_value, match
from tree2xl.expression.nodes import Call, Expr, Hole, Infix, Literal
from tree2xl.expression.operators import BLANK, can_be_missing
from tree2xl.expression.parsing import pattern
from tree2xl.ir import Bound, Ensemble, Leaf, Split
from tree2xl.readers.thresholds import neighbours
from tree2xl.workbook_format.names import tree_sheet
from tree2xl.xlsx.values import Value, briefly

UNLESS_SPARE = pattern('IF(record="","",body)')
_BY_ID = pattern("VLOOKUP(at,leaves,column,0)")
_BY_STATE = pattern("INDEX(leaves,-at)")
_STEP = pattern("IF(N(at)>0,IF(test,INDEX(yes,at),INDEX(no,at)),at)")
_BY_KIND = pattern("IF(INDEX(kinds,at)=kind,test,other)")
_LOOKED_UP = pattern("INDEX(inputs,1,INDEX(columns,at))")
_AT = pattern("INDEX(table,at)")
_HAS_CODE = pattern("ISNUMBER(FIND(value,threshold))")
_KEY = re.compile(rf"\|(?:(?:0|[1-9][0-9]*|{BLANK})\|)*")


class _Test(NamedTuple):
    kind: str
    """<, <= or "in"."""
    value: Expr
    threshold: Expr


def _test_in(expr: Expr) -> _Test | None:
    if isinstance(expr, Infix) and expr.symbol in ("<", "<="):
        return _Test(expr.symbol, expr.left, expr.right)
    found = match(_HAS_CODE, expr)
    return None if found is None else _Test("in", found["value"], found["threshold"])


def _sends_alike(bound: Bound, kind: str, threshold: Value) -> bool:
    """Whether the same numbers go left, among those that a spreadsheet can tell apart."""
    if not isinstance(threshold, float):
        return False
    inclusive = kind == "<="
    if inclusive == bound.inclusive and is_same_value(threshold, bound.compared):
        return True
    last_left, first_right = map(float, neighbours(bound.last_left))
    return threshold == (last_left if inclusive else first_right)


@dataclass(frozen=True)
class _Tables:
    """What the columns that take one level each look a split up in. A state is its row there, or minus a leaf's."""

    inputs: tuple[Column, ...]
    columns: Area
    thresholds: Area
    yes: Area
    no: Area
    kinds: Area | None
    tests: tuple[tuple[float | None, str], ...]
    """By the number in `kinds`. The last is for any other."""


class Walk:
    """One tree's. It ends with a leaf's id or, if it goes on in steps, with minus the leaf's row in its table."""

    def __init__(
        self,
        rows: Rows,
        features_from: Callable[[Column], Features],
        ensemble: Ensemble,
        number: int,
        end: Column,
        in_steps: bool,
    ) -> None:
        self._rows, self._cells, self._ensemble = rows, rows.cells, ensemble
        self._tree, self._name, self._in_steps = ensemble.trees[number], tree_sheet(number), in_steps
        self._wanted = f"the leaf that {self._name} sends the record to"
        self.end, self.steps = end, 0
        self._tables: _Tables | None = None
        self._ends: list[tuple[Leaf, float]] = []
        self.head = end
        while in_steps and self.steps <= self._tree.depth and (step := match(_STEP, rows.formula(self.head))):
            tables = self._tables_of(step["at"], step["test"], step["yes"], step["no"])
            if self._tables not in (None, tables):
                raise rows.unexpected(self.head, self._wanted)
            self._tables, self.steps = tables, self.steps + 1
            self.head = rows.column(step["at"], self.head, self._wanted)
        found = rows.matched(UNLESS_SPARE, rows.formula(self.head), self.head, self._wanted)
        self._features = features_from(rows.column(found["record"], self.head, self._wanted))
        if self._tree.is_symmetric and not in_steps:
            self._follow_levels(found["body"])
        else:
            self._follow_formula(found["body"], 0)

    def _tables_of(self, at: Expr, test: Expr, yes: Expr, no: Expr) -> _Tables:
        rows, column, wanted = self._rows, self.head, self._wanted
        tests: list[tuple[float | None, Expr]] = []
        kinds = set()
        while (found := match(_BY_KIND, test)) and found["at"] == at and isinstance(kind := found["kind"], Literal):
            tests.append((kind.value if isinstance(kind.value, float) else -1.0, found["test"]))
            kinds.add(rows.area(found["kinds"], column, wanted))
            test = found["other"]
        tests.append((None, test))
        parts = [part for _, each in tests if (part := _test_in(each))]
        if len(parts) < len(tests) or len(kinds) > 1 or len({part[1:] for part in parts}) > 1:
            raise rows.unexpected(column, wanted)
        value = rows.matched(_LOOKED_UP, parts[0].value, column, wanted)
        threshold = rows.matched(_AT, parts[0].threshold, column, wanted)
        areas = [rows.area(each, column, wanted) for each in (value["columns"], threshold["table"], yes, no)]
        are_alike = all((area.height, area.width) == (areas[0].height, 1) for area in (*areas, *kinds))
        if not (are_alike and value["at"] == threshold["at"] == at):
            raise rows.unexpected(column, wanted)
        inputs, (columns, thresholds, if_yes, if_no) = tuple(rows.columns(value["inputs"], column, wanted)), areas
        by_number = tuple((number, part.kind) for (number, _), part in zip(tests, parts))
        return _Tables(inputs, columns, thresholds, if_yes, if_no, next(iter(kinds), None), by_number)

    def _follow_levels(self, expr: Expr) -> None:
        """The leaf's id is a sum with a term for each level."""
        splits, rows = self._tree.listed_splits, self._rows
        if not isinstance(expr, Call) or (expr.name, len(expr.arguments)) != ("SUM", len(splits)):
            raise rows.unexpected(self.head, self._wanted)
        for level, (split, term) in enumerate(zip(splits, expr.arguments)):
            found = rows.matched(IF(Hole("test"), 0, self._tree.added_to_id(level)), term, self.head, self._wanted)
            self._prove_test(split, _test_in(found["test"]))
        self._ends = [(leaf, leaf.id) for leaf in self._tree.leaves]

    def _prove_test(self, split: Split, test: _Test | None) -> None:
        rows, top = self._rows, self._rows.top(self.head)
        if test is None:
            raise rows.unexpected(self.head, self._wanted)
        tested = rows.column(test.value, self.head, self._wanted)
        self._prove_split(split, test.kind, tested, rows.area(test.threshold, self.head, self._wanted), top, top)

    def _follow_formula(self, expr: Expr, place: int) -> None:
        node, rows = self._tree.nodes[place], self._rows
        if isinstance(expr, Literal) and isinstance(expr.value, float):
            self._follow_tables(expr.value, place, self.steps, rows.top(self.head))
            return
        if not isinstance(node, Split) or not isinstance(expr, Call) or (expr.name, len(expr.arguments)) != ("IF", 3):
            raise rows.unexpected(self.head, self._wanted)
        self._prove_test(node, _test_in(expr.arguments[0]))
        self._follow_formula(expr.arguments[1], node.left)
        self._follow_formula(expr.arguments[2], node.right)

    def _follow_tables(self, state: Value, place: int, steps: int, source: Area) -> None:
        """`source` is the cell that gave this state."""
        node, tables, cells = self._tree.nodes[place], self._tables, self._cells
        astray = f"does not lead to {'leaf' if isinstance(node, Leaf) else 'split'} {node.id} of {self._name}."
        if not isinstance(state, float) or state % 1:
            raise Refuted(source, astray)
        if isinstance(node, Leaf):
            is_its_state = state < 0 if self._in_steps else state == node.id
            if not is_its_state:
                raise Refuted(source, astray)
            self._ends.append((node, state))
            return
        if not steps or tables is None or not 0 < state <= tables.yes.height:
            raise Refuted(source, astray)
        row = int(state) - 1
        position, of_column = cells.constant(tables.columns.cell(row))
        if not isinstance(position, float) or position not in range(1, len(tables.inputs) + 1):
            raise Refuted(of_column, f"is not the column that split {node.id} of {self._name} reads.")
        number, of_kind = cells.constant(tables.kinds.cell(row)) if tables.kinds else (None, self._rows.top(self.end))
        kind = next(kind for each, kind in tables.tests if each is None or is_same_value(number, each))
        self._prove_split(node, kind, tables.inputs[int(position) - 1], tables.thresholds.cell(row), of_column, of_kind)
        for table, child in ((tables.yes, node.left), (tables.no, node.right)):
            following, typed_in = cells.constant(table.cell(row))
            self._follow_tables(following, child, steps - 1, typed_in)

    def _prove_split(
        self, split: Split, kind: str, tested: Column, threshold: Area, of_column: Area, of_kind: Area
    ) -> None:
        """That the same numbers, codes and blanks go left. `of_column` and `of_kind` are the cells that chose those."""
        feature, held = self._ensemble.features[split.feature], self._features.held_in(tested)
        which = f"split {split.id} of {self._name}"
        if not isinstance(split.test, Bound):
            is_right_form = held.form == "key"
        elif held.form == "plain":
            # A blank is a word there, and no text is below a number.
            is_right_form = not (split.missing_left and can_be_missing(held.expression))
        else:
            is_right_form = held.form == ("low" if split.missing_left else "high")
        if held.expression != feature.expression or not is_right_form:
            raise Refuted(of_column, f"does not test {feature.name!r}, with its blanks, as {which} does.")
        if (kind == "in") == isinstance(split.test, Bound) or threshold[3:] != (1, 1):
            raise Refuted(of_kind, f"makes another kind of test than {which}.")

        value, typed_in = self._cells.constant(threshold)
        if typed_in.sheet != self._name:
            raise Refuted(of_column if threshold == typed_in else threshold, f"does not take {which} from that sheet.")
        if isinstance(split.test, Bound):
            if not _sends_alike(split.test, kind, value):
                if is_same_value(value, split.test.compared):
                    raise Refuted(of_kind, f"makes another kind of test than {which}.")
                self._cells.fault(typed_in, f"holds {briefly(value)}, but {which} has {split.test.compared!r}.")
            return
        wanted = {*map(str, split.test), *([BLANK] if split.missing_left else [])}
        if not isinstance(value, str) or not _KEY.fullmatch(value) or set(value.split("|")) - {""} != wanted:
            self._cells.fault(typed_in, f"holds {briefly(value)}, which are not the codes of {which}.")

    def prove_values(self, leaves: Area, column: int, value: int, reader: Column) -> None:
        """That the cells which `reader` looks up hold each leaf's `value`. `column` is their place in `leaves`."""
        if not (leaves.width == 1 if self._in_steps else 0 < column < leaves.width):
            raise self._rows.unexpected(reader, f"a value from the leaves of {self._name}")
        for leaf, cell in self._cells_of_leaves(leaves, reader):
            held = cell.cell(0, column)
            if self._cells.constant(held)[1].sheet != self._name:
                raise Refuted(held, f"does not take leaf {leaf.id} of {self._name} from that sheet.")
            self._cells.expect(held, leaf.values[value])

    def prove_ids(self) -> Column:
        """The column of leaves' ids, which counts and What-if read. After steps, it is the next one."""
        if not self._in_steps:
            return self.end
        rows, column = self._rows, Column(self.end.sheet, self.end.number + 1)
        guarded = rows.matched(UNLESS_SPARE, rows.formula(column), column, self._wanted)
        found = rows.matched(_BY_STATE, guarded["body"], column, self._wanted)
        read = [rows.column(each, column, self._wanted) for each in (guarded["record"], found["at"])]
        if read != [self.head, self.end]:
            raise rows.unexpected(column, self._wanted)
        for leaf, cell in self._cells_of_leaves(rows.area(found["leaves"], column, self._wanted), column):
            self._cells.expect(cell, leaf.id)
        return column

    def _cells_of_leaves(self, table: Area, reader: Column) -> list[tuple[Leaf, Area]]:
        if self._in_steps:
            rows = [int(-state) - 1 for _, state in self._ends]
            if max(rows) >= table.height:
                raise self._rows.unexpected(reader, f"a value from the leaves of {self._name}")
        else:
            if table.height != len(self._ends):
                raise self._rows.unexpected(reader, f"a value from the leaves of {self._name}")
            rows = list(range(table.height))
            # Ids are all different, so a look-up finds this row and no other.
            for row, (leaf, _) in enumerate(self._ends):
                self._cells.expect(table.cell(row), leaf.id)
        return [(leaf, table.cell(row)) for (leaf, _), row in zip(self._ends, rows)]


def look_up_in(expr: Expr) -> tuple[Expr, Expr, int | None] | None:
    """The end of the walk, the table of leaves, and the column in it if leaves go by their id."""
    if (found := match(_BY_ID, expr)) and isinstance(column := found["column"], Literal):
        return (found["at"], found["leaves"], int(column.value) - 1) if isinstance(column.value, float) else None
    found = match(_BY_STATE, expr)
    return None if found is None else (found["at"], found["leaves"], None)
