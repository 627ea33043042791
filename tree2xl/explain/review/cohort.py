"""What is known of the records besides their inputs: targets, weights, groups and slices."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from tree2xl import limits
from tree2xl.arrays import Floats, Ints
from tree2xl.errors import InputError, listed, quoted
from tree2xl.expression.evaluation import shortest_between
from tree2xl.ir import Ensemble, Label, plain
from tree2xl.ir.text import as_joined
from tree2xl.records.build import Records
from tree2xl.records.targets import class_key

MOST_GROUPS, MOST_SLICES = 10, 30
OTHERS = "Other records"
_TRAINING = [re.compile(each, re.IGNORECASE) for each in ("train", "fit|build|in.?sample", "dev")]
"""The likeliest names come first: beside train, dev is held out."""
_HELD_OUT = re.compile(r"test|val|hold|held|oo[ts]", re.IGNORECASE)
_NUMBERS_AS_LABELS = 10


@dataclass(frozen=True)
class Slicing:
    name: str
    labels: list[str]
    """One for each level, unless there are `edges`."""
    edges: list[float]
    values: Floats
    """Each record's number, or its label's place; NaN for a blank."""


@dataclass(frozen=True)
class Cohort:
    targets: Floats | None = None
    """As numbers or class codes, with NaN where a record has none."""
    target_names: Sequence[str] = ()
    weights: Floats | None = None
    groups: list[str] = field(default_factory=list)
    """The one that the model was trained on comes first."""
    group_numbers: Floats | None = None
    """From 1. A record with no mark comes after the groups."""
    slices: Sequence[Slicing] = ()
    assumption: str = ""

    def held_out(self) -> Ints | None:
        """The marked records that are not in the first group, if any have a target."""
        if self.group_numbers is None or self.targets is None:
            return None
        is_held = (
            (self.group_numbers > 1) & (self.group_numbers <= len(self.groups)) & ~np.isnan(self.targets).any(axis=1)
        )
        rows = np.flatnonzero(is_held if self.weights is None else is_held & (self.weights > 0))
        return rows if len(rows) > 1 else None


def _groups_in(marks: Sequence[str | None], column: str) -> tuple[list[str], bool]:
    """With the one that the model was trained on first; and whether the names say which that is."""
    groups = list(dict.fromkeys(filter(None, marks)))
    named = [group for pattern in _TRAINING for group in groups if pattern.match(group)]
    if len(groups) == 2 and set(map(class_key, groups)) == {"0", "1"}:
        if _TRAINING[0].search(column):
            named = [group for group in groups if class_key(group) == "1"]
        elif _HELD_OUT.search(column):
            named = [group for group in groups if class_key(group) == "0"]
    others = [group for group in groups if not _HELD_OUT.match(group)]
    first = (named or others or groups)[:1]
    return list(dict.fromkeys([*first, *groups])), bool(named) or len(others) == 1 or len(groups) < 2


def cohort_of(ensemble: Ensemble, records: Records, targets: Floats | None, order: Sequence[str] = ()) -> Cohort:
    """`order` are the groups, if these records are only a sample."""
    marks = [None if mark is None else plain(mark) for mark in records.group.cells] if records.group else []
    groups, is_clear = (list(order), True) if order else _groups_in(marks, records.group.name if records.group else "")
    if len(groups) > MOST_GROUPS:
        raise InputError(
            f"--split marks at most {MOST_GROUPS} groups, such as train and test, but it has {listed(groups)}."
        )
    numbers = {name: number for number, name in enumerate(groups, 1)}
    assumption = (
        f"The model was trained on the group {quoted(groups[0])}, which comes first. If not, call the right one train."
        if not is_clear
        else ""
    )
    return Cohort(
        targets,
        [target.name for target in records.targets],
        _weights(records.values_of(records.weight, ensemble.inputs), records.weight) if records.weight else None,
        groups,
        np.array([numbers.get(mark or "", len(groups) + 1) for mark in marks], dtype=float) if groups else None,
        [_slicing(name, records.values_of(name, ensemble.inputs)) for name in records.slices],
        assumption,
    )


def _weights(cells: Sequence[Label | None], name: str) -> Floats:
    for row, cell in enumerate(cells, 1):
        if cell is None or isinstance(cell, str) or cell < 0:
            shown = "blank" if cell is None else quoted(plain(cell))
            raise InputError(
                f"The weight {quoted(name)} of record {row} is {shown}. Give every record a weight of 0 or more."
            )
    return np.array(cells, dtype=float)


def _slicing(name: str, cells: Sequence[Label | None]) -> Slicing:
    present = [cell for cell in cells if cell is not None]
    if not any(isinstance(cell, str | bool) for cell in present) and len(set(present)) > _NUMBERS_AS_LABELS:
        values = np.array(cells, dtype=float)
        return Slicing(name, [], quantile_edges(values, None, 5), values)
    texts = [None if cell is None else as_joined(cell) for cell in cells]
    labels = sorted(set(filter(None, texts)), key=lambda text: (len(text), text) if text.isdecimal() else (99, text))
    limits.at_most(len(labels), MOST_SLICES, f"Labels of the slice {quoted(name)}", "Put its rare labels together.")
    places = {label: place for place, label in enumerate(labels)}
    return Slicing(name, labels, [], np.array([places.get(text or "", np.nan) for text in texts], dtype=float))


def quantile_edges(values: Floats, weights: Floats | None, bands: int) -> list[float]:
    """The inner edges of bands of about equal weight. Each is a short number that parts the same values."""
    is_present = ~np.isnan(values) & (True if weights is None else weights > 0)
    if not is_present.any():
        return []
    values, weights = values[is_present], None if weights is None else weights[is_present]
    ends = np.unique(np.quantile(values, np.arange(1, bands) / bands, method="inverted_cdf", weights=weights))
    distinct = np.unique(values)
    ends = ends[ends < distinct[-1]]
    following = distinct[np.searchsorted(distinct, ends) + 1]
    return [
        end if float(f"{end:.8g}") == end else shortest_between(end + (after - end) / 4, after - (after - end) / 4)
        for end, after in zip(ends.tolist(), following.tolist())
    ]


def band_names(edges: Sequence[float]) -> list[str]:
    texts = [f"{edge:,.10g}" for edge in edges]
    if not texts:
        return ["any number"]
    return [
        f"up to {texts[0]}",
        *(f"over {low}, to {high}" for low, high in zip(texts, texts[1:])),
        f"over {texts[-1]}",
    ]
