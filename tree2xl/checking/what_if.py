"""Type a record into What-if, and hold what it shows to the model."""

from collections.abc import Iterator

import numpy as np

from tree2xl.agreement import differences, own_answers
from tree2xl.arrays import Floats
from tree2xl.checking.engines import Engine
from tree2xl.checking.probes import too_close
from tree2xl.checking.report import Problem
from tree2xl.checking.witness import answers_in, as_numbers, cells_of, raw_of
from tree2xl.explain.explainer import Explainer
from tree2xl.readers.model import Model
from tree2xl.workbook.addresses import Area
from tree2xl.workbook.layout import WHAT_IF, WHAT_IF_ROW, WHAT_IF_WORKINGS, Layout
from tree2xl.workbook.sheets.reasons import SHOWN_DIGITS, ReasonCells

_SHAP_ROUNDING = 20
"""Libraries sum SHAP values over every node rather than one leaf of each tree, so theirs round more than a margin."""


class WhatIfTrial:
    """Overrides every feature, varies the one at the first tree's root, and explains the last output."""

    def __init__(self, engine: Engine, layout: Layout, record: Floats, explainer: Explainer) -> None:
        self._engine, self._layout, self._record, self._explainer = engine, layout, record, explainer
        self._output = layout.ensemble.outputs - 1
        cells, ensemble = layout.what_if, layout.ensemble
        (typed,) = cells_of(ensemble, record[None])
        engine.type(*cells.overrides[:3], [[layout.constants.missing_word if cell is None else cell] for cell in typed])
        engine.type(*cells.record[:3], [[None]])
        if cells.points:
            engine.type(*cells.varied[:3], [[ensemble.inputs[max(0, explainer.forest.input[0])].name]])
        if ensemble.outputs > 1:
            engine.type(*cells.output[:3], [[ensemble.output_names[self._output]]])

    def _numbers(self, area: Area) -> Floats:
        return as_numbers(self._engine.read(*area))[:, 0]

    def problems(self, model: Model) -> Iterator[Problem]:
        """Call after the engine has calculated."""
        cells, ensemble, forest = self._layout.what_if, self._layout.ensemble, self._explainer.forest
        grid = self._engine.read(WHAT_IF_WORKINGS, WHAT_IF_ROW, 1, cells.rows, cells.score.sums.stop)
        del grid[1]  # The starting record is not under test.
        raw = np.tile(self._record, (len(grid), 1))
        varied = max(0, int(forest.input[0]))
        raw[1:, varied] = raw_of(ensemble, [[row[cells.point - 1]] * raw.shape[1] for row in grid[1:]])[:, varied]
        sound = ~np.asarray(forest.refused(raw).any(axis=1))
        sound[sound] = ~too_close(forest, raw[sound])
        raw, grid = raw[sound], [row for row, is_sound in zip(grid, sound) if is_sound]

        scores = forest.score(raw)
        wanted = model.answers(raw) if model.native else own_answers(forest, scores)
        leaves = as_numbers(grid)[
            :, [first + own.width - 2 for first, own in zip(cells.first_columns, self._layout.trees)]
        ]
        leaves[0] = self._numbers(cells.trees.column_at(1))[1:]
        for difference in differences(forest, scores, answers_in(ensemble, cells.score, grid, leaves), wanted)[:1]:
            where = "a point of its curve" if difference.record else "a typed record"
            message = (
                f"{WHAT_IF}, for {where}: {difference.what} is {difference.found}, but should be {difference.wanted}."
            )
            yield Problem(message, WHAT_IF, tree=difference.tree)

        margin, tolerance = scores.margins[0, self._output], forest.tolerances(scores)[0][0, self._output]
        largest = max(np.abs(forest.values).max(), *map(abs, ensemble.base)) or 1
        tolerance += largest * len(ensemble.inputs) * 10.0 ** (1 - SHOWN_DIGITS) / 2
        totals = {"the running sum": self._numbers(cells.trees.column_at(3))[-1]}
        if self._layout.plan.contributions:
            found = self._numbers(cells.contributions)
            base = self._numbers(ReasonCells(len(found), ensemble.outputs).base)[0]
            totals["the base value plus the contributions"] = base + found.sum()
            expected = self._contributions(model)
            if expected is not None:
                allowed = _SHAP_ROUNDING * (tolerance + ensemble.sum_epsilon * np.abs(expected).max())
                for index in np.flatnonzero(~(np.abs(found - expected) <= allowed))[:1]:
                    yield Problem(
                        (
                            f"{WHAT_IF}: the contribution of {ensemble.inputs[index].name!r} is "
                            f"{found[index]:.9g}, but should be {expected[index]:.9g}."
                        ),
                        WHAT_IF,
                        cells.contributions.cell(int(index)).local,
                    )
        for what, total in totals.items():
            if not abs(total - margin) <= tolerance:
                yield Problem(f"{WHAT_IF}: {what} is {total:.9g}, but the margin is {margin:.9g}.", WHAT_IF)

    def _contributions(self, model: Model) -> Floats | None:
        """The library's if it has them. None if they rest on cover counted from records that may since have changed."""
        plan, raw = self._layout.plan, self._record[None]
        if not (plan.has_cover and self._layout.ensemble.has_cover):
            return None
        shap = self._explainer.tree_shap
        if plan.contributions == "path":
            return shap.path_contributions(raw)[0, :, self._output]
        native = model.contributions(raw)
        return (shap.values(raw) if native is None else native)[0, :, self._output]
