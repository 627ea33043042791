"""`verify`: whether a workbook that has come back is still its model."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from tree2xl import arguments
from tree2xl.agreement import shaped_for
from tree2xl.api.describing import new_report
from tree2xl.arrays import Flags
from tree2xl.checking import returned
from tree2xl.checking.audit import audit
from tree2xl.checking.engines import ENGINES
from tree2xl.checking.recalculation import Trial, compare_with_oracle, recalculate
from tree2xl.checking.report import Problem, Report
from tree2xl.checking.stored_answers import altered_answers
from tree2xl.errors import InputError, counted, listed
from tree2xl.evaluate import Forest
from tree2xl.explain.explainer import Explainer
from tree2xl.options import split_options
from tree2xl.readers.model import Model
from tree2xl.readers.sources import open_model
from tree2xl.records.build import no_records
from tree2xl.records.expected import Answers, read_expected
from tree2xl.workbook.contents import Contents
from tree2xl.workbook.layout import DATA, Layout
from tree2xl.workbook.sizing import choose_layout
from tree2xl.xlsx import open_book


def verify(
    path: str | PathLike[str],
    model: Any,
    *,
    engine: str = "embedded",
    thorough: bool = False,
    expected: Any = None,
    trust_pickle: bool = False,
    **options: Any,
) -> Report:
    """Audit a workbook against `model`, and recalculate it. `report.ok` says whether it still is that model.

    Options that are not given are taken from the workbook, and the report says which.
    """
    unused = ["target", "keep", "split", "new_labels", "sheet", "decimal", "empty_rows"]
    given, record_options = split_options(options, unused + (["encoding"] if expected is None else []), "verify")
    engine = arguments.one_of("engine", engine, list(ENGINES), "embedded")
    thorough = arguments.switch("thorough", thorough, default=False)
    if not arguments.is_path(path):
        raise InputError(f"The first argument is the workbook's path, not a {type(path).__name__}. Save it to a file.")
    path = Path(path)
    with open_book(path) as book:
        plan = returned.read_plan(book, path.name)
        source = open_model(model, trust_pickle)
        found, stored = returned.reread(source, plan, given)
        if found is None:
            report = Report(
                str(path), source.file_name or type(model).__name__, "the library", plan.layout, plan.records
            )
            report.problems.append(
                Problem(
                    f"The model's features are not the workbook's: {listed([own for own, _ in plan.inputs])}.", DATA
                )
            )
            return report
        ensemble, forest = found.ensemble, Forest(found.ensemble)
        choose_layout(ensemble, plan.layout, plan.records, plan.rows - plan.records, plan.explain)
        layout = Layout(ensemble, plan)
        raw, in_use, beyond = returned.read_records(book, layout)
        blueprint = Explainer(forest, raw[:0])
        if blueprint.cover is None:
            blueprint.cover = np.ones(len(forest.ids))  # The workbook's came from records, and is not audited.
        audited = audit(book, Contents(layout, blueprint, no_records(ensemble)))
        if not audited.problems:
            audited.problems += altered_answers(book, layout, forest)

    is_bad = in_use & forest.refused(raw).any(axis=1)
    places = np.flatnonzero(in_use & ~is_bad)
    answers, oracle = None, found.native.name if found.native else None
    if expected is not None:
        answers, oracle = _expected_for(
            found, expected, record_options.encoding, places, plan.records, int(in_use.sum())
        )
    elif found.native and len(places):
        answers = found.answers(raw[places])
    report = new_report(str(path), found, plan.layout, int(in_use.sum()), oracle, _audit_notes(stored, is_bad, beyond))
    report.assumptions = list(found.assumptions)
    report.cells_audited, report.problems = audited.cells, audited.problems
    trial = Trial(found, layout, Explainer(forest, raw[places]), places, answers)
    compare_with_oracle(trial, report)
    # Once the audit has found cells out of place, what stands at the usual addresses means little.
    if not audited.problems:
        recalculate(path, trial, report, engine, thorough, every_sheet=True)
    return report


def _expected_for(
    model: Model, expected: Any, encoding: str | None, places: np.ndarray, supplied: int, in_use: int
) -> tuple[Answers, str]:
    found = read_expected(expected, encoding)
    if found.count <= places.max(initial=-1):
        raise InputError(
            f"{found.source} has {counted(found.count, 'row')}, but the workbook now has {in_use:,} records, of which "
            f"{supplied:,} were supplied. Give a prediction for each row of Data, or leave --expected out."
        )
    return shaped_for(model.ensemble, found).rows(places), found.source


def _audit_notes(stored: dict[str, Any], is_bad: Flags, beyond: int) -> list[str]:
    notes = []
    shown = [
        arguments.flag(name) if isinstance(value, dict) or len(str(value)) > 60 else f"{arguments.flag(name)} {value}"
        for name, value in stored.items()
        if value != []
    ]
    if shown:
        notes.append(f"Taken from the workbook, as they were not given: {', '.join(shown)}.")
    if len(bad := np.flatnonzero(is_bad) + 1):
        notes.append(
            f"{counted(len(bad), 'record')} left unchecked, for a value that the model does not take or a formula "
            f"saved without one: {', '.join(map(str, bad[:10]))}."
        )
    if beyond:
        notes.append(f"{counted(beyond, 'row')} of Data below the last that tree2xl made; those were not recalculated.")
    return notes
