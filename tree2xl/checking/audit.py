"""Hold every formula, and every constant of the model, in a saved workbook to what the model would give."""

import math
import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from openpyxl.formula.tokenizer import TokenizerError
from openpyxl.formula.translate import Translator, TranslatorError

from tree2xl.checking.report import Problem
from tree2xl.progress import progress
from tree2xl.workbook.addresses import ROW, letters
from tree2xl.workbook.book import live_pages
from tree2xl.workbook.contents import Contents
from tree2xl.workbook.grid import Run, Sheet
from tree2xl.xlsx import Cells, Formula, SavedBook, Value

_PROBLEMS_ON_A_SHEET = 20
_SPELLINGS = re.compile(
    r"""("(?:[^"]|"")*")|'((?:[^']|'')*)'!|(?<![\w$.])(\d+\.?\d*(?:E[-+]?\d+)?)|\b(TRUE|FALSE)\(\)|\s+""", re.IGNORECASE
)


@dataclass
class Audit:
    cells: int = 0
    problems: list[Problem] = field(default_factory=list)


def audit(book: SavedBook, contents: Contents) -> Audit:
    result = Audit()
    if book.calculation.get("calcMode") == "manual":
        result.problems.append(
            Problem("Calculation is set to manual, so results do not follow edits. Set it to automatic.")
        )
    if book.calculation.get("fullPrecision") in ("0", "false"):
        result.problems.append(Problem("'Set precision as displayed' is on, which rounds the model's numbers."))
    for page in progress(live_pages(contents), "Auditing sheets"):
        if page.name not in book.parts:
            result.problems.append(Problem(f"The sheet {page.name} is missing or was renamed.", page.name))
            continue
        sheet = page.build()
        result.cells += sum(run.count for run in sheet.runs if run.audited)
        for _, (row, column, message) in zip(
            range(_PROBLEMS_ON_A_SHEET), _SheetAudit(sheet, contents.plan.rows).faults(book)
        ):
            cell = f"{letters(column)}{row}"
            result.problems.append(Problem(f"{sheet.name}!{cell} {message}", sheet.name, cell))
    return result


def normalised(formula: str) -> str:
    """Without the differences that saving in another program makes: spaces, quotes and the spelling of numbers."""

    def respelled(match: re.Match[str]) -> str:
        text, sheet, number, truth = match.groups()
        return text or (sheet and f"{sheet.replace(' ', '_')}!") or (number and repr(float(number))) or truth or ""

    return _SPELLINGS.sub(respelled, formula)


def _brief(value: object) -> str:
    text = "nothing" if value is None else repr(value).removesuffix(".0") if isinstance(value, float) else str(value)
    return text if len(text) <= 70 else text[:67] + "..."


class _SheetAudit:
    def __init__(self, sheet: Sheet, rows: int) -> None:
        self._name = sheet.name
        self._by_column: dict[int, list[Run]] = {}
        for run in sorted((run for run in sheet.runs if run.audited and run.count), key=lambda run: run.row):
            if isinstance(run.values, np.ndarray):
                run.values = run.values.tolist()
            self._by_column.setdefault(run.column, []).append(run)
        self._starts = {column: [run.row for run in runs] for column, runs in self._by_column.items()}
        self._ends = {column: runs[-1].row + runs[-1].count for column, runs in self._by_column.items()}
        self._sound_masters: dict[Formula, Run] = {}
        # Records that someone added below the last row, by filling its formulas down, are held to the same formulas.
        self._fillable = {
            run.column: run for run in sheet.runs if isinstance(run.formula, str) and run.row == 2 and run.count == rows
        }

    def faults(self, book: SavedBook) -> Iterator[tuple[int, int, str]]:
        done, end = 0, max(self._ends.values(), default=0)
        for row, cells in book.rows(self._name):
            for skipped in range(done + 1, min(row, end)):
                yield from self._faults_in(skipped, {})
            yield from self._faults_in(row, cells)
            done = row
        for skipped in range(done + 1, end):
            yield from self._faults_in(skipped, {})

    def _faults_in(self, row: int, cells: Cells) -> Iterator[tuple[int, int, str]]:
        for column, runs in self._by_column.items():
            if row >= self._ends[column]:
                run = self._fillable.get(column) if column in cells and cells[column][1] else None
            else:
                run = runs[bisect_right(self._starts[column], row) - 1]
                run = run if run.row <= row < run.row + run.count else None
            if run and (fault := self._fault(run, row, *cells.get(column, (None, None)))):
                yield row, column, fault

    def _fault(self, run: Run, row: int, value: Value, formula: Formula | None) -> str:
        if formula and self._sound_masters.get(formula) is run:
            return ""
        wanted = run.formula if run.formula is None or isinstance(run.formula, str) else run.formula[row - run.row]
        if wanted is None:
            constant: Any = run.values[row - run.row]  # type: ignore[index]
            if formula:
                return f"holds a formula, where the model has {_brief(constant)}."
            return (
                ""
                if _is_same_constant(value, constant)
                else f"holds {_brief(value)}, but the model has {_brief(constant)}."
            )
        if formula is None:
            return f"holds {'nothing' if value is None else 'the value ' + _brief(value)} in place of its formula."

        is_shared = (formula.row, formula.column) != (row, run.column)
        found, wanted = _moved(formula, row, run.column) if is_shared else formula.text, wanted.replace(ROW, str(row))
        if found != wanted and normalised(found) != normalised(wanted):
            start = max(0, next((at for at, (one, other) in enumerate(zip(found, wanted)) if one != other), 0) - 20)
            return (
                f"has another formula: {'...' if start else '='}{_brief(found[start:])}, "
                f"not {'...' if start else '='}{_brief(wanted[start:])}"
            )
        if is_shared and isinstance(run.formula, str):
            self._sound_masters[formula] = run
        return ""


def _moved(formula: Formula, row: int, column: int) -> str:
    try:
        origin = f"{letters(formula.column)}{formula.row}"
        return Translator(f"={formula.text}", origin).translate_formula(f"{letters(column)}{row}")[1:]
    except (TokenizerError, TranslatorError):
        return formula.text


def _is_same_constant(found: Value, wanted: Any) -> bool:
    if wanted is None or wanted == "" or (isinstance(wanted, float) and not math.isfinite(wanted)):
        return found is None or found == ""
    if isinstance(wanted, str) or not isinstance(found, int | float):
        return found == wanted
    # Other programs save 15 or 16 digits, and LibreOffice may round the last of them either way.
    is_long = float(f"{wanted:.15g}") != wanted
    return found == wanted or (is_long and math.isclose(found, wanted, rel_tol=1e-14))
