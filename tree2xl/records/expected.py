"""The library's own answers, as computed by it or as read from a file of predictions."""

import re
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tree2xl.arrays import Floats, Ints
from tree2xl.errors import InputError, counted, listed
from tree2xl.records.numbers import decimal_mark, numbers_of
from tree2xl.records.rows import Vocabulary, fold
from tree2xl.records.table import Table, table_from_object
from tree2xl.records.table_files import read_table

_ROLES = {
    "outputs": re.compile(r"(pred|prediction|predictions|predicted|prob|proba|probability)(_?\d+)?"),
    "margins": re.compile(r"margin(_?\d+)?"),
    "leaves": re.compile(r"leaf_?\d+"),
}
_LEAST_DIGITS = 4
LOOSEST_ROUNDING = 10.0 ** (1 - _LEAST_DIGITS) / 2
"""The most that printing is allowed to move a value, as a share of the largest."""


@dataclass(frozen=True)
class Answers:
    """Whichever of these are known, each with a row for each record."""

    outputs: Floats | None = None
    margins: Floats | None = None
    leaves: Ints | None = None
    """The library's id of the leaf reached in each tree."""
    classes: Ints | None = None
    output_rounding: Floats | float = 0.0
    """How far printing may have moved each value."""
    margin_rounding: Floats | float = 0.0

    def rows(self, rows: Ints | slice, outputs: slice = slice(None)) -> "Answers":
        """Some records' answers, and if asked only some of their outputs."""
        chosen = {name: value[rows] if isinstance(value, np.ndarray) else value for name, value in vars(self).items()}
        for name in ("outputs", "output_rounding"):
            if isinstance(chosen[name], np.ndarray):
                chosen[name] = chosen[name][:, outputs]
        return Answers(**chosen)


@dataclass(frozen=True)
class Expected:
    source: str
    answers: Answers
    count: int
    starts_with_zero: bool = False

    def for_records(self, count: int) -> "Expected":
        """pandas heads an unnamed column with 0, which only the number of records tells from a prediction."""
        if self.starts_with_zero and self.count == count + 1:
            return Expected(self.source, self.answers.rows(slice(1, None)), count)
        if self.count != count:
            raise InputError(f"{self.source} has {counted(self.count, 'row')} for {counted(count, 'record')}.")
        return self


def read_expected(expected: Any, encoding: str | None = None) -> Expected:
    if isinstance(expected, str | Path):
        table = read_table(Path(expected), Vocabulary(["prediction", "prediction_0", "margin_0"]), encoding)
        if any(all(cell is None for cell in row) for row in zip(*table.columns)):
            table.keep_rows(np.array([any(cell is not None for cell in row) for row in zip(*table.columns)]))
    else:
        frame = expected if isinstance(expected, pd.DataFrame) else pd.DataFrame(np.asarray(expected))
        table = table_from_object(frame, "expected")
    roles = {
        role: [column for column, name in enumerate(table.names) if pattern.fullmatch(fold(name))]
        for role, pattern in _ROLES.items()
    }
    if not roles["outputs"] and not roles["margins"]:
        roles["outputs"] = [
            column
            for column, name in enumerate(table.names)
            if column not in roles["leaves"] and fold(name) not in ("", "id", "index", "unnamed:_0")
        ]
    if not len(table) or not any(roles.values()):
        raise InputError(f"{table.source} holds no predictions. It has {listed(table.names)}.")
    decimal = decimal_mark(table, roles["outputs"] + roles["margins"])
    found: dict[str, Any] = {}
    for role, columns in roles.items():
        if columns:
            columns.sort(key=lambda column: int(re.sub(r"\D", "", table.names[column]) or 0))
            found[role] = np.column_stack([numbers_of(table, column, decimal) for column in columns])
            for row, place in np.argwhere(np.isnan(found[role]))[:1].tolist():
                raise InputError(f"{table.place(row, columns[place])} is empty. Give a prediction for every record.")
    answers = Answers(
        found.get("outputs"),
        found.get("margins"),
        found["leaves"].astype(np.int64) if "leaves" in found else None,
        output_rounding=_rounding(table, roles["outputs"], found.get("outputs"), decimal),
        margin_rounding=_rounding(table, roles["margins"], found.get("margins"), decimal),
    )
    return Expected(table.source, answers, len(table), not table.has_header and table.columns[0][0] == "0")


def _rounding(table: Table, columns: list[int], values: Floats | None, decimal: str) -> Floats | float:
    """Half the last place that the file prints. Very short numbers get no allowance, or anything would pass."""
    digits = decimals = 0
    for column in columns:
        for cell in table.columns[column][:1000].tolist():
            try:
                _, figures, exponent = Decimal(str(cell).replace(decimal, ".")).as_tuple()
                digits, decimals = max(digits, len(figures)), max(decimals, -int(exponent))
            except (InvalidOperation, ValueError):
                continue
    if values is None or digits < _LEAST_DIGITS:
        return 0.0
    magnitude = np.floor(np.log10(np.maximum(np.abs(values), 1e-300)))
    return np.maximum(10.0 ** (magnitude + 1 - digits), 10.0**-decimals) / 2
