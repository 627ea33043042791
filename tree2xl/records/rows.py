"""From a file's rows of cells to a table: where its header is, and what is not part of it."""

import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tree2xl import limits
from tree2xl.errors import InputError
from tree2xl.records.numbers import looks_numeric
from tree2xl.records.table import Table, positional_names, refuse_oversize

ROWS_TO_SNIFF = 50
Row = tuple[int, list[Any]]
"""A row's number in its file, and its cells."""


@dataclass(frozen=True)
class Vocabulary:
    """What the model leads us to expect in a table, which tells a header from a title or a record."""

    names: Collection[str] = ()
    labels: Collection[str] = ()


def tidy(text: str) -> str:
    """Text without the differences that nobody can see: kinds of space, and ways of composing an accent."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def fold(name: str) -> str:
    """A name without what people vary by accident. LightGBM turns spaces into underscores."""
    return tidy(name).casefold().replace(" ", "_")


def bounded(rows: Iterable[Row], name: str) -> list[Row]:
    kept, cells = [], 0
    for row in rows:
        kept.append(row)
        cells += len(row[1])
        if cells > limits.RECORD_CELLS or row[0] > 1 << 21:
            raise InputError(
                f"{name} is past the limit of {limits.RECORDS:,} records or {limits.RECORD_CELLS:,} cells. "
                "Use fewer records or columns."
            )
    return kept


def _is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def filled(cells: Iterable[Any]) -> int:
    return sum(not _is_blank(cell) for cell in cells)


def names_found(cells: Sequence[Any], vocabulary: Vocabulary) -> int:
    return len({fold(str(cell)) for cell in cells if cell is not None} & set(map(fold, vocabulary.names)))


def _find_start(rows: list[Row], vocabulary: Vocabulary) -> tuple[int, bool]:
    """Where the table starts, below any title, and whether that row is a header."""
    top = [cells for _, cells in rows[:ROWS_TO_SNIFF]]
    found = [names_found(cells, vocabulary) for cells in top]
    best = found.index(max(found))
    # Names that are bare numbers turn up in records by chance, so all of them must be there.
    numeric_names = all(map(looks_numeric, vocabulary.names))
    if found[best] and (not numeric_names or found[best] == len(set(vocabulary.names))):
        return best, True

    widest = max(map(filled, top))
    for start, cells in enumerate(top):
        words = [cell for cell in cells if not looks_numeric(cell) and cell.strip() not in vocabulary.labels]
        is_title = widest > 1 and filled(cells) <= max(1, widest // 3) and (words or not filled(cells))
        if not is_title:
            texts = [str(cell).strip() for cell in cells if not _is_blank(cell)]
            is_numbering = len(cells) > 1 and texts == [str(number) for number in range(len(texts))]
            below = top[start + 1 :]
            has_word_above_numbers = any(
                cell in words and all(looks_numeric(row[column]) for row in below if column < len(row))
                for column, cell in enumerate(cells)
            )
            return start, is_numbering or has_word_above_numbers or len(words) == len(texts) > 0
    return 0, True


def table_from_rows(rows: list[Row], source: str, vocabulary: Vocabulary, ragged: bool) -> Table:
    if not rows:
        raise InputError(f"{source} holds no rows.")
    start, has_header = _find_start(rows, vocabulary)
    first_line, first = rows[start]
    width = max(len(cells) for _, cells in rows[start:]) if ragged else len(first)
    body = rows[start + has_header :]
    refuse_oversize(len(body), width, source)
    grid = np.full((len(body), width), None, dtype=object)
    # Some programs end the header, but not the records, with a delimiter.
    least = max((column + 1 for column, cell in enumerate(first) if not _is_blank(cell)), default=0)
    for index, (line, cells) in enumerate(body):
        too_short = len(cells) < (least if has_header else width) and filled(cells)
        if not ragged and (too_short or filled(cells[width:])):
            raise InputError(
                f"{source}, row {line} has {len(cells)} values, but row {first_line} has {width}. Put quotation marks "
                "around values that hold the delimiter, and remove any notes or totals below the table."
            )
        grid[index, : len(cells)] = [None if _is_blank(cell) else cell for cell in cells[:width]]

    lines = [line for line, _ in body]
    if not has_header:
        table = Table(source, positional_names(width), list(grid.T), has_header=False, lines=lines)
    else:
        names = ["" if cell is None else str(cell).strip() for cell in first] + [""] * (width - len(first))
        kept = [column for column in range(width) if names[column] or filled(grid[:, column])]
        table = Table(source, [names[column] for column in kept], [grid[:, column] for column in kept], lines=lines)
    if any(filled(cells) for _, cells in rows[:start]):
        table.notes.append(f"{source}: the table starts at row {first_line}; what is above it was read as a title.")
    return table
