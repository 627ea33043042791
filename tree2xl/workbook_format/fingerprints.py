"""A number that tells whether a record is as it was supplied, without holding its values.

It is the fraction of a weighted sum of the record's inputs and targets, to nine digits.
"""

import numpy as np

from tree2xl.arrays import Flags, Floats
from tree2xl.expression.addresses import Area
from tree2xl.expression.functions import ABS, ROUND, SUMPRODUCT
from tree2xl.expression.nodes import Expr

_DIGITS = 9
_SLACK = 2 * 10.0**-_DIGITS
_SUM_SIZE = 1e4
"""Small enough that saving with 15 digits cannot move a sum by as much as the slack."""


def weights_for(values: Floats) -> Floats:
    """A row for the numbers, which puts all columns on one scale, and a row for what is missing."""
    random, count = np.random.default_rng(0), values.shape[1]
    sizes = np.fmax.reduce(np.abs(values), initial=0)
    scales = 10.0 ** np.ceil(np.log10(np.where(sizes > 1e-200, sizes, 1)))
    weights = random.uniform(0.5, 1, (2, count)) * [_SUM_SIZE / count / scales, np.ones(count)]
    return np.array([[float(f"{weight:.12g}") for weight in row] for row in weights.tolist()])


def sums(values: Floats, weights: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return np.where(np.isnan(values), weights[1], values * weights[0]).sum(axis=1)


def sum_formula(cells: Expr, weights: Area, missing: str) -> Expr:
    """A missing value is the text `missing`, which SUMPRODUCT takes for 0."""
    of_numbers, of_missing = (weights._replace(row=weights.row + down, height=1).ref for down in (0, 1))
    return SUMPRODUCT(cells, of_numbers) + SUMPRODUCT(cells.eq(missing) * of_missing)


def fingerprints(totals: Floats) -> Floats:
    return (totals % 1).round(_DIGITS)


def match(totals: Floats, stored: Floats) -> Flags:
    with np.errstate(invalid="ignore"):
        return np.abs(totals - stored - (totals - stored).round()) < _SLACK


def match_formula(total: Expr, stored: Expr) -> Expr:
    return ABS(total - stored - ROUND(total - stored, 0)) < _SLACK
