"""Fit: how well the live predictions match the target, for each group of records."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tree2xl.arrays import Floats
from tree2xl.expression.addresses import Area, here
from tree2xl.expression.functions import ABS, AND, AVERAGEIF, COUNTIF, COUNTIFS, IF, IFERROR, INDEX, ISNUMBER, SQRT
from tree2xl.expression.nodes import Expr, Term
from tree2xl.ir import Classes, plain
from tree2xl.records.extras import Extra
from tree2xl.workbook.places import Places
from tree2xl.workbook.scored import Scored
from tree2xl.workbook.shape import Shape
from tree2xl.workbook_format.names import FIT, SCORE
from tree2xl.xlsx import styles
from tree2xl.xlsx.grid import Sheet, width_for
from tree2xl.xlsx.styles import Style

MOST_CLASSES_IN_A_MATRIX = 30
_FIRST_ROW = 5


Measure = Callable[[int], tuple[Expr, Any]]
"""From a group's number to a formula and its value."""


def _group_names(shape: Shape) -> list[str]:
    return [*shape.groups, "Other records"] if shape.groups else ["All records"]


def first_record_column(places: Places) -> int:
    classes = len(places.ensemble.classes.labels) if places.ensemble.classes else 0
    return max(len(_group_names(places.shape)), classes if classes <= MOST_CLASSES_IN_A_MATRIX else 0, 7) + 3


def build(places: Places, scored: Scored, marks: Extra | None, style: Style) -> Sheet:
    """`marks` put each record in its group, and `style` is the target's."""
    sheet, classes = Sheet(FIT), places.ensemble.classes
    sheet.heading(
        "How well the model fits",
        "Live, over the rows of Data that have a target.",
        "The columns to the right are its workings.",
    )
    sheet.widen(1, width_for([f"Actual {label}" for label in (classes.labels if classes else ())], 24))
    for column in range(2, first_record_column(places) - 1):
        sheet.widen(column, 15)
    row = _FIRST_ROW
    for target in range(len(places.shape.targets)):
        workings = _Workings(sheet, places, scored, marks, target)
        row = _add_classes(workings, classes, scored) if classes else _add_errors(workings, scored, row, style)
    sheet.print_area = Area(FIT, 1, 1, row, first_record_column(places) - 2)
    return sheet


class _Workings:
    """For one target, the columns with a row for each record. The first is its group, if it counts."""

    def __init__(self, sheet: Sheet, places: Places, scored: Scored, marks: Extra | None, target: int) -> None:
        assert scored.targets is not None
        self.sheet, self.places, self.target = sheet, places, target
        self._free = first_record_column(places) + 6 * target
        self.group = here(self._free)
        self.actual, self.actuals = (
            here(places.first_actual + target, places.layout.calculation),
            scored.targets[:, target],
        )

        number: Term = 1
        self.numbers, names = np.ones(len(scored.raw)), places.shape.groups
        if places.parameters.groups and marks:
            number = places.parameters.groups.code_of(places.on_data(places.group_column), len(names)) + 1
            self.numbers[:] = [len(names) + 1 if mark is None else names.index(plain(mark)) + 1 for mark in marks.cells]
        self.numbers[np.isnan(self.actuals)] = np.nan
        has_both = AND(ISNUMBER(self.actual), ISNUMBER(here(1, SCORE)))
        self.groups = self._column("Group number", IF(has_both, number, ""), self.numbers).ref

    def _column(self, header: str, formula: Expr, values: Floats) -> Area:
        self.sheet.header(1, self._free, header)
        cells = ["" if math.isnan(value) else value for value in values.tolist()]
        self._free += 1
        return self.sheet.fill(2, self._free - 1, self.places.shape.rows, formula, cells).area

    def add(self, header: str, formula: Expr, values: Any) -> "_Working":
        values = np.where(np.isnan(self.numbers), np.nan, values)
        return _Working(self._column(header, IF(self.group.eq(""), "", formula), values), values)

    def count(self, group: int) -> tuple[Expr, Any]:
        return COUNTIF(self.groups, group), (self.numbers == group).sum()

    def mean(self, working: "_Working", group: int) -> tuple[Expr, Any]:
        values = working.values[self.numbers == group]
        return AVERAGEIF(self.groups, group, working.area.ref), values.sum() / np.float64(len(values))

    def add_measures(self, row: int, title: str, measures: dict[str, tuple[Style, Measure]]) -> int:
        """Returns the next free row."""
        sheet = self.sheet
        sheet.header(row, 1, title, sheet.widths[1])
        sheet.down(row + 1, 1, list(measures), styles.ROW_HEADER)
        for group, name in enumerate(_group_names(self.places.shape), 1):
            sheet.header(row, group + 1, name)
            for down, (style, measure) in enumerate(measures.values(), row + 1):
                with np.errstate(all="ignore"):
                    formula, value = measure(group)
                sheet.formula(down, group + 1, IFERROR(formula, ""), float(value) if np.isfinite(value) else "", style)
        return row + len(measures) + 2


