"""A saved formula as text: moved to another cell, and without what differs from one program's saving to another's."""

import re

from tree2xl.expression.addresses import LAST_COLUMN, LAST_ROW, column_number, letters, prefix
from tree2xl.expression.rendering import number_text

_TEXT = r'"(?:[^"]|"")*"'
_QUOTED_NAME = r"'((?:[^']|'')*)'"
_CELL = re.compile(rf"{_TEXT}|{_QUOTED_NAME}|(?<![\w.])(\$?)([A-Z]{{1,3}})(\$?)(\d+)(?![\w.(!])")
_SPELLED = re.compile(
    rf"({_TEXT})|{_QUOTED_NAME}!|(?<![\w$.])(\d+\.?\d*(?:E[-+]?\d+)?)(?![\w.!])|\b(TRUE|FALSE)\(\)|\s+", re.IGNORECASE
)


def moved(text: str, down: int, right: int = 0) -> str:
    """As it would be if filled down and across."""

    def shift(found: re.Match[str]) -> str:
        _, keeps_column, name, keeps_row, digits = found.groups()
        if name is None:
            return found[0]
        column = column_number(name) + (0 if keeps_column else right)
        row = int(digits) + (0 if keeps_row else down)
        is_there = 0 < column <= LAST_COLUMN and 0 < row <= LAST_ROW
        return f"{keeps_column}{letters(column)}{keeps_row}{row}" if is_there else "#REF!"

    return _CELL.sub(shift, text) if down or right else text


def without_first_columns(text: str, sheet: str, count: int) -> str:
    """As it would be if these columns of a sheet were deleted. Any reference there but to whole columns is lost."""

    def shift(found: re.Match[str]) -> str:
        if found[0].startswith('"'):
            return found[0]
        first, last = (column_number(name or "A") - count for name in found.groups())
        return f"{prefix(sheet)}${letters(first)}:${letters(last)}" if min(first, last) > 0 else "#REF!"

    name = re.escape(sheet)
    return re.sub(
        rf"{_TEXT}|(?:'{name}'|(?<![\w.]){name})!(?:\$([A-Z]{{1,3}}):\$([A-Z]{{1,3}})(?![\w$]))?", shift, text
    )


def around_own_row(text: str, row: int) -> list[str] | None:
    """Pieces that any row's number joins into that row's formula. None if it also reads rows above or below."""
    pieces, start = [], 0
    for found in _CELL.finditer(text):
        _, _, name, keeps_row, digits = found.groups()
        if name and not keeps_row:
            if int(digits) != row:
                return None
            pieces.append(text[start : found.start(5)])
            start = found.end()
    return [*pieces, text[start:]]


def as_we_spell(text: str) -> str:
    """With the spaces, quotation marks and spelling of numbers that `render` gives."""

    def respelled(found: re.Match[str]) -> str:
        literal, sheet, number, truth = found.groups()
        if sheet is not None:
            return prefix(sheet.replace("''", "'"))
        if number:
            return number_text(float(number))
        if truth:
            return truth.upper()
        return literal or ""  # Spaces outside a text are dropped.

    return _SPELLED.sub(respelled, text)
