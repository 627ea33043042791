"""LightGBM stores the labels of pandas categorical columns in order, but not whose they are. This works that out."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tree2xl.arrays import Floats
from tree2xl.errors import InputError, listed, quoted
from tree2xl.readers.inputs import are_numbers, labels_from_frame, refuse_strange_categories
from tree2xl.records.clues import Clue, Clues
from tree2xl.records.labels import label_text, share_among
from tree2xl.records.numbers import looks_numeric, number_in

_TOLD, _SHOWN, _LIKELY = 1e8, 1e4, 1.0
"""What an option, the records and the model's own codes each count for. None outweighs one of the kind before."""
_LISTS_BEYOND_CHANCE = 3
"""With as many lists of labels, each fitting one of the model's own categories in turn, none is an ordered one."""


@dataclass(frozen=True)
class Trained:
    """What the model holds of one feature's training values."""

    is_category: bool
    is_used: bool
    span: tuple[float, float] | None
    """The lowest and highest code or number. None for a feature that never varied."""

    @classmethod
    def parse(cls, info: str, is_declared: bool, is_used: bool) -> "Trained":
        if info == "none":
            return cls(is_declared, is_used, None)
        values = list(map(float, info.strip("[]").split(":")))
        if info.startswith("["):
            return cls(False, is_used, (values[0], values[1]))
        return cls(True, is_used, (0, max(values)))

    def may_have(self, labels: Sequence[Any]) -> bool:
        """An ordered category is stored as a plain number, so any feature of small whole numbers may be one."""
        low, high = self.span or (0, 0)
        return 0 <= low <= high < len(labels) and low % 1 == high % 1 == 0

    def is_likely_to_have(self, labels: Sequence[Any]) -> bool:
        if self.is_category:
            return True
        codes = self.span[1] + 1 if self.span and self.span[0] == 0 else 0
        # Flags of 0 and 1 are far commoner than ordered categories of two words.
        is_no_flag = codes > 2 or (codes == len(labels) and are_numbers(labels))
        return 2 * codes > len(labels) and is_no_flag


def trained_features(infos: Sequence[str], tail: str, used: Collection[int]) -> list[Trained]:
    declared = re.search(r"^\[categorical_feature: ([\d,]+)\]$", tail, re.MULTILINE)
    categories = set(map(int, declared[1].split(","))) if declared else set()
    return [Trained.parse(info, index in categories, index in used) for index, info in enumerate(infos)]


def attach_labels(
    stored: list[list[Any]] | None,
    trained: list[Trained],
    names: list[str],
    told: Mapping[str, list[Any]],
    clues: Clues,
) -> tuple[dict[int, list[Any]], list[str]]:
    """The labels by feature, and what was assumed. `stored` is None unless the model was trained on a frame."""
    underscored = [name.replace(" ", "_") for name in names]
    refuse_strange_categories([name.replace(" ", "_") for name in told], underscored)
    given = {underscored.index(name.replace(" ", "_")): labels for name, labels in told.items()}
    if stored:
        return _attach_stored(stored, trained, names, given, clues)
    assumed = []
    if stored is None:
        for index, clue in enumerate(clues(names, None)):
            if clue.categories is not None and trained[index].is_category and index not in given:
                given[index] = clue.categories
                assumed.append(labels_from_frame(names[index]))
    for index, labels in given.items():
        if not trained[index].may_have(labels):
            raise InputError(
                f"The model was trained on values of {quoted(names[index])} that are not codes of its {len(labels)} "
                "labels. Give all of them, in the order of their codes, with --categories; or give the column as "
                "the numbers that the model was trained on."
            )
    return given, assumed


