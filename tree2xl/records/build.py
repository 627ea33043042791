"""Records: a table's values, matched to a model's inputs and read as the model would read them."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tree2xl.arrays import Floats, short_singles
from tree2xl.errors import InputError, counted, did_you_mean, listed, quoted
from tree2xl.ir import Ensemble, Input, Label, plain
from tree2xl.options import RecordOptions
from tree2xl.records.columns import ENCODING_HINT, match_columns, named_columns
from tree2xl.records.extras import Extra, extra_cells
from tree2xl.records.numbers import MISSING_WORDS, decimal_mark, numbers_of
from tree2xl.records.rows import tidy
from tree2xl.records.table import Table
from tree2xl.steps import UNKNOWN, Rescaling, WholeCode

EMPTY_LABEL = "(empty text)"
"""Stands for the label "", since an empty cell means missing."""


@dataclass(frozen=True)
class Records:
    raw: Floats
    """A row for each record and a column for each input."""
    unknown: dict[tuple[int, int], str] = field(default_factory=dict)
    """The text of each label that the model has never seen, by record and input."""
    targets: tuple[Extra, ...] = ()
    kept: tuple[Extra, ...] = ()
    group: Extra | None = None
    """Marks records as train, test and so on."""
    table: Table | None = None
    columns: tuple[int, ...] = ()
    """Each input's column in `table`."""
    order: tuple[int, ...] = ()
    """Each input's place in the model as it was read."""

    def __len__(self) -> int:
        return len(self.raw)

    def cells(self, index: int, source: Input) -> list[Label | None]:
        """One input's values as they stand on the Data sheet."""
        return [
            None
            if math.isnan(value)
            else self.unknown.get((row, index), unseen_label(source))
            if source.labels and value == UNKNOWN
            else source.show(value)
            for row, value in enumerate(self.raw[:, index].tolist())
        ]

    def place(self, row: int, index: int) -> str:
        return self.table.place(row, self.columns[index]) if self.table else f"record {row + 1}"


def unseen_label(source: Input) -> str:
    label = "unseen"
    while label in source.labels:
        label += "?"
    return label


def no_records(ensemble: Ensemble) -> Records:
    return Records(np.empty((0, len(ensemble.inputs))), order=tuple(range(len(ensemble.inputs))))


def build_records(
    ensemble: Ensemble, table: Table, options: RecordOptions, expected_count: int | None = None
) -> tuple[Ensemble, Records]:
    """Also returns the ensemble, whose inputs take the table's names and order where the model has none."""
    target_columns = named_columns(table, options.target, "--target")
    kept_columns = named_columns(table, options.keep, "--keep")
    group_columns = named_columns(table, [options.split], "--split") if isinstance(options.split, str) else []
    columns = match_columns(ensemble, table, target_columns, kept_columns + group_columns)
    for column in set(target_columns) & set(columns):
        raise InputError(f"{quoted(table.names[column])} is one of the model's features, so it cannot be the target.")
    order, names = _follow_table(ensemble, table, columns)
    ensemble, columns = rearranged(ensemble, order, names), [columns[index] for index in order]
    _settle_empty_rows(table, columns, target_columns + group_columns, options.empty_rows, expected_count)

    numeric = [column for column, source in zip(columns, ensemble.inputs) if not source.labels]
    decimal = decimal_mark(table, [column for column in numeric + target_columns if column < len(table.columns)])
    raw = np.full((len(table), len(columns)), np.nan)
    unknown: dict[tuple[int, int], str] = {}
    for index, (column, source) in enumerate(zip(columns, ensemble.inputs)):
        if source.labels:
            raw[:, index], strangers = _codes(table, column, source)
            unknown.update({(row, index): text for row, text in strangers.items()})
        elif column < len(table.columns):
            raw[:, index] = _numbers(ensemble, index, table, column, decimal)
    if table.sparse and not ensemble.absent_is_missing:
        raw = np.nan_to_num(raw)

    def extras(chosen: list[int], is_target: bool = False) -> tuple[Extra, ...]:
        return tuple(Extra(table.names[c], extra_cells(table.columns[c], decimal, is_target)) for c in chosen)

    taken = set(columns + target_columns + group_columns)
    return ensemble, Records(
        raw,
        unknown,
        targets=extras(target_columns, is_target=True),
        kept=extras([column for column in dict.fromkeys(kept_columns) if column not in taken]),
        group=extras(group_columns)[0] if group_columns else None,
        table=table,
        columns=tuple(columns),
        order=tuple(order),
    )


