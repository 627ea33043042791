"""The steps that take a raw column to a model's feature.

Each maps a float array to another. NaN is missing, and REFUSED marks a value that the library would not accept.
"""

import math
from dataclasses import dataclass

import numpy as np

from tree2xl.arrays import Floats

MISSING = math.nan
REFUSED = math.inf
UNKNOWN = -1.0
"""The code of a label that the model has never seen."""


@dataclass(frozen=True)
class Fill:
    """Put a value in place of a missing one."""

    by: float

    def apply(self, values: Floats) -> Floats:
        return np.where(np.isnan(values), self.by, values)


@dataclass(frozen=True)
class Replace:
    """Put a value in place of those from `low` to `high`."""

    low: float
    high: float
    by: float

    def apply(self, values: Floats) -> Floats:
        return np.where((values >= self.low) & (values <= self.high), self.by, values)


@dataclass(frozen=True)
class Recode:
    """Give each of `keys` its code. Any other value gets `other`, and a missing one `missing`."""

    keys: tuple[float, ...]
    codes: tuple[float, ...]
    other: float
    missing: float = MISSING

    def apply(self, values: Floats) -> Floats:
        order = np.argsort(self.keys)
        keys, codes = np.array(self.keys)[order], np.array(self.codes)[order]
        place = np.searchsorted(keys, values).clip(max=len(keys) - 1)
        return np.where(np.isnan(values), self.missing, np.where(keys[place] == values, codes[place], self.other))


@dataclass(frozen=True)
class Equals:
    code: int

    def apply(self, values: Floats) -> Floats:
        return (values == self.code).astype(float)


@dataclass(frozen=True)
class IsMissing:
    def apply(self, values: Floats) -> Floats:
        return np.isnan(values).astype(float)


@dataclass(frozen=True)
class Standardise:
    centre: float
    scale: float

    def apply(self, values: Floats) -> Floats:
        return (values - self.centre) / self.scale


@dataclass(frozen=True)
class Stretch:
    factor: float
    shift: float

    def apply(self, values: Floats) -> Floats:
        return values * self.factor + self.shift


@dataclass(frozen=True)
class Clip:
    low: float
    high: float

    def apply(self, values: Floats) -> Floats:
        return np.clip(values, self.low, self.high)


@dataclass(frozen=True)
class Log:
    """As in NumPy, the logarithm of a negative number is missing. That of zero is refused."""

    plus_one: bool

    def apply(self, values: Floats) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log1p(values) if self.plus_one else np.log(values)


@dataclass(frozen=True)
class WholeCode:
    """Drop the fraction of a category code: downwards, or else towards zero."""

    downwards: bool

    def apply(self, values: Floats) -> Floats:
        return np.floor(values) if self.downwards else np.trunc(values)


@dataclass(frozen=True)
class RefuseFractionsBelow:
    """Refuse a fraction just below one of these thresholds, which were rounded up from an unknown value."""

    thresholds: tuple[float, ...]

    def apply(self, values: Floats) -> Floats:
        rounded_up = np.ceil(values)
        return np.where((values != rounded_up) & np.isin(rounded_up, self.thresholds), REFUSED, values)


Rescaling = Standardise | Stretch | Clip | Log
"""Steps that keep the order of numbers."""
Step = Rescaling | Fill | Replace | Recode | Equals | IsMissing | WholeCode | RefuseFractionsBelow


def apply_step(step: Step, values: Floats) -> Floats:
    return np.where(np.isinf(values), REFUSED, step.apply(values))


def apply_steps(steps: tuple[Step, ...], values: Floats) -> Floats:
    for step in steps:
        values = apply_step(step, values)
    return values


def _outcomes(step: Step) -> tuple[float, ...]:
    """The special values that a step can make of an ordinary one."""
    match step:
        case Fill(by=value) | Replace(by=value):
            return (value,)
        case Recode():
            return (step.other, step.missing, *step.codes)
        case Log():
            return (MISSING, REFUSED)
        case RefuseFractionsBelow():
            return (REFUSED,)
    return ()


def up_to_last_refusal(steps: tuple[Step, ...]) -> tuple[Step, ...]:
    """The steps that it takes to tell whether a value is refused."""
    refusing = [place for place, step in enumerate(steps) if any(map(math.isinf, _outcomes(step)))]
    return steps[: refusing[-1] + 1] if refusing else ()


def can_be_missing(steps: tuple[Step, ...]) -> bool:
    missing = True
    for step in steps:
        passes_it_on = not isinstance(step, Fill | Recode | Equals | IsMissing)
        missing = (missing and passes_it_on) or any(map(math.isnan, _outcomes(step)))
    return missing


def last_raw_at_most(steps: tuple[Step, ...], bounds: Floats) -> Floats:
    """For each bound, the largest raw number that the rescalings among `steps` take to no more than it.

    Bisects over the doubles themselves, so the answer is exact for the steps' own arithmetic.
    """
    rescalings = [step for step in steps if isinstance(step, Rescaling)]
    if not rescalings:
        return bounds

    def as_double(rank: np.ndarray) -> Floats:
        return np.copysign(np.abs(rank).view(np.float64), rank)

    edge = np.array(1e300).view(np.int64)
    low, high = np.full(len(bounds), -edge), np.full(len(bounds), edge)
    for _ in range(64):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        values = as_double(middle)
        with np.errstate(over="ignore"):
            for step in rescalings:
                values = np.nan_to_num(step.apply(values), nan=-np.inf, posinf=np.inf, neginf=-np.inf)
        above = values > bounds
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    return as_double(low)
