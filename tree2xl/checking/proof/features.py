"""Read back what each prepared column holds, from the raw inputs on."""

import re
from collections import defaultdict
from collections.abc import Callable
from typing import Literal, NamedTuple

from tree2xl.checking.proof.cells import Column, Refuted, Rows
from tree2xl.errors import quoted
from tree2xl.expression.addresses import Area, here
from tree2xl.expression.evaluation import refusing_parts
from tree2xl.expression.matching import Match, is_same_value, match
from tree2xl.expression.nodes import Cell, Expr, leaves_of
from tree2xl.expression.nodes import Literal as Constant
from tree2xl.expression.operators import UNKNOWN, Operator, Variable, nodes_of
from tree2xl.expression.parsing import pattern
from tree2xl.ir import Ensemble, Input

Form = Literal["plain", "low", "high", "key"]

_RECORD = pattern('IF(in_use="","",in_use+0*SUM(prepared))')
_GATED_RECORD = pattern('IF(in_use="","",in_use+0*SUM(prepared)+IF(has_new_label,NA(),0))')
"""Whatever decides that a label is new, it can only make an error of a result."""
_CLEAN = pattern('IF(in_use="","",IF(raw="","blank",value))')
_NUMBER = pattern("IF(ISTEXT(raw),#VALUE!,raw+0)")
_CODE = pattern("IFERROR(MID(key,FIND(opening&raw&closing,key)+LEN(raw)+2,digits)+0,otherwise)")
_FORMS: dict[Form, Expr] = {
    "low": pattern('IF(x="blank",-1E+300,x)'),
    "high": pattern('IF(x="blank",1E+300,x)'),  # Only stored workbooks have it.
    "key": pattern('IF(x="","","|"&x&"|")'),
}
_A_FEATURE = "one of the model's features, or a step towards one"
_LONGEST_CHAIN = 100


class Held(NamedTuple):
    expression: Expr
    form: Form = "plain"


