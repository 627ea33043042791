"""A sheet as plain data: what the writer saves, and what the audit expects to find."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tree2xl.arrays import Ints
from tree2xl.workbook import styles
from tree2xl.workbook.addresses import Area
from tree2xl.workbook.charts import Cells, Chart
from tree2xl.workbook.styles import HEADER, PLAIN, Style

LINE_HEIGHT = 15
ROW_CENTIMETRES = 0.529
_LETTERS_IN_A_DIGIT = 1.1
_WRAPPED_WORD_BY_WORD = 100
_WIDE_LETTER = re.compile("[\u2e80-\U0010ffff]")


@dataclass(frozen=True)
class Lookup:
    """Values that repeat, such as a tree's leaves over many records, so that each is formatted only once."""

    table: Sequence[Any]
    places: Ints

    def __len__(self) -> int:
        return len(self.places)


Values = Sequence[Any] | np.ndarray | Lookup


@dataclass(slots=True)
class Run:
    """Cells down one column."""

    row: int
    column: int
    count: int
    values: Values
    """Constants, or the formulas' cached results. Cells past their end are empty."""
    style: Style | Sequence[Style | None]
    formula: str | Sequence[str | None] | None
    """One formula filled down, or one for each cell."""
    audited: bool
    """Whether a change to a constant here makes the workbook another model. A change to a formula always does."""


@dataclass(frozen=True)
class Highlight:
    """A conditional format. `formula` is written for the area's first cell."""

    area: Area
    formula: str
    fill: str
    ink: str = "000000"


@dataclass(frozen=True)
class DropDown:
    area: Area
    choices: Area


@dataclass
class Sheet:
    name: str
    purpose: str = ""
    """Shown on a table whose first row is its header, when its first cell is selected, and when printed."""
    runs: list[Run] = field(default_factory=list)
    widths: dict[int, float] = field(default_factory=dict)
    heights: dict[int, float] = field(default_factory=dict)
    frozen: str = ""
    gridlines: bool = False
    print_area: Area | None = None
    numbers_as_text: Area | None = None
    """Cells that Excel should not flag, since their digits are text on purpose."""
    charts: list[tuple[int, int, Chart]] = field(default_factory=list)
    drop_downs: list[DropDown] = field(default_factory=list)
    highlights: list[Highlight] = field(default_factory=list)
    heat_maps: list[Area] = field(default_factory=list)
    data_bars: list[Area] = field(default_factory=list)
    links: list[tuple[Area, str]] = field(default_factory=list)
    """Cells, and the sheets that they lead to."""

    def put(self, row: int, column: int, value: Any, style: Style = PLAIN, audited: bool = False) -> None:
        self.runs.append(Run(row, column, 1, [value], style, None, audited))

    def formula(self, row: int, column: int, formula: str, value: Any, style: Style = PLAIN) -> None:
        self.runs.append(Run(row, column, 1, [value], style, [formula], True))

    def down(
        self,
        row: int,
        column: int,
        values: Values,
        style: Style | Sequence[Style | None] = PLAIN,
        audited: bool = False,
    ) -> Cells:
        self.runs.append(Run(row, column, len(values), values, style, None, audited))
        return self._cells(row, column, len(values), values)

    def formulas(
        self, row: int, column: int, formulas: Sequence[str | None], values: Values, style: Style = PLAIN
    ) -> Cells:
        """Where a formula is None, the value is a constant."""
        self.runs.append(Run(row, column, len(formulas), values, style, formulas, True))
        return self._cells(row, column, len(formulas), values)

    def fill(self, row: int, column: int, count: int, formula: str, values: Values, style: Style = PLAIN) -> Cells:
        self.runs.append(Run(row, column, count, values, style, formula, True))
        return self._cells(row, column, count, values)

    def _cells(self, row: int, column: int, count: int, values: Any) -> Cells:
        return Cells(
            Area(self.name, row, column, count),
            values.tolist() if isinstance(values, np.ndarray) and count <= 5000 else values,
        )

    def header(self, row: int, column: int, text: str, width: float = 0, audited: bool = False) -> None:
        """Also widens the column and heightens the row to show the text."""
        self.put(row, column, text, HEADER, audited)
        longest_word = max(map(text_width, text.split()), default=0)
        self.widen(column, width or min(32, max(12, longest_word + 3, text_width(text) / 2 + 4)))
        self.make_room(row, lines_for(text, self.widths[column] * 0.92), most=5)

    def widen(self, column: int, width: float) -> None:
        self.widths[column] = max(self.widths.get(column, 0), width)

    def make_room(self, row: int, lines: int, most: int = 12) -> None:
        if lines > 1:
            self.heights[row] = max(self.heights.get(row, 0), LINE_HEIGHT * min(lines, most) + 2)

    def heading(self, title: str, *notes: str) -> int:
        """Write a title and its notes from the top left, and return the first free row after a gap."""
        self.put(1, 1, title, styles.TITLE)
        self.heights[1] = 24
        self.down(2, 1, notes, styles.NOTE)
        return len(notes) + 3

    def chart(self, row: int, column: int, chart: Chart) -> int:
        """Returns the first row below the chart."""
        self.charts.append((row, column, chart))
        return row + math.ceil(chart.height / ROW_CENTIMETRES) + 1


def text_width(text: str) -> int:
    """In digits' widths. East Asian letters take two."""
    return len(text) + len(_WIDE_LETTER.findall(text))


def lines_for(text: str, width: float) -> int:
    """About how many lines wrapped text takes."""
    letters = width * _LETTERS_IN_A_DIGIT
    if (size := text_width(text)) <= letters:
        return 1
    if size > _WRAPPED_WORD_BY_WORD:
        # A line ends at a space, so on average it loses half a word.
        word = min(letters / 2, len(text) / (text.count(" ") + 1))
        return math.ceil(size / (letters - word / 2))
    lines, used = 1, -1.0
    for word_size in map(text_width, text.split(" ")):
        if used >= 0 and used + 1 + word_size > letters:
            lines, used = lines + 1, -1
        whole, used = divmod(used + 1 + word_size, letters + 0.5)
        lines += int(whole)
    return lines


def width_for(texts: Sequence[Any], least: float = 10, most: float = 45) -> float:
    longest = max((text_width(text) for text in texts if isinstance(text, str)), default=0)
    return min(most, max(least, longest * 0.95 + 2))


def magnitude(values: Any) -> float:
    values = np.abs(np.asarray(values, dtype=float))
    return float(values[np.isfinite(values)].max(initial=0))