def _attach_stored(
    stored: list[list[Any]], trained: list[Trained], names: list[str], given: dict[int, list[Any]], clues: Clues
) -> tuple[dict[int, list[Any]], list[str]]:
    scores = np.array([[_fit_by_codes(each, labels) for each in trained] for labels in stored])
    declared = [index for index, each in enumerate(trained) if each.is_category]
    if len(declared) == len(stored) >= _LISTS_BEYOND_CHANCE and np.isfinite(np.diag(scores[:, declared])).all():
        scores[:, declared] += _LIKELY
    for index, labels in given.items():
        is_same = np.array([list(map(label_text, each)) == list(map(label_text, labels)) for each in stored])
        scores[:, index] += np.where(is_same, _TOLD, -np.inf)
    has_rivals = [len(each) > 1 for each in _best_places(np.where(np.isfinite(scores), 0, -np.inf))]
    if any(has_rivals) and len(given) < len(stored):
        every_label = {label_text(label) for labels in stored for label in labels}
        for index, clue in enumerate(clues(names, every_label)):
            for place in np.flatnonzero(np.isfinite(scores[:, index])).tolist():
                scores[place, index] += _SHOWN * _evidence(clue, trained[index], stored[place])

    # Of equals, the features that the model itself calls categories come first.
    tie_break = np.array([1e-3 if each.is_category else 0 for each in trained])
    chosen = [each[0] for each in _best_places(scores + tie_break) if each]
    if len(set(chosen)) < len(stored) or not set(given) <= set(chosen):
        raise InputError(
            "--categories disagrees with the labels that the model holds. Leave it out."
            if given
            else "The model's labels do not fit its features. Save it again with save_model()."
        )
    assumed = []
    for labels, index, places, is_open in zip(stored, chosen, _best_places(scores), has_rivals):
        # Labels that are their own codes give the same answers on any column.
        matters = labels != list(range(len(labels))) and any(trained[place].is_used for place in places)
        if len(places) > 1 and matters:
            raise InputError(
                f"The model holds the labels {listed(labels)}, but not which columns they belong to: it may be "
                f"{listed([names[place] for place in places])}. Name that column and its labels with --categories, "
                "or give records that hold the labels."
            )
        if is_open and scores[stored.index(labels), index] < _SHOWN:
            assumed.append(f"The labels {listed(labels, 4)} are those of {quoted(names[index])}, whose codes fit them.")
    return dict(zip(chosen, stored)), assumed


def _fit_by_codes(trained: Trained, labels: list[Any]) -> float:
    if not trained.may_have(labels):
        return -np.inf
    return _LIKELY if trained.is_likely_to_have(labels) else 0.0


def _evidence(clue: Clue, trained: Trained, labels: list[Any]) -> int:
    """How far the records show that a feature has these labels, or if negative that it has not."""
    if clue.is_computed:
        return -1
    share = np.nan if clue.cells is None else share_among(clue.cells(), labels)
    if clue.cells is None or np.isnan(share):
        return 1 if clue.has_labels or clue.categories is not None else 0
    cells = clue.cells()[:2000].tolist()
    is_text = not all(map(looks_numeric, cells))
    if share < 0.5:
        return 1 if is_text else -1
    numbers = np.array([number_in(cell, ".") for cell in cells], dtype=float)
    # A value that is neither a code nor a label speaks for neither.
    numbers = numbers[np.isin(numbers, np.array([number_in(label, ".") for label in labels], dtype=float))]
    is_beyond_codes = bool(trained.span and ((numbers < trained.span[0]) | (numbers > trained.span[1])).any())
    return 2 if is_text or is_beyond_codes or clue.categories is not None else 0


def _best_places(scores: Floats) -> list[list[int]]:
    """For each row, its columns in any best choice of one column for each row, in rising order."""

    def best_up_to(scores: Floats) -> Floats:
        totals = scores.copy()
        for row in range(1, len(scores)):
            totals[row] += np.r_[-np.inf, np.maximum.accumulate(totals[row - 1])[:-1]]
        return totals

    through = best_up_to(scores) + best_up_to(scores[::-1, ::-1])[::-1, ::-1] - np.where(np.isfinite(scores), scores, 0)
    is_best = np.isfinite(through) & (through >= through.max() - 1e-4)
    return [np.flatnonzero(row).tolist() for row in is_best]
