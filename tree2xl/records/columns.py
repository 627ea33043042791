"""Which column of a table is which input of a model."""

import re
from collections.abc import Sequence

import numpy as np

from tree2xl.errors import InputError, did_you_mean, listed, quoted
from tree2xl.ir import Ensemble
from tree2xl.options import as_names
from tree2xl.records.rows import fold
from tree2xl.records.table import Table

_INDEX_NAME = re.compile(r"|unnamed: ?0|index|\.\.\.1", re.IGNORECASE)
ENCODING_HINT = " If letters look wrong, name the file's encoding with --encoding."


def find_column(table: Table, spellings: Sequence[str]) -> int | None:
    """The column with exactly one of these names, or else with one that differs in case or spaces."""
    for normalise in (str, lambda name: name.strip().replace(" ", "_"), fold):
        wanted = set(map(normalise, spellings))
        found = [column for column, name in enumerate(table.names) if normalise(name) in wanted]
        if len(found) > 1:
            raise InputError(
                f"{table.source}: columns {' and '.join(str(column + 1) for column in found)} could each be "
                f"{quoted(spellings[0])}. Rename or remove all but one."
            )
        if found:
            return found[0]
    return None


def named_columns(table: Table, names: str | Sequence[str] | None, option: str) -> list[int]:
    """The columns that an option names. Without a header, they go by number."""
    return [_named_column(table, str(name), option) for name in as_names(names, table.names)]


def _named_column(table: Table, name: str, option: str) -> int:
    column = find_column(table, [name] if table.has_header else [name, f"Column {name}"])
    if column is None:
        hint = did_you_mean(name, table.names) or f" It has {listed(table.names)}."
        raise InputError(f"{table.source} has no column {quoted(name)}, which {option} names.{hint}")
    return column


def match_columns(ensemble: Ensemble, table: Table, targets: list[int], kept: list[int]) -> list[int]:
    """For each input, its column. A sparse table's unused last columns may be given as beyond its end."""
    inputs = ensemble.inputs
    if table.has_header:
        found = [find_column(table, (source.name, *source.aliases)) for source in inputs]
        columns = [column for column in found if column is not None]
        if len(columns) == len(inputs) == len(set(columns)):
            return columns
        stands_for_position = [not ensemble.named and bool(re.fullmatch(r"[fx]\d+", item.name)) for item in inputs]
        # A header of f1, f2, ... may count from one, or lack a column; neither may be taken in order silently.
        if ensemble.named or any(column is not None and alone for column, alone in zip(found, stands_for_position)):
            missing = [item.name for item, column in zip(inputs, found) if column is None or found.count(column) > 1]
            others = [name for column, name in enumerate(table.names) if column not in found]
            raise InputError(
                f"{table.source} has no column for {listed(missing)}."
                + (did_you_mean(missing[0], others) or f" It has {listed(table.names)}.")
                + (ENCODING_HINT if table.guessed_encoding else "")
                + ("" if ensemble.named else " To name the model's features in order, give --feature-names.")
            )
    return _in_order(ensemble, table, targets, kept)


def _in_order(ensemble: Ensemble, table: Table, targets: list[int], kept: list[int]) -> list[int]:
    if ensemble.named and not ensemble.complete:
        raise InputError(
            f"{table.source} has no header, and a dump does not hold the order of its features. "
            "Add a header, or list the columns with --feature-names."
        )
    wanted = len(ensemble.inputs)
    offset = ensemble.offset and table.has_header and find_column(table, [ensemble.offset.name])
    offsets = [offset] if type(offset) is int else []
    wanted -= len(offsets)
    free = [column for column in range(len(table.names)) if column not in targets + offsets]
    if table.sparse_labels is not None and len(free) < wanted:
        return list(range(wanted))
    if len(free) > wanted and _is_index(table, free[0]):
        table.notes.append(f"{table.source}: the first column only numbers the rows, and was left out.")
        free = free[1:]
    if len(free) - len(set(kept) & set(free)) >= wanted:
        free = [column for column in free if column not in kept]
    if len(free) < wanted or (len(free) > wanted and ensemble.complete):
        raise InputError(
            f"The model takes {wanted} columns in order, but {table.source} has {len(free)}: "
            f"{listed([table.names[column] for column in free])}. Name the other columns with --target or --keep, "
            "or the model's features with --feature-names."
        )
    return free[:wanted] + offsets


def _is_index(table: Table, column: int) -> bool:
    if table.has_header and _INDEX_NAME.fullmatch(table.names[column]):
        return True
    cells = table.columns[column]
    numbering = [np.arange(start, start + len(cells)).astype(str) for start in (0, 1)]
    return bool(table.lines) and len(cells) > 4 and any((cells.astype(str) == each).all() for each in numbering)
