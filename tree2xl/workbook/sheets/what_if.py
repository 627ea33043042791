"""What-if: one record to play with, what the model says of it, and why."""

from typing import Any

import numpy as np

from tree2xl.ir import sentence_case
from tree2xl.workbook import styles
from tree2xl.workbook.addresses import Area, fixed, here, prefix
from tree2xl.workbook.charts import Axis, Cells, Chart, Series
from tree2xl.workbook.contents import Contents
from tree2xl.workbook.grid import DropDown, Highlight, Lookup, Sheet, width_for
from tree2xl.workbook.layout import DATA, FIRST_CURVE_ROW, ORIGINAL_ROW, WHAT_IF, WHAT_IF_ROW, WHAT_IF_WORKINGS
from tree2xl.workbook.prepared import FIRST_CLEAN
from tree2xl.workbook.sheets import reasons as reasoning
from tree2xl.workbook.sheets.score import result_style
from tree2xl.workbook.sheets.what_if_workings import GRID_SIZE, TYPICAL, curve_points, shown

_FLAG, _LOWEST, _HIGHEST, _CHARTS = 6, 7, 8, 10
_VALUE = styles.Style(align="right", shrink=True)
_LABEL_INPUT = styles.LABEL_INPUT.but(shrink=True)
_WORKINGS = prefix(WHAT_IF_WORKINGS)


def build(contents: Contents) -> Sheet:
    cells, ensemble = contents.layout.what_if, contents.ensemble
    sheet = Sheet(WHAT_IF)
    sheet.heading(
        "What if?",
        (
            "Live. Pick a record, then type in the yellow cells beside any feature. "
            "An empty cell keeps the record's own value;"
        ),
        f"type {contents.layout.constants.missing_word} for a missing one. The score is the {ensemble.margin_scale}.",
    )
    sheet.widen(1, width_for([source.name for source in ensemble.inputs], 26, 56))
    labels = [label for source in ensemble.inputs for label in source.labels]
    for column in (2, 3, 4):
        sheet.widen(column, width_for(labels, 15, 32))
    _add_controls(sheet, contents)
    _add_results(sheet, contents)
    _add_features(sheet, contents)

    row = cells.names.row - 1
    if contents.plan.contributions:
        row = sheet.chart(row, _CHARTS, _add_reasons(sheet, contents))
    if cells.points:
        row = sheet.chart(row, _CHARTS, _add_curve(sheet, contents))
    row = sheet.chart(row, _CHARTS, _add_trees(sheet, contents))
    sheet.widen(_CHARTS - 1, 3)
    sheet.widen(_CHARTS, 100)
    sheet.print_area = Area(WHAT_IF, 1, 1, max(row, cells.trees.row + 10), _CHARTS)
    return sheet


def _add_controls(sheet: Sheet, contents: Contents) -> None:
    cells, start, outputs = contents.layout.what_if, contents.what_if, contents.layout.constants.outputs
    sheet.put(cells.record.row, 1, "Start from record number", styles.BOLD)
    sheet.put(cells.record.row, 2, start.record, styles.INPUT.but(align="left"))
    sheet.put(cells.record.row, 3, " Empty for typical values.", styles.NOTE)
    if cells.points:
        sheet.put(cells.varied.row, 1, "Feature to vary in the curve", styles.BOLD)
        sheet.put(cells.varied.row, 2, contents.ensemble.inputs[start.varied].name, _LABEL_INPUT)
        sheet.drop_downs.append(DropDown(cells.varied, cells.names))
    if outputs:
        sheet.put(cells.output.row, 1, f"{'Class' if contents.ensemble.classes else 'Output'} to explain", styles.BOLD)
        sheet.put(cells.output.row, 2, contents.ensemble.output_names[0], styles.LABEL_INPUT)
        sheet.drop_downs.append(DropDown(cells.output, outputs.labels))


def _of_chosen_output(contents: Contents, columns: range, row: int = WHAT_IF_ROW) -> str:
    area = Area(WHAT_IF_WORKINGS, row, columns[0], 1, len(columns)).ref()
    return area if len(columns) == 1 else f"INDEX({area},1,{contents.layout.what_if.chosen_output.ref()})"


