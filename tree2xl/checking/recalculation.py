"""Recalculate a saved workbook in an engine, and hold its answers to the model's."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tree2xl.agreement import Difference, differences, near_ties, own_answers
from tree2xl.arrays import Floats, Ints
from tree2xl.checking.cached import stale_scores, stale_values
from tree2xl.checking.engines import ENGINES
from tree2xl.checking.probes import Prober, too_close, visited
from tree2xl.checking.report import Coverage, Problem, Report
from tree2xl.checking.sample import rows_to_recalculate, write_sample
from tree2xl.checking.what_if import WhatIfTrial
from tree2xl.checking.witness import Witness, cells_of
from tree2xl.errors import counted
from tree2xl.evaluate import Scores
from tree2xl.explain.explainer import Explainer
from tree2xl.ir import plain
from tree2xl.progress import progress
from tree2xl.readers.model import Model
from tree2xl.records.build import Records
from tree2xl.records.expected import Answers
from tree2xl.workbook.book import first_record_columns
from tree2xl.workbook.contents import Contents
from tree2xl.workbook.layout import SCORE, WHAT_IF, Layout
from tree2xl.workbook.starting_point import starting_point
from tree2xl.xlsx import open_book

MADE_UP_RECORDS = 200
_LISTED_DIFFERENCES = 5


@dataclass(frozen=True)
class Trial:
    """A workbook's sound records, where they stand, and the oracle's answers for them if there is one."""

    model: Model
    layout: Layout
    explainer: Explainer
    places: Ints
    answers: Answers | None


def report_differences(report: Report, found: list[Difference], places: Ints, ours: str, theirs: str) -> None:
    for difference in found[:_LISTED_DIFFERENCES]:
        record = int(places[difference.record]) + 1
        message = (
            f"Record {record}: {difference.what} is {difference.found} in {ours}, but {difference.wanted} in {theirs}."
        )
        report.problems.append(Problem(message, record=record, tree=difference.tree))
    report.mismatched_records = sorted({*report.mismatched_records, *(int(places[each.record]) + 1 for each in found)})


def compare_with_oracle(trial: Trial, report: Report) -> None:
    """Every record, through our reading of the model. This needs no workbook."""
    if trial.answers is None or not len(trial.places):
        return
    forest, scores = trial.explainer.forest, trial.explainer.scores
    report.records_compared = len(trial.places)
    found = differences(forest, scores, own_answers(forest, scores), trial.answers)
    report_differences(report, found, trial.places, "the model as read", str(report.oracle))


def recalculate(path: Path, trial: Trial, report: Report, engine_name: str, thorough: bool, every_sheet: bool) -> None:
    """`every_sheet` holds the cached values of all sheets to the engine's, and not only those of the results."""
    layout, forest = trial.layout, trial.explainer.forest
    rows = rows_to_recalculate(layout, trial.places)
    is_whole = len(rows) == layout.plan.rows
    with tempfile.TemporaryDirectory(prefix="tree2xl-") as folder:
        loaded = path if is_whole else Path(folder) / "sample.xlsx"
        if not is_whole:
            with open_book(path) as book:
                write_sample(book, loaded, first_record_columns(layout), (rows + 2).tolist())
        witness = Witness(ENGINES[engine_name](loaded, Path(folder)), layout)
        witness.engine.calculate()
        report.engine = witness.engine.name
        chosen = np.flatnonzero(np.isin(trial.places, rows))
        scores = trial.explainer.scores.rows(chosen)
        _check_records(witness, trial, report, chosen, scores)

        # Where rounding decides a class, engines may differ on it, and on every count of it.
        every = trial.explainer.scores
        tied = trial.places[near_ties(layout.ensemble, every.margins, forest.tolerances(every)[0])]
        if report.ok:
            sheets, totals = None if every_sheet else [SCORE, WHAT_IF], is_whole and not len(tied)
            report.problems += stale_values(loaded, witness, sheets, np.setdiff1d(rows, tied), totals)
        if report.ok and every_sheet and not is_whole:
            contents = Contents(layout, trial.explainer, Records(trial.explainer.raw))
            report.problems += stale_scores(path, contents, trial.places, np.union1d(rows, tied))
        reached = [scores.nodes, *_check_made_up(witness, trial, report, rows[rows == np.arange(len(rows))], thorough)]
    _report_coverage(trial, report, np.concatenate(reached), thorough)


