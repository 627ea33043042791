"""Which of a model's labels each cell holds."""

import datetime
import re
from collections import defaultdict
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from tree2xl.arrays import Flags, Floats
from tree2xl.errors import InputError, counted, did_you_mean, listed, quoted
from tree2xl.expression.operators import UNKNOWN
from tree2xl.ir import Input, plain
from tree2xl.records.numbers import MISSING_WORDS
from tree2xl.records.table import Table, tidy

EMPTY_LABEL = "(empty text)"
"""Stands for the label "", since an empty cell means missing."""
ENCODING_HINT = " If letters look wrong, name the file's encoding with --encoding."
_RETYPE = "Format the column as Text, and enter its labels again."
_FEWEST_UNKNOWN = 3
"""One or two records with a new label show nothing about their column."""
_PADDED_NUMBER = re.compile(r"(-?)0*(\d+?)(?:[.,]0+)?|(-?)0*(\d+\.\d+)")
_MIDNIGHT = re.compile(r"(\d{4}-\d\d-\d\d)t?00:00:00")
_TAKEN_FOR_A_DATE = re.compile(
    r"\d{1,2}[-/]\d{1,2}|(jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)[-/]?\d\d?", re.I
)
_SAVED_DATE = re.compile(r"\d\d?-[A-Z][a-z]{2}|[A-Z][a-z]{2}-\d\d|\d\d?[./]\d\d?[./]\d{4}|\d{4}-\d\d-\d\d")


def label_text(label: Any) -> str:
    if isinstance(label, pd.Interval) and isinstance(label.left, Real):  # A blank beside them makes their ends floats.
        return (
            f"{'[' if label.closed_left else '('}{plain(float(label.left))}, "
            f"{plain(float(label.right))}{']' if label.closed_right else ')'}"
        )
    return plain(label) if isinstance(label, float) else str(label) or EMPTY_LABEL


def unseen_label(source: Input) -> str:
    label = "unseen"
    while label in source.labels:
        label += "?"
    return label


def loose_key(text: str) -> str:
    """A label without what saving or retyping changes: case, spaces, leading zeros, and the time of a date."""
    key = "".join(tidy(text).casefold().split())
    match = _PADDED_NUMBER.fullmatch(key) or _MIDNIGHT.fullmatch(key)
    return "".join(filter(None, match.groups())) if match else key


class _Matcher:
    """Finds labels for the cells of one column of a file."""

    def __init__(self, source: Input) -> None:
        self._by_tidy_text: dict[str, list[str]] = defaultdict(list)
        self._by_loose_key: dict[str, list[str]] = defaultdict(list)
        for label in source.labels:
            self._by_tidy_text[tidy(label)].append(label)
            self._by_loose_key[loose_key(label)].append(label)

    def invisibly_like(self, text: str) -> list[str]:
        return self._by_tidy_text.get(tidy(text), [])

    def loosely_like(self, text: str) -> list[str]:
        return self._by_loose_key.get(loose_key(text), [])


