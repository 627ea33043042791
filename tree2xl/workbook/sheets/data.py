"""Data: the records, and spare rows for more."""

import math

from tree2xl.ir import Label, plain
from tree2xl.workbook import styles
from tree2xl.workbook.contents import Contents
from tree2xl.workbook.grid import DropDown, Run, Sheet, width_for
from tree2xl.workbook.layout import DATA
from tree2xl.workbook.styles import Style

PURPOSE = (
    "Live inputs. Edit the yellow cells, or paste values into the spare rows. Blank means missing. "
    "Clear cells rather than cutting or deleting them."
)


def build(contents: Contents) -> Sheet:
    layout, plan, records = contents.layout, contents.plan, contents.records
    sheet = Sheet(DATA, PURPOSE, frozen="A2", gridlines=True)

    def column(number: int, name: str, cells: list[Label | None], style: Style, audited: bool = False) -> None:
        sheet.header(1, number, name, audited=audited)
        sheet.widen(number, width_for(cells[:1000]))
        sheet.runs.append(Run(2, number, plan.rows, cells, style, None, audited=False))

    for index, source in enumerate(contents.ensemble.inputs):
        column(
            index + 1,
            source.name,
            records.cells(index, source),
            styles.LABEL_INPUT if source.labels else styles.INPUT,
            True,
        )
        sheet.widen(index + 1, width_for(source.labels))
        if source.categories:
            sheet.drop_downs.append(DropDown(layout.records(DATA, index + 1), layout.constants.inputs[index].labels))

    classes = contents.ensemble.classes
    for place, name in enumerate(plan.targets):
        cells, style = records.targets[place].cells if records.targets else [], styles.INPUT
        if classes and plan.uses_target and layout.constants.classes:
            cells = [
                None if math.isnan(code) else classes.labels[int(code)] for code in contents.targets[:, 0].tolist()
            ]
            style = styles.LABEL_INPUT if isinstance(classes.labels[0], str) else style
            sheet.drop_downs.append(
                DropDown(layout.records(DATA, layout.first_target), layout.constants.classes.labels)
            )
        column(layout.first_target + place, name, cells, style)
    if plan.group:
        marks = records.group.cells if records.group else []
        column(
            layout.group_column,
            plan.group,
            [None if mark is None else plain(mark) for mark in marks],
            styles.LABEL_INPUT,
        )
    for place, extra in enumerate(records.kept):
        column(layout.first_kept + place, plan.kept[place], extra.cells, styles.PLAIN)

    taken = {
        name.casefold() for name in (*(source.name for source in contents.ensemble.inputs), *plan.targets, *plan.kept)
    }
    title = next(
        (title for title in ("Record", "Record number") if title.casefold() not in taken), "Row of the records"
    )
    sheet.header(1, layout.number_column, title)
    sheet.down(2, layout.number_column, contents.numbers, styles.CENTRED.but(ink=styles.GREY))
    return sheet