def _check_records(witness: Witness, trial: Trial, report: Report, chosen: Ints, scores: Scores) -> None:
    forest, places = trial.explainer.forest, trial.places[chosen]
    report.records_recalculated = len(chosen)
    if len(close := trial.places[too_close(forest, trial.explainer.raw)] + 1):
        report.notes.append(
            f"{counted(len(close), 'record')} (first: {close[0]}) with a value within the 15th digit of a threshold. "
            "A spreadsheet may send it the other way; round it to 14 digits."
        )
    if not len(chosen):
        return
    found, own = witness.answers(places), own_answers(forest, scores)
    # A file of predictions has no leaves, so the workbook is also held to the trees as read.
    for wanted, name in ((trial.answers and trial.answers.rows(chosen), report.oracle), (own, "the model as read")):
        if wanted and not report.mismatched_records:
            report_differences(report, differences(forest, scores, found, wanted), places, "the workbook", str(name))
    if trial.answers and trial.answers.outputs is not None and found.outputs is not None and report.ok:
        report.largest_difference = float(np.abs(found.outputs - trial.answers.outputs[chosen]).max())


def _prober(trial: Trial) -> Prober:
    explainer = trial.explainer
    ordinary = explainer.raw if len(explainer.raw) else starting_point(explainer, 0).raw[:1]
    return Prober(explainer.forest, explainer.conditions, ordinary)


def _check_made_up(witness: Witness, trial: Trial, report: Report, rows: Ints, thorough: bool) -> list[Ints]:
    """Type made-up records over the engine's copy of Data, a batch at a time. Returns the leaves that they reach."""
    forest, model = trial.explainer.forest, trial.model
    probes = _prober(trial).all() if thorough else _prober(trial).some(min(MADE_UP_RECORDS, 2 * len(rows)))
    if not len(probes):
        return []
    what_if = WhatIfTrial(witness.engine, trial.layout, probes[-1], trial.explainer)
    reached = []
    for start in progress(range(0, len(probes), len(rows)), "Recalculating made-up records"):
        raw = probes[start : start + len(rows)]
        witness.type_records(raw)
        witness.engine.calculate()
        scores = forest.score(raw)
        wanted = model.answers(raw) if model.native else own_answers(forest, scores)
        report.made_up_records += len(raw)
        reached.append(scores.nodes)
        if not start:
            report.problems += what_if.problems(model)
        if found := differences(forest, scores, witness.answers(rows[: len(raw)]), wanted):
            report.problems.append(
                _made_up_problem(trial, found[0], raw[found[0].record], report.oracle if model.native else None)
            )
            break
    return reached


def _made_up_problem(trial: Trial, difference: Difference, raw: Floats, oracle: str | None) -> Problem:
    ensemble = trial.layout.ensemble
    (cells,) = cells_of(ensemble, raw[None])
    values = ", ".join(
        f"{source.name}={'blank' if cell is None else plain(cell)}" for source, cell in zip(ensemble.inputs[:30], cells)
    )
    return Problem(
        f"A made-up record ({values}): {difference.what} is {difference.found} in the workbook, "
        f"but {difference.wanted} in {oracle or 'the model as read'}.",
        tree=difference.tree,
    )


def _report_coverage(trial: Trial, report: Report, nodes: Ints, thorough: bool) -> None:
    forest = trial.explainer.forest
    seen = visited(forest, nodes)
    # Finding the unreachable nodes takes a pass over every path, which only a thorough check is worth.
    reachable = seen | _prober(trial).reachable if thorough else np.ones(len(seen), dtype=bool)
    report.coverage = Coverage(
        *(
            int(np.count_nonzero(flags & kind))
            for kind in (forest.is_leaf, forest.depth > 0)
            for flags in (seen, reachable)
        )
    )
