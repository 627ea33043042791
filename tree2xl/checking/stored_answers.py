"""Whether the library's answers that Check holds are still the model's, for the records as they were supplied."""

from collections.abc import Iterator

import numpy as np

from tree2xl.checking.report import Problem
from tree2xl.checking.witness import as_numbers
from tree2xl.evaluate import Forest
from tree2xl.records.expected import LOOSEST_ROUNDING
from tree2xl.workbook.addresses import letters
from tree2xl.workbook.layout import CHECK, Layout
from tree2xl.workbook.sheets.check import TOLERANCE, CheckColumns
from tree2xl.xlsx import SavedBook


def altered_answers(book: SavedBook, layout: Layout, forest: Forest) -> Iterator[Problem]:
    """Rewriting a native value, or widening its tolerance, would let Check say "ok" of anything."""
    columns, inputs = CheckColumns(layout), len(layout.ensemble.inputs)
    if not columns.compared:
        return
    wanted = [TOLERANCE, *columns.native, *range(columns.first_original, columns.first_original + inputs)]
    stored = np.full((layout.plan.records, len(wanted)), np.nan)
    for row, cells in book.rows(CHECK):
        if 2 <= row < len(stored) + 2:
            stored[row - 2] = as_numbers([[cells.get(column, (None,))[0] for column in wanted]])[0]
    tolerance, native, raw = np.split(stored, [1, 1 + len(columns.native)], axis=1)
    scores = forest.score(raw)
    is_margin = layout.plan.checked == "margins"
    ours, rounding = (scores.margins if is_margin else scores.outputs), forest.tolerances(scores)[not is_margin]
    widest = (rounding + LOOSEST_ROUNDING * np.abs(ours).max(initial=0)).sum(axis=1, keepdims=True) * 1.001
    faults = (
        ([TOLERANCE], ~(tolerance <= widest), "is wider than rounding could need"),
        (
            columns.native,
            ~(np.abs(native - ours) <= tolerance * 1.001),
            "is not the model's answer for the record as supplied",
        ),
    )
    for where, is_wrong, fault in faults:
        for record, place in np.argwhere(is_wrong)[:5].tolist():
            cell = f"{letters(where[place])}{record + 2}"
            yield Problem(f"{CHECK}!{cell} {fault}.", CHECK, cell, record + 1)