def _add_results(sheet: Sheet, contents: Contents) -> None:
    cells, start = contents.layout.what_if, contents.what_if
    for column, header in enumerate(("Result", "What-if", "Starting record", "Change"), 1):
        sheet.header(cells.first_result - 1, column, header)

    def add(row: int, title: str, formulas: list[str], value: Any, style: styles.Style) -> None:
        sheet.put(row, 1, title, styles.ROW_HEADER)
        style = style.but(align="right")
        sheet.formula(row, 2, formulas[0], value, style.but(bold=True))
        sheet.formula(row, 3, formulas[1], value, style)
        if style.number_format == "General":
            sheet.formula(row, 4, f'IF(EXACT(B{row},C{row}),"same","differs")', "same", style)
        else:
            sheet.formula(row, 4, f"B{row}-C{row}", 0, _signed(style))

    first, rows = cells.score.predictions[0], (WHAT_IF_ROW, ORIGINAL_ROW)
    for result in cells.score.columns(contents.layout.constants, start.scores, np.zeros(cells.rows), ""):
        if result.column - first < cells.score.shown_count:
            values = result.values
            value = values.table[values.places[0]] if isinstance(values, Lookup) else values[0]
            formulas = [_WORKINGS + fixed(row, result.column) for row in rows]
            add(
                cells.first_result + result.column - first,
                result.header,
                formulas,
                value,
                result_style(contents, cells.score, result),
            )
    title = "Leaf sum" if contents.ensemble.lacking else "Margin (the score)"
    margins = [_of_chosen_output(contents, cells.score.margins, row) for row in rows]
    add(cells.first_result + cells.results - 1, title, margins, start.scores.margins[0, 0], contents.margin_style)


def _signed(style: styles.Style) -> styles.Style:
    return style.but(number_format=f"+{style.number_format};-{style.number_format};{style.number_format}")


def _add_features(sheet: Sheet, contents: Contents) -> None:
    layout, cells, inputs = contents.layout, contents.layout.what_if, contents.ensemble.inputs
    first, word = cells.names.row, layout.constants.missing_word
    headers = {
        1: "Feature",
        2: "Your value",
        3: "Starting record",
        4: "Value used",
        _LOWEST: "Lowest in Data",
        _HIGHEST: "Highest in Data",
    }
    for column, header in headers.items():
        sheet.header(first - 1, column, header, 10)
    sheet.header(first - 1, _FLAG, "Warning", 19)
    sheet.down(first, 1, [source.name for source in inputs], styles.ROW_HEADER, audited=True)
    sheet.down(first, 2, [None] * len(inputs), [_LABEL_INPUT if source.labels else styles.INPUT for source in inputs])

    values = [shown(contents, index, value, word) for index, value in enumerate(contents.what_if.raw[0].tolist())]
    chosen, originals, used = cells.chosen_record.ref(), [], []
    for index, source in enumerate(inputs):
        own, typed = f"INDEX({layout.records(DATA, index + 1).ref()},{chosen})", f"B{first + index}"
        originals.append(f'IF({chosen}=0,{cells.by_input.cell(index, TYPICAL).ref()},IF({own}="","{word}",{own}))')
        is_a_label = "missing" in map(str.casefold, source.labels)
        value = typed if is_a_label else f'IF({typed}="missing","{word}",{typed})'
        used.append(f'IF({typed}="",C{first + index},{value})')
        if source.categories:
            choices = layout.constants.inputs[index].labels
            sheet.drop_downs.append(DropDown(cells.overrides.cell(index), choices._replace(height=choices.height + 1)))
    sheet.formulas(first, 3, originals, values, _VALUE.but(ink=styles.GREY))
    sheet.formulas(first, 4, used, values, _VALUE)
    sheet.highlights.append(Highlight(cells.used, f'$B{first}<>""', styles.DOUBT_FILL))
    _add_warnings(sheet, contents)


