"""Whether the values saved beside the formulas, which previews and Protected View show, are the formulas' own."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from tree2xl.arrays import Ints
from tree2xl.checking.report import Problem
from tree2xl.checking.witness import Witness
from tree2xl.workbook.addresses import letters
from tree2xl.workbook.book import first_record_columns
from tree2xl.workbook.contents import Contents
from tree2xl.workbook.grid import Lookup
from tree2xl.workbook.layout import FIT, SCORE, SHAP_WORKINGS, SUMMARY, WHAT_IF, WHAT_IF_WORKINGS
from tree2xl.workbook.sheets import score
from tree2xl.xlsx import CellError, Value, open_book

_WHAT_IF_SHEETS = (WHAT_IF, WHAT_IF_WORKINGS, SHAP_WORKINGS)
_ROUNDING = 1e-9


def stale_values(
    path: Path, witness: Witness, sheets: Sequence[str] | None, places: Ints, totals: bool
) -> Iterator[Problem]:
    """The first wrong cached value on each sheet. `places` are the records' rows to look at; `totals`, whether to
    look at formulas over all records too."""
    layout, rows = witness.layout, set((places + 2).tolist())
    first_columns = first_record_columns(layout)
    size = max(
        1e-300,
        *map(abs, layout.ensemble.base),
        *(abs(value) for leaf in layout.ensemble.trees[0].leaves for value in leaf.values),
    )
    with open_book(path) as book:
        ours = dict.fromkeys([SUMMARY, *_WHAT_IF_SHEETS, *first_columns, *(cells.sheet for cells in layout.trees)])
        # Even Fit's columns for each record draw on totals.
        for sheet in sheets or [name for name in ours if name in book.parts and (totals or name != FIT)]:
            for row, cells in book.rows(sheet):
                first = first_columns.get(sheet, np.inf)
                saved = {
                    column: value
                    for column, (value, formula) in cells.items()
                    if formula
                    and value is not None
                    and (row in rows if column >= first else totals or sheet in _WHAT_IF_SHEETS)
                }
                if not saved:
                    continue
                (live,) = witness.engine.read(sheet, row, min(saved), 1, max(saved) - min(saved) + 1)
                now = dict(enumerate(live, min(saved)))
                # Sentences on What-if hold numbers, which each spreadsheet and language spells in its own way.
                stale = [
                    c
                    for c, value in saved.items()
                    if not is_same(value, now[c], size, any_text=sheet in _WHAT_IF_SHEETS)
                ]
                if stale:
                    yield _stale(sheet, row, stale[0], saved[stale[0]], now[stale[0]])
                    break


def stale_scores(path: Path, contents: Contents, places: Ints, skipped: Ints) -> Iterator[Problem]:
    """For the rows that no engine recalculated, hold Score's cached values to those that a new workbook would have.

    `contents` has the records at `places`; `skipped` are places to pass over.
    """
    columns = {run.column: run.values for run in score.build(contents).runs if run.formula and run.column > 1}
    records = {place + 2: record for record, place in enumerate(places.tolist())}
    for place in skipped.tolist():
        records.pop(place + 2, None)
    with open_book(path) as book:
        for row, cells in book.rows(SCORE):
            for column, values in columns.items() if row in records else ():
                saved, record = cells.get(column, (None,))[0], records[row]
                wanted = values.table[values.places[record]] if isinstance(values, Lookup) else values[record]
                if saved is not None and not is_same(saved, wanted, contents.margin_size):
                    yield _stale(SCORE, row, column, saved, wanted)
                    return


def _stale(sheet: str, row: int, column: int, saved: Value, live: Value) -> Problem:
    cell = f"{letters(column)}{row}"
    return Problem(f"{sheet}!{cell} shows {saved} until it is recalculated, but its formula gives {live}.", sheet, cell)


def is_same(saved: Value, live: Value, size: float, any_text: bool = False) -> bool:
    if isinstance(saved, int | float) and isinstance(live, int | float):
        return abs(saved - live) <= _ROUNDING * max(abs(saved), abs(live), size)
    if isinstance(saved, CellError):
        return isinstance(live, CellError)
    return saved == ("" if live is None else live) or (any_text and isinstance(saved, str) and isinstance(live, str))
