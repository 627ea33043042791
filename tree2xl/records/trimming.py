"""Rows of a file that are no records: gaps, totals, and the header again."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from tree2xl.arrays import Flags, Floats
from tree2xl.errors import InputError, counted, quoted
from tree2xl.records.numbers import number_in
from tree2xl.records.table import Table

_TOTAL_WORDS = (
    r"(?:sub-?|grand |overall )?totals?|sum|summe|gesamt(?:summe|ergebnis)?|totaa?le?(?: g[eé]n[eé]ral)?|somme|suma"
    r"|average|avg|mean|all|итого|всего|合计|合計|总计|합계"
)
_IS_TOTAL = re.compile(rf"\W*(?:{_TOTAL_WORDS})\W*", re.IGNORECASE)
_HAS_TOTAL = re.compile(rf"(?:^|\s)(?:{_TOTAL_WORDS})\b", re.IGNORECASE)
_HINTS = ("tot", "sum", "som", "gesamt", "av", "mean", "all", "итого", "всего", "合", "总", "합")
_ROWS_TO_SUM = 5
"""With fewer, the last row can be the sum of the others by chance."""


def _rows_in_words(table: Table, rows: Flags) -> str:
    assert table.lines is not None
    return ", ".join(map(str, table.lines[rows][:8])) + (", ..." if rows.sum() > 8 else "")


def drop_repeated_headers(table: Table) -> None:
    """Joining files repeats the header."""
    if not table.has_header or len(table.columns) < 2 or any(cells.dtype != object for cells in table.columns):
        return
    repeated = np.ones(len(table), dtype=bool)
    for name, cells in zip(table.names, table.columns):
        repeated &= (cells == name) if name else pd.isna(cells)
        if not repeated.any():
            return
    table.notes.append(
        f"{table.source}: the header is repeated, and was skipped (row {_rows_in_words(table, repeated)})."
    )
    table.keep_rows(~repeated)


def settle_empty_rows(
    table: Table, columns: list[int], marks: list[int], choice: str | None, expected_count: int | None
) -> None:
    """A row of empty cells is either a gap or a record with every value missing."""
    blank = np.column_stack([pd.isna(cells) for cells in table.columns])
    empty = np.asarray(blank.all(axis=1))
    if empty.any() and table.read_as_text:
        # NA in a column of numbers is a value that someone wrote.
        empty = np.asarray(np.column_stack([pd.isna(table.as_written(c)) for c in range(blank.shape[1])]).all(axis=1))
    if not empty.any():
        return
    if choice:
        keep = choice == "keep"
    elif expected_count in (len(table), np.count_nonzero(~empty)):
        keep = expected_count == len(table)
    else:
        # A record would still have its id or target, and would hardly be the only one with a missing value.
        full = [column for column in np.flatnonzero(~blank[~empty].any(axis=0)).tolist() if column not in columns]
        has_id = any(column in marks or len(set(table.columns[column][~empty])) == (~empty).sum() for column in full)
        # Spreadsheets save rows of bare delimiters below a table where cells were once formatted.
        only_below = not empty[: np.count_nonzero(~empty)].any()
        others_have_blanks = (
            blank[~empty][:, columns].any(axis=1).mean() > 0.5 if only_below else blank[~empty][:, columns].any()
        )
        keep = bool(empty.all() or (others_have_blanks and not has_id))
    outcome = "scored with every value missing" if keep else "skipped"
    (table.notes if choice else table.assumptions).append(
        f"{table.source}: {counted(int(empty.sum()), 'empty row')} {outcome} (row {_rows_in_words(table, empty)}). "
        f"For the opposite, give --empty-rows {'skip' if keep else 'keep'}."
    )
    if not keep:
        table.keep_rows(~empty)


def _called_totals(table: Table, labels: Collection[str]) -> dict[int, str]:
    """By row, a cell that calls it a total."""
    found: dict[int, str] = {}
    for cells in table.columns:
        every = "\n".join(map(str, cells.tolist())).lower() if cells.dtype == object else ""
        if any(hint in every for hint in _HINTS):
            texts = [cell for cell in pd.unique(cells).tolist() if isinstance(cell, str) and len(cell) < 60]
            words = [text for text in texts if text not in labels and _HAS_TOTAL.search(text)]
            found |= {row: cells[row] for row in np.flatnonzero(pd.Series(cells).isin(words)).tolist()}
    return found


class _Sums:
    """The table's numbers, in those columns that hold numbers."""

    def __init__(self, table: Table, columns: list[int], decimal: str) -> None:
        self._columns = [self._numbers(table, column, decimal) for column in columns]

    @staticmethod
    def _numbers(table: Table, column: int, decimal: str) -> Floats:
        cells = table.columns[column]
        if decimal != "." and cells.dtype.kind == "f":
            cells = table.as_written(column)
        if cells.dtype != object:
            return cells.astype(float, copy=False)
        places, distinct = pd.factorize(cells)
        return np.array([*(number_in(cell, decimal) for cell in distinct.tolist()), None], dtype=float)[places]

    def compare(self, row: int, over: Flags) -> tuple[int, int, int]:
        """How many of a row's numbers there are; and how many are the sum, and how many the mean, of several others."""
        numbers = sums = means = 0
        for values in self._columns:
            if not np.isnan(total := values[row]):
                parts = values[over][~np.isnan(values[over])]
                numbers += 1
                if np.count_nonzero(parts) > 1:
                    sums += abs(parts.sum() - total) <= 1e-3 * abs(total) + 1e-12
                    means += bool(np.ptp(parts) > 0 and abs(parts.mean() - total) <= 5e-3 * abs(total))
        return numbers, sums, means


def drop_totals(table: Table, numeric: list[int], labels: Collection[str], decimal: str) -> None:
    """Skip a row that is called a total and adds up as one. Refuse a last row that is only one of the two."""
    if len(table) < 2:
        return
    called, sums = _called_totals(table, labels), _Sums(table, numeric, decimal)
    is_record, last = np.ones(len(table), dtype=bool), len(table) - 1
    is_record[list(called)] = False
    totals = np.zeros(len(table), dtype=bool)
    # A word that marks most rows is a value of its column.
    for row in sorted(called) if len(called) <= min(1000, len(table) / 2) else ():
        since_last = is_record.copy()
        since_last[row:] = since_last[: np.flatnonzero(totals).max(initial=-1) + 1] = False
        counts = [sums.compare(row, over) for over in (since_last, is_record)]
        is_exact = bool(_IS_TOTAL.fullmatch(called[row]))
        totals[row] = any(
            2 * (summed + averaged) > numbers or (is_exact and (summed or not numbers))
            for numbers, summed, averaged in counts
        )
    assert table.lines is not None
    where = f"{table.source}, row {table.lines[last]}"
    remedy = "Delete it or, if it is a record, move it up."
    if (
        last in called
        and not totals[last]
        and _IS_TOTAL.fullmatch(called[last])
        and list(called.values()).count(called[last]) == 1
    ):
        raise InputError(f"{where} is called {quoted(called[last])}, but is not the total of the others. {remedy}")
    if last not in called and last >= _ROWS_TO_SUM:
        is_record[last] = False
        numbers, summed, _ = sums.compare(last, is_record)
        if 2 * summed > numbers and (
            summed > 1 or last > 4 * _ROWS_TO_SUM or pd.isna([c[last] for c in table.columns]).any()
        ):
            raise InputError(f"{where} holds the sums of the rows above, so it seems to be a totals row. {remedy}")
    if totals.any():
        table.assumptions.append(f"{table.source}: totals were skipped (row {_rows_in_words(table, totals)}).")
        table.keep_rows(~totals)
