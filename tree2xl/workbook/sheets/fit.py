"""Fit: how well the live predictions match the target, for each group of records."""

import math
from typing import Any

import numpy as np

from tree2xl.arrays import Floats, Ints
from tree2xl.ir import plain
from tree2xl.workbook import styles
from tree2xl.workbook.addresses import Area, fixed, here, prefix
from tree2xl.workbook.contents import Contents
from tree2xl.workbook.grid import Sheet, width_for
from tree2xl.workbook.layout import DATA, FIT, SCORE, Layout

MOST_CLASSES_IN_A_MATRIX = 30
_FIRST_ROW = 5


def group_names(layout: Layout) -> list[str]:
    return [*layout.plan.groups, "Other records"] if layout.plan.groups else ["All records"]


def first_record_column(layout: Layout) -> int:
    classes = len(layout.ensemble.classes.labels) if layout.ensemble.classes else 0
    return max(len(group_names(layout)), classes * (classes <= MOST_CLASSES_IN_A_MATRIX), 7) + 3


def build(contents: Contents) -> Sheet:
    layout, sheet = contents.layout, Sheet(FIT)
    sheet.heading(
        "How well the model fits",
        "Live, over the rows of Data that have a target.",
        "The columns to the right are its workings.",
    )
    classes = contents.ensemble.classes
    sheet.widen(1, width_for([f"Actual {label}" for label in (classes.labels if classes else ())], 24))
    for column in range(2, first_record_column(layout) - 1):
        sheet.widen(column, 15)
    row = _add_classes(sheet, contents) if classes else _add_errors(sheet, contents)
    sheet.print_area = Area(FIT, 1, 1, row, first_record_column(layout) - 2)
    return sheet


def _working(sheet: Sheet, contents: Contents, column: int, header: str, formula: str, values: Floats | Ints) -> str:
    """Add a column with a row for each record, and return a reference to all of it."""
    sheet.header(1, column, header)
    cells = ["" if math.isnan(value) else value for value in values.tolist()]
    return sheet.fill(2, column, contents.plan.rows, formula, cells).area.ref(FIT)


def _add_groups(sheet: Sheet, contents: Contents, column: int, target: int) -> tuple[str, Floats]:
    """The number of each record's group, or nothing if it lacks a target or a prediction."""
    layout, groups = contents.layout, contents.plan.groups
    number, numbers = "1", np.ones(len(contents.records))
    if layout.constants.groups:
        number = f"{layout.constants.groups.code_of(prefix(DATA) + here(layout.group_column), str(len(groups)))}+1"
        marks = [
            mark if mark is None else plain(mark)
            for mark in (contents.records.group.cells if contents.records.group else ())
        ]
        numbers = np.array(
            [groups.index(mark) + 1 if mark in groups else len(groups) + 1 for mark in marks], dtype=float
        )
    numbers[np.isnan(contents.targets[:, target])] = np.nan
    both = f"AND(ISNUMBER({_actual(layout, target)}),ISNUMBER({prefix(SCORE)}{here(1)}))"
    return _working(sheet, contents, column, "Group number", f'IF({both},{number},"")', numbers), numbers


def _actual(layout: Layout, target: int) -> str:
    return prefix(layout.calculation) + here(layout.first_actual + target)


def _add_measures(
    sheet: Sheet, layout: Layout, row: int, title: str, measures: dict[str, tuple[styles.Style, Any]]
) -> int:
    """Each measure is a function from a group's number to its formula and value. Returns the next free row."""
    sheet.header(row, 1, title, sheet.widths[1])
    sheet.down(row + 1, 1, list(measures), styles.ROW_HEADER)
    for group, name in enumerate(group_names(layout), 1):
        sheet.header(row, group + 1, name)
        for down, (style, measure) in enumerate(measures.values(), row + 1):
            with np.errstate(all="ignore"):
                formula, value = measure(group)
            sheet.formula(down, group + 1, f'IFERROR({formula},"")', float(value) if np.isfinite(value) else "", style)
    return row + len(measures) + 2


