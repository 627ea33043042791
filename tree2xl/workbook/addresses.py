"""Cell references. Rows and columns count from 1."""

from functools import cache
from typing import NamedTuple

from tree2xl import limits

ROW = "\0"
"""Stands for the cell's own row number in a formula that is filled down."""
LAST_ROW, LAST_COLUMN = 1_048_576, 16_384


@cache
def letters(column: int) -> str:
    limits.at_most(column, LAST_COLUMN, "Columns on one sheet", "Use fewer trees, classes or features.")
    rest, last = divmod(column - 1, 26)
    return (letters(rest) if rest else "") + chr(ord("A") + last)


@cache
def prefix(sheet: str, seen_from: str = "") -> str:
    """What a formula on `seen_from` puts before a reference to `sheet`."""
    if sheet == seen_from:
        return ""
    return f"{sheet}!" if sheet.isalpha() else f"'{sheet}'!"


def here(column: int) -> str:
    """This column, in the formula's own row."""
    return letters(column) + ROW


def across(first: int, last: int) -> str:
    return f"{here(first)}:{here(last)}"


def fixed(row: int, column: int) -> str:
    return f"${letters(column)}${row}"


class Area(NamedTuple):
    """A fixed block of cells."""

    sheet: str
    row: int
    column: int
    height: int = 1
    width: int = 1

    def ref(self, seen_from: str = "") -> str:
        first, last = fixed(self.row, self.column), fixed(self.row + self.height - 1, self.column + self.width - 1)
        return prefix(self.sheet, seen_from) + (first if first == last else f"{first}:{last}")

    def cell(self, down: int = 0, right: int = 0) -> "Area":
        return Area(self.sheet, self.row + down, self.column + right)

    def column_at(self, right: int) -> "Area":
        return Area(self.sheet, self.row, self.column + right, self.height)

    @property
    def local(self) -> str:
        """Without the sheet or dollar signs."""
        return self.ref(self.sheet).replace("$", "")
