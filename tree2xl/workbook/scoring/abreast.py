"""A few records scored on one sheet, each in a row: its prepared inputs, every tree's walk, and the results."""

from tree2xl.expression.addresses import here
from tree2xl.workbook.places import Abreast, Places
from tree2xl.workbook.scored import Formats, Scored
from tree2xl.workbook.scoring import walks
from tree2xl.xlsx import styles
from tree2xl.xlsx.grid import Sheet


def add_scoring(sheet: Sheet, places: Places, own: Abreast, scored: Scored, formats: Formats) -> None:
    """All but the raw inputs."""
    ensemble, rows = places.ensemble, len(scored.raw)
    sheet.header(1, own.inputs.first, "In use")
    sheet.down(2, own.inputs.first, scored.numbers, styles.CENTRED)
    own.inputs.write(sheet, rows, lambda index: here(own.first_raw + index), scored.raw)
    for number, (tree, tables, first) in enumerate(zip(ensemble.trees, places.trees, own.first_columns)):
        reached = scored.places(number)
        for column, header, formula, values in walks.walk_columns(tree, tables, own.inputs, first, reached):
            sheet.header(1, column, f"{tables.sheet}: {header.lower()}")
            sheet.fill(2, column, rows, formula, values)
        for value in range(ensemble.leaf_width):
            column, formula = own.score.values[number, value], walks.value_formula(tables, value, sheet.name, first)
            sheet.header(1, column, own.score.value_header(number, value))
            sheet.fill(2, column, rows, formula, walks.value_results(tree, value, reached), formats.margin)
    for result in own.score.columns(scored, formats, own.inputs.offset):
        sheet.header(1, result.column, result.header)
        sheet.fill(2, result.column, rows, result.formula, result.values, result.style)