def _add_classes(sheet: Sheet, contents: Contents) -> int:
    layout, column = contents.layout, first_record_column(contents.layout)
    assert contents.ensemble.classes and contents.scores.classes is not None
    groups, numbers = _add_groups(sheet, contents, column, 0)
    guard, actual = f'IF({here(column)}="","",', np.where(np.isnan(numbers), np.nan, contents.targets[:, 0])
    predicted = np.where(np.isnan(numbers), np.nan, contents.scores.classes)
    actuals = _working(sheet, contents, column + 1, "Actual class code", f"{guard}{_actual(layout, 0)})", actual)
    predictions = _working(
        sheet,
        contents,
        column + 2,
        "Predicted class code",
        f"{guard}{layout.score.class_place(prefix(SCORE))}-1)",
        predicted,
    )
    is_right = np.where(np.isnan(numbers), np.nan, actual == predicted)
    rights = _working(
        sheet, contents, column + 3, "Right?", f"{guard}IF({here(column + 1)}={here(column + 2)},1,0))", is_right
    )
    measures = {
        "Records": (styles.WHOLE, lambda group: (f"COUNTIF({groups},{group})", (numbers == group).sum())),
        "Accuracy": (
            styles.PERCENT,
            lambda group: (
                f"AVERAGEIF({groups},{group},{rights})",
                is_right[numbers == group].sum() / (numbers == group).sum(),
            ),
        ),
    }
    row = _add_measures(sheet, layout, _FIRST_ROW, "Measure", measures)

    labels = list(map(plain, contents.ensemble.classes.labels))
    for group, name in enumerate(
        group_names(layout)[: len(layout.plan.groups) or 1] if len(labels) <= MOST_CLASSES_IN_A_MATRIX else (), 1
    ):
        sheet.put(row, 1, f"Confusion matrix: {name}", styles.SECTION)
        sheet.down(row + 2, 1, [f"Actual {label}" for label in labels], styles.ROW_HEADER)
        for guess, label in enumerate(labels):
            sheet.header(row + 1, guess + 2, f"Predicted {label}")
            for truth in range(len(labels)):
                formula = f"COUNTIFS({groups},{group},{actuals},{truth},{predictions},{guess})"
                count = int(((numbers == group) & (actual == truth) & (predicted == guess)).sum())
                style = styles.WHOLE.but(borders="lrtb", fill=styles.GOOD_FILL * (truth == guess))
                sheet.formula(row + 2 + truth, guess + 2, formula, count, style)
        row += len(labels) + 3
    return row


def _add_errors(sheet: Sheet, contents: Contents) -> int:
    row = _FIRST_ROW
    for target in range(len(contents.plan.targets)):
        row = _add_errors_of(sheet, contents, target, row)
    return row


def _add_errors_of(sheet: Sheet, contents: Contents, target: int, row: int) -> int:
    layout, column = contents.layout, first_record_column(contents.layout) + 6 * target
    groups, numbers = _add_groups(sheet, contents, column, target)
    actual = np.where(np.isnan(numbers), np.nan, contents.targets[:, target])
    errors, spreads = contents.scores.outputs[:, target] - actual, np.full(len(actual), np.nan)
    for group in np.unique(numbers[~np.isnan(numbers)]):
        spreads[numbers == group] = (actual[numbers == group] - actual[numbers == group].mean()) ** 2
    means = f"{fixed(row + 2, 2)}:{fixed(row + 2, 1 + len(group_names(layout)))}"
    workings = {
        "Actual": (_actual(layout, target), actual),
        "Error": (f"{prefix(SCORE)}{here(layout.score.outputs[target])}-{here(column + 1)}", errors),
        "Absolute error": (f"ABS({here(column + 2)})", np.abs(errors)),
        "Squared error": (f"{here(column + 2)}^2", errors**2),
        "Squared gap to the mean": (f"({here(column + 1)}-INDEX({means},1,{here(column)}))^2", spreads),
    }
    areas = {
        header: _working(sheet, contents, column + right, header, f'IF({here(column)}="","",{formula})', values)
        for right, (header, (formula, values)) in enumerate(workings.items(), 1)
    }

    def mean(header: str, group: int) -> tuple[str, Any]:
        values = workings[header][1][numbers == group]
        return f"AVERAGEIF({groups},{group},{areas[header]})", values.sum() / np.float64(len(values))

    def rmse(group: int) -> tuple[str, Any]:
        formula, value = mean("Squared error", group)
        return f"SQRT({formula})", np.sqrt(value)

    def r_squared(group: int) -> tuple[str, Any]:
        (missed, left), (spread, total) = mean("Squared error", group), mean("Squared gap to the mean", group)
        return f"1-{missed}/{spread}", 1 - left / total

    style = contents.target_style
    measures = {
        "Records": (styles.WHOLE, lambda group: (f"COUNTIF({groups},{group})", (numbers == group).sum())),
        "Mean target": (style, lambda group: mean("Actual", group)),
        "RMSE": (style, rmse),
        "MAE": (style, lambda group: mean("Absolute error", group)),
        "R²": (styles.number(1), r_squared),
    }
    return _add_measures(sheet, layout, row, contents.plan.targets[target], measures)