def _add_warnings(sheet: Sheet, contents: Contents) -> None:
    layout, cells, raw = contents.layout, contents.layout.what_if, contents.records.raw
    flags: list[str] = []
    saved: list[str] = []
    ranges: dict[str, tuple[list[str | None], list[Any]]] = {"MIN": ([], []), "MAX": ([], [])}
    for index, source in enumerate(contents.ensemble.inputs):
        row, value = cells.names.row + index, contents.what_if.raw[0, index]
        clean = _WORKINGS + fixed(WHAT_IF_ROW, cells.first_prepared + FIRST_CLEAN + index)
        column, present = layout.records(DATA, index + 1).ref(), raw[~np.isnan(raw[:, index]), index]
        for function, (formulas, values) in ranges.items():
            formulas.append(None if source.labels else f'IF(COUNT({column})=0,"",{function}({column}))')
            values.append(
                "" if source.labels or not len(present) else (present.min() if function == "MIN" else present.max())
            )
        if source.labels:
            flags.append(f'IF({clean}=-1,"unseen label","")')
        else:
            outside = (
                f'IF(G{row}="","",IF({clean}<G{row},"below Data\'s range",IF({clean}>H{row},"above Data\'s range","")))'
            )
            if source.choices:
                outside = (
                    f'IF(ISNUMBER(MATCH({clean},{layout.constants.inputs[index].labels.ref()},0)),"","unseen label")'
                )
            flags.append(f'IF(ISERROR({clean}),"not a number",IF(ISNUMBER({clean}),{outside},""))')
        saved.append("unseen label" if source.categories and value == value and value not in source.categories else "")
    sheet.formulas(cells.names.row, _FLAG, flags, saved, styles.Style(bold=True, ink=styles.RED, align="center"))
    for column_, (formulas, values) in zip((_LOWEST, _HIGHEST), ranges.values()):
        sheet.formulas(cells.names.row, column_, formulas, values, _VALUE.but(ink=styles.GREY))


def _add_reasons(sheet: Sheet, contents: Contents) -> Chart:
    cells, reasons = contents.layout.what_if, reasoning.reasons_of(contents)
    is_exact = contents.plan.contributions == "shap"
    area = cells.contributions
    sheet.header(area.row - 1, area.column, "SHAP value" if is_exact else "Path contribution", 14)
    formulas = [reasons.cells.values.cell(index).ref() for index in range(area.height)]
    sheet.formulas(area.row, area.column, formulas, reasons.values, _signed(contents.margin_style))
    for sign, ink in ((">", styles.RED), ("<", styles.BLUE)):
        sheet.highlights.append(Highlight(area, f"{area.cell().local}{sign}0", "FFFFFF", ink))
    below = area.row + area.height
    sheet.put(below, area.column - 1, "Base value", styles.BOLD.but(align="right", borders="t"))
    sheet.formula(below, area.column, reasons.cells.base.ref(), reasons.base, contents.margin_style.but(borders="t"))

    method = "" if is_exact else " (path contributions, not SHAP values)"
    for row, raising, ink in ((4, True, styles.RED), (5 + reasoning.REASONS, False, styles.BLUE)):
        sheet.put(
            row, _FLAG, f"What {'raised' if raising else 'lowered'} the score most{method}", styles.BOLD.but(ink=ink)
        )
        sheet.formulas(row + 1, _FLAG, *reasoning.sentences(contents, reasons, raising))
    return reasoning.waterfall(contents, reasons)


