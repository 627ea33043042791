"""From the What-if record's contributions to a waterfall and to reasons in words."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import cached_property

import numpy as np

from tree2xl.arrays import Floats
from tree2xl.ir import plain, sentence_case
from tree2xl.workbook import styles
from tree2xl.workbook.addresses import ROW, Area, fixed, here, prefix
from tree2xl.workbook.charts import Axis, Cells, Chart, Series
from tree2xl.workbook.contents import Contents
from tree2xl.workbook.grid import Sheet, width_for
from tree2xl.workbook.layout import SHAP_WORKINGS, WHAT_IF_ROW, WHAT_IF_WORKINGS
from tree2xl.workbook.sheets.what_if_workings import shown

REASONS = 4
SHOWN_DIGITS = 10
"""Contributions are rounded to this many digits of the model's largest value."""
WIDTH = 11
_BARS = 10
_NAME_CHARACTERS, _VALUE_CHARACTERS = 26, 20
_FIRST_ROW = 9
_PARTS = ("Unseen", "Raises", "Raises", "Lowers", "Lowers", "Total")


class ReasonCells:
    """On SHAP workings: the waterfall's bars, then a row for each input, then each output's base value."""

    def __init__(self, inputs: int, outputs: int) -> None:
        self.ranked = min(_BARS, inputs)
        self.bars = Area(SHAP_WORKINGS, _FIRST_ROW, 1, self.ranked + (inputs > _BARS) + 2)
        self.phrases = Area(SHAP_WORKINGS, self.bars.row + self.bars.height + 2, 1, inputs)
        self.values, self.signed_keys, self.size_keys = (self.phrases.column_at(right) for right in (1, 2, 3))
        self.bases = Area(SHAP_WORKINGS, self.phrases.row + inputs + 2, 2, outputs)
        self.base, self.total = self.bars.cell(0, 2), self.bars.cell(self.bars.height - 1, 4)


@dataclass(frozen=True)
class Reasons:
    """As the workbook is saved."""

    cells: ReasonCells
    base: float
    values: Floats
    pairs: list[tuple[str, str]]
    """Each input's name and value."""
    digits: int

    def keys(self, by_size: bool = False) -> Floats:
        """For LARGE and MATCH to rank by: the value as a whole number, plus a fraction that parts equal ones."""
        whole, count = (self.values * 10.0**self.digits).round(), len(self.values)
        return (np.abs(whole) if by_size else whole) + np.arange(count, 0, -1) / (count + 1)

    @cached_property
    def phrases(self) -> list[str]:
        return [f"{name} = {value}" for name, value in self.pairs]


def reasons_of(contents: Contents) -> Reasons:
    ensemble, shap, raw = contents.ensemble, contents.explainer.tree_shap, contents.what_if.raw[:1]
    values = (shap.values if contents.plan.contributions == "shap" else shap.path_contributions)(raw)[0, :, 0]
    # Rounding clears the noise that would otherwise count as a reason, and rank differently from engine to engine.
    digits = SHOWN_DIGITS - 1 - math.floor(math.log10(contents.margin_size))
    values = values.round(digits)
    word = contents.layout.constants.missing_word
    pairs = [
        (source.name, plain(shown(contents, index, raw[0, index], word)))
        for index, source in enumerate(ensemble.inputs)
    ]
    return Reasons(ReasonCells(len(values), ensemble.outputs), float(shap.base[0]), values, pairs, digits)


