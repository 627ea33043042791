"""Tables in files, recognised by content: delimited text, xlsx, Parquet and libsvm."""

import csv
import io
import re
import unicodedata
import warnings
import zipfile
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import openpyxl

from tree2xl import limits
from tree2xl.errors import InputError, quoted
from tree2xl.files import decode, read_bytes
from tree2xl.records.numbers import looks_numeric
from tree2xl.records.table import Table, positional_names, refuse_oversize, table_from_frame
from tree2xl.xlsx import SavedBook, refuse_zip_bomb

_LIBSVM_LINE = re.compile(r"[-+.\deE]+(?::\S+)?(?:\s+qid:\d+)?(?:\s+\d+:[-+.\w]+)+\s*(?:#.*)?")
_EXCEL_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\r?\n')
_ROWS_TO_SNIFF = 50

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


def read_table(path: Path, vocabulary: Vocabulary, encoding: str | None = None) -> Table:
    content = read_bytes(path)
    if content.startswith(b"PAR1"):
        return _read_parquet(content, path.name)
    if content.startswith(b"PK\x03\x04"):
        return _read_xlsx(content, path.name, vocabulary)
    if content.startswith((b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise InputError(f"{path.name} is an old .xls, protected or compressed file. Save it as .xlsx or CSV.")
    text = decode(content, path.name, encoding)
    if any(_LIBSVM_LINE.fullmatch(line.strip()) for line in islice(io.StringIO(text, newline=None), 5)):
        return _read_libsvm(text, path.name)
    table = _read_delimited(text, path.name, vocabulary)
    table.guessed_encoding = not encoding and not text.isascii() and text.encode(errors="ignore") not in content
    return table


def _read_parquet(content: bytes, name: str) -> Table:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        raise InputError(f"{name} is a Parquet file. Reading it needs: pip install pyarrow") from error
    try:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(content))
        refuse_oversize(file.metadata.num_rows, file.metadata.num_columns, name)
        return table_from_frame(file.read().to_pandas(), name)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{name} is a damaged Parquet file: {error}") from error


def _read_xlsx(content: bytes, name: str, vocabulary: Vocabulary) -> Table:
    try:
        refuse_zip_bomb(zipfile.ZipFile(io.BytesIO(content)), name)
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            sheet = _records_sheet(book, name, vocabulary)
            rows = _bounded(enumerate(map(list, sheet.values), 1), name)
            _refuse_uncalculated(content, sheet.title, rows, name)
    except InputError:
        raise
    except Exception as error:  # openpyxl has no exception of its own for a damaged file
        raise InputError(f"{name} cannot be read as an .xlsx workbook ({error}). Save it as .xlsx or CSV.") from error
    source = name if len(book.worksheets) == 1 else f"{name}, sheet {quoted(sheet.title)}"
    used = [index for index, (_, cells) in enumerate(rows) if _filled(cells)]
    return _table_from_rows(rows[used[0] : used[-1] + 1] if used else [], source, vocabulary, ragged=True)


def _records_sheet(book: Any, name: str, vocabulary: Vocabulary) -> Any:
    """The one sheet whose header fits the model best."""
    fit = {}
    for sheet in book.worksheets:
        sheet.reset_dimensions()
        top = [list(row) for row in islice(sheet.values, _ROWS_TO_SNIFF) if _filled(row)]
        if top:
            fit[sheet.title] = max(_names_found(row, vocabulary) for row in top)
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


def _read_libsvm(text: str, name: str) -> Table:
    labels, lines, entries = [], [], []
    for line, content in enumerate(text.splitlines(), 1):
        if not (fields := content.partition("#")[0].split()):
            continue
        try:
            labels.append(float(fields[0].partition(":")[0]))
            pairs = [field.split(":") for field in fields[1:] if not field.startswith("qid:")]
            entries.append({int(index): float(value) for index, value in pairs})
            if min(entries[-1], default=0) < 0:
                raise ValueError
        except ValueError as error:
            raise InputError(f"{name}, row {line}: expected a label, then index:value pairs.") from error
        lines.append(line)
    width = 1 + max(max(row, default=0) for row in entries)
    refuse_oversize(len(entries), width, name)
    dense = np.full((len(entries), width), np.nan)
    for values, row in zip(dense, entries):
        values[list(row)] = list(row.values())
    names = [f"f{index}" for index in range(width)]
    return Table(name, names, list(dense.T), has_header=False, lines=lines, sparse=True, sparse_labels=np.array(labels))


def _read_delimited(text: str, name: str, vocabulary: Vocabulary) -> Table:
    if stated := _EXCEL_SEPARATOR_LINE.match(text):
        delimiter, text = stated[1], "\n" + text[stated.end() :]
    else:
        delimiter = max("\t;,| ", key=lambda candidate: _fit_of(text[: 1 << 20], candidate, vocabulary))
    # Spaces after a delimiter are stray, unless they may be part of a label.
    has_spaced_labels = any(label.startswith(" ") for label in vocabulary.labels)
    reader = _csv_reader(text, delimiter, strict=True, skipinitialspace=delimiter == " " or not has_spaced_labels)
    try:
        rows = _bounded(((reader.line_num, cells) for cells in reader), name)
    except csv.Error as error:
        raise InputError(f"{name}, row {reader.line_num}: {error}. Check its quotation marks.") from error
    # A line of only spaces is empty, but a lone "" is how a record with one missing value is written.
    rows = [(line, cells) for line, cells in rows if cells and (len(cells) > 1 or not cells[0].isspace())]
    table = _table_from_rows(rows, name, vocabulary, ragged=False)
    table.delimiter = delimiter
    return table


def _csv_reader(text: str, delimiter: str, **dialect: Any) -> Any:
    if delimiter == " ":
        text = re.sub(r"(?m) +(?=\r?$)", "", text)
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, **dialect)


