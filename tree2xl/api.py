"""The public functions."""

import os
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from tree2xl.agreement import shaped_for
from tree2xl.checking import returned
from tree2xl.checking.audit import audit
from tree2xl.checking.causes import likely_cause
from tree2xl.checking.recalculation import Trial, compare_with_oracle, recalculate
from tree2xl.checking.report import Problem, Report
from tree2xl.checking.stored_answers import altered_answers
from tree2xl.errors import InputError, MismatchError, counted, listed
from tree2xl.evaluate import Forest
from tree2xl.explain.explainer import Explainer
from tree2xl.files import written_atomically
from tree2xl.ir import plain
from tree2xl.loading import Loaded, load, oracle_answers
from tree2xl.options import as_list, flag, split_options
from tree2xl.readers.model import Model
from tree2xl.readers.sources import Source, open_model
from tree2xl.records.build import no_records
from tree2xl.records.expected import Answers, read_expected
from tree2xl.records.targets import target_values
from tree2xl.workbook.book import pages
from tree2xl.workbook.contents import Choices, Contents
from tree2xl.workbook.layout import DATA, Layout
from tree2xl.workbook.planning import make_plan
from tree2xl.workbook.sizing import choose_layout
from tree2xl.workbook.writer import write_workbook
from tree2xl.xlsx import open_book

SPARE_ROWS = 100

FilePath = str | PathLike[str]


def convert(
    model: Any,
    path: FilePath | None = None,
    *,
    X: Any = None,
    y: Any = None,
    expected: Any = None,
    explain: bool = True,
    verify: bool = True,
    layout: str = "auto",
    spare_rows: int = SPARE_ROWS,
    pdp: str | Sequence[str] | None = None,
    pairs: Sequence[str | Sequence[str]] | None = None,
    plane: str | Sequence[str] | None = None,
    plane_tree: int = 0,
    sample: int | None = None,
    seed: int = 0,
    trust_pickle: bool = False,
    **options: Any,
) -> Report:
    """Write a workbook that calculates `model`, and check it against the model's library.

    `model` is a fitted model, the path of a model file or dump, or the list that `get_dump()` returns. `X` holds the
    records: a DataFrame, array, sparse matrix or file. docs/reference.md lists the options.

    Raises InputError for what cannot be used, and MismatchError, leaving no workbook, if the check fails.
    """
    model_options, record_options = split_options(options)
    target = _output_path(path, model, [X, expected, model_options.categories, model_options.feature_names])
    source = open_model(model, trust_pickle)
    loaded = load(source, X, y, expected, model_options, record_options)
    ensemble, records = loaded.model.ensemble, loaded.records
    if spare_rows < (not len(records)):
        raise InputError("--spare-rows cannot be negative, and a workbook without records needs at least one.")
    layout_name, layout_note = choose_layout(ensemble, layout, len(records), spare_rows, explain)
    answers, oracle = oracle_answers(loaded, X)
    explainer_, no_target = _explainer(loaded, sample, seed)
    plan = make_plan(
        explainer_,
        records,
        answers or Answers(),
        layout_name,
        spare_rows,
        explain,
        loaded.model_names,
        bool(source.dump),
        _storable(loaded.model),
    )
    notes = [
        *loaded.notes,
        *loaded.model.notes,
        layout_note,
        f"{oracle} holds only classes, so probabilities were not compared with it."
        * (plan.checked == "classes" and bool(loaded.expected)),
        f"The target is not used: {no_target}." * bool(no_target and records.targets),
    ]
    report = _report(target, loaded.model, plan.layout, len(records), oracle, [note for note in notes if note])
    trial = Trial(loaded.model, Layout(ensemble, plan), explainer_, np.arange(len(records)), answers)
    if verify:
        compare_with_oracle(trial, report)
        if not report.ok:
            report.likely_cause = likely_cause(
                loaded.model, loaded.forest, records, report.mismatched_records, bool(loaded.expected)
            )
            raise _mismatch(report, target)
    else:
        report.unchecked = "the check was turned off"

    choices = _choices(explainer_, pdp, pairs, plane, plane_tree)
    facts = _facts(source, loaded.model, report, verify)
    contents = Contents(
        trial.layout, explainer_, records, answers or Answers(), choices, facts, report.notes, no_target
    )
    with written_atomically(target) as draft:
        write_workbook(draft, pages(contents))
        if verify:
            recalculate(draft, trial, report, "embedded", thorough=False, every_sheet=False)
        if not report.ok:
            raise _mismatch(report, target)
    report.written, report.megabytes = True, target.stat().st_size / 1e6
    return report


