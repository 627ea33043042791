"""The nearest value of one input that changes a record's decision, or reaches a goal."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tree2xl.arrays import Floats
from tree2xl.explain.exact.stretches import ENDLESS, Stretches
from tree2xl.expression import paired
from tree2xl.expression.combining import Line
from tree2xl.expression.evaluation import Values
from tree2xl.expression.operators import nodes_of
from tree2xl.expression.paired import EMPTY, Paired, if_number, or_else, when
from tree2xl.ir import Ensemble
from tree2xl.ir.forest import Forest
from tree2xl.ir.results import decision_at_cutoff


class Search(NamedTuple):
    """Where on an input's line to look. Categories stand at 1, 2, 3 and so on, and the search starts from 0."""

    start: Paired
    low: Paired
    high: Paired
    span: Paired
    """What counts as a distance of 1."""

    def nearest(self, first: Paired, last: Paired) -> Paired:
        """Within a stretch. It is empty for one that lies outside the range."""
        low, high = paired.higher(first, self.low), paired.lower(last, self.high)
        return when(low > high, EMPTY, paired.lower(paired.higher(self.start, low), high))

    def distance(self, nearest: Paired, is_hit: Paired) -> Paired:
        """Rounding lets two values that are equally far tie in every spreadsheet."""
        share = paired.rounded(paired.size(nearest - self.start) / self.span, 10)
        return or_else(if_number(nearest, when(is_hit, share, EMPTY)))


def reaches(output: Paired, now: Paired, goal: Paired) -> Paired:
    return if_number(goal, when(goal > now, output >= goal, goal >= output), 0)


def curve_decimals(forest: Forest) -> int:
    """What a curve's margins are good to."""
    return 12 - int(np.ceil(np.log10(forest.margin_size)))


def is_rounded(ensemble: Ensemble) -> bool:
    """Whether its curve's margins are, so that a tie stays one in any sum. A steep calibration would break it again."""
    return bool(ensemble.classes) and not any(isinstance(node, Line) for node in nodes_of(*ensemble.outputs))


def drawn_range(stretches: Stretches, values: Floats) -> tuple[float, float]:
    """What a chart must span to show every step, and the records' values."""
    if not stretches.is_ordered or not len(stretches):
        return 0.0, 1.0
    low, high = float(min(stretches.lasts[0], ENDLESS)), float(max(stretches.firsts[-1], -ENDLESS))
    place = np.searchsorted(stretches.firsts, values[~np.isnan(values)], "right") - 1
    present = values[~np.isnan(values)]
    present = present[(place >= 0) & (present <= stretches.lasts[place])] if stretches.is_exact else present
    ends = [end for end in (low, high) if abs(end) < ENDLESS] or [0.0]
    if not len(present):
        margin = (max(ends) - min(ends)) / 10 or abs(ends[0]) / 2 or 1
        present = np.array([float(f"{end:.6g}") for end in (min(ends) - margin, max(ends) + margin)])
    every = np.r_[present, ends if len(stretches) > 1 else []]
    return float(every.min()), float(every.max()) if np.ptp(every) else float(every.max()) + 1


def search_for(stretches: Stretches, value: float, typical: float, values: Floats) -> list[float]:
    """The numbers of a Search, for a record that has `value`, among records that have `values`."""
    if not stretches.is_ordered:
        return [0.0, -ENDLESS, ENDLESS, 1.0]
    low, high = drawn_range(stretches, values)
    present = values[~np.isnan(values)]
    ends = [float(present.min()), float(present.max())] if len(present) else [-ENDLESS, ENDLESS]
    return [typical if np.isnan(value) else value, *ends, high - low]


@dataclass(frozen=True)
class Curve:
    """One record's results on each stretch of one input."""

    stretches: Stretches
    outputs: Floats
    """Of the output that is shown."""
    decisions: Floats
    """Class places from 1; or zeros, if the model has no classes."""
    nearest: Floats
    distances: Floats

    @property
    def best(self) -> int | None:
        return None if np.isnan(self.distances).all() else int(np.nanargmin(self.distances))

    def raw_value(self, place: int) -> float:
        return float((self.nearest if self.stretches.is_ordered else self.stretches.values)[place])

    @property
    def extremes(self) -> tuple[float, float]:
        """Of the output, within the range."""
        within = self.outputs[~np.isnan(self.nearest)]
        return (float(within.min()), float(within.max())) if len(within) else (np.nan, np.nan)


def decisions_at(ensemble: Ensemble, margins: Floats) -> Floats:
    if not ensemble.classes:
        return np.zeros(len(margins))
    return Values.of_margins(margins)[decision_at_cutoff(ensemble)]


def curve_of(
    forest: Forest, stretches: Stretches, margins: Floats, now: Floats, search: list[float], output: int, goal: float
) -> Curve:
    """`margins` are by stretch, and `now` are the record's own."""
    ensemble = forest.ensemble
    margins = margins.round(curve_decimals(forest)) if is_rounded(ensemble) else margins
    outputs, decisions = ensemble.outputs_from(margins)[:, output], decisions_at(ensemble, margins)
    if ensemble.classes:
        is_hit = paired.known(decisions != decisions_at(ensemble, now[None]))
    else:
        is_hit = reaches(*map(paired.known, (outputs, ensemble.outputs_from(now)[output], goal)))
    own = Search(*map(paired.known, search))
    nearest = own.nearest(*map(paired.known, stretches.places))
    return Curve(stretches, outputs, decisions, nearest.value, own.distance(nearest, is_hit).value)
