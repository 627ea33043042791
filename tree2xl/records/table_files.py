"""Tables in files, recognised by content: delimited text, xlsx, Parquet and libsvm."""

import io
import re
from itertools import islice
from pathlib import Path

import numpy as np

from tree2xl.errors import InputError
from tree2xl.files import decode, read_bytes
from tree2xl.records.delimited import read_delimited
from tree2xl.records.rows import Vocabulary
from tree2xl.records.spreadsheet import read_xlsx
from tree2xl.records.table import Table, refuse_oversize, table_from_frame

_LIBSVM_LINE = re.compile(r"[-+.\deE]+(?::\S+)?(?:\s+qid:\d+)?(?:\s+\d+:[-+.\w]+)+\s*(?:#.*)?")


def read_table(path: Path, vocabulary: Vocabulary, encoding: str | None = None) -> Table:
    content = read_bytes(path)
    if content.startswith(b"PAR1"):
        return _read_parquet(content, path.name)
    if content.startswith(b"PK\x03\x04"):
        return read_xlsx(content, path.name, vocabulary)
    if content.startswith((b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise InputError(f"{path.name} is an old .xls, protected or compressed file. Save it as .xlsx or CSV.")
    text = decode(content, path.name, encoding)
    if any(_LIBSVM_LINE.fullmatch(line.strip()) for line in islice(io.StringIO(text, newline=None), 5)):
        return _read_libsvm(text, path.name)
    table = read_delimited(text, path.name, vocabulary)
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
