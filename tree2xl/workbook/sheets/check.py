"""Check: the library's own prediction beside the live one, for each record."""

from typing import Any

import numpy as np

from tree2xl.agreement import near_ties
from tree2xl.arrays import Floats
from tree2xl.workbook import styles
from tree2xl.workbook.addresses import Area, across, here, prefix
from tree2xl.workbook.contents import Contents
from tree2xl.workbook.grid import Highlight, Lookup, Sheet, width_for
from tree2xl.workbook.layout import CHECK, SCORE, Layout
from tree2xl.workbook.prepared import FIRST_CLEAN, with_blanks

PURPOSE = (
    "Live. Native values are the library's, stored when the workbook was made. "
    "A record whose inputs have since been edited reads 'changed', and one that was added reads 'new'."
)
OK, CHANGED, NEW, FAILED, ERROR, UNCHECKED = "ok", "changed", "new", "FAILED", "error", "not checked"
STATUS, DIFFERENCE, TOLERANCE = 2, 3, 4
_OUTPUTS_IN_ONE_MAX = 50


class CheckColumns:
    def __init__(self, layout: Layout) -> None:
        checked, score = layout.plan.checked, layout.score
        self.has_labels = checked == "classes" or (bool(checked) and score.predicts_class)
        self.compared = {"outputs": score.outputs, "margins": score.margins}.get(checked, range(0))
        """The columns of Score that are held to the library's numbers."""
        self.native_label = TOLERANCE + 1
        first = self.native_label + 2 * self.has_labels
        self.native = range(first, first + len(self.compared))
        self.live = range(self.native.stop, self.native.stop + len(self.compared))
        self.first_original = self.live.stop + 1


def statuses(contents: Contents) -> list[str]:
    """As the workbook is saved."""
    if not contents.plan.checked:
        return [UNCHECKED] * len(contents.records)
    difference, tolerance = _gaps(contents)
    return np.where(difference <= tolerance, OK, FAILED).tolist()


def _compared_values(contents: Contents) -> tuple[Any, Floats]:
    """The library's numbers, and ours."""
    answers, scores = contents.answers, contents.scores
    native, live = (
        (answers.margins, scores.margins) if contents.plan.checked == "margins" else (answers.outputs, scores.outputs)
    )
    return live if native is None else native, live


def _gaps(contents: Contents) -> tuple[Floats, Floats]:
    """Each record's difference, and how large rounding can make it."""
    answers, scores = contents.answers, contents.scores
    on_margins, on_outputs = contents.tolerances
    if contents.plan.checked == "classes":
        unequal = np.zeros(len(on_margins)) if answers.classes is None else answers.classes != scores.classes
        return np.asarray(unequal, dtype=float), near_ties(contents.ensemble, scores.margins, on_margins).astype(float)
    native, live = _compared_values(contents)
    allowed = (
        on_margins + answers.margin_rounding
        if contents.plan.checked == "margins"
        else on_outputs + answers.output_rounding
    )
    norm = np.inf if live.shape[1] <= _OUTPUTS_IN_ONE_MAX else 2
    return np.linalg.norm(live - native, norm, axis=1), np.linalg.norm(allowed, norm, axis=1)


