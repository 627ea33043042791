"""CSV and its relatives, whatever their delimiter."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from typing import Any

from tree2xl.errors import InputError
from tree2xl.records.numbers import looks_numeric
from tree2xl.records.rows import ROWS_TO_SNIFF, Vocabulary, bounded, names_found, table_from_rows
from tree2xl.records.table import Table

_EXCEL_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\r?\n')


def read_delimited(text: str, name: str, vocabulary: Vocabulary) -> Table:
    if stated := _EXCEL_SEPARATOR_LINE.match(text):
        delimiter, text = stated[1], "\n" + text[stated.end() :]
    else:
        delimiter = max("\t;,| ", key=lambda candidate: _fit_of(text[: 1 << 20], candidate, vocabulary))
    # Spaces after a delimiter are stray, unless they may be part of a label.
    has_spaced_labels = any(label.startswith(" ") for label in vocabulary.labels)
    reader = _csv_reader(text, delimiter, strict=True, skipinitialspace=delimiter == " " or not has_spaced_labels)
    try:
        rows = bounded(((reader.line_num, cells) for cells in reader), name)
    except csv.Error as error:
        raise InputError(f"{name}, row {reader.line_num}: {error}. Check its quotation marks.") from error
    # A line of only spaces is empty, but a lone "" is how a record with one missing value is written.
    rows = [(line, cells) for line, cells in rows if cells and (len(cells) > 1 or not cells[0].isspace())]
    table = table_from_rows(rows, name, vocabulary, ragged=False)
    table.delimiter = delimiter
    return table


def _csv_reader(text: str, delimiter: str, **dialect: Any) -> Any:
    if delimiter == " ":
        text = re.sub(r"(?m) +(?=\r?$)", "", text)
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, **dialect)


def _fit_of(text: str, delimiter: str, vocabulary: Vocabulary) -> tuple[int, bool, float]:
    """Rank a delimiter: by the names that it brings out, then by how evenly it cuts the rows."""
    try:
        rows = [row for row in islice(_csv_reader(text, delimiter, skipinitialspace=True), ROWS_TO_SNIFF) if row]
    except csv.Error:
        rows = []
    if not rows:
        return 0, False, 0
    width, count = Counter(map(len, rows)).most_common(1)[0]
    cuts = width > 1 and (delimiter != " " or all(map(looks_numeric, rows[-1])))
    return max(names_found(row, vocabulary) for row in rows), cuts, round(count / len(rows) * 2) if cuts else 0
