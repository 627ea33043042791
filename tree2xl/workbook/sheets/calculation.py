"""Inputs, or in the compact layout Workings: the prepared inputs and, if compact, every tree's walk."""

import math
from collections.abc import Callable

from tree2xl.arrays import Floats
from tree2xl.workbook import styles
from tree2xl.workbook.addresses import Area, across, here, letters, prefix
from tree2xl.workbook.contents import Contents
from tree2xl.workbook.grid import Sheet, Values
from tree2xl.workbook.layout import DATA, WALK_HEADERS
from tree2xl.workbook.prepared import RECORD, Prepared
from tree2xl.workbook.tree_formulas import compared_with, leaf_formulas, leaf_results, walk_table

PURPOSE = (
    "Live workings, a row for each row of Data. Each input is cleaned once, and labels become codes (see Model). "
    "#VALUE! means text in a number; #N/A, a value that the model refuses."
)


def build(contents: Contents) -> Sheet:
    layout, rows, first = contents.layout, contents.plan.rows, contents.layout.first_prepared
    sheet = Sheet(layout.calculation, PURPOSE, frozen="A2", gridlines=True)
    # The record number counts too, so that a record with every value missing is still scored.
    in_use = f'IF(COUNTA({prefix(DATA)}{across(1, layout.number_column)})=0,"",ROW()-1)'
    sheet.header(1, first, "In use")
    sheet.fill(2, first, rows, in_use, contents.numbers, styles.CENTRED)
    add_prepared(
        sheet,
        layout.prepared,
        first,
        rows,
        lambda index: prefix(DATA) + here(index + 1),
        contents.records.raw,
        contents.numbers,
    )
    if contents.plan.uses_target:
        _add_actuals(sheet, contents)
    if layout.is_compact:
        _add_mirrors(sheet, contents)
        for number, (tree, cells) in enumerate(zip(contents.ensemble.trees, layout.trees)):
            formulas = leaf_formulas(tree, cells, contents.inputs, sheet.name, cells.first_column)
            results = leaf_results(tree, cells, contents.places(number))
            for column, ((header, formula), values) in enumerate(zip(formulas, results), cells.first_column):
                sheet.header(1, column, f"{cells.sheet}: {header.lower()}")
                sheet.fill(2, column, rows, formula, values)
    return sheet


def add_prepared(
    sheet: Sheet,
    prepared: Prepared,
    first: int,
    rows: int,
    raw_cell: Callable[[int], str],
    raw: Floats,
    numbers: Values,
) -> None:
    """Every prepared column after the first."""
    formulas = prepared.formulas(first, raw_cell)
    for place, (formula, values) in enumerate(zip(formulas, [numbers, *prepared.values(raw)]), RECORD):
        sheet.header(1, first + place, prepared.columns[place].header)
        sheet.fill(
            2, first + place, rows, formula, values, styles.CENTRED if place == RECORD else styles.Style(align="right")
        )


def _add_actuals(sheet: Sheet, contents: Contents) -> None:
    layout, classes = contents.layout, contents.ensemble.classes
    for place, name in enumerate(contents.plan.targets):
        cell, labels = prefix(DATA) + here(layout.first_target + place), layout.constants.classes
        if not classes or not labels:
            formula = f'IF(ISNUMBER({cell}),{cell},"")'
        elif labels.keys:
            formula = labels.code_of(cell, otherwise='""')
        else:
            code = f"{cell}+0" if isinstance(classes.labels[0], bool) else f"MATCH({cell}+0,{labels.labels.ref()},0)-1"
            formula = f'IFERROR(IF({cell}="","",{code}),"")'
        values = ["" if math.isnan(value) else value for value in contents.targets[:, place].tolist()]
        sheet.header(1, layout.first_actual + place, f"{name}: class code" if classes else name)
        sheet.fill(2, layout.first_actual + place, contents.plan.rows, formula, values)


def _add_mirrors(sheet: Sheet, contents: Contents) -> None:
    """Shared formulas cannot reach another sheet, so each threshold is brought here once."""
    layout = contents.layout
    for column in sorted({cells.thresholds.column for cells in layout.trees}):
        for right, header in enumerate(("Compared with (from the tree sheets)", *WALK_HEADERS)[: layout.mirror_width]):
            sheet.header(1, column + right, header, width=0 if right else 22)
    sheet.widen(layout.first_prepared - 1, 3)
    for tree, cells in zip(contents.ensemble.trees, layout.trees):
        origin = f"{prefix(cells.sheet)}{letters(layout.tree_columns.threshold)}"
        formulas = [f"{origin}{row}" for row in range(2, len(tree.splits) + 2)]
        sheet.formulas(cells.thresholds.row, cells.thresholds.column, formulas, list(map(compared_with, tree.splits)))
        if cells.walk:
            add_walk_table(sheet, cells.walk, walk_table(tree, layout.prepared))


def add_walk_table(sheet: Sheet, area: Area, columns: list[list[int]]) -> None:
    for right, values in enumerate(columns):
        sheet.down(area.row, area.column + right, values, audited=True)