def add_workings(sheet: Sheet, contents: Contents, total_of: Callable[[int], str]) -> None:
    """`total_of` gives the formula of an input's contribution from the trees."""
    layout, reasons, what_if = contents.layout, reasons_of(contents), contents.layout.what_if
    cells, count, first = reasons.cells, len(reasons.values), reasons.cells.phrases.row
    for column, header in enumerate(
        ("Feature and value", "Contribution", "Key to rank by value", "Key to rank by size"), 1
    ):
        sheet.header(first - 1, column, header)
    sheet.widen(1, width_for(reasons.phrases, 24, 60))
    phrases = [f'{what_if.names.cell(index).ref()}&" = "&{what_if.used.cell(index).ref()}' for index in range(count)]
    sheet.formulas(first, 1, phrases, reasons.phrases)
    # The record number is 1, or the error of a bad input, which must not leave plausible reasons standing.
    sound = prefix(WHAT_IF_WORKINGS) + fixed(WHAT_IF_ROW, what_if.first_prepared + 1)
    totals = [total_of(index) for index in range(count)]
    if offset := contents.ensemble.offset:
        totals[offset.input] += (
            f"+{prefix(WHAT_IF_WORKINGS)}{fixed(WHAT_IF_ROW, what_if.first_prepared + (layout.prepared.offset or 0))}"
        )
    sheet.formulas(
        first,
        2,
        [f"{sound}*ROUND({total},{reasons.digits})" for total in totals],
        reasons.values,
        contents.margin_style,
    )
    whole, fraction = f"ROUND({here(2)}*10^{reasons.digits},0)", f"({first + count}-ROW())/{count + 1}"
    sheet.fill(first, 3, count, f"{whole}+{fraction}", reasons.keys(), styles.SCIENTIFIC)
    sheet.fill(first, 4, count, f"ABS({whole})+{fraction}", reasons.keys(by_size=True), styles.SCIENTIFIC)

    sheet.header(cells.bases.row - 1, 1, "Output")
    sheet.header(cells.bases.row - 1, 2, "Base value")
    sheet.down(cells.bases.row, 1, contents.ensemble.output_names)
    sheet.down(
        cells.bases.row, 2, contents.explainer.tree_shap.base, contents.margin_style, audited=contents.has_own_cover
    )
    _add_bars(sheet, contents, reasons)


def _bars(contents: Contents, reasons: Reasons) -> tuple[list[str], list[int], Floats, Floats, list[Floats]]:
    """Labels, the inputs in rank order, each bar's change and end, and the parts that are stacked to draw it."""
    cells = reasons.cells
    order = np.argsort(-reasons.keys(by_size=True), kind="stable")
    top, has_rest = order[: cells.ranked].tolist(), len(order) > cells.ranked
    changes = np.array(
        [reasons.base, *reasons.values[top], *([reasons.values[order[cells.ranked :]].sum()] if has_rest else []), 0]
    )
    ends = changes.cumsum()
    labels = [
        "Base value",
        *(
            f"{name[:_NAME_CHARACTERS]} = {value[:_VALUE_CHARACTERS]}"
            for name, value in map(reasons.pairs.__getitem__, top)
        ),
        *(["All other features"] if has_rest else []),
    ]
    low, high = np.minimum(ends - changes, ends), np.maximum(ends - changes, ends)
    is_step = np.r_[False, np.ones(len(ends) - 2, dtype=bool), False]
    above, below = np.maximum(high, 0) - np.maximum(low, 0), np.minimum(low, 0) - np.minimum(high, 0)
    parts = [
        np.maximum(low, 0) + np.minimum(high, 0),
        *(side * (sign * changes > 0) for sign in (1, -1) for side in (above, below)),
    ]
    return [*labels, "This record"], top, changes, ends, [part * is_step for part in parts] + [ends * ~is_step]


