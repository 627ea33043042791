"""What the sheets of explanations share."""

from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from tree2xl.explain.explainer import Explainer
from tree2xl.workbook.places import Places
from tree2xl.workbook.scored import Formats


@dataclass(frozen=True)
class Choices:
    """Which features the explanations show. Empty means the strongest."""

    curves: tuple[int, ...] = ()
    pairs: tuple[tuple[int, int], ...] = ()
    plane: tuple[int, ...] = ()
    plane_tree: int = 0


@dataclass
class Snapshots:
    explainer: Explainer
    choices: Choices
    formats: Formats
    places: Places
    dependences: dict[int, pd.DataFrame] = field(default_factory=dict)
    """Partial dependence by input, which two sheets show."""

    @property
    def missing_word(self) -> str:
        return self.places.parameters.missing_word

    @cached_property
    def interactions(self) -> pd.DataFrame:
        return self.explainer.interactions()

    def note(self, scale: str) -> str:
        used, total = len(self.explainer.rows), len(self.explainer.raw)
        records = (
            f"all {total:,} records"
            if used == total
            else f"a sample of {used:,} of the {total:,} records (seed {self.explainer.seed})"
        )
        return f"Snapshot: computed when the workbook was made, on {records}. It does not follow edits. Scale: {scale}."
