"""Check: the library's own prediction beside the live one, for each record."""

from functools import cached_property

import numpy as np

from tree2xl.agreement import classes_in, near_ties
from tree2xl.arrays import Floats
from tree2xl.expression.addresses import Area, across, here
from tree2xl.expression.functions import ABS, EXACT, IF, IFERROR, ISERROR, MAX, OR, SQRT, SUMPRODUCT, SUMXMY2
from tree2xl.expression.nodes import Expr, Span
from tree2xl.records.expected import Answers
from tree2xl.workbook.places import Places
from tree2xl.workbook.scored import Formats, Scored
from tree2xl.workbook.scoring.prepared import with_blanks
from tree2xl.workbook_format.manifest import CheckMap
from tree2xl.workbook_format.names import CHECK, SCORE
from tree2xl.xlsx import styles
from tree2xl.xlsx.grid import Highlight, Lookup, Sheet, width_for

PURPOSE = (
    "Live. Native values are the library's, stored when the workbook was made. "
    "A record whose inputs have since been edited reads 'changed', and one that was added reads 'new'."
)
OK, CHANGED, NEW, FAILED, ERROR, UNCHECKED = "ok", "changed", "new", "FAILED", "error", "not checked"
_RECORD, _STATUS, _DIFFERENCE, _TOLERANCE = range(1, 5)
_OUTPUTS_IN_ONE_MAX = 50
_FILLS = {OK: styles.GOOD_FILL, CHANGED: styles.DOUBT_FILL, FAILED: styles.BAD_FILL, ERROR: styles.BAD_FILL}


def _compared_on_score(places: Places) -> list[int]:
    return {"outputs": places.score.outputs, "margins": places.score.margins}.get(places.shape.compared or "", [])


def map_of(places: Places) -> CheckMap | None:
    """Each native column has its live one: the label's beside it, and the numbers' after them all."""
    compared, classes = places.shape.compared, places.ensemble.classes
    if compared is None:
        return None
    has_labels = compared == "classes" or bool(classes and classes.is_prediction)
    first, count = _TOLERANCE + (3 if has_labels else 1), len(_compared_on_score(places))
    label = _TOLERANCE + 1 if has_labels else None
    return CheckMap(compared, _TOLERANCE, label, list(range(first, first + count)), first + 2 * count + 1)


def status_area(places: Places) -> Area:
    return places.records(CHECK, _STATUS)


class Comparison:
    """The library's answers beside ours, as the workbook is saved."""

    def __init__(self, scored: Scored, answers: Answers, compared: str | None) -> None:
        self.scored, self.answers, self.compared = scored, answers, compared
        is_margin = compared == "margins"
        self.live = scored.scores.margins if is_margin else scored.scores.outputs
        native = answers.margins if is_margin else answers.outputs
        self.native = self.live if native is None else native

    @cached_property
    def gaps(self) -> tuple[Floats, Floats]:
        """Each record's difference, and how large rounding can make it."""
        forest, scores, answers = self.scored.forest, self.scored.scores, self.answers
        on_margins, on_outputs = forest.tolerances(scores)
        if self.compared == "classes":
            unequal = np.asarray(answers.classes != scores.classes, dtype=float)
            return unequal, near_ties(forest.ensemble, scores.margins, on_margins).astype(float)
        is_margin = self.compared == "margins"
        allowed = on_margins + answers.margin_rounding if is_margin else on_outputs + answers.output_rounding
        norm = np.inf if self.live.shape[1] <= _OUTPUTS_IN_ONE_MAX else 2
        return np.linalg.norm(self.live - self.native, norm, axis=1), np.linalg.norm(allowed, norm, axis=1)

    @cached_property
    def statuses(self) -> list[str]:
        if self.compared is None:
            return [UNCHECKED] * len(self.live)
        difference, tolerance = self.gaps
        return np.where(difference <= tolerance, OK, FAILED).tolist()


