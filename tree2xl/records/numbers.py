"""Numbers as people write them."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal

import numpy as np

from tree2xl import limits
from tree2xl.arrays import Floats
from tree2xl.errors import InputError, quoted
from tree2xl.records.table import Table

MISSING_WORDS = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"})
_TRUTH = {"true": 1.0, "false": 0.0}
_GROUPING = " \u00a0\u202f'’"


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    # Groups of two are the Indian style: 12,34,567.
    grouped = rf"[1-9]\d{{0,2}}(?P<mark>[{thousands}{_GROUPING}])(?:\d{{2,3}}(?P=mark))*\d{{3}}"
    return re.compile(rf"[-+]?(?:(?:{grouped}|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?", re.ASCII)


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TO_PLAIN = {".": str.maketrans("", "", "," + _GROUPING), ",": str.maketrans(",", ".", "." + _GROUPING)}


def parse_number(text: str, decimal: str) -> float | None:
    """The number that `text` spells with this decimal mark, NaN if it says "missing", or None."""
    text = text.strip().replace("−", "-")
    if _NUMBER[decimal].fullmatch(text):
        return float(text.translate(_TO_PLAIN[decimal]))
    word = text.lower()
    return math.nan if word in MISSING_WORDS else _TRUTH.get(word)


def looks_numeric(cell: object) -> bool:
    return not isinstance(cell, str) or any(parse_number(cell, mark) is not None for mark in ".,")


def decimal_mark(table: Table, columns: Iterable[int]) -> str:
    """The decimal mark that these columns use, judged from the cells that can be read in only one way."""
    if table.decimal:
        return table.decimal
    doubtful: tuple[int, int] | None = None
    for column in columns:
        cells = table.columns[column]
        for row, cell in enumerate(cells if cells.dtype == object else ()):
            if isinstance(cell, str) and ("." in cell or "," in cell):
                marks = [mark for mark in ".," if parse_number(cell, mark) is not None]
                if len(marks) == 1:
                    return marks[0]
                # Outside semicolon files, 1.234 is what every program writes for a fraction.
                if marks and not doubtful and ("," in cell or table.delimiter == ";"):
                    doubtful = (row, column)
    if doubtful:
        row, column = doubtful
        raise InputError(
            f"{table.place(row, column)}: {quoted(table.columns[column][row])} may hold a decimal mark or a thousands "
            "separator, and no other value tells. Give --decimal . or --decimal ,"
        )
    return "."


def numbers_of(table: Table, column: int, decimal: str, hint: str = "") -> Floats:
    """A column as floats, with NaN for missing. Anything that is not a number is an error."""
    cells = table.columns[column]
    if cells.dtype != object:
        values = cells.astype(float)
    else:
        values = np.empty(len(cells))
        parsed: dict[str, float | None] = {}
        for row, cell in enumerate(cells):
            if isinstance(cell, str):
                value = parsed[cell] if cell in parsed else parsed.setdefault(cell, parse_number(cell, decimal))
            elif isinstance(cell, int | float | Decimal | np.number | np.bool_):
                value = float(cell)
            else:
                value = math.nan if cell is None else None
            if value is None:
                if isinstance(cell, str) and looks_numeric(cell):
                    hint = f"The other values use {decimal!r} as their decimal mark."
                hint = hint or "Write a plain number, or leave the cell empty for a missing value."
                raise InputError(f"{table.place(row, column)}: {quoted(cell)} is not a number. {hint}")
            values[row] = value
    for row in np.flatnonzero(np.abs(values) > limits.MAGNITUDE)[:1].tolist():
        raise InputError(
            f"{table.place(row, column)}: {quoted(cells[row])} is infinite or too large for a model. "
            "Replace it, or leave the cell empty for a missing value."
        )
    return values
