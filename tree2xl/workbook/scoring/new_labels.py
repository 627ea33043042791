"""The columns that stop a record with a label which neither the model nor the supplied records had."""

from tree2xl.expression.addresses import Area
from tree2xl.expression.functions import IF, ISNUMBER, ISTEXT, MATCH, TRIM
from tree2xl.expression.nodes import Expr, Term
from tree2xl.expression.operators import BLANK, UNKNOWN
from tree2xl.ir import Input
from tree2xl.workbook.scoring.parameters import LabelList
from tree2xl.workbook_format.names import ALLOWED, SUMMARY

SWITCH = Area(SUMMARY, 6, 2)
KNOWN, NEW, DAMAGED = 0, 1, 2
"""What a label is. A damaged one seems to be a known one that pasting has changed, so the switch never lets it by."""


def worst_allowed() -> Expr:
    return IF(SWITCH.ref.eq(ALLOWED), NEW, KNOWN)


def kind_of_label(source: Input, raw: Expr, clean: Expr, known: LabelList, seen: LabelList | None) -> Expr:
    """`seen` are the labels of the supplied records that the model does not know."""
    if source.choices:
        is_listed = [ISNUMBER(MATCH(clean, each.labels.ref, 0)) for each in (known, seen) if each]
        unknown: Term = IF(is_listed[1], KNOWN, NEW) if seen else NEW
        return IF(clean.eq(BLANK), KNOWN, IF(is_listed[0], KNOWN, unknown))
    # Pasting turns 01 into a number, 1-2 into a date and TRUE into a truth value.
    unknown = IF(ISTEXT(raw), IF(known.code_of(TRIM(raw), UNKNOWN).eq(UNKNOWN), NEW, DAMAGED), DAMAGED)
    if seen:
        unknown = IF(seen.code_of(raw, UNKNOWN).eq(UNKNOWN), unknown, KNOWN)
    kind = IF(clean.eq(UNKNOWN), unknown, KNOWN)
    return IF(clean.eq(BLANK), KNOWN, IF(ISTEXT(raw), kind, DAMAGED)) if source.needs_text else kind
