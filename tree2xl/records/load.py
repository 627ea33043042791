"""From the arguments X and y to records."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tree2xl.errors import InputError, counted, quoted
from tree2xl.ir import Ensemble
from tree2xl.options import RecordOptions, as_list
from tree2xl.records.build import Records, build_records, no_records
from tree2xl.records.extras import Extra, extra_cells
from tree2xl.records.rows import Vocabulary
from tree2xl.records.table import Table, column_of
from tree2xl.records.table_files import read_table


def table_in_file(path: str | PathLike[str], ensemble: Ensemble, options: RecordOptions) -> Table:
    names = [name for source in ensemble.inputs for name in (source.name, *source.aliases)]
    labels = {label for source in ensemble.inputs for label in source.labels}
    table = read_table(Path(path), Vocabulary(names, labels), options.encoding)
    table.decimal = options.decimal
    return table


def codes_to_labels(table: Table, ensemble: Ensemble) -> None:
    """XGBoost and LightGBM read the categories in an array of numbers as codes, so we do too."""
    if any(column.dtype == object for column in table.columns):
        return
    for column, source in enumerate(ensemble.inputs[: len(table.columns)]):
        if known := source.labels or source.choices:
            codes = table.columns[column].astype(float)
            for row in np.flatnonzero(~np.isnan(codes) & ~np.isin(codes, range(len(known))))[:1].tolist():
                raise InputError(
                    f"{table.place(row, column)}: {codes[row]:g} is no code of {quoted(source.name)}, whose codes run "
                    f"from 0 to {len(known) - 1}. To give labels, use a DataFrame."
                )
            table.columns[column] = np.array(
                [None if code != code else known[int(code)] for code in codes], dtype=object
            )


def load_records(
    ensemble: Ensemble, table: Table | None, y: Any, options: RecordOptions, expected_count: int | None
) -> tuple[Ensemble, Records]:
    if table is None:
        if y is not None or expected_count or options.target or options.keep or options.split is not None:
            raise InputError("A target, expected predictions or kept columns need records. Give --data (X in Python).")
        return ensemble, no_records(ensemble)
    if isinstance(y, str):
        y, options = None, replace(options, target=y)
    if y is not None and options.target:
        raise InputError("Give y or target, not both.")
    if table.sparse_labels is not None and options.target:
        if as_list(options.target) != ["label"]:
            raise InputError(f"{table.source} is a libsvm file. To use its first field, give --target label.")
        y, options = pd.Series(table.sparse_labels, name="label"), replace(options, target=None)

    ensemble, records = build_records(ensemble, table, options, expected_count)
    if y is not None:
        records = replace(records, targets=_extras(y, "y", "Target", len(records)))
    if options.split is not None and not isinstance(options.split, str):
        records = replace(records, group=_extras(options.split, "split", "Split", len(records))[0])
    return ensemble, records


def _extras(values: Any, argument: str, title: str, count: int) -> tuple[Extra, ...]:
    """Rows pair with records by position, as they do in the libraries' own `fit`."""
    frame = pd.DataFrame(values if isinstance(values, pd.Series | pd.DataFrame | list) else np.asarray(values))
    if len(frame) != count:
        raise InputError(f"{argument} has {counted(len(frame), 'row')}, but X has {count:,}.")
    return tuple(
        Extra(
            name if isinstance(name, str) else title if frame.shape[1] == 1 else f"{title} {column}",
            extra_cells(column_of(frame.iloc[:, column]), ".", is_target=False),
        )
        for column, name in enumerate(frame.columns)
    )
