"""Where everything stands: the sheets' names, and the addresses that one sheet needs of another."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from tree2xl.ir import Ensemble, Split, Tree
from tree2xl.workbook.addresses import LAST_ROW, Area
from tree2xl.workbook.constants import Constants
from tree2xl.workbook.plan import Plan
from tree2xl.workbook.prepared import Prepared
from tree2xl.workbook.results import ResultColumns

SUMMARY, WHAT_IF, DATA, SCORE, CHECK, FIT, SETTINGS = "Summary", "What-if", "Data", "Score", "Check", "Fit", "Settings"
INPUTS, WORKINGS, WHAT_IF_WORKINGS, SHAP_WORKINGS = "Inputs", "Workings", "What-if workings", "SHAP workings"

NESTED_SPLITS = 140
"""The most splits whose longest possible IF still fits in one formula."""
NESTED_DEPTH = 60
HEAD_SPLITS = 63
DRAWN_DEPTH = 8
COUNTED_CLASSES = 12
CURVE_POINTS = 21
WHAT_IF_ROW, ORIGINAL_ROW, FIRST_CURVE_ROW = 2, 3, 4
SPLIT_HEADERS = (
    *("Split id", "Feature", "Condition", "If yes", "If no", "If blank"),
    *("Library's threshold", "Test", "Compared with", "Gain", "Cover"),
)
WALK_HEADERS = ("Input column", "Kind of test", "Next if yes", "Next if no")


def tree_sheet(number: int) -> str:
    return f"Tree {number}"


def nested_depth(tree: Tree) -> int:
    """How many levels one nested IF decides. Each level below takes a column that looks its split up."""
    if len(tree.splits) <= NESTED_SPLITS and tree.depth <= NESTED_DEPTH:
        return tree.depth
    depths = sorted(depth for node, depth in zip(tree.nodes, tree.depths) if isinstance(node, Split))
    return min(NESTED_DEPTH, depths[min(HEAD_SPLITS, len(depths) - 1)])


@dataclass(frozen=True)
class TreeCells:
    """One tree's cells."""

    sheet: str
    nested_depth: int
    steps: int
    leaf_ids: Area
    """The leaves' values stand to their right."""
    weight: Area | None
    thresholds: Area
    """Those that formulas read: in the node table, or mirrored from it onto the sheet that calculates."""
    walk: Area | None
    first_column: int
    """Of the records' walk: the nested IF, then any steps, then the leaf's id if there were steps."""
    records_sheet: str

    @property
    def width(self) -> int:
        return self.steps + 2 if self.steps else 1

    @property
    def leaf_column(self) -> int:
        return self.first_column + self.width - 1


class TreeColumns:
    """The columns of a tree sheet, which are the same on all of them."""

    def __init__(self, ensemble: Ensemble, plan: Plan, has_walks: bool) -> None:
        self.levels = min(DRAWN_DEPTH, max(tree.depth for tree in ensemble.trees))
        self.leaf_id = self.box(self.levels + 1) + 2
        self.leaf_value = self.leaf_id + 1
        self.count = self.leaf_value + ensemble.leaf_width
        classes = len(ensemble.classes.labels) if ensemble.classes and plan.uses_target else 0
        self.counted_classes = classes if classes <= COUNTED_CLASSES else 0
        self.has_means = plan.uses_target and not ensemble.classes
        self.rule = self.count + 1 + (self.counted_classes + 1 if self.counted_classes else self.has_means)
        self.leaf_cover = self.rule + 1
        self.splits = self.leaf_cover + 2
        self.threshold = self.splits + SPLIT_HEADERS.index("Compared with")
        self.walk = self.splits + len(SPLIT_HEADERS)
        self.weight = self.walk + len(WALK_HEADERS) * has_walks + 1
        self.record = self.weight + 2

    @staticmethod
    def box(level: int) -> int:
        """A narrow column for the lines stands before each level's boxes."""
        return 1 + 2 * level


