"""Score: the leaf-sum sheet."""

from tree2xl.workbook import styles
from tree2xl.workbook.addresses import here, prefix
from tree2xl.workbook.contents import Contents
from tree2xl.workbook.grid import Sheet, width_for
from tree2xl.workbook.layout import SCORE, Layout
from tree2xl.workbook.prepared import RECORD
from tree2xl.workbook.results import ResultColumn, ResultColumns
from tree2xl.workbook.styles import Style
from tree2xl.workbook.tree_formulas import value_formula, value_results

PURPOSE = (
    "Live, a row for each row of Data. Read from right to left: each tree's value, their sum, the margin, "
    "then the prediction. Summary says what scale the margin is on."
)


def build(contents: Contents) -> Sheet:
    layout, rows, columns = contents.layout, contents.plan.rows, contents.layout.score
    sheet = Sheet(SCORE, PURPOSE, frozen="C2", gridlines=True)
    prepared = prefix(layout.calculation)
    sheet.header(1, 1, "Record", width=9, audited=True)
    sheet.fill(2, 1, rows, prepared + here(layout.first_prepared + RECORD), contents.numbers, styles.CENTRED)

    offset = prepared + here(layout.first_prepared + (layout.prepared.offset or 0))
    for result in columns.columns(
        layout.constants, contents.scores, contents.forest.offsets(contents.records.raw), offset
    ):
        style = result_style(contents, columns, result)
        sheet.header(1, result.column, result.header, audited=True)
        sheet.widen(result.column, 14)
        if result.column in columns.predictions:
            style = style.but(bold=True, fill=styles.PALE)
        sheet.fill(2, result.column, rows, f'IF({here(1)}="","",{result.formula})', result.values, style)
    if columns.label and contents.ensemble.classes:
        sheet.widen(columns.label, width_for(contents.ensemble.classes.labels))
    if contents.ensemble.lacking:
        sheet.widen(columns.predictions[0], 24)

    for (number, value), column in columns.values.items():
        sheet.header(1, column, columns.value_header(number, value), audited=True)
        values = value_results(contents.ensemble.trees[number], value, contents.places(number))
        sheet.fill(2, column, rows, _tree_value(layout, number, value), values, contents.margin_style)
    return sheet


def _tree_value(layout: Layout, number: int, value: int) -> str:
    cells = layout.trees[number]
    if not layout.is_compact:
        return prefix(cells.sheet) + here(cells.leaf_column + 1 + value)
    return f'IF({here(1)}="","",{value_formula(cells, value, SCORE, cells.records_sheet, cells.first_column)})'


def result_style(contents: Contents, columns: ResultColumns, result: ResultColumn) -> Style:
    if result.is_label:
        return styles.CENTRED
    return contents.margin_style if result.column >= columns.margins[0] else contents.output_style
