"""Where a review finds each record's numbers in the workbook, and the sheet of its workings."""

from tree2xl.explain.review.ledger import FIRST_RECORD_COLUMN, Addresses, Ledger
from tree2xl.expression.addresses import here
from tree2xl.expression.functions import IF
from tree2xl.expression.nodes import Expr, Literal
from tree2xl.expression.operators import UNKNOWN
from tree2xl.expression.paired import Paired
from tree2xl.expression.policy import CUTOFF
from tree2xl.records.build import Records
from tree2xl.workbook import budgets
from tree2xl.workbook.places import Places
from tree2xl.workbook_format.names import REVIEW_WORKINGS, SCORE
from tree2xl.xlsx.grid import Sheet, as_saved, width_for

PURPOSE = "Live workings of the measures: single figures on the left, and to their right a row for each row of Data."


def addresses(places: Places, records: Records) -> Addresses:
    group: Expr = Literal(1)
    if groups := places.parameters.groups:
        group = groups.code_of(places.on_data(places.group_column), len(places.shape.groups)) + 1

    def slice_value(name: str) -> Expr:
        cell, labels = places.on_data(places.kept_column(name)), places.slice_labels.get(name)
        return IF(cell.eq(""), "", labels.code_of(cell, UNKNOWN)) if labels else cell

    return Addresses(
        REVIEW_WORKINGS,
        places.shape.rows,
        record=places.inputs.record,
        output=lambda output: here(places.score.column_of(output), SCORE),
        decision=lambda decision: places.score.formula_of(decision, SCORE),
        actual=lambda target: here(places.first_actual + target, places.layout.calculation),
        input=places.inputs.clean,
        weight=places.on_data(places.kept_column(records.weight)) if records.weight else Literal(1),
        group=group,
        slice=slice_value,
        cutoff=places.settings[CUTOFF].ref if places.settings else Literal(""),
        costs=(places.costs.cell(0).ref, places.costs.cell(1).ref),
    )


def is_affordable(ledger: Ledger) -> bool:
    rows = ledger.at.rows
    return rows <= budgets.LIVE_REVIEW_ROWS and rows * len(ledger.columns) <= budgets.LIVE_REVIEW_CELLS


def build_workings(ledger: Ledger) -> Sheet:
    sheet = Sheet(REVIEW_WORKINGS, PURPOSE, frozen="A2", gridlines=True)
    titles, figures = [title for title, _ in ledger.figures], [figure for _, figure in ledger.figures]
    sheet.header(1, 1, "Figure", width_for(titles, 20, 60))
    sheet.header(1, 2, "Value")
    sheet.down(2, 1, titles)
    formulas = [each.formula if isinstance(each, Paired) else None for each in figures]
    sheet.formulas(2, 2, formulas, as_saved(list(map(float, figures))))
    for column, (title, values) in enumerate(ledger.columns, FIRST_RECORD_COLUMN):
        sheet.header(1, column, title)
        sheet.fill(2, column, ledger.at.rows, values.formula, as_saved(values.value))
    return sheet