def _settle_empty_rows(
    table: Table, columns: list[int], marks: list[int], choice: str | None, expected_count: int | None
) -> None:
    """In a file, a row of empty cells is either a gap or a record with every value missing."""
    if not table.lines or table.sparse:
        return
    blank = np.column_stack([[cell is None for cell in column] for column in table.columns])
    empty = np.asarray(blank.all(axis=1))
    if not empty.any():
        return
    if choice:
        keep = choice == "keep"
    elif expected_count in (len(table), np.count_nonzero(~empty)):
        keep = expected_count == len(table)
    else:
        # A record would still have its id or target, and would hardly be the only one with a missing value.
        filled = [
            column for column in range(len(table.columns)) if column not in columns and not blank[~empty, column].any()
        ]
        has_id = any(column in marks or len(set(table.columns[column][~empty])) == (~empty).sum() for column in filled)
        keep = bool(empty.all() or (blank[~empty][:, columns].any() and not has_id))
    rows = ", ".join(map(str, np.array(table.lines)[empty][:8])) + (", ..." if empty.sum() > 8 else "")
    outcome = "scored with every value missing" if keep else "skipped"
    table.notes.append(
        f"{table.source}: {counted(int(empty.sum()), 'empty row')} {outcome} (row {rows}). "
        f"For the opposite, give --empty-rows {'skip' if keep else 'keep'}."
    )
    if not keep:
        table.keep_rows(~empty)


def _follow_table(ensemble: Ensemble, table: Table, columns: list[int]) -> tuple[list[int], list[str]]:
    names = [source.name for source in ensemble.inputs]
    order = list(range(len(columns)))
    if table.has_header:
        for index, (column, source) in enumerate(zip(columns, ensemble.inputs)):
            theirs = table.names[column]
            is_distinct = theirs and table.names.count(theirs) == 1
            if is_distinct and (
                not ensemble.named or theirs in source.aliases or theirs.replace(" ", "_") == source.name
            ):
                names[index] = theirs
        if ensemble.named and not ensemble.complete:
            order.sort(key=columns.__getitem__)
        if not ensemble.named and names != [source.name for source in ensemble.inputs]:
            table.notes.append(f"The model has no feature names, so columns were taken in order: {listed(names)}.")
    return order, [names[index] for index in order]


def rearranged(ensemble: Ensemble, order: Sequence[int], names: Sequence[str]) -> Ensemble:
    """The same model with its inputs in another order and under other names."""
    place = {old: new for new, old in enumerate(order)}

    def moved(feature: Any) -> Any:
        renamed = feature.name == ensemble.inputs[feature.input].name
        return replace(
            feature, input=place[feature.input], name=names[place[feature.input]] if renamed else feature.name
        )

    return replace(
        ensemble,
        inputs=tuple(replace(ensemble.inputs[old], name=name) for old, name in zip(order, names)),
        features=tuple(map(moved, ensemble.features)),
        offset=ensemble.offset and moved(ensemble.offset),
    )


def _numbers(ensemble: Ensemble, index: int, table: Table, column: int, decimal: str) -> Floats:
    steps = [step for feature in ensemble.features if feature.input == index for step in feature.steps]
    hint = ""
    if any(isinstance(step, WholeCode) for step in steps):
        hint = "The model holds only this feature's category codes. Give its labels, in order, with --categories."
    cells = table.columns[column]
    values = numbers_of(table, column, decimal, hint)
    if cells.dtype == np.float32 and ensemble.single_precision and not any(isinstance(s, Rescaling) for s in steps):
        # The short form reads better, and the model cannot tell them apart.
        return values if ensemble.inputs[index].choices else short_singles(cells)
    return values


def _codes(table: Table, column: int, source: Input) -> tuple[Floats, dict[int, str]]:
    """Each cell's place among the labels, and the text of the cells that are none of them."""
    if column >= len(table.columns) or (table.sparse and table.lines):
        raise InputError(f"{quoted(source.name)} holds labels, which {table.source} cannot. Use a table of labels.")
    known = {label: float(code) for code, label in enumerate(source.labels)}
    if EMPTY_LABEL in known:
        known[""] = known[EMPTY_LABEL]
    from_text_file = bool(table.lines)
    if from_text_file:
        tidied = Counter(map(tidy, known))
        known = {tidy(label): code for label, code in known.items() if tidied[tidy(label)] == 1} | known
    codes, strangers = np.full(len(table), np.nan), {}
    for row, cell in enumerate(table.columns[column].tolist()):
        if cell is None or cell != cell:
            continue
        text = plain(cell) if isinstance(cell, float) else str(cell)
        if from_text_file and text not in known:
            text = tidy(text)
        if text in known:
            codes[row] = known[text]
        elif not (from_text_file and text.lower() in MISSING_WORDS):
            if table.guessed_encoding and not text.isascii():
                raise InputError(f"{table.place(row, column)}: {quoted(text)} is not a known label.{ENCODING_HINT}")
            codes[row], strangers[row] = UNKNOWN, text or EMPTY_LABEL
    if strangers:
        texts = list(dict.fromkeys(strangers.values()))
        if len(strangers) == np.count_nonzero(~np.isnan(codes)) > 4:
            raise InputError(
                f"{table.place(min(strangers), column)}: no value in this column is a label that the model knows. "
                f"It has {listed(texts, 4)}; the model has {listed(source.labels, 4)}."
            )
        table.notes.append(
            f"{quoted(source.name)} has labels that the model never saw, in {counted(len(strangers), 'record')}: "
            f"{listed(texts, 4)}.{did_you_mean(texts[0], source.labels)}"
        )
    return codes, strangers
