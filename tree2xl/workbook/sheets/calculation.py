"""Inputs, or in the compact layout Workings: the prepared inputs, and whatever else the layout calculates there."""

import math

from tree2xl.expression.addresses import across, here
from tree2xl.expression.functions import COUNTA, IF, IFERROR, ISNUMBER, MATCH, ROW
from tree2xl.expression.nodes import Cell, Expr
from tree2xl.workbook.places import Places
from tree2xl.workbook.scored import Scored
from tree2xl.workbook_format.names import DATA
from tree2xl.xlsx import styles
from tree2xl.xlsx.grid import Sheet

PURPOSE = (
    "Live workings, a row for each row of Data. Each input is cleaned once, and labels become codes (see Model). "
    "#VALUE! means text in a number; #N/A, a value that the model refuses."
)


def build(places: Places, scored: Scored) -> Sheet:
    rows, first = places.shape.rows, places.inputs.first
    sheet = Sheet(places.layout.calculation, PURPOSE, frozen="A2", gridlines=True)
    # The record number counts too, so that a record with every value missing is still scored.
    in_use = IF(COUNTA(across(1, places.number_column, DATA)).eq(0), "", ROW() - 1)
    sheet.header(1, first, "In use")
    sheet.fill(2, first, rows, in_use, scored.numbers, styles.CENTRED)
    places.inputs.write(sheet, rows, lambda index: here(index + 1, DATA), scored.raw)
    if scored.targets is not None:
        for place, (name, targets) in enumerate(zip(places.shape.targets, scored.targets.T.tolist())):
            values = ["" if math.isnan(value) else value for value in targets]
            sheet.header(1, places.first_actual + place, f"{name}: class code" if places.ensemble.classes else name)
            formula = _actual(places, here(places.first_target + place, DATA))
            sheet.fill(2, places.first_actual + place, rows, formula, values)
    places.layout.add_to_calculation(sheet, places, scored)
    return sheet


def _actual(places: Places, cell: Cell) -> Expr:
    classes, labels = places.ensemble.classes, places.parameters.classes
    if not classes or not labels:
        return IF(ISNUMBER(cell), cell, "")
    if labels.keys:
        return labels.code_of(cell, otherwise="")
    code = cell + 0 if isinstance(classes.labels[0], bool) else MATCH(cell + 0, labels.labels.ref, 0) - 1
    return IFERROR(IF(cell.eq(""), "", code), "")
