"""All that the sheets are built from."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from tree2xl.arrays import Floats, Ints
from tree2xl.evaluate import Forest, Scores
from tree2xl.explain.explainer import Explainer
from tree2xl.ir import Ensemble
from tree2xl.records.build import Records
from tree2xl.records.expected import Answers
from tree2xl.workbook import styles
from tree2xl.workbook.grid import magnitude
from tree2xl.workbook.layout import Layout
from tree2xl.workbook.plan import Plan
from tree2xl.workbook.starting_point import StartingPoint, starting_point
from tree2xl.workbook.styles import Style
from tree2xl.workbook.tree_formulas import Inputs


@dataclass(frozen=True)
class Choices:
    """Which features the explanations show. Empty means the strongest."""

    curves: tuple[int, ...] = ()
    pairs: tuple[tuple[int, int], ...] = ()
    plane: tuple[int, ...] = ()
    plane_tree: int = 0


@dataclass
class Contents:
    layout: Layout
    explainer: Explainer
    records: Records
    answers: Answers = field(default_factory=Answers)
    """The library's own, for the Check sheet."""
    choices: Choices = field(default_factory=Choices)
    facts: dict[str, str] = field(default_factory=dict)
    """What Summary says of the model."""
    notes: list[str] = field(default_factory=list)
    no_target: str = ""
    """Why no target is in use."""
    assumptions: list[str] = field(default_factory=list)
    dependences: dict[int, pd.DataFrame] = field(default_factory=dict)
    """Partial dependence by input, which two sheets show."""

    @property
    def ensemble(self) -> Ensemble:
        return self.layout.ensemble

    @property
    def plan(self) -> Plan:
        return self.layout.plan

    @property
    def forest(self) -> Forest:
        return self.explainer.forest

    @property
    def scores(self) -> Scores:
        return self.explainer.scores

    @property
    def inputs(self) -> Inputs:
        return Inputs(self.layout.prepared, self.layout.calculation, self.layout.first_prepared)

    @cached_property
    def numbers(self) -> Ints:
        return np.arange(1, len(self.records) + 1)

    @cached_property
    def targets(self) -> Floats:
        """NaN where a record has none."""
        known = self.explainer.targets
        return np.full((len(self.records), len(self.plan.targets)), np.nan) if known is None else known

    @cached_property
    def tolerances(self) -> tuple[Floats, Floats]:
        return self.forest.tolerances(self.scores)

    @cached_property
    def what_if(self) -> StartingPoint:
        return starting_point(self.explainer, self.layout.what_if.points)

    @cached_property
    def interactions(self) -> pd.DataFrame:
        return self.explainer.interactions()

    def places(self, tree: int, scores: Scores | None = None) -> Ints:
        """Where among this tree's nodes each record ends."""
        return (scores or self.scores).nodes[:, tree] - self.forest.roots[tree]

    @cached_property
    def margin_size(self) -> float:
        """About how large margins get, judged without records."""
        largest = np.maximum.reduceat(np.abs(self.forest.values).max(axis=1), self.forest.roots)
        return max(magnitude(self.ensemble.base), float(largest.max())) or 1.0

    @cached_property
    def margin_style(self) -> Style:
        return styles.number(self.margin_size)

    @cached_property
    def output_style(self) -> Style:
        if self.ensemble.classes:
            return styles.number(1)
        return styles.number(magnitude(self.scores.outputs) or 1) if self.ensemble.links else self.margin_style

    @cached_property
    def target_style(self) -> Style:
        return styles.number(magnitude(self.targets) or 1)

    @property
    def has_own_cover(self) -> bool:
        """Cover counted from the records is a snapshot, which the audit cannot hold to the model."""
        return self.plan.has_cover and self.ensemble.has_cover

    def snapshot_note(self, scale: str) -> str:
        used, total = len(self.explainer.rows), len(self.records)
        records = (
            f"all {total:,} records"
            if used == total
            else f"a sample of {used:,} of the {total:,} records (seed {self.explainer.seed})"
        )
        return f"Snapshot: computed when the workbook was made, on {records}. It does not follow edits. Scale: {scale}."
