"""Records in an xlsx file."""

import io
import warnings
import zipfile
from itertools import islice
from typing import Any

import openpyxl

from tree2xl.errors import InputError, quoted
from tree2xl.records.rows import ROWS_TO_SNIFF, Row, Vocabulary, bounded, filled, names_found, table_from_rows
from tree2xl.records.table import Table
from tree2xl.xlsx import SavedBook, refuse_zip_bomb


def read_xlsx(content: bytes, name: str, vocabulary: Vocabulary) -> Table:
    try:
        refuse_zip_bomb(zipfile.ZipFile(io.BytesIO(content)), name)
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            sheet = _records_sheet(book, name, vocabulary)
            rows = bounded(enumerate(map(list, sheet.values), 1), name)
            _refuse_uncalculated(content, sheet.title, rows, name)
    except InputError:
        raise
    except Exception as error:  # openpyxl has no exception of its own for a damaged file
        raise InputError(f"{name} cannot be read as an .xlsx workbook ({error}). Save it as .xlsx or CSV.") from error
    source = name if len(book.worksheets) == 1 else f"{name}, sheet {quoted(sheet.title)}"
    used = [index for index, (_, cells) in enumerate(rows) if filled(cells)]
    return table_from_rows(rows[used[0] : used[-1] + 1] if used else [], source, vocabulary, ragged=True)


def _records_sheet(book: Any, name: str, vocabulary: Vocabulary) -> Any:
    """The one sheet whose header fits the model best."""
    fit = {}
    for sheet in book.worksheets:
        sheet.reset_dimensions()
        top = [list(row) for row in islice(sheet.values, ROWS_TO_SNIFF) if filled(row)]
        if top:
            fit[sheet.title] = max(names_found(row, vocabulary) for row in top)
    best = [title for title, found in fit.items() if found == max(fit.values())]
    if len(best) > 1 and not {"Data", "Score", "Settings"} <= fit.keys():
        raise InputError(f"{name} has several sheets that may hold the records: {', '.join(best)}. Keep only one.")
    return book["Data" if "Data" in best else best[0]] if best else book.worksheets[0]


def _refuse_uncalculated(content: bytes, title: str, rows: list[Row], name: str) -> None:
    """A formula that was saved without its value would pass for a missing value."""
    if any(None in cells for _, cells in rows):
        for row, cells in SavedBook(zipfile.ZipFile(io.BytesIO(content))).rows(title):
            for column, (value, formula) in cells.items():
                if formula and value is None:
                    raise InputError(
                        f"{name}, row {row}, column {column}: the formula has no saved value. "
                        "Open the file in Excel and save it again."
                    )