def verify(
    path: FilePath,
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
    path, (given, record_options) = Path(path), split_options(options)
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
    report = _report(path, found, plan.layout, int(in_use.sum()), oracle, _audit_notes(stored, is_bad, beyond))
    report.cells_audited, report.problems = audited.cells, audited.problems
    trial = Trial(found, layout, Explainer(forest, raw[places]), places, answers)
    compare_with_oracle(trial, report)
    # Once the audit has found cells out of place, what stands at the usual addresses means little.
    if not audited.problems:
        recalculate(path, trial, report, engine, thorough, every_sheet=True)
    return report


def explainer(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    sample: int | None = None,
    seed: int = 0,
    trust_pickle: bool = False,
    **options: Any,
) -> Explainer:
    """The workbook's explanations as DataFrames, with no workbook. Takes the model and records as `convert` does."""
    return _explainer(load(open_model(model, trust_pickle), X, y, None, *split_options(options)), sample, seed)[0]


def _explainer(loaded: Loaded, sample: int | None, seed: int) -> tuple[Explainer, str]:
    """Also returns why the target is of no use, if it is not."""
    if (sample is not None and sample < 1) or seed < 0:
        raise InputError("--sample must be at least 1, and --seed at least 0.")
    targets, no_target = target_values(loaded.model.ensemble, loaded.records.targets)
    return Explainer(loaded.forest, loaded.records.raw, targets, sample, seed), no_target


def _output_path(path: FilePath | None, model: Any, others: list[Any]) -> Path:
    inputs = [Path(each) for each in (model, *others) if isinstance(each, str | PathLike) and os.path.isfile(each)]
    is_file = isinstance(model, str | PathLike) and os.path.isfile(model)
    target = Path(f"{Path(model).stem if is_file else 'model'}.xlsx" if path is None else path)
    if target.exists() and any(target.samefile(each) for each in inputs):
        raise InputError(f"{target} is one of the inputs, which are never overwritten. Choose another name with -o.")
    if target.suffix.lower() != ".xlsx" or target.is_dir():
        raise InputError(f"{target} cannot be the workbook: give the name of a file that ends in .xlsx.")
    if path is None and target.exists():
        raise InputError(f"{target} exists. Name it with -o to overwrite it, or choose another name.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {target}: there is no folder {target.parent}.")
    return target


def _choices(explainer: Explainer, pdp: Any, pairs: Any, plane: Any, plane_tree: int) -> Choices:
    def features(names: Any) -> tuple[int, ...]:
        is_one_name = isinstance(names, str) and names in explainer.names
        return tuple(map(explainer.index_of, [names] if is_one_name else as_list(names)))

    def pair(names: Any, option: str) -> tuple[int, int]:
        found = features(names)
        if len(found) != 2 or found[0] == found[1]:
            raise InputError(f"{option} takes two different features, as A,B.")
        return found[0], found[1]

    explainer.tree(plane_tree)
    return Choices(
        features(pdp),
        tuple(pair(each, "--pair") for each in pairs or ()),
        pair(plane, "--plane") if plane else (),
        plane_tree,
    )


def _storable(model: Model) -> dict[str, Any]:
    """The options in plain JSON types. Readers have already replaced any file's path with its contents."""

    def simple(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: simple(each) for key, each in value.items()}
        if isinstance(value, list | tuple | np.ndarray):
            return [simple(each) for each in value]
        value = value.item() if isinstance(value, np.generic) else value
        return value if isinstance(value, str | int | float) else str(value)

    return simple(model.options.given())


def _describe(model: Model) -> str:
    ensemble = model.ensemble
    classes = [counted(len(ensemble.classes.labels), "class", "classes")] if ensemble.classes else []
    size = [
        counted(len(ensemble.trees), "tree"),
        counted(sum(len(tree.splits) for tree in ensemble.trees), "split"),
        counted(len(ensemble.inputs), "feature"),
    ]
    return ", ".join([f"{model.library} {model.kind}", *[model.objective] * bool(model.objective), *size, *classes])


def _report(path: Path, model: Model, layout: str, records: int, oracle: str | None, notes: list[str]) -> Report:
    library = model.library.partition(" ")[0]
    unchecked = "" if oracle else model.unchecked
    return Report(
        str(path),
        _describe(model),
        library,
        layout,
        records,
        oracle=oracle,
        unchecked=unchecked,
        lacking=model.ensemble.lacking,
        notes=notes,
    )


def _mismatch(report: Report, target: Path) -> MismatchError:
    report.notes.append(
        "No workbook was written"
        + (f"; the {target.name} that is there is an earlier one." if target.exists() else ".")
    )
    return MismatchError(report)


def _facts(source: Source, model: Model, report: Report, is_checked: bool) -> dict[str, str]:
    ensemble = model.ensemble
    facts = {"Model": report.model}
    if ensemble.classes:
        facts["Classes"] = ", ".join(map(plain, ensemble.classes.labels))
    if source.file_name:
        facts |= {"File": source.file_name, "SHA-256 of the file": source.sha256}
    if ensemble.offset:
        facts["Offset"] = (
            f"{'The log of ' * (len(ensemble.offset.steps) > 1)}{ensemble.offset.name} is added to the margin."
        )
    facts["Records"] = f"{report.records:,}, in the {report.layout} layout"
    # A workbook that fails its check is never kept, so this holds for any that can be read.
    facts["When it was made"] = (
        f"Recalculated by a spreadsheet engine other than Excel, and found to agree with {report.oracle}."
        if is_checked and report.oracle
        else f"Not checked against {report.library}: {report.unchecked}."
    )
    return facts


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


def _audit_notes(stored: dict[str, Any], is_bad: np.ndarray, beyond: int) -> list[str]:
    shown = [
        f"{flag(name)} {value}" if isinstance(value, str | int | float) else flag(name)
        for name, value in stored.items()
        if value != []
    ]
    bad = np.flatnonzero(is_bad) + 1
    notes = [
        f"Taken from the workbook, as they were not given: {', '.join(shown)}." * bool(shown),
        f"{counted(len(bad), 'record')} with a value that the model does not take, shown as errors: {', '.join(map(str, bad[:10]))}."
        * bool(len(bad)),
        f"{counted(beyond, 'row')} of Data below the last that tree2xl made; those were not recalculated."
        * bool(beyond),
    ]
    return [note for note in notes if note]
