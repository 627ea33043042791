"""XGBoost does not store what counted as missing in training. Refuse records that show it was more than blanks."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tree2xl.arrays import Flags, Floats
from tree2xl.errors import InputError, counted, quoted
from tree2xl.expression.steps import Recode
from tree2xl.ir import BEYOND_ANY_INPUT, Bound, Split, Tree, plain
from tree2xl.ir.forest import Forest

_NINES = [float("9" * digits + fraction) for digits in range(2, 11) for fraction in ("", ".9", ".99")]
_MARKERS = np.array(
    [-1, -9, *_NINES, *(-nines for nines in _NINES), -1000, -999.25, -(2**15), 2**15 - 1, -(2**31), 2**31 - 1]
)
_NUDGE = 2e-5
"""To part present values from absent ones, XGBoost cuts at twice the largest or at zero, and up to this far beyond."""
_RECORDS_ASTRAY = 10
_MANY_ZEROS = 0.25
_CUTS_TO_SHOW_SIDES = 4


class _Cut(NamedTuple):
    at: float
    missing_left: bool
    missing_side_share: float
    """Of all the training records, by cover. NaN if the model holds none."""

    @property
    def is_below_everything(self) -> bool:
        return self.missing_left and (-_NUDGE < self.at <= 0 or self.at <= -BEYOND_ANY_INPUT)


def _cuts_by_column(forest: Forest) -> dict[int, list[_Cut]]:
    """By column of the prepared features, for those that are numbers."""
    ensemble = forest.ensemble
    columns = {
        feature: column
        for column, feature in enumerate(forest.used)
        if not any(isinstance(step, Recode) for step in ensemble.features[feature].steps)
    }

    def cut_of(tree: Tree, split: Split, bound: Bound) -> _Cut:
        side, root = tree.nodes[split.left if split.missing_left else split.right], tree.nodes[0]
        return _Cut(bound.readable, split.missing_left, side.cover / root.cover if root.cover else math.nan)

    cuts = defaultdict(list)
    for tree in ensemble.trees:
        for split in tree.splits:
            if isinstance(split.test, Bound) and split.feature in columns:
                cuts[columns[split.feature]].append(cut_of(tree, split, split.test))
    return cuts


def _sends_both_ways(cuts: Iterable[_Cut]) -> bool:
    """XGBoost sends all missing values one way, unless it saw some."""
    return len({cut.missing_left for cut in cuts}) > 1


def _changed_records(forest: Forest, prepared: Floats, read_as_missing: Flags) -> int:
    rows = read_as_missing.any(axis=1)
    readings = prepared[rows], np.where(read_as_missing, np.nan, prepared)[rows]
    one, other = (forest.leaf_sums(forest.route(reading)) for reading in readings)
    return int((one != other).any(axis=1).sum())


def _name(forest: Forest, column: int) -> str:
    ensemble = forest.ensemble
    return quoted(ensemble.inputs[ensemble.features[forest.used[column]].input].name)


def refuse_unstated_marker(forest: Forest, raw: Floats) -> None:
    prepared = forest.prepare(raw)
    extremes = np.array([np.fmin.reduce(prepared), np.fmax.reduce(prepared)])
    markers = _MARKERS[np.isin(_MARKERS, extremes)]
    cuts = _cuts_by_column(forest) if len(markers) else {}
    has_blanks = np.asarray(np.isnan(prepared).any(axis=0))
    saw_missing = _sends_both_ways(cut for column in cuts if not has_blanks[column] for cut in cuts[column])
    for marker in markers.tolist():
        is_marker = prepared == marker
        gaps = {
            column: gap
            for column in cuts
            if is_marker[:, column].any()
            and (gap := _gap_beside(marker, prepared[:, column], is_marker[:, column], cuts[column], saw_missing))
        }
        if not gaps or _was_a_number(marker, gaps, cuts, saw_missing):
            continue
        if changed := _changed_records(forest, prepared, is_marker):
            value = plain(marker)
            raise InputError(
                f"{_name(forest, min(gaps))} holds {value}, which often stands for a missing value, and the model does "
                f"not say whether it did in training. It changes the prediction of {counted(changed, 'record')}. "
                f"Give --missing {value} if it did, or --missing none if it is a number like any other."
            )


def _gap_beside(
    marker: float, values: Floats, is_marker: Flags, cuts: list[_Cut], saw_missing: bool
) -> tuple[float, float] | None:
    """From the marker to the nearest other value, if it stands apart from them all."""
    rest = values[~is_marker & ~np.isnan(values)]
    if len(rest) < 2:  # Too few records to show the column's range, which the thresholds then do.
        rest = np.append(rest, [cut.at for cut in cuts if abs(cut.at) < BEYOND_ANY_INPUT and cut.at != marker])
    if not len(rest) or rest.min() <= marker <= rest.max():
        return None
    nearest = float(rest.min() if marker < rest.min() else rest.max())
    gap, spread = abs(marker - nearest), float(np.ptp(rest))
    if marker == -1:
        # -1, 0 and 1 are a scale of their own, unless the trees show that some values were missing.
        is_scale = np.isin(rest, (0, 1)).all() and not saw_missing and all(cut.at <= 1 for cut in cuts)
        is_apart = nearest >= 0 and not is_scale
    else:
        is_repeated = abs(marker) >= 999 and int(is_marker.sum()) > 2
        is_apart = marker < 0 <= nearest or gap >= (spread / 4 if is_repeated else spread)
    return (min(marker, nearest), max(marker, nearest)) if is_apart else None


def _was_a_number(
    marker: float, gaps: dict[int, tuple[float, float]], cuts: dict[int, list[_Cut]], saw_missing: bool
) -> bool:
    """Whether a threshold sets the marker apart, which only a model that saw it as a number could have learnt."""
    between = [
        cut
        for column, (low, high) in gaps.items()
        for cut in cuts[column]
        if low < np.float32(cut.at) <= np.float32(high) and not cut.is_below_everything
    ]
    nearest = min(gaps.values(), key=lambda gap: gap[1] - gap[0])
    reach = -marker if marker < 0 <= nearest[1] else 0.51 * (nearest[1] - nearest[0])
    if any(abs(cut.at - marker) < reach for cut in between):
        return True
    # A threshold nearer the other values may only show that these records lack some that training had.
    return bool(between) and not saw_missing


def refuse_unstated_sparseness(forest: Forest, raw: Floats) -> None:
    zeros = np.count_nonzero(raw == 0)
    # Records with blanks have their own way to say "missing", but a stray one shows nothing.
    if np.count_nonzero(np.isnan(raw)) > zeros / 100 or zeros == raw.size:
        return
    prepared = forest.prepare(raw)
    is_zero, has_blanks = prepared == 0, np.asarray(np.isnan(prepared).any(axis=0))
    cuts = _cuts_by_column(forest) if is_zero.any() else {}
    cuts = {column: each for column, each in cuts.items() if not has_blanks[column]}
    if any(_saw_zeros(prepared[:, column], each) for column, each in cuts.items()):
        return
    saw_missing = _sends_both_ways(cut for each in cuts.values() for cut in each)
    signs = (
        f"has splits that only tell whether {_name(forest, column)} is present"
        for column, each in cuts.items()
        if is_zero[:, column].any() and _tells_only_presence(prepared[:, column], each, saw_missing)
    )
    sign = next(signs, "") or _missing_where_zeros_are(forest, is_zero, cuts)
    if sign and (changed := _changed_records(forest, prepared, is_zero)):
        raise InputError(
            f"The model {sign}, and the records have zeros there but no blanks. So it seems to have been trained on "
            f"sparse data, where a zero is left out and counts as missing. That changes the prediction of "
            f"{counted(changed, 'record')}. "
            "Give --missing 0 if it was, or --missing none if a zero is a number like any other."
        )


def _missing_where_zeros_are(forest: Forest, is_zero: Flags, cuts: dict[int, list[_Cut]]) -> str:
    """In sparse data, each column of many zeros had missing values. In dense data, few of those have any."""
    telling = [
        column
        for column, each in cuts.items()
        if is_zero[:, column].mean() >= _MANY_ZEROS and len(each) >= _CUTS_TO_SHOW_SIDES
    ]
    # Whichever way is the default, the columns that also send them the other way had some.
    send_left = [column for column in telling if any(cut.missing_left for cut in cuts[column])]
    send_right = [column for column in telling if not all(cut.missing_left for cut in cuts[column])]
    with_missing = min(send_right, send_left, key=len)
    is_most = len(with_missing) >= max(2, len(telling) / 2)
    return f"saw missing values of {_name(forest, with_missing[0])} and others" if is_most else ""


def _saw_zeros(values: Floats, cuts: list[_Cut]) -> bool:
    """A split that parts 0 both from 1 and from missing."""
    return any(0 < cut.at <= 1 and not cut.missing_left for cut in cuts) and bool((values % 1 == 0).all())


def _tells_only_presence(values: Floats, cuts: list[_Cut], saw_missing: bool) -> bool:
    lowest, highest = float(values.min()), float(values.max())
    # Several cuts just beyond the records show that they are only a part of what training had.
    is_segment = not saw_missing and len({cut.at for cut in cuts if highest < cut.at < 2 * highest}) > 2
    for cut in cuts:
        if cut.is_below_everything and lowest >= cut.at:
            return True
        if not is_segment and not cut.missing_left and cut.at > highest and cut.at >= 2 * highest * (1 - 1e-6):
            # Any threshold can lie beyond a few records. One of these has the nudge, or takes many in training.
            is_nudged = cut.at >= BEYOND_ANY_INPUT or (cut.at > 1 and 0 < cut.at - round(cut.at, 2) < _NUDGE)
            is_twice = abs(cut.at - 2 * highest) < _NUDGE + 1e-6 * cut.at and len(np.unique(values)) > 20
            if is_nudged or is_twice or cut.missing_side_share * len(values) >= _RECORDS_ASTRAY:
                return True
    return False