def _add_bars(sheet: Sheet, contents: Contents, reasons: Reasons) -> None:
    """A waterfall is stacked bars: an unseen one lifts each change, whose parts above and below zero stack apart."""
    cells, name, style = reasons.cells, sheet.name, contents.margin_style
    first, count = cells.bars.row, cells.bars.height
    labels, top, changes, ends, parts = _bars(contents, reasons)
    headers = ("Waterfall", "Feature number", "Change", "From", "To", *_PARTS)
    for column, header in enumerate(headers, 1):
        sheet.header(first - 1, column, header)
    keys, ranked = cells.size_keys.ref(name), range(first + 1, first + 1 + cells.ranked)
    sheet.fill(ranked[0], 2, len(ranked), f"MATCH(LARGE({keys},ROW()-{first}),{keys},0)", [index + 1 for index in top])
    rest = count - len(ranked) - 1
    what_if = contents.layout.what_if
    named = [
        f'LEFT(INDEX({what_if.names.ref()},B{row}),{_NAME_CHARACTERS})&" = "&'
        f"LEFT(INDEX({what_if.used.ref()},B{row}),{_VALUE_CHARACTERS})"
        for row in ranked
    ]
    sheet.formulas(first, 1, [None, *named, *[None] * rest], labels)
    base = f"INDEX({cells.bases.ref(name)},{contents.layout.what_if.chosen_output.ref()})"
    others = f"SUM({cells.values.ref(name)})-SUM(C{ranked[0]}:C{ranked[-1]})"
    own = [f"INDEX({cells.values.ref(name)},B{row})" for row in ranked]
    sheet.formulas(first, 3, [base, *own, *[others] * (rest - 1), None], changes, style)
    sheet.formulas(first, 4, [None, *(f"E{row}" for row in range(first, first + count - 1))], ends - changes, style)
    sheet.fill(first, 5, count, f"C{ROW}+D{ROW}", ends, style)

    low, high = f"MIN(D{ROW},E{ROW})", f"MAX(D{ROW},E{ROW})"
    sides = (f"MAX({high},0)-MAX({low},0)", f"MIN({low},0)-MIN({high},0)")
    formulas = [f"MAX({low},0)+MIN({high},0)", *(f"IF(C{ROW}{sign}0,{side},0)" for sign in "><" for side in sides)]
    for column, (formula, values) in enumerate(zip(formulas, parts), 6):
        sheet.fill(first + 1, column, count - 2, formula, values[1:-1], style)
    for row in (first, first + count - 1):
        sheet.formula(row, WIDTH, f"E{row}", float(ends[row - first]), style)


def waterfall(contents: Contents, reasons: Reasons) -> Chart:
    labels, _, _, _, parts = _bars(contents, reasons)
    bars = reasons.cells.bars
    colours = (None, styles.RED, styles.RED, styles.BLUE, styles.BLUE, styles.GREY)
    series = [
        Series(
            name, Cells(bars, labels), Cells(bars.column_at(right), values.tolist()), colour, in_legend=right in (6, 8)
        )
        for right, (name, colour, values) in enumerate(zip(_PARTS, colours, parts), 5)
    ]
    method = "SHAP values" if contents.plan.contributions == "shap" else "path contributions"
    axis = Axis(sentence_case(contents.ensemble.margin_scale), number_format=styles.axis_format(contents.margin_style))
    return Chart(
        "bar", f"From the base value to this record: {method}", Axis("Feature"), axis, series, 19, 10, True, True
    )


def sentences(contents: Contents, reasons: Reasons, raising: bool) -> tuple[list[str], list[str]]:
    """The formulas and saved text of the strongest reasons in one direction."""
    cells, usual = reasons.cells, 0 if contents.margin_size >= 1000 else 2
    keys, verb = cells.signed_keys.ref(), " raised the score by " if raising else " lowered the score by "
    order = np.argsort(-reasons.keys() if raising else reasons.keys(), kind="stable")[:REASONS]
    formulas, texts = [], []
    for rank, index in enumerate(order.tolist(), 1):
        key = f"{'LARGE' if raising else 'SMALL'}({keys},{rank})"
        place = f"MATCH({key},{keys},0)"
        size = f"ABS(INDEX({cells.values.ref()},{place}))"
        # A small effect gets the decimals that keep it from reading 0.00.
        sentence = f'INDEX({cells.phrases.ref()},{place})&"{verb}"&FIXED({size},MAX({usual},-INT(LOG10({size}))))'
        formulas.append(f'IF({key}{">1" if raising else "<0"},{sentence},"")')
        value = reasons.values[index] if raising else -reasons.values[index]
        texts.append(f"{reasons.phrases[index]}{verb}{_fixed(value, usual)}" if value > 0 else "")
    return formulas, texts


def _fixed(value: float, usual: int) -> str:
    last_place = Decimal(1).scaleb(min(-usual, math.floor(math.log10(value))))
    return f"{Decimal(f'{value:.15g}').quantize(last_place, ROUND_HALF_UP, Context(prec=400)):,f}"