def _add_curve(sheet: Sheet, contents: Contents) -> Chart:
    cells, start, (x, y) = contents.layout.what_if, contents.what_if, curve_points(contents)
    first, size = cells.curve.row, len(start.grids[start.varied])
    scale = sentence_case(contents.ensemble.prediction_scale)
    sheet.put(first - 2, 1, "As the chosen feature varies", styles.SECTION)
    for column, header in enumerate(("Value", "Point", scale), 1):
        sheet.header(first - 1, column, header)
    count = f"INDEX({cells.by_input.column_at(GRID_SIZE).ref()},{cells.chosen_input.ref()})"
    sheet.fill(
        first,
        2,
        cells.points,
        f'IF(ROW()-{first - 1}>{count},"",ROW()-{first - 1})',
        range(1, size + 1),
        styles.CENTRED,
    )
    labels = [shown(contents, start.varied, value, "") for value in start.grids[start.varied].tolist()]
    for column, source, values, style in (
        (1, cells.point, labels, styles.Style(align="left")),
        (3, cells.plotted + 1, y[:size], contents.output_style),
    ):
        points = Area(WHAT_IF_WORKINGS, FIRST_CURVE_ROW, source, cells.points).ref()
        sheet.fill(first, column, cells.points, f'IF({here(2)}="","",INDEX({points},{here(2)}))', values, style)
    sheet.data_bars.append(cells.curve.column_at(2))
    across, up = (Area(WHAT_IF_WORKINGS, FIRST_CURVE_ROW, cells.plotted + right, cells.points) for right in (0, 1))
    series = Series(scale, Cells(across, x), Cells(up, y), line=2, marker=5)
    x_axis = Axis("The chosen feature (labels go by their point number in the table)")
    return Chart(
        "scatter",
        "This record as the chosen feature varies",
        x_axis,
        Axis(scale, number_format=styles.axis_format(contents.output_style)),
        [series],
        19,
        8,
    )


def _add_trees(sheet: Sheet, contents: Contents) -> Chart:
    layout, cells, ensemble, start = contents.layout, contents.layout.what_if, contents.ensemble, contents.what_if
    first, count = cells.trees.row, len(ensemble.trees)
    sheet.put(first - 2, 1, "Tree by tree", styles.SECTION)
    for column, header in enumerate(("Step", "Leaf", "Adds to the score", "Running sum"), 1):
        sheet.header(first - 1, column, header)
    steps = sheet.down(
        first,
        1,
        ["Start", *(own.sheet for own in layout.trees)],
        [styles.PLAIN] + [styles.LINK.but(vertical="")] * count,
    )
    sheet.links += [(cells.trees.cell(number + 1), own.sheet) for number, own in enumerate(layout.trees)]
    leaves = [
        _WORKINGS + fixed(WHAT_IF_ROW, column + own.width - 1) for column, own in zip(cells.first_columns, layout.trees)
    ]
    nodes = start.scores.nodes[0]
    sheet.formulas(first + 1, 2, leaves, contents.forest.ids[nodes], styles.CENTRED)

    chosen = cells.chosen_output.ref()
    divided = f"/{layout.constants.divisor.ref()}" if layout.constants.divisor else ""
    base = f"INDEX({layout.constants.base.ref()},{chosen})"
    if ensemble.offset:
        base += f"+{_WORKINGS}{fixed(WHAT_IF_ROW, cells.first_prepared + (layout.prepared.offset or 0))}"
    added = [base]
    for number, tree in enumerate(ensemble.trees):
        value = _WORKINGS + fixed(WHAT_IF_ROW, cells.score.values[number, 0])
        if ensemble.leaf_width > 1:
            every = Area(WHAT_IF_WORKINGS, WHAT_IF_ROW, cells.score.all_values[0], 1, len(cells.score.all_values))
            value = f"INDEX({every.ref()},1,({chosen}-1)*{count}+{number + 1})"
        elif ensemble.outputs > 1:
            value = f"IF({chosen}={tree.output + 1},{value},0)"
        added.append(value + divided)
    gains = contents.forest.values[nodes, 0] * (contents.forest.first_output == 0) / ensemble.divisor
    values = np.r_[ensemble.base[0] + contents.forest.offsets(start.raw)[0], gains]
    sheet.formulas(first, 3, added, values, _signed(contents.margin_style))
    sums = [f"C{first}", *(f"D{row - 1}+C{row}" for row in range(first + 1, first + count + 1))]
    running = sheet.formulas(first, 4, sums, values.cumsum(), contents.margin_style)
    series = Series(
        "Running sum", steps, Cells(running.area, values.cumsum().tolist()), line=2, marker=5 if count <= 30 else 0
    )
    y_axis = Axis(sentence_case(ensemble.margin_scale), number_format=styles.axis_format(contents.margin_style))
    return Chart("line", "The running sum, tree by tree", Axis("After each tree"), y_axis, [series], 19, 8)