def build(places: Places, comparison: Comparison, formats: Formats) -> Sheet:
    rows, scored, columns = places.shape.rows, comparison.scored, map_of(places)
    sheet = Sheet(CHECK, PURPOSE, frozen="C2", gridlines=True)
    sheet.header(1, _RECORD, "Record", width=9)
    sheet.header(1, _STATUS, "Status", width=13)
    sheet.fill(2, _RECORD, rows, here(1, SCORE), scored.numbers, styles.CENTRED)
    sheet.highlights += [Highlight(status_area(places), here(_STATUS).eq(word), fill) for word, fill in _FILLS.items()]
    record, difference, tolerance = map(here, (_RECORD, _DIFFERENCE, _TOLERANCE))
    if columns is None:
        status = IF(ISERROR(record), ERROR, IF(record.eq(""), "", UNCHECKED))
        sheet.fill(2, _STATUS, rows, status, comparison.statuses, styles.CENTRED)
        note = "The library's own predictions are not in this workbook. Summary says why."
        sheet.put(1, _STATUS + 2, note, styles.NOTE)
        return sheet

    sheet.header(1, _DIFFERENCE, "Difference")
    sheet.header(1, _TOLERANCE, "Tolerance")
    if columns.label:
        _add_labels(sheet, places, comparison, columns.label)
    _add_numbers(sheet, places, comparison, columns.numbers, formats)
    gap = IF(OR(record.eq(""), tolerance.eq("")), "", _gap(columns))
    sheet.fill(2, _DIFFERENCE, rows, gap, comparison.gaps[0], styles.SCIENTIFIC)
    sheet.down(2, _TOLERANCE, comparison.gaps[1], styles.SCIENTIFIC, count=rows)

    inputs, grey = places.ensemble.inputs, styles.Style(ink=styles.GREY, align="right")
    sheet.widen(columns.first_input - 1, 3)
    for index, source in enumerate(inputs):
        header = f"As supplied (code): {source.name}" if source.labels else f"As supplied: {source.name}"
        sheet.header(1, columns.first_input + index, header)
        sheet.down(2, columns.first_input + index, with_blanks(scored.raw[:, index]), grey)
    now = Span(places.inputs.clean(0), places.inputs.clean(len(inputs) - 1))
    is_edited = SUMPRODUCT(1 * now.ne(across(columns.first_input, columns.first_input + len(inputs) - 1))) > 0
    verdict = IF(is_edited, CHANGED, IFERROR(IF(difference <= tolerance, OK, FAILED), FAILED))
    status = IF(ISERROR(record), ERROR, IF(tolerance.eq(""), IF(record.eq(""), "", NEW), verdict))
    sheet.fill(2, _STATUS, rows, status, comparison.statuses, styles.CENTRED)
    return sheet


def _add_labels(sheet: Sheet, places: Places, comparison: Comparison, column: int) -> None:
    classes, scores = places.ensemble.classes, comparison.scored.scores
    assert classes and scores.classes is not None and places.score.label
    title = "prediction" if classes.is_prediction else "class"
    for right, whose in enumerate(("Native", "Live")):
        sheet.header(1, column + right, f"{whose} {title}", width_for(classes.labels, 13))
    native = classes_in(comparison.scored.forest, comparison.answers)
    sheet.down(2, column, Lookup(classes.labels, native), styles.CENTRED)
    live = here(places.score.label, SCORE)
    sheet.fill(2, column + 1, places.shape.rows, live, Lookup(classes.labels, scores.classes), styles.CENTRED)


def _add_numbers(sheet: Sheet, places: Places, comparison: Comparison, columns: list[int], formats: Formats) -> None:
    ensemble, classes = places.ensemble, places.ensemble.classes
    title, names, style = "prediction", ensemble.output_names, formats.output
    if comparison.compared == "margins":
        title, names, style = "margin", ensemble.margin_names, formats.margin
    elif classes and classes.is_prediction:
        title = ensemble.prediction_scale if classes.has_probabilities else "output"
    for place, (native, source) in enumerate(zip(columns, _compared_on_score(places))):
        which, live = f" ({names[place]})" if len(names) > 1 else "", native + len(columns)
        sheet.header(1, native, f"Native {title}{which}")
        sheet.header(1, live, f"Live {title}{which}")
        sheet.down(2, native, comparison.native[:, place], style)
        sheet.fill(2, live, places.shape.rows, here(source, SCORE), comparison.live[:, place], style)


def _gap(columns: CheckMap) -> Expr:
    native, count = columns.numbers, len(columns.numbers)
    if columns.label and not count:
        return IF(EXACT(here(columns.label), here(columns.label + 1)), 0, 1)
    if count > _OUTPUTS_IN_ONE_MAX:
        return SQRT(SUMXMY2(across(native[0], native[-1]), across(native[0] + count, native[-1] + count)))
    gaps = [ABS(here(column + count) - here(column)) for column in native]
    return gaps[0] if count == 1 else MAX(*gaps)
