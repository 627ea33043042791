"""Columns of 0 and 1 as pd.get_dummies names them: a column's name, an underscore, and a label."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tree2xl.errors import InputError, quoted
from tree2xl.expression.operators import REFUSED, UNKNOWN
from tree2xl.expression.steps import Equals, IsMissing, Replace
from tree2xl.readers.inputs import are_numbers, is_missing
from tree2xl.readers.steps.columns import Column, Tracer
from tree2xl.records.labels import label_text

_BLANK = "nan"
_TRUTHS = {"True": True, "False": False}


def dummy(tracer: Tracer, column: Column, label: Any, key: str) -> Column:
    if is_missing(label):
        return Column(f"{column.name} is missing", column.then(IsMissing).expression, key=key, is_truth=True)
    tracer.note_categories(column, [label])
    if not isinstance(label, str | float) and column.raw_input is not None and not tracer.holds_labels(column):
        tracer.holdings[column.raw_input].originals[float(label)] = label  # 1 and 1.0 give different names.
    flag = column.then(Equals, *tracer.keys(column, [label]))
    return Column(f"{column.name} = {label_text(label)}", flag.expression, key=key, is_truth=True)


def dummies_of(tracer: Tracer, column: Column, start: str, drop_first: bool, dummy_na: bool) -> list[Column]:
    """For the labels that are known so far. Others are made when something asks for them by name."""
    tracer.dummies[start] = column
    labels = tracer.values_of(column)
    tracer.note_categories(column, labels if are_numbers(labels) else ())
    if not (column.labels and column.labels.are_categories):
        labels = sorted(labels, key=lambda label: (isinstance(label, str), label))
    if dummy_na:
        labels = [*labels, np.nan]
    if drop_first:
        labels = labels[1:]
    return [dummy(tracer, column, label, f"{start}{label}") for label in labels]


def dummy_named(tracer: Tracer, name: str) -> Column | None:
    texts = {
        start: tracer.values_of(column) for start, column in tracer.dummies.items() if start and _starts(name, start)
    }
    meaning = meaning_of(name, texts, {start for start in texts if not tracer.holds_labels(tracer.dummies[start])})
    return meaning and dummy(tracer, tracer.dummies[meaning[0]], meaning[1], name)


def as_stored(name: str) -> str:
    """LightGBM turns spaces into underscores."""
    return name.replace(" ", "_")


def refuse_other_spellings(tracer: Tracer) -> None:
    """A label with an underscore may really have a space, and would then pass for an unseen one."""
    for column in tracer.dummies.values():
        if column.labels and any("_" in text for text in column.labels.objects):
            tracer.guards[Replace(column.value, UNKNOWN, UNKNOWN, REFUSED)] = None


def _starts(name: str, start: str) -> bool:
    return as_stored(name).startswith(as_stored(start))


def meaning_of(name: str, values: Mapping[str, Sequence[Any]], numeric: Collection[str]) -> tuple[str, Any] | None:
    """The start that a dummy's name has, and its label. `values` has the known ones for each start."""
    certain: list[tuple[str, Any]] = []
    possible: list[tuple[str, Any]] = []
    for start, known in values.items():
        if not _starts(name, start):
            continue
        rest = name[len(start) :]
        if start in numeric and rest != _BLANK:
            number = _TRUTHS.get(rest, pd.to_numeric(rest, errors="coerce"))
            if not is_missing(number):
                reading = start, number.item() if isinstance(number, np.generic) else number
                if number in known:
                    certain.append(reading)
                else:
                    possible.append(reading)
            continue
        same = [each for each in known if str(each) == rest]
        alike = same or [each for each in known if as_stored(str(each)) == rest]
        certain += [(start, each) for each in alike]
        if rest == _BLANK:
            certain.append((start, np.nan))
        possible.append((start, rest))
    found = certain or possible
    if len(found) > 1:
        readings = " or ".join(
            f"{'a blank' if is_missing(label) else quoted(label)} in {quoted(start[:-1])}" for start, label in found
        )
        raise InputError(
            f"The model's feature {quoted(name)} is ambiguous: it could stand for {readings}. "
            "Give the table of dummies as the records, or rename the column or label and fit again."
        )
    return found[0] if found else None
