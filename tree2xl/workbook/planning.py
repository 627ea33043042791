"""Decide the shape of a new workbook."""

from typing import Any

from tree2xl.errors import InputError, listed
from tree2xl.explain.explainer import Explainer
from tree2xl.ir import plain
from tree2xl.records.build import Records
from tree2xl.records.expected import Answers
from tree2xl.workbook import sizing
from tree2xl.workbook.layout import COUNTED_CLASSES
from tree2xl.workbook.plan import Plan

MOST_GROUPS = 10


def make_plan(
    explainer: Explainer,
    records: Records,
    answers: Answers,
    layout: sizing.LayoutName,
    spare_rows: int,
    explain: bool,
    model_names: list[str],
    from_dump: bool,
    options: dict[str, Any],
) -> Plan:
    ensemble, rows = explainer.ensemble, len(records) + spare_rows
    uses_target = explainer.targets is not None
    classes = ensemble.classes
    count_columns = 1 + uses_target * (min(len(classes.labels), COUNTED_CLASSES) if classes else 1)
    groups = list(
        dict.fromkeys(plain(mark) for mark in (records.group.cells if records.group else ()) if mark is not None)
    )
    if len(groups) > MOST_GROUPS:
        raise InputError(
            f"--split marks at most {MOST_GROUPS} groups, such as train and test, but it has {listed(groups)}."
        )
    return Plan(
        layout,
        len(records),
        rows,
        [[own, source.name] for own, source in zip(model_names, ensemble.inputs)],
        targets=[target.name for target in records.targets],
        uses_target=uses_target,
        kept=[extra.name for extra in records.kept],
        group=records.group.name if records.group else "",
        groups=groups,
        checked="outputs"
        if answers.outputs is not None
        else "margins"
        if answers.margins is not None
        else "classes"
        if answers.classes is not None
        else "",
        explain=explain,
        contributions=sizing.choose_contributions(explainer.forest) if explain and explainer.cover is not None else "",
        has_cover=ensemble.has_cover,
        has_gain=ensemble.has_gain,
        counted_trees=sizing.trees_counted_live(ensemble, rows, count_columns),
        predicts_class=bool(classes and classes.is_prediction),
        classes=list(classes.labels) if classes else [],
        from_dump=from_dump,
        options=options,
    )
