"""Data: the records, and spare rows for more."""

import math

from tree2xl.arrays import Floats
from tree2xl.ir import Label, plain
from tree2xl.records.build import Records
from tree2xl.workbook.places import Places
from tree2xl.workbook_format.names import DATA
from tree2xl.xlsx import styles
from tree2xl.xlsx.grid import DropDown, Sheet, width_for
from tree2xl.xlsx.styles import Style

PURPOSE = (
    "Live inputs. Edit the yellow cells, or paste values into the spare rows. Blank means missing. "
    "Clear cells rather than cutting or deleting them."
)


def build(places: Places, records: Records, targets: Floats | None) -> Sheet:
    ensemble, shape, parameters = places.ensemble, places.shape, places.parameters
    sheet = Sheet(DATA, PURPOSE, frozen="A2", gridlines=True)

    def column(number: int, name: str, cells: list[Label | None], style: Style) -> None:
        sheet.header(1, number, name)
        sheet.widen(number, width_for(cells[:1000]))
        sheet.inputs(places.records(DATA, number), cells, style)

    for index, source in enumerate(ensemble.inputs):
        column(
            index + 1, source.name, records.cells(index, source), styles.LABEL_INPUT if source.labels else styles.INPUT
        )
        sheet.widen(index + 1, width_for(source.labels))
        if source.categories:
            sheet.drop_downs.append(DropDown(places.records(DATA, index + 1), parameters.inputs[index].labels))

    classes = ensemble.classes
    for place, target in enumerate(records.targets):
        cells, style = target.cells, styles.INPUT
        if classes and targets is not None and parameters.classes:
            cells = [None if math.isnan(code) else classes.labels[int(code)] for code in targets[:, 0].tolist()]
            style = styles.LABEL_INPUT if isinstance(classes.labels[0], str) else style
            sheet.drop_downs.append(DropDown(places.records(DATA, places.first_target), parameters.classes.labels))
        column(places.first_target + place, target.name, cells, style)
    if records.group:
        marks: list[Label | None] = [None if mark is None else plain(mark) for mark in records.group.cells]
        column(places.group_column, records.group.name, marks, styles.LABEL_INPUT)
    for place, extra in enumerate(records.kept):
        column(places.first_kept + place, extra.name, extra.cells, styles.PLAIN)

    taken = {name.casefold() for name in (*(source.name for source in ensemble.inputs), *shape.targets, *shape.kept)}
    title = next(
        (title for title in ("Record", "Record number") if title.casefold() not in taken), "Row of the records"
    )
    numbers: list[Label | None] = list(range(1, len(records) + 1))
    column(places.number_column, title, numbers, styles.CENTRED.but(ink=styles.GREY))
    return sheet
