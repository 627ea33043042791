"""What-if workings: scores the What-if record, the starting record and each point of the curve, as Data's rows are."""

import math
from typing import Any

import numpy as np

from tree2xl.ir import Input
from tree2xl.workbook import styles
from tree2xl.workbook.addresses import Area, across, fixed, here
from tree2xl.workbook.contents import Contents
from tree2xl.workbook.grid import Sheet, width_for
from tree2xl.workbook.layout import DATA, FIRST_CURVE_ROW, WHAT_IF_ROW, WHAT_IF_WORKINGS
from tree2xl.workbook.sheets.calculation import add_prepared
from tree2xl.workbook.sheets.score import result_style
from tree2xl.workbook.tree_formulas import Inputs, leaf_formulas, leaf_results, value_formula, value_results

PURPOSE = "Live workings of What-if: its record, the starting record and the curve's points, each scored in a row."
IS_VARIED, TYPICAL, GRID_SIZE, FIRST_POINT = 1, 2, 3, 4
"""Columns of the table by input, counted from its names."""


def shown(contents: Contents, index: int, value: float, missing: Any) -> Any:
    """One of the What-if record's raw values as a cell holds it."""
    source: Input = contents.ensemble.inputs[index]
    if math.isnan(value):
        return missing
    return contents.records.unknown[0, index] if source.labels and value < 0 else source.show(value)


def build(contents: Contents) -> Sheet:
    layout, start, cells = contents.layout, contents.what_if, contents.layout.what_if
    sheet = Sheet(WHAT_IF_WORKINGS, PURPOSE, frozen="B2", gridlines=True)
    sheet.header(1, 1, "Row", width_for([source.name for source in contents.ensemble.inputs], 26))
    sheet.down(2, 1, ["What-if record", "Starting record", *(f"Curve point {n + 1}" for n in range(cells.points))])
    _add_choices(sheet, contents)
    _add_raw(sheet, contents)

    first, numbers = cells.first_prepared, np.arange(1, cells.rows + 1)
    sheet.header(1, first, "In use")
    sheet.down(2, first, numbers, styles.CENTRED, audited=True)
    add_prepared(
        sheet, layout.prepared, first, cells.rows, lambda index: here(cells.first_raw + index), start.raw, numbers
    )
    inputs = Inputs(layout.prepared, sheet.name, first)
    for number, (tree, own) in enumerate(zip(contents.ensemble.trees, layout.trees)):
        places, walk = contents.places(number, start.scores), cells.first_columns[number]
        formulas = leaf_formulas(tree, own, inputs, sheet.name, walk)
        for column, ((header, formula), values) in enumerate(zip(formulas, leaf_results(tree, own, places)), walk):
            sheet.header(1, column, f"{own.sheet}: {header.lower()}")
            sheet.fill(2, column, cells.rows, formula, values)
        for value in range(contents.ensemble.leaf_width):
            column, formula = cells.score.values[number, value], value_formula(own, value, sheet.name, sheet.name, walk)
            sheet.header(1, column, cells.score.value_header(number, value))
            sheet.fill(2, column, cells.rows, formula, value_results(tree, value, places), contents.margin_style)

    offset = here(first + (layout.prepared.offset or 0))
    for result in cells.score.columns(layout.constants, start.scores, contents.forest.offsets(start.raw), offset):
        sheet.header(1, result.column, result.header)
        sheet.fill(
            2, result.column, cells.rows, result.formula, result.values, result_style(contents, cells.score, result)
        )
    if cells.points:
        _add_plotted(sheet, contents)
    return sheet


