"""The columns that take raw inputs to what the trees compare: each cleaned once, then a column for each step."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tree2xl.arrays import Floats
from tree2xl.ir import Bound, Ensemble, Feature, Split
from tree2xl.steps import (
    Clip,
    Equals,
    Fill,
    IsMissing,
    Log,
    Recode,
    RefuseFractionsBelow,
    Replace,
    Standardise,
    Step,
    Stretch,
    WholeCode,
    apply_step,
    can_be_missing,
    up_to_last_refusal,
)
from tree2xl.workbook.addresses import Area, across, here
from tree2xl.workbook.constants import BLANK, Constants

Form = Literal["low", "high", "key"]
"""A blank as a very low or a very high number, which makes a split one comparison; or a code as text."""

IN_USE, RECORD, FIRST_CLEAN = range(3)
_VERY_HIGH = 1e300
_FORM_TITLES = {"low": "blank as low", "high": "blank as high", "key": "as key"}


@dataclass(frozen=True)
class PreparedColumn:
    header: str
    input: int
    source: int | None = None
    """The column that this one is made from. None for the first cleaning."""
    change: Step | Form | None = None


def form_of(split: Split) -> Form:
    return "key" if not isinstance(split.test, Bound) else "low" if split.missing_left else "high"


def key_of(codes: frozenset[int], with_blank: bool) -> str:
    return "|" + "".join(f"{code}|" for code in sorted(codes)) + (f"{BLANK}|" if with_blank else "")


class Prepared:
    """Columns are counted from the block's first, which says whether a row is in use."""

    def __init__(self, ensemble: Ensemble, constants: Constants) -> None:
        self._ensemble, self._constants = ensemble, constants
        self.columns = [PreparedColumn("In use", -1), PreparedColumn("Record", -1)]
        self.columns += [PreparedColumn(source.name, index) for index, source in enumerate(ensemble.inputs)]
        self._made: dict[tuple[int, Step | Form], int] = {}
        forms: dict[int, set[Form]] = {}
        for tree in ensemble.trees:
            for split in tree.splits:
                forms.setdefault(split.feature, set()).add(form_of(split))

        self.tested: dict[tuple[int, Form], int] = {}
        # In input order, so that the columns do not depend on the order in which a reader met the features.
        for index, feature in sorted(enumerate(ensemble.features), key=lambda each: each[1].input):
            # An unused feature needs only the steps that could refuse a value.
            column = self._chain(feature, feature.steps if index in forms else up_to_last_refusal(feature.steps))
            for form in sorted(forms.get(index, ())):
                as_it_is = form != "key" and not can_be_missing(feature.steps)
                header = f"{feature.name}: {_FORM_TITLES[form]}"
                self.tested[index, form] = column if as_it_is else self._derive(column, form, header)
        self.offset = ensemble.offset and self._chain(ensemble.offset, ensemble.offset.steps)

    def __len__(self) -> int:
        return len(self.columns)

    def _chain(self, feature: Feature, steps: tuple[Step, ...]) -> int:
        column, name = FIRST_CLEAN + feature.input, self._ensemble.inputs[feature.input].name
        for step in steps:
            header = feature.name if isinstance(step, Equals | IsMissing) else f"{name}: {_title(step)}"
            self._constants.add_step(feature.input, header, step)
            column = self._derive(column, step, header)
        return column

    def _derive(self, source: int, change: Step | Form, header: str) -> int:
        if (source, change) not in self._made:
            self._made[source, change] = len(self.columns)
            self.columns.append(PreparedColumn(header, self.columns[source].input, source, change))
        return self._made[source, change]

    def formulas(self, first: int, raw_cell: Callable[[int], str]) -> Iterator[str]:
        """For every column after the first, in a block that starts at sheet column `first`."""
        in_use = here(first + IN_USE)
        # Any error among the inputs spreads to the record number, and from there to every result.
        yield f'IF({in_use}="","",{in_use}+0*SUM({across(first + FIRST_CLEAN, first + len(self) - 1)}))'
        for column in self.columns[FIRST_CLEAN:]:
            if column.source is not None:
                yield self._changed(column, here(first + column.source))
                continue
            raw = raw_cell(column.input)
            if self._ensemble.inputs[column.input].labels:
                value = self._constants.inputs[column.input].code_of(raw, otherwise="-1")
            else:
                value = f"IF(ISTEXT({raw}),#VALUE!,{raw}+0)"
            yield f'IF({in_use}="","",IF({raw}="","{BLANK}",{value}))'

    def _changed(self, column: PreparedColumn, x: str) -> str:
        change = column.change
        table = Area("", 1, 1) if isinstance(change, str | None) else self._constants.steps.get((column.input, change))
        first, second, third = (table.cell(down).ref() if table else "" for down in range(3))
        match change:
            case "low" | "high":
                return f'IF({x}="{BLANK}",{"-" * (change == "low")}1E+300,{x})'
            case "key":
                return f'IF({x}="","","|"&{x}&"|")'
            case Fill():
                return f'IF({x}="{BLANK}",{_special(change.by) or first},{x})'
            case Equals():
                return f'IF({x}="","",IF({x}={change.code},1,0))'
            case IsMissing():
                return f'IF({x}="","",IF({x}="{BLANK}",1,0))'
            case Recode():
                assert table
                other, missing = (_special(value) or f"{value:.15g}" for value in (change.other, change.missing))
                found = f"IFERROR(VLOOKUP({x},{table._replace(width=2).ref()},2,0),{other})"
                return f'IF(ISNUMBER({x}),{found},IF({x}="{BLANK}",{missing},{x}))'
            case Replace():
                of_number = f"IF(AND({x}>={first},{x}<={second}),{_special(change.by) or third},{x})"
            case Standardise():
                of_number = f"({x}-{first})/{second}"
            case Stretch():
                of_number = f"{x}*{first}+{second}"
            case Clip():
                of_number = f"MIN(MAX({x},{first}),{second})"
            case Log():
                of_number = f'IF({x}<{-change.plus_one},"{BLANK}",LN({"1+" * change.plus_one}{x}))'
            case WholeCode():
                # Adding 0 keeps an engine from writing -0 into the key.
                of_number = f"INT({x})" if change.downwards else f"TRUNC({x})+0"
            case _:
                assert table
                of_number = f"IF(AND({x}<>INT({x}),ISNUMBER(MATCH(INT({x})+1,{table.ref()},0))),NA(),{x})"
        return f"IF(ISNUMBER({x}),{of_number},{x})"

    def values(self, raw: Floats) -> Iterator[Sequence[Any] | Floats]:
        """What the columns from the first cleaning on hold for these records."""
        numbers: dict[int, Floats] = {}
        for place, column in enumerate(self.columns[FIRST_CLEAN:], FIRST_CLEAN):
            values = raw[:, column.input] if column.source is None else numbers[column.source]
            if column.change == "key":
                yield [f"|{BLANK}|" if math.isnan(code) else f"|{code + 0.0:.0f}|" for code in values.tolist()]
            elif isinstance(column.change, str):
                yield np.where(np.isnan(values), -_VERY_HIGH if column.change == "low" else _VERY_HIGH, values)
            else:
                numbers[place] = values if column.change is None else apply_step(column.change, values)
                yield with_blanks(numbers[place])


def with_blanks(values: Floats) -> Sequence[Any] | Floats:
    missing = np.isnan(values)
    if not missing.any():
        return values
    cells = values.astype(object)
    cells[missing] = BLANK
    return cells


def _special(value: float) -> str:
    return f'"{BLANK}"' if math.isnan(value) else "NA()" if math.isinf(value) else ""


def _title(step: Step) -> str:
    match step:
        case Fill():
            return "must not be blank" if math.isinf(step.by) else "blank filled in"
        case Replace():
            if step.low == step.high == -1:
                return "must be a known label" if math.isinf(step.by) else "unseen label as blank"
            return "missing-value marker as blank"
        case Log():
            return "log of 1 + value" if step.plus_one else "log"
    return {
        Recode: "encoded",
        Standardise: "scaled",
        Stretch: "scaled",
        Clip: "clipped",
        WholeCode: "whole code",
        RefuseFractionsBelow: "must be whole near a threshold",
    }[type(step)]