class Layout:
    """On every sheet, the columns that hold a formula for each record are the rightmost."""

    def __init__(self, ensemble: Ensemble, plan: Plan) -> None:
        self.ensemble, self.plan = ensemble, plan
        self.is_compact = plan.layout == "compact"
        self.calculation = WORKINGS if self.is_compact else INPUTS
        self.constants = Constants(ensemble, plan.groups)
        self.prepared = Prepared(ensemble, self.constants)
        self.score = ResultColumns(ensemble, first=2)

        self.first_target = len(ensemble.inputs) + 1
        self.group_column = self.first_target + len(plan.targets)
        self.first_kept = self.group_column + bool(plan.group)
        self.number_column = self.first_kept + len(plan.kept)

        depths = [nested_depth(tree) for tree in ensemble.trees]
        has_walks = any(depth < tree.depth for depth, tree in zip(depths, ensemble.trees))
        self.tree_columns = TreeColumns(ensemble, plan, has_walks and not self.is_compact)
        self.mirror_width = 1 + len(WALK_HEADERS) * has_walks
        mirrors = self._mirrors() if self.is_compact else []
        self.first_prepared = mirrors[-1].column + self.mirror_width + 1 if mirrors else 1
        self.first_actual = self.first_prepared + len(self.prepared)
        self.trees = self._tree_cells(depths, mirrors)

    def _mirrors(self) -> list[Area]:
        """The trees' thresholds, stacked down the left of the calculating sheet."""
        areas, row, column = [], 2, 1
        for tree in self.ensemble.trees:
            if row + len(tree.splits) > LAST_ROW:
                row, column = 2, column + self.mirror_width
            areas.append(Area(self.calculation, row, column, len(tree.splits)))
            row += len(tree.splits)
        return areas

    def _tree_cells(self, depths: list[int], mirrors: list[Area]) -> list[TreeCells]:
        columns, cells = self.tree_columns, []
        is_weighted = any(tree.weight != 1 for tree in self.ensemble.trees)
        free = self.first_actual + len(self.plan.targets) * self.plan.uses_target
        for number, (tree, depth) in enumerate(zip(self.ensemble.trees, depths)):
            sheet, steps = tree_sheet(number), tree.depth - depth
            thresholds = mirrors[number] if mirrors else Area(sheet, 2, columns.threshold, len(tree.splits))
            walk = thresholds._replace(column=thresholds.column + 1 if mirrors else columns.walk)
            cells.append(
                TreeCells(
                    sheet,
                    depth,
                    steps,
                    leaf_ids=Area(sheet, 2, columns.leaf_id, len(tree.leaves)),
                    weight=Area(sheet, 2, columns.weight) if is_weighted else None,
                    thresholds=thresholds,
                    walk=walk if steps else None,
                    first_column=free if mirrors else columns.record + 1,
                    records_sheet=self.calculation if mirrors else sheet,
                )
            )
            free += cells[-1].width
        return cells

    def records(self, sheet: str, column: int, width: int = 1) -> Area:
        return Area(sheet, 2, column, self.plan.rows, width)

    @property
    def has_fit(self) -> bool:
        return self.plan.explain and self.plan.uses_target and self.ensemble.predicts_target

    @cached_property
    def what_if(self) -> "WhatIfCells":
        return WhatIfCells(self)


class WhatIfCells:
    """The What-if sheet, and the workings that score its record, the starting record and each point of its curve."""

    def __init__(self, layout: Layout) -> None:
        ensemble = layout.ensemble
        inputs = len(ensemble.inputs)
        self.record, self.varied, self.output = (Area(WHAT_IF, row, 2) for row in (5, 6, 7))
        self.first_result = 10
        self.results = ResultColumns(ensemble, first=1).shown_count + 1
        self.names = Area(WHAT_IF, max(self.first_result + self.results, 14) + 2, 1, inputs)
        self.overrides, self.originals, self.used = (self.names.column_at(right) for right in (1, 2, 3))
        self.contributions = self.names.column_at(4)
        self.points = CURVE_POINTS if layout.plan.explain else 0
        self.curve = Area(WHAT_IF, self.names.row + inputs + 4, 1, self.points)
        self.trees = Area(WHAT_IF, self.curve.row + (self.points + 3 if self.points else 0), 1, len(ensemble.trees) + 1)

        self.rows = 2 + self.points
        self.point = 2
        self.first_raw = 3
        self.first_prepared = self.first_raw + inputs
        widths = (cells.width for cells in layout.trees)
        *self.first_columns, end = accumulate(widths, initial=self.first_prepared + len(layout.prepared))
        self.score = ResultColumns(ensemble, first=end)
        self.plotted = self.score.end
        """Two columns: a curve point's place on the chart, and the chosen output."""
        self.chosen_record, self.chosen_input, self.chosen_output = (
            Area(WHAT_IF_WORKINGS, self.rows + row, 2) for row in (4, 5, 6)
        )
        self.by_input = Area(WHAT_IF_WORKINGS, self.rows + 9, 1, inputs)
        """A row for each input: its name, whether it is the varied one, its typical value, and its curve's grid."""