def _add_choices(sheet: Sheet, contents: Contents) -> None:
    """What was picked on What-if, as numbers; and each input's typical value and grid."""
    layout, start, cells = contents.layout, contents.what_if, contents.layout.what_if
    table, inputs = cells.by_input, contents.ensemble.inputs
    record = cells.record.ref()
    row_of_data = f"INDEX({layout.records(DATA, 1, layout.number_column).ref()},{record},0)"
    is_record = f"IF(AND({record}>=1,{record}<={contents.plan.rows}),COUNTA({row_of_data}),0)>0"
    chosen_output = "1"
    if outputs := layout.constants.outputs:
        # The drop-down has "class 2", and someone may type just 2.
        by_label = outputs.code_of(f'"class "&{cells.output.ref()}', otherwise="NA()")
        chosen_output = f"{outputs.code_of(cells.output.ref(), otherwise=by_label)}+1"
    for area, title, formula, value in (
        (
            cells.chosen_record,
            "Starting record (0 for typical values)",
            f'IF({record}="",0,IF({is_record},{record},NA()))',
            start.record or 0,
        ),
        (
            cells.chosen_input,
            "Feature to vary",
            f"MATCH(TRUE,{table.column_at(IS_VARIED).ref(sheet.name)},0)",
            start.varied + 1,
        ),
        (cells.chosen_output, "Output to explain", chosen_output, 1),
    ):
        if cells.points or area != cells.chosen_input:
            sheet.put(area.row, 1, title, styles.BOLD)
            sheet.formula(area.row, area.column, formula, value)

    for right, header in enumerate(
        ("Feature", "Varied?", "Typical value", "Points", "Curve's grid")[: 5 if cells.points else 3]
    ):
        sheet.header(table.row - 1, 1 + right, header)
    sheet.down(table.row, 1, [source.name for source in inputs], audited=True)
    sheet.down(table.row, 1 + TYPICAL, [source.show(value) for source, value in zip(inputs, start.typical.tolist())])
    if cells.points:
        varied = [index == start.varied for index in range(len(inputs))]
        sheet.fill(table.row, 1 + IS_VARIED, len(inputs), f"EXACT({cells.varied.ref()},{here(1)})", varied)
        sheet.down(table.row, 1 + GRID_SIZE, list(map(len, start.grids)))
    for point in range(cells.points):
        values = [
            source.show(float(grid[point])) if point < len(grid) else None for source, grid in zip(inputs, start.grids)
        ]
        sheet.down(table.row, 1 + FIRST_POINT + point, values)


def _add_raw(sheet: Sheet, contents: Contents) -> None:
    start, cells, word = contents.what_if, contents.layout.what_if, contents.layout.constants.missing_word
    chosen = cells.chosen_input.ref(sheet.name)
    if cells.points:
        grid = Area(sheet.name, cells.by_input.row, 1 + FIRST_POINT, cells.by_input.height, cells.points).ref(
            sheet.name
        )
        size = f"INDEX({cells.by_input.column_at(GRID_SIZE).ref(sheet.name)},{chosen})"
        values = [shown(contents, start.varied, value, "") for value in start.raw[2:, start.varied].tolist()]
        sheet.header(1, cells.point, "Varied value")
        # Past the end of a short grid, the last point is repeated.
        formula = f"INDEX({grid},{chosen},MIN(ROW()-{FIRST_CURVE_ROW - 1},{size}))"
        sheet.fill(FIRST_CURVE_ROW, cells.point, cells.points, formula, values)
    for index, source in enumerate(contents.ensemble.inputs):
        column = cells.first_raw + index
        values = [shown(contents, index, value, "") for value in start.raw[:, index].tolist()]
        typed = (area.cell(index).ref() for area in (cells.used, cells.originals))
        sheet.header(1, column, source.name)
        sheet.formulas(WHAT_IF_ROW, column, [f'IF(EXACT({cell},"{word}"),"",{cell})' for cell in typed], values[:2])
        formula = f"IF({chosen}={index + 1},{here(cells.point)},{fixed(WHAT_IF_ROW, column)})"
        sheet.fill(FIRST_CURVE_ROW, column, cells.points, formula, values[2:])


def curve_points(contents: Contents) -> tuple[list[float], list[float]]:
    """Where the curve's points lie on the chart as it is saved. Labels go by their number."""
    start = contents.what_if
    x = start.raw[2:, start.varied]
    if contents.ensemble.inputs[start.varied].labels:
        x = np.minimum(np.arange(1.0, len(x) + 1), len(start.grids[start.varied]))
    return x.tolist(), start.scores.outputs[2:, 0].tolist()


def _add_plotted(sheet: Sheet, contents: Contents) -> None:
    cells, (x, y) = contents.layout.what_if, curve_points(contents)
    size = f"INDEX({cells.by_input.column_at(GRID_SIZE).ref(sheet.name)},{cells.chosen_input.ref(sheet.name)})"
    point, outputs = here(cells.point), cells.score.outputs
    sheet.header(1, cells.plotted, "Curve: across")
    sheet.header(1, cells.plotted + 1, "Curve: up")
    sheet.fill(
        FIRST_CURVE_ROW,
        cells.plotted,
        cells.points,
        f"IF(ISNUMBER({point}),{point},MIN(ROW()-{FIRST_CURVE_ROW - 1},{size}))",
        x,
    )
    chosen = f"INDEX({across(outputs[0], outputs[-1])},1,{cells.chosen_output.ref(sheet.name)})"
    sheet.fill(FIRST_CURVE_ROW, cells.plotted + 1, cells.points, chosen, y, contents.output_style)