class Features:
    """The record column is "" in a spare row, and an error if any input is refused. Every tree's walk starts there."""

    def __init__(
        self, rows: Rows, ensemble: Ensemble, record: Column, input_in: Callable[[Column], int | None]
    ) -> None:
        """`input_in` says which raw input a column holds."""
        self._rows, self._ensemble, self._input_in = rows, ensemble, input_in
        formula = rows.formula(record)
        found = match(_GATED_RECORD, formula) or rows.matched(_RECORD, formula, record, "the record's number")
        self.record, self.in_use = record, rows.column(found["in_use"], record, "the record's number")
        self._guarded = rows.columns(found["prepared"], record, "the record's number")
        self._held: dict[Column, Held | Refuted] = {}
        self._depth = 0
        self._users: dict[frozenset[Expr], dict[Operator, None]] = defaultdict(dict)
        for node in nodes_of(*(feature.expression for feature in ensemble.every_feature)):
            if isinstance(node, Operator):
                self._users[frozenset(node.operands)][node] = None

    @property
    def width(self) -> int:
        return len(self._guarded)

    def prove_refusals(self) -> None:
        """That a value which the library refuses gives an error, even where no tree reads it."""
        cells, guarded, before = self._rows.cells, set(), len(self._rows.cells.problems)
        for column in self._guarded:
            with cells.going_on():
                guarded.add(self.held_in(column).expression)
        needed = [part for feature in self._ensemble.every_feature for part in refusing_parts(feature.expression)]
        needed += map(Variable, range(len(self._ensemble.inputs)))
        if len(cells.problems) == before and not guarded.issuperset(needed):
            raise self._rows.unexpected(self.record, "an error for every value that the model refuses")

    def held_in(self, column: Column) -> Held:
        if column not in self._held:
            # Until it is read, only a circular reference can ask for it.
            self._held[column] = self._rows.unexpected(column, _A_FEATURE)
            self._depth += 1
            try:
                if self._depth < _LONGEST_CHAIN:
                    self._held[column] = self._read(column)
            except Refuted as refuted:
                self._held[column] = refuted
            finally:
                self._depth -= 1
        held = self._held[column]
        if isinstance(held, Refuted):
            raise held
        return held

    def _plain(self, reference: Expr, reader: Column) -> Expr:
        held = self.held_in(self._rows.column(reference, reader, _A_FEATURE))
        if held.form != "plain":
            raise self._rows.unexpected(reader, _A_FEATURE)
        return held.expression

    def _read(self, column: Column) -> Held:
        formula = self._rows.formula(column)
        if found := match(_CLEAN, formula):
            return Held(self._cleaned(found, column))
        for form, shape in _FORMS.items():
            if found := match(shape, formula):
                return Held(self._plain(found["x"], column), form)
        return Held(self._step(formula, column))

    def _step(self, formula: Expr, column: Column) -> Operator:
        """The model's operator, among those on these operands, that has this formula."""
        cells, top = self._rows.cells, self._rows.top(column)
        in_own_row = {leaf for leaf in leaves_of(formula) if isinstance(leaf, Cell) and leaf.row is None}
        operands = {self._plain(cell, column): cell for cell in in_own_row}
        candidates = self._users.get(frozenset(operands), {})
        nearest: tuple[Operator, list[tuple[Area, object]]] | None = None
        for operator in candidates:
            if found := match(operator.guarded(*(operands[operand] for operand in operator.operands)), formula):
                try:
                    constants = cells.wanted_constants(found, top)
                except Refuted:
                    continue
                wrong = [each for each in constants if not is_same_value(cells.constant(each[0])[0], each[1])]
                if nearest is None or len(wrong) < len(nearest[1]):
                    nearest = operator, wrong
                if not wrong:
                    break
        if nearest is None:
            raise self._rows.unexpected(column, _A_FEATURE)
        for cell, value in nearest[1]:
            cells.expect(cell, value)
        # Columns mostly come in the model's order, so the next one finds its operator first.
        candidates[nearest[0]] = candidates.pop(nearest[0])
        return nearest[0]

    def _cleaned(self, found: Match, column: Column) -> Variable:
        rows, wanted = self._rows, "a raw input, cleaned"
        raw = rows.column(found["raw"], column, wanted)
        index = self._input_in(raw)
        if index is None or rows.column(found["in_use"], column, wanted) != self.in_use:
            raise rows.unexpected(column, wanted)
        source, own = self._ensemble.inputs[index], here(raw.number, raw.sheet)
        if source.labels:
            self._prove_codes(found["value"], own, source, column)
        elif rows.matched(_NUMBER, found["value"], column, f"{quoted(source.name)} as a number")["raw"] != own:
            raise rows.unexpected(column, f"{quoted(source.name)} as a number")
        return Variable(index)

    def _prove_codes(self, formula: Expr, raw: Cell, source: Input, column: Column) -> None:
        """Each key spells some labels with their codes, as in [red]0[green]1."""
        rows, wanted = self._rows, f"the code of {quoted(source.name)}'s label"
        unspelled, key = dict(enumerate(source.labels)), rows.top(column)
        while found := match(_CODE, formula):
            match found["opening"], found["closing"], found["digits"]:
                case Constant(str(opening)), Constant(str(closing)), Constant(float(digits)) if (
                    len(opening) == len(closing) == 1
                    and opening != closing
                    and digits in range(1, 9)
                    and found["raw"] == raw
                ):
                    brackets = re.escape(opening + closing)
                case _:
                    raise rows.unexpected(column, wanted)
            text, key = rows.cells.constant(rows.area(found["key"], column, wanted))
            entry = f"{re.escape(opening)}([^{brackets}]*){re.escape(closing)}([0-9]{{{int(digits)}}})"
            is_sound = isinstance(text, str) and re.fullmatch(f"(?:{entry})+", text)
            if not is_sound or any(
                unspelled.pop(int(code), None) != label for label, code in re.findall(entry, str(text))
            ):
                raise Refuted(key, f"does not give the labels of {quoted(source.name)} the model's codes.")
            formula = found["otherwise"]
        rows.matched(Constant(0.0 if source.takes_any_label else UNKNOWN), formula, column, wanted)
        if unspelled:
            raise Refuted(key, f"lacks the label {quoted(next(iter(unspelled.values())))} of {quoted(source.name)}.")