class _Working(NamedTuple):
    area: Area
    values: Floats

    @property
    def cell(self) -> Expr:
        return here(self.area.column)


def _add_classes(workings: _Workings, classes: Classes, scored: Scored) -> int:
    sheet, shape = workings.sheet, workings.places.shape
    actual = workings.add("Actual class code", workings.actual, workings.actuals)
    place = workings.places.score.formula_of(classes.decision, SCORE)
    predicted = workings.add("Predicted class code", place - 1, scored.scores.classes)
    is_right = workings.add("Right?", IF(actual.cell.eq(predicted.cell), 1, 0), actual.values == predicted.values)
    measures: dict[str, tuple[Style, Measure]] = {
        "Records": (styles.WHOLE, workings.count),
        "Accuracy": (styles.PERCENT, partial(workings.mean, is_right)),
    }
    row = workings.add_measures(_FIRST_ROW, "Measure", measures)

    labels = list(map(plain, classes.labels))
    if len(labels) > MOST_CLASSES_IN_A_MATRIX:
        return row
    for group, name in enumerate(shape.groups or _group_names(shape), 1):
        sheet.put(row, 1, f"Confusion matrix: {name}", styles.SECTION)
        sheet.down(row + 2, 1, [f"Actual {label}" for label in labels], styles.ROW_HEADER)
        for guess, label in enumerate(labels):
            sheet.header(row + 1, guess + 2, f"Predicted {label}")
            for truth in range(len(labels)):
                formula = COUNTIFS(workings.groups, group, actual.area.ref, truth, predicted.area.ref, guess)
                count = int(
                    ((workings.numbers == group) & (actual.values == truth) & (predicted.values == guess)).sum()
                )
                style = styles.WHOLE.but(borders="lrtb", fill=styles.GOOD_FILL if truth == guess else "")
                sheet.formula(row + 2 + truth, guess + 2, formula, count, style)
        row += len(labels) + 3
    return row


def _add_errors(workings: _Workings, scored: Scored, row: int, style: Style) -> int:
    places, target, numbers = workings.places, workings.target, workings.numbers
    actual = workings.add("Actual", workings.actual, workings.actuals)
    prediction = here(places.score.outputs[target], SCORE)
    error = workings.add("Error", prediction - actual.cell, scored.scores.outputs[:, target] - actual.values)
    absolute = workings.add("Absolute error", ABS(error.cell), np.abs(error.values))
    squared = workings.add("Squared error", error.cell**2, error.values**2)
    group_means = np.full(len(numbers), np.nan)
    for group in np.unique(numbers[~np.isnan(numbers)]):
        group_means[numbers == group] = actual.values[numbers == group].mean()
    means = Area(FIT, row + 2, 2, 1, len(_group_names(places.shape)))
    own_mean = INDEX(means.ref, 1, workings.group) if means.width > 1 else means.ref
    spread = workings.add("Squared gap to the mean", (actual.cell - own_mean) ** 2, (actual.values - group_means) ** 2)

    def rmse(group: int) -> tuple[Expr, Any]:
        formula, value = workings.mean(squared, group)
        return SQRT(formula), np.sqrt(value)

    def r_squared(group: int) -> tuple[Expr, Any]:
        (missed, left), (around, total) = workings.mean(squared, group), workings.mean(spread, group)
        return 1 - missed / around, 1 - left / total

    measures: dict[str, tuple[Style, Measure]] = {
        "Records": (styles.WHOLE, workings.count),
        "Mean target": (style, partial(workings.mean, actual)),
        "RMSE": (style, rmse),
        "MAE": (style, partial(workings.mean, absolute)),
        "R²": (styles.number(1), r_squared),
    }
    return workings.add_measures(row, places.shape.targets[target], measures)
