"""How a prediction behaves along each numeric input: which way it moves, and where it jumps most."""

from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tree2xl.arrays import Flags, Floats
from tree2xl.explain.dependence import Variations
from tree2xl.explain.exact.monotonicity import Prover, contrasts
from tree2xl.explain.exact.stretches import Stretches
from tree2xl.ir import Ensemble

if TYPE_CHECKING:
    from tree2xl.explain.exact.answers import ExactAnswers

RISES, FALLS, NEITHER, UNDECIDED, UNUSED = "rises", "falls", "neither", "undecided", "unused"
_NUMBERS_IN_ALL, _NUMBERS_AT_ONCE = 40_000_000, 8_000_000
"""Records times stretches times margins."""
_FEWEST_RECORDS = 50
_NOISE = 1e-9


class Jump(NamedTuple):
    record: int | None
    """Counted from 1. None for the typical record."""
    before: float
    at: float
    size: float


@dataclass(frozen=True)
class Jumps:
    """For one input, the largest rise and fall at each cut."""

    stretches: Stretches
    sizes: Floats
    records: Floats
    """Both are by side (rise, then fall), cut and output."""
    noise: float

    def largest(self, side: int, output: int, among: Flags | bool = True) -> Jump | None:
        sizes = np.where(among, self.sizes[side, :, output] * (1, -1)[side], 0)
        if not sizes.max(initial=0) > self.noise:
            return None
        cut, stretches = int(sizes.argmax()), self.stretches
        record = int(self.records[side, cut, output]) or None
        return Jump(
            record, float(stretches.lasts[cut]), float(stretches.firsts[cut + 1]), float(self.sizes[side, cut, output])
        )


class Behaviour:
    def __init__(self, answers: "ExactAnswers") -> None:
        explainer = self._explainer = answers.explainer
        self._answers, self._prover = answers, Prover(explainer.forest, explainer.conditions)
        self.inputs = [index for index in range(len(explainer.names)) if explainer.conditions.domains[index].is_ordered]
        sizes = [len(answers.stretches(index)) * explainer.ensemble.margin_count for index in self.inputs] or [1]
        affordable = min(_NUMBERS_IN_ALL // max(1, sum(sizes)), _NUMBERS_AT_ONCE // max(1, *sizes))
        self.rows = explainer.rows[explainer.drawn(len(explainer.rows), max(_FEWEST_RECORDS, affordable))]
        """The records that are searched."""
        if len(self.rows) and len(self.rows) == len(explainer.rows):
            self._variations = explainer.variations
        else:
            self._variations = Variations(
                explainer.forest, explainer.raw[self.rows] if len(self.rows) else answers.typical[None]
            )
        self._jumps = cache(self._jumps_of)

    def _jumps_of(self, index: int) -> Jumps:
        stretches, variations = self._answers.stretches(index), self._variations
        stretches = stretches.only(~variations.forest.refuses_among(index, stretches.values, variations.raw))
        curves = variations.curves([index], stretches.values[:, None])
        steps = np.diff(curves, axis=1)
        best = np.array([steps.argmax(axis=0), steps.argmin(axis=0)])
        records = self.rows[best] + 1 if len(self.rows) else 0 * best
        noise = _NOISE * float(np.abs(curves[:50]).max(initial=0))
        return Jumps(stretches, np.take_along_axis(steps, best, axis=0), records, noise)

    def examples(self, index: int, output: int) -> tuple[Jump | None, Jump | None]:
        """The largest rise, and the largest fall."""
        if index not in self._explainer.ensemble.used_inputs:
            return None, None
        return self._jumps(index).largest(0, output), self._jumps(index).largest(1, output)

    def cliff(self, index: int, output: int) -> Jump | None:
        """Within the range of the records."""
        if index not in self._explainer.ensemble.used_inputs:
            return None
        jumps, values = self._jumps(index), self._explainer.raw[:, index]
        low, high = np.fmin.reduce(values, initial=np.nan), np.fmax.reduce(values, initial=np.nan)
        among = ~(jumps.stretches.lasts[:-1] < low) & ~(jumps.stretches.firsts[1:] > high)
        found = filter(None, (jumps.largest(side, output, among) for side in (0, 1)))
        return max(found, key=lambda jump: abs(jump.size), default=None)

    def verdict(self, index: int, output: int) -> str:
        ensemble, parting = self._explainer.ensemble, self._answers.parting
        if index not in ensemble.used_inputs:
            return UNUSED
        rise, fall = self.examples(index, output)
        if rise and fall:
            return NEITHER
        weights = contrasts(ensemble.outputs[output], ensemble.margin_count)
        if weights is None:
            return UNDECIDED
        if index in parting.inexact:
            is_only_offset = not self._explainer.forest.columns_reading([index])
            return (RISES if weights.sum() > 0 else FALLS) if is_only_offset else UNDECIDED
        for verdict, sign, against in ((RISES, 1, fall), (FALLS, -1, rise)):
            if not against and self._prover.never_falls(index, parting.every_number(index), sign * weights):
                return verdict
        return UNDECIDED


def declared(ensemble: Ensemble, index: int) -> str:
    """The constraint that the model was trained under, if its features of this input agree on one."""
    own = {
        constraint
        for feature, constraint in zip(ensemble.features, ensemble.constraints)
        if feature.inputs == [index] and feature.keeps_order
    }
    return {1: RISES, -1: FALLS}.get(own.pop(), "") if len(own) == 1 else ""