def codes_of(table: Table, column: int, source: Input, may_be_new: bool) -> tuple[Floats, dict[int, str]]:
    """Each cell's place among the labels, and by row the text of the cells that are none of them.

    A frame's labels are taken exactly, as the library takes them. A file's may have been changed by saving it.
    """
    if table.sparse_labels is not None:
        raise InputError(f"{quoted(source.name)} holds labels, which {table.source} cannot. Use a table of labels.")
    places, distinct = table.distinct(column, table.as_written(column))
    if table.lines is not None and EMPTY_LABEL in source.labels and (places < 0).any():
        raise InputError(
            f"{table.place(int((places < 0).argmax()), column)}: the cell is empty, and the model knows an empty text "
            f"as a label. Write {quoted(EMPTY_LABEL)} for that label, or NA for a missing value."
        )
    known = {label: float(code) for code, label in enumerate(source.labels)}
    matcher = _Matcher(source) if table.is_file else None
    # With --new-labels a near miss is a new label, unless wholly new ones are the most and so explain the option.
    is_exact = may_be_new and not share_among(table.as_written(column), source.labels) < 0.5
    codes, texts, respelled = [], [], {}
    for place, cell in enumerate(distinct):
        text = label_text(cell)
        if matcher and text not in known:
            is_missing_word = table.lines is not None and tidy(text).lower() in MISSING_WORDS
            alike = matcher.invisibly_like(text) or ([] if is_exact else matcher.loosely_like(text))
            if not alike and is_missing_word:
                known[text] = np.nan
            elif len(alike) == 1:
                if tidy(text) != tidy(alike[0]):
                    respelled[text] = alike[0]
                text = alike[0]
            elif not may_be_new and (why := _why_not_new(table, source, cell, alike)):
                raise InputError(f"{table.place(int((places == place).argmax()), column)}: {why}")
        codes.append(known.get(text, UNKNOWN))
        texts.append(text)
    if respelled:
        pairs = [f"{quoted(text)} as {quoted(label)}" for text, label in list(respelled.items())[:4]]
        more = f" and {len(respelled) - 4:,} more" if len(respelled) > 4 else ""
        table.assumptions.append(
            f"In {quoted(source.name)}, labels were read as the model spells them: {', '.join(pairs)}{more}."
        )
    found = np.array([*codes, np.nan])[places]
    return found, {row: texts[places[row]] for row in np.flatnonzero(found == UNKNOWN).tolist()}


def _why_not_new(table: Table, source: Input, cell: Any, alike: list[str]) -> str:
    """Why a cell of a file is more likely a damaged label than a new one, if it is."""
    text = label_text(cell)
    if alike:
        return f"{quoted(text)} could be any of the labels {listed(alike)}. Write it as the model does, as text."
    if table.guessed_encoding and not text.isascii():
        return f"{quoted(text)} is not a known label.{ENCODING_HINT} If it is a new one, give --new-labels."
    is_date = isinstance(cell, datetime.date | datetime.time | datetime.timedelta)
    if is_date and table.lines is not None and not any(map(_SAVED_DATE.match, source.labels)):
        return f"the label is stored as the date or time {text}. {_RETYPE}"
    if _SAVED_DATE.fullmatch(text) and any(map(_TAKEN_FOR_A_DATE.fullmatch, source.labels)):
        return f"{quoted(text)} looks like a label that was turned into a date. {_RETYPE}"
    if (isinstance(cell, float) and abs(cell) >= 1e15) or re.fullmatch(r"\d[.,]\d+E\+\d\d", text):
        return f"{text} is a long label that was stored as a number, which lost its last digits. {_RETYPE}"
    return ""


def report_unknown(
    table: Table, column: int, source: Input, present: Flags, strangers: dict[int, str], must_be_few: bool
) -> None:
    """Note the labels that the model never saw. A column that is mostly those is another column, or another coding."""
    if not strangers:
        return
    texts, known = list(dict.fromkeys(strangers.values())), known_texts(source)
    if must_be_few and len(strangers) >= _FEWEST_UNKNOWN and 2 * len(strangers) > np.count_nonzero(present):
        raise InputError(
            f"{table.place(min(strangers), column)}: {len(strangers):,} of this column's {np.count_nonzero(present):,} "
            f"values are not labels that the model knows. It has {listed(texts, 4)}; the model has {listed(known, 4)}. "
            f"Write them as the model does or, if they really are new, give --new-labels {quoted(table.names[column])}."
        )
    table.notes.append(
        f"{quoted(source.name)} has labels that the model never saw, in {counted(len(strangers), 'record')}: "
        f"{listed(texts, 4)}.{did_you_mean(texts[0], source.labels)}"
    )


def known_texts(source: Input) -> list[str]:
    return list(source.labels or map(plain, source.choices))


def share_among(cells: np.ndarray, labels: Iterable[Any]) -> float:
    """The share of a column's values that are among these labels, however they are spelled. NaN if it has none."""
    keys = {loose_key(label_text(label)) for label in labels}
    texts = [loose_key(label_text(cell)) for cell in cells[:2000].tolist() if cell is not None and cell == cell]
    found = [text in keys for text in texts if text in keys or text not in MISSING_WORDS]
    return float(np.mean(found)) if found else np.nan
