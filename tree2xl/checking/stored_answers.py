"""Whether the library's answers that Check holds are still the model's, for the records as they were supplied."""

from collections.abc import Iterator

import numpy as np

from tree2xl.agreement import near_ties
from tree2xl.arrays import Floats
from tree2xl.checking.probes import too_close
from tree2xl.checking.report import Problem
from tree2xl.checking.witness import as_numbers, class_place
from tree2xl.expression.addresses import Area
from tree2xl.ir.forest import Forest
from tree2xl.records.expected import LOOSEST_ROUNDING
from tree2xl.workbook_format.manifest import CheckMap
from tree2xl.workbook_format.names import CHECK
from tree2xl.xlsx.saved_sheet import SavedSheet

_NOT_THE_ANSWER = "is not the model's answer for the record as supplied."


def altered_answers(sheet: SavedSheet, places: CheckMap, records: int, forest: Forest) -> Iterator[Problem]:
    """Rewriting a native value, or widening its tolerance, would let Check say "ok" of anything."""
    ensemble, rows = forest.ensemble, range(2, records + 2)

    def stored(columns: list[int]) -> Floats:
        return as_numbers([list(map(sheet[column].constants.get, rows)) for column in columns]).T

    def faults(columns: list[int], is_wrong: np.ndarray, fault: str) -> Iterator[Problem]:
        for record, place in np.argwhere(is_wrong.reshape(records, -1) & is_clear[:, None])[:5].tolist():
            yield Problem.at(Area(CHECK, record + 2, columns[place]), fault, record + 1)

    if not records:
        return
    raw = stored(list(range(places.first_input, places.first_input + len(ensemble.inputs))))
    # Saving may have rounded a value that lay on a threshold to its other side.
    scores, is_clear = forest.score(raw), ~too_close(forest, raw)
    on_margins, on_outputs = forest.tolerances(scores)
    tolerance, is_tied = stored([places.tolerance]), near_ties(ensemble, scores.margins, on_margins)
    widest = is_tied[:, None].astype(float)
    if places.compared != "classes":
        ours, rounding = (scores.margins, on_margins) if places.compared == "margins" else (scores.outputs, on_outputs)
        if len(places.numbers) != ours.shape[1]:
            yield Problem(f"{CHECK} does not hold an answer for each of the model's outputs.", CHECK)
            return
        widest = (rounding + LOOSEST_ROUNDING * np.abs(ours).max()).sum(axis=1, keepdims=True) * 1.001
        yield from faults(
            places.numbers, ~(np.abs(stored(places.numbers) - ours) <= tolerance * 1.001), _NOT_THE_ANSWER
        )
        # Printed predictions can round to the other side of the cut.
        is_tied |= near_ties(ensemble, scores.margins, 4 * np.minimum(tolerance, widest) + on_margins)
    yield from faults([places.tolerance], ~(tolerance <= widest), "is wider than rounding could need.")
    if places.label and ensemble.classes:
        labels = class_place(ensemble.classes, list(map(sheet[places.label].constants.get, rows)))
        yield from faults([places.label], (labels != scores.classes) & ~is_tied, _NOT_THE_ANSWER)