def _fit_of(text: str, delimiter: str, vocabulary: Vocabulary) -> tuple[int, bool, float]:
    """Rank a delimiter: by the names that it brings out, then by how evenly it cuts the rows."""
    try:
        rows = [row for row in islice(_csv_reader(text, delimiter, skipinitialspace=True), _ROWS_TO_SNIFF) if row]
    except csv.Error:
        rows = []
    if not rows:
        return 0, False, 0
    width, count = Counter(map(len, rows)).most_common(1)[0]
    cuts = width > 1 and (delimiter != " " or all(map(looks_numeric, rows[-1])))
    return max(_names_found(row, vocabulary) for row in rows), cuts, round(count / len(rows) * 2) if cuts else 0


def _bounded(rows: Iterable[Row], name: str) -> list[Row]:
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


def _filled(cells: Iterable[Any]) -> int:
    return sum(not _is_blank(cell) for cell in cells)


def _names_found(cells: Sequence[Any], vocabulary: Vocabulary) -> int:
    return len({fold(str(cell)) for cell in cells if cell is not None} & set(map(fold, vocabulary.names)))


def _find_start(rows: list[Row], vocabulary: Vocabulary) -> tuple[int, bool]:
    """Where the table starts, below any title, and whether that row is a header."""
    top = [cells for _, cells in rows[:_ROWS_TO_SNIFF]]
    found = [_names_found(cells, vocabulary) for cells in top]
    best = found.index(max(found))
    # Names that are bare numbers turn up in records by chance, so all of them must be there.
    numeric_names = all(map(looks_numeric, vocabulary.names))
    if found[best] and (not numeric_names or found[best] == len(set(vocabulary.names))):
        return best, True

    widest = max(map(_filled, top))
    for start, cells in enumerate(top):
        words = [cell for cell in cells if not looks_numeric(cell) and cell.strip() not in vocabulary.labels]
        is_title = widest > 1 and _filled(cells) <= max(1, widest // 3) and (words or not _filled(cells))
        if not is_title:
            texts = [str(cell).strip() for cell in cells if not _is_blank(cell)]
            is_numbering = len(texts) > 1 and texts == [str(number) for number in range(len(texts))]
            below = top[start + 1 :]
            has_word_above_numbers = any(
                cell in words and all(looks_numeric(row[column]) for row in below if column < len(row))
                for column, cell in enumerate(cells)
            )
            return start, is_numbering or has_word_above_numbers or len(words) == len(texts) > 0
    return 0, True


def _table_from_rows(rows: list[Row], source: str, vocabulary: Vocabulary, ragged: bool) -> Table:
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
        too_short = len(cells) < (least if has_header else width) and _filled(cells)
        if not ragged and (too_short or _filled(cells[width:])):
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
        kept = [column for column in range(width) if names[column] or _filled(grid[:, column])]
        table = Table(source, [names[column] for column in kept], [grid[:, column] for column in kept], lines=lines)
    if any(_filled(cells) for _, cells in rows[:start]):
        table.notes.append(f"{source}: the table starts at row {first_line}; what is above it was read as a title.")
    return table
