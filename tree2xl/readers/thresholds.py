"""From a library's threshold to a bound that a spreadsheet can test exactly."""

import math
import struct
from dataclasses import replace
from decimal import ROUND_FLOOR, Context, Decimal
from functools import lru_cache

import numpy as np

from tree2xl.expression.evaluation import last_raw_at_most, rescalings
from tree2xl.expression.operators import REFUSED, Operator
from tree2xl.expression.steps import Log
from tree2xl.ir import BEYOND_ANY_INPUT, Bound

_FIFTEEN_DIGITS = Context(prec=15, rounding=ROUND_FLOOR)
_LARGEST_SINGLE = float(np.finfo(np.float32).max)
_SINGLE, _BITS = struct.Struct("<f"), struct.Struct("<I")
_TYPED_DIGITS = 11
"""A number this short was typed by someone; a longer one that lies on a cut is a training value."""


def to_single(value: float) -> float:
    return _SINGLE.unpack(_SINGLE.pack(value))[0] if abs(value) <= _LARGEST_SINGLE else float(_narrow(value))


def _narrow(value: float) -> np.float32:
    with np.errstate(over="ignore"):
        return np.float32(value)


def short_single(value: float) -> float:
    """The shortest decimal that names the same float32."""
    return float(str(_narrow(value)))


def _next_single(value: float, upwards: bool) -> float:
    if value == 0:
        return 2.0**-149 if upwards else -(2.0**-149)
    bits = _BITS.unpack(_SINGLE.pack(value))[0]
    return _SINGLE.unpack(_BITS.pack(bits + (1 if upwards == (value > 0) else -1)))[0]


def _last_double_rounding_to(single: float) -> float:
    middle = (single + _next_single(single, upwards=True)) / 2
    return middle if to_single(middle) == single else math.nextafter(middle, -math.inf)


def doubles_rounding_to(value: float) -> tuple[float, float]:
    """The first and last double that are the same float32 as `value`."""
    single = to_single(value)
    if abs(single) >= _LARGEST_SINGLE:
        return single, single
    below = _last_double_rounding_to(_next_single(single, upwards=False))
    return math.nextafter(below, math.inf), _last_double_rounding_to(single)


def neighbours(last_left: float) -> tuple[Decimal, Decimal]:
    """The two neighbouring 15-digit decimals between which the answer changes."""
    below = Decimal(f"{last_left:.14e}")
    if float(below) > last_left:
        below = _FIFTEEN_DIGITS.next_minus(below)
    return below, _FIFTEEN_DIGITS.next_plus(below) if below else Decimal("1e-300")


def _digits(number: Decimal | float) -> int:
    return len(Decimal(str(number)).normalize().as_tuple().digits)


def _everything(left: bool, printed: str) -> Bound:
    edge = BEYOND_ANY_INPUT if left else -BEYOND_ANY_INPUT
    return Bound(edge, edge, True, edge, True, printed)


def _single_bound(last_single: float, readable: float, readable_inclusive: bool, printed: str) -> Bound:
    last_left = _last_double_rounding_to(last_single)
    # Spreadsheets take numbers that agree to 15 digits as equal. People type the shorter of the two
    # neighbours far more often than the other, so the test is built to be right for that one.
    below, above = neighbours(last_left)
    inclusive = _digits(below) < _digits(above)
    if 2**23 <= abs(last_left) < 1e15:
        # Here float32 skips whole numbers, so its short name would mislead about those in between.
        readable, readable_inclusive = math.floor(last_left) + 1, False
    return Bound(
        last_left, float(below if inclusive else above), inclusive, readable + 0.0, readable_inclusive, printed
    )


@lru_cache(maxsize=1 << 16)
def single_below(threshold: float) -> Bound:
    """Left when float32(x) < float32(threshold), as in XGBoost."""
    single = to_single(threshold)
    printed = f"{single + 0.0:.9g}"
    if abs(single) >= _LARGEST_SINGLE:
        return _everything(single > 0, printed)
    return _single_bound(_next_single(single, upwards=False), short_single(single), False, printed)


@lru_cache(maxsize=1 << 16)
def single_at_most(threshold: float) -> Bound:
    """Left when float32(x) <= threshold, which is a double, as in scikit-learn's trees."""
    if abs(threshold) >= _LARGEST_SINGLE:
        return _everything(threshold > 0, repr(threshold))
    last = to_single(threshold)
    if last > threshold:
        last = _next_single(last, upwards=False)
    at_most, below = short_single(last), short_single(_next_single(last, upwards=True))
    inclusive = _digits(at_most) <= _digits(below) + 1
    return _single_bound(last, at_most if inclusive else below, inclusive, repr(threshold))


@lru_cache(maxsize=1 << 16)
def double_at_most(threshold: float) -> Bound:
    """Left when x <= threshold."""
    if abs(threshold) >= BEYOND_ANY_INPUT:
        return _everything(threshold > 0, repr(threshold))
    below, above = neighbours(threshold)
    if threshold and _digits(above) <= _TYPED_DIGITS:
        return Bound(threshold, float(above), False, float(above), False, repr(threshold))
    # The cut may be a training value of 17 digits, which only the whole double compares equal to.
    readable = float(below) if _digits(below) <= _TYPED_DIGITS else threshold
    return Bound(threshold, threshold, True, readable + 0.0, True, repr(threshold))


def clear_of_typed_values(bounds: list[Bound], steps: tuple[Operator, ...]) -> list[Bound]:
    """Move double-precision tests off rescaled values that a spreadsheet could not tell from them.

    A cut between the scaled 3 and the scaled 5 lies within a rounding error of the scaled 4.
    """
    rising = rescalings(steps)
    if not rising:
        return bounds
    cuts = np.array([bound.last_left for bound in bounds])
    nearest_typed = np.array([float(f"{raw:.{_TYPED_DIGITS}g}") for raw in last_raw_at_most(rising, cuts)])
    # LN(1+x) in a cell is less exact near zero than log1p.
    margins = 1e-13 * np.abs(cuts) + (1e-15 if any(isinstance(step, Log) for step in rising) else 0)
    compared = cuts + margins
    for typed in (nearest_typed, np.zeros(len(cuts))):
        scaled = typed
        with np.errstate(over="ignore", invalid="ignore"):
            for step in rising:
                scaled = np.where(np.isinf(scaled), REFUSED, step.evaluate(scaled))
        moved = scaled + np.where(scaled <= cuts, margins, -margins)
        compared = np.where(np.abs(scaled - cuts) < margins, moved, compared)
    return [replace(bound, compared=value, inclusive=True) for bound, value in zip(bounds, compared.tolist())]