def build(contents: Contents) -> Sheet:
    layout, rows = contents.layout, contents.plan.rows
    sheet = Sheet(CHECK, PURPOSE, frozen="C2", gridlines=True)
    sheet.header(1, 1, "Record", width=9)
    sheet.header(1, STATUS, "Status", width=13)
    sheet.fill(2, 1, rows, prefix(SCORE) + here(1), contents.numbers, styles.CENTRED)
    record, status = here(1), layout.records(CHECK, STATUS)
    for word, fill in (
        (OK, styles.GOOD_FILL),
        (CHANGED, styles.DOUBT_FILL),
        (FAILED, styles.BAD_FILL),
        (ERROR, styles.BAD_FILL),
    ):
        sheet.highlights.append(Highlight(status, f'{status.cell().local}="{word}"', fill))
    if not contents.plan.checked:
        formula = f'IF(ISERROR({record}),"{ERROR}",IF({record}="","","{UNCHECKED}"))'
        sheet.fill(2, STATUS, rows, formula, statuses(contents), styles.CENTRED)
        sheet.put(
            1, STATUS + 2, "The library's own predictions are not in this workbook. Summary says why.", styles.NOTE
        )
        return sheet

    columns, inputs = CheckColumns(layout), len(contents.ensemble.inputs)
    difference, tolerance = _gaps(contents)
    sheet.header(1, DIFFERENCE, "Difference")
    sheet.header(1, TOLERANCE, "Tolerance")
    gap = _add_comparison(sheet, contents, columns)
    sheet.fill(2, DIFFERENCE, rows, f'IF(OR({record}="",{here(TOLERANCE)}=""),"",{gap})', difference, styles.SCIENTIFIC)
    sheet.down(2, TOLERANCE, tolerance, styles.SCIENTIFIC)

    sheet.widen(columns.first_original - 1, 3)
    for index, source in enumerate(contents.ensemble.inputs):
        sheet.header(1, columns.first_original + index, f"As supplied{' (code)' * bool(source.labels)}: {source.name}")
        sheet.down(
            2,
            columns.first_original + index,
            with_blanks(contents.records.raw[:, index]),
            styles.Style(ink=styles.GREY, align="right"),
        )
    clean = layout.first_prepared + FIRST_CLEAN
    now = prefix(layout.calculation) + across(clean, clean + inputs - 1)
    is_edited = f"SUMPRODUCT(--({now}<>{across(columns.first_original, columns.first_original + inputs - 1)}))>0"
    verdict = f'IFERROR(IF({here(DIFFERENCE)}<={here(TOLERANCE)},"{OK}","{FAILED}"),"{FAILED}")'
    formula = (
        f'IF(ISERROR({record}),"{ERROR}",IF({here(TOLERANCE)}="",IF({record}="","","{NEW}"),'
        f'IF({is_edited},"{CHANGED}",{verdict})))'
    )
    sheet.fill(2, STATUS, rows, formula, statuses(contents), styles.CENTRED)
    return sheet


def _add_comparison(sheet: Sheet, contents: Contents, columns: CheckColumns) -> str:
    """Write the native and live columns, and return the formula of their difference."""
    ensemble, rows, scores = contents.ensemble, contents.plan.rows, contents.scores
    if columns.has_labels and ensemble.classes and scores.classes is not None:
        labels, title = ensemble.classes.labels, "prediction" if contents.layout.score.predicts_class else "class"
        native_classes = contents.answers.classes
        if native_classes is None:
            numbers = _compared_values(contents)[0]
            is_margin = contents.plan.checked == "margins" or not ensemble.links
            native_classes = contents.forest.classify(numbers if is_margin or ensemble.outputs > 1 else numbers - 0.5)
        assert native_classes is not None
        for right, whose in enumerate(("Native", "Live")):
            sheet.header(1, columns.native_label + right, f"{whose} {title}", width_for(labels, 13))
        sheet.down(2, columns.native_label, Lookup(labels, native_classes), styles.CENTRED)
        live_label = prefix(SCORE) + here(contents.layout.score.label or 0)
        sheet.fill(2, columns.native_label + 1, rows, live_label, Lookup(labels, scores.classes), styles.CENTRED)
    if not columns.compared:
        return f"IF(EXACT({here(columns.native_label)},{here(columns.native_label + 1)}),0,1)"

    native, live = _compared_values(contents)
    is_margin = contents.plan.checked == "margins"
    title = (
        "margin"
        if is_margin
        else ensemble.prediction_scale.replace("prediction", "output")
        if columns.has_labels
        else "prediction"
    )
    style = contents.margin_style if is_margin else contents.output_style
    for output, source in enumerate(columns.compared):
        which = f" ({ensemble.output_names[output]})" if ensemble.outputs > 1 else ""
        sheet.header(1, columns.native[output], f"Native {title}{which}")
        sheet.header(1, columns.live[output], f"Live {title}{which}")
        sheet.down(2, columns.native[output], native[:, output], style)
        sheet.fill(2, columns.live[output], rows, prefix(SCORE) + here(source), live[:, output], style)
    if len(columns.compared) > _OUTPUTS_IN_ONE_MAX:
        theirs, ours = (across(each[0], each[-1]) for each in (columns.native, columns.live))
        return f"SQRT(SUMXMY2({theirs},{ours}))"
    gaps = [f"ABS({here(one)}-{here(other)})" for one, other in zip(columns.live, columns.native)]
    return gaps[0] if len(gaps) == 1 else f"MAX({','.join(gaps)})"


def status_area(layout: Layout) -> Area:
    return layout.records(CHECK, STATUS)
