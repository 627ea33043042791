"""Read a recalculated workbook's records and answers through an engine, and type new ones into it."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from tree2xl.arrays import Floats, Ints
from tree2xl.checking.engines import Engine, Grid
from tree2xl.ir import Ensemble, Label, plain
from tree2xl.limits import MAGNITUDE
from tree2xl.records.build import Records
from tree2xl.records.expected import Answers
from tree2xl.records.targets import class_key
from tree2xl.steps import REFUSED, UNKNOWN
from tree2xl.workbook.layout import DATA, SCORE, Layout
from tree2xl.workbook.results import ResultColumns
from tree2xl.xlsx import Value


def as_numbers(grid: Grid) -> Floats:
    """NaN for anything else."""
    return np.array(
        [[value if isinstance(value, int | float) else math.nan for value in row] for row in grid], dtype=float
    )


def raw_of(ensemble: Ensemble, rows: Sequence[Sequence[Value]]) -> Floats:
    """Cells of Data as raw inputs. What the formulas would turn into an error becomes REFUSED."""
    raw = np.full((len(rows), len(ensemble.inputs)), np.nan)
    for index, source in enumerate(ensemble.inputs):
        codes = {label: code for code, label in enumerate(source.labels)}
        for row, cells in enumerate(rows):
            cell = cells[index]
            if cell is None or cell == "":
                continue
            if codes and isinstance(cell, str | int | float):
                raw[row, index] = codes.get(str(cell).upper() if isinstance(cell, bool) else plain(cell), UNKNOWN)
            else:
                raw[row, index] = cell if isinstance(cell, int | float) and abs(cell) <= MAGNITUDE else REFUSED
    return raw


def cells_of(ensemble: Ensemble, raw: Floats) -> list[list[Label | None]]:
    """Raw inputs as a person would type them."""
    records = Records(raw)
    return [list(row) for row in zip(*(records.cells(index, source) for index, source in enumerate(ensemble.inputs)))]


def stretches(places: Ints) -> Iterator[tuple[int, int]]:
    """The first place and the length of each unbroken stretch of sorted places."""
    starts = np.flatnonzero(np.diff(places, prepend=-2) != 1).tolist()
    for start, stop in zip(starts, [*starts[1:], len(places)]):
        yield int(places[start]), stop - start


def answers_in(ensemble: Ensemble, columns: ResultColumns, grid: Grid, leaves: Floats) -> Answers:
    """From whole rows of results, from the sheet's first column on."""
    numbers = as_numbers([row[: columns.sums.stop] for row in grid]).reshape(len(grid), -1)
    shown = columns.outputs if columns.predicts_class or ensemble.lacking else columns.predictions
    classes = None
    if ensemble.classes and columns.label:
        places = {class_key(label): place for place, label in enumerate(ensemble.classes.labels)}
        places |= {label: place for place, label in enumerate(ensemble.classes.labels) if isinstance(label, str)}
        cells = (row[columns.label - 1] for row in grid)
        classes = np.array(
            [
                places.get(cell if isinstance(cell, str) else class_key(cell), -1)
                if isinstance(cell, str | int | float)
                else -1
                for cell in cells
            ]
        )
    outputs, margins = (numbers[:, np.array(each) - 1] for each in (shown, columns.margins))
    return Answers(outputs, margins, leaves, classes)  # type: ignore[arg-type]


class Witness:
    """Rows go by their place among the records, from 0."""

    def __init__(self, engine: Engine, layout: Layout) -> None:
        self.engine, self.layout = engine, layout

    def rows(self, sheet: str, column: int, width: int, places: Ints) -> Grid:
        return [
            row
            for first, count in stretches(places)
            for row in self.engine.read(sheet, first + 2, column, count, width)
        ]

    def answers(self, places: Ints) -> Answers:
        layout = self.layout
        if layout.is_compact:
            first, last = layout.trees[0].first_column, layout.trees[-1].leaf_column
            walks = as_numbers(self.rows(layout.calculation, first, last - first + 1, places))
            leaves = walks[:, [cells.leaf_column - first for cells in layout.trees]]
        else:
            leaves = np.hstack(
                [as_numbers(self.rows(cells.sheet, cells.leaf_column, 1, places)) for cells in layout.trees]
            )
        return answers_in(layout.ensemble, layout.score, self.rows(SCORE, 1, layout.score.sums.stop, places), leaves)

    def type_records(self, raw: Floats) -> None:
        """Over the first rows. Their numbers keep a record with nothing in it in use."""
        cells = cells_of(self.layout.ensemble, raw)
        gap = [None] * (self.layout.number_column - 1 - raw.shape[1])
        self.engine.type(DATA, 2, 1, [[*row, *gap, float(number)] for number, row in enumerate(cells, 1)])
