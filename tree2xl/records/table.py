"""Rows and columns as the user gave them, before they are matched to a model."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from tree2xl import limits
from tree2xl.errors import InputError, quoted

Column = np.ndarray
"""Numbers with NaN for missing, or objects with None for missing."""


@dataclass
class Table:
    source: str
    names: list[str]
    columns: list[Column]
    has_header: bool = True
    lines: list[int] | None = None
    """Where each row stands in its file."""
    delimiter: str = ""
    decimal: str | None = None
    guessed_encoding: bool = False
    sparse: bool = False
    """Whether NaN marks an entry that sparse data leaves out."""
    sparse_labels: Column | None = None
    categories: dict[str, list[Any]] = field(default_factory=dict)
    """The labels of pandas categorical columns, in the order of their codes."""
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def place(self, row: int, column: int) -> str:
        where = f"row {self.lines[row]}" if self.lines else f"record {row + 1}"
        return f"{self.source}, {where}, column {quoted(self.names[column])}"

    def keep_rows(self, rows: np.ndarray) -> None:
        self.columns = [column[rows] for column in self.columns]
        self.lines = self.lines and np.array(self.lines)[rows].tolist()


def positional_names(count: int) -> list[str]:
    return [f"Column {number + 1}" for number in range(count)]


def refuse_oversize(rows: int, columns: int, source: str) -> None:
    limits.at_most(rows, limits.RECORDS, f"Records in {source}", "Split them over several workbooks.")
    limits.at_most(columns, 4 * limits.FEATURES, f"Columns in {source}", "Keep only the model's columns.")
    limits.at_most(rows * columns, limits.RECORD_CELLS, f"Cells in {source}", "Use fewer records or columns.")


def column_of(series: pd.Series) -> Column:
    dtype = series.dtype
    if pd.api.types.is_bool_dtype(dtype) or pd.api.types.is_float_dtype(dtype):
        single = getattr(dtype, "numpy_dtype", dtype) == np.float32
        return series.to_numpy(dtype=np.float32 if single else float, na_value=np.nan)
    if pd.api.types.is_integer_dtype(dtype) and not series.hasnans:
        return series.to_numpy(dtype=np.uint64 if dtype.kind == "u" else np.int64)
    values = series.astype(object).to_numpy(copy=True)
    values[series.isna().to_numpy()] = None
    return values


def table_from_frame(frame: pd.DataFrame, source: str) -> Table:
    refuse_oversize(frame.shape[0], frame.shape[1], source)
    # XGBoost joins the levels of a MultiIndex in the same way.
    names = [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame.columns]
    series = [frame.iloc[:, column] for column in range(frame.shape[1])]
    categories = {
        name: column.cat.categories.tolist()
        for name, column in zip(names, series)
        if isinstance(column.dtype, pd.CategoricalDtype)
    }
    return Table(source, names, [column_of(column) for column in series], categories=categories)


def table_from_object(data: Any, source: str = "X") -> Table:
    if hasattr(data, "tocoo"):
        refuse_oversize(data.shape[0], data.shape[-1], source)
        entries = data.tocsr().tocoo()
        dense = np.full(entries.shape, np.nan, dtype=np.float32 if entries.dtype == np.float32 else float)
        dense[entries.row, entries.col] = entries.data
        return Table(source, positional_names(dense.shape[1]), list(dense.T), has_header=False, sparse=True)
    if hasattr(data, "to_pandas"):
        data = data.to_pandas()
    if isinstance(data, np.ndarray) and data.ndim != 2 and not data.dtype.names:
        raise InputError(f"{source} must have rows and columns, but its shape is {data.shape}.")
    try:
        frame = data if isinstance(data, pd.DataFrame) else pd.DataFrame(data)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{source} is a {type(data).__name__}. Give a DataFrame, an array, a sparse matrix or a file's path."
        ) from error
    table = table_from_frame(frame, source)
    if frame is not data and isinstance(frame.columns, pd.RangeIndex):
        table.names, table.has_header = positional_names(len(table.names)), False
    return table
