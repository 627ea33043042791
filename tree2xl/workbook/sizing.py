"""What a workbook would cost, and the choices that keep it small enough to mail and quick to open."""

from dataclasses import dataclass
from typing import Literal

from tree2xl import limits
from tree2xl.errors import InputError, counted
from tree2xl.evaluate import Forest
from tree2xl.explain.shap import earlier_edges
from tree2xl.ir import Ensemble, Split
from tree2xl.workbook.addresses import LAST_COLUMN, LAST_ROW
from tree2xl.workbook.layout import CURVE_POINTS, nested_depth

MAILABLE_BYTES = 10_000_000
LIVE_SHAP_CELLS = 150_000
LIVE_COUNT_COMPARISONS = 30_000_000
"""Leaves times rows times columns: what the live counts scan after each edit."""
_PATH_NODES = 600_000
_CELLS_ON_ONE_SHEET = 12_000_000
"""Keeps a sheet's XML under the 2 GB past which a zip needs extensions that Excel may reject."""

LayoutName = Literal["sheets", "compact"]


@dataclass(frozen=True)
class Size:
    """Estimates, from the cost of each kind of cell as measured on saved workbooks."""

    fixed_bytes: float
    row_bytes: float
    fixed_cells: int
    row_cells: int
    widest: int
    """Columns of the widest sheet."""

    def bytes(self, rows: int) -> float:
        return self.fixed_bytes + rows * self.row_bytes

    @property
    def most_rows(self) -> int:
        if self.widest > LAST_COLUMN:
            return 0
        return min(
            LAST_ROW - 1,
            (limits.WORKBOOK_CELLS - self.fixed_cells) // self.row_cells,
            _CELLS_ON_ONE_SHEET // self.widest,
        )


def row_effort(ensemble: Ensemble) -> tuple[int, int]:
    """For one record: the tests written out in nested IFs, and the columns of look-up steps."""
    tests = steps = 0
    for tree in ensemble.trees:
        depth = nested_depth(tree)
        tests += sum(isinstance(node, Split) and level < depth for node, level in zip(tree.nodes, tree.depths))
        steps += tree.depth - depth + (tree.depth > depth)
    return tests, steps


def size_of(ensemble: Ensemble, layout: LayoutName, explain: bool) -> Size:
    tests, steps = row_effort(ensemble)
    trees, values = len(ensemble.trees), len(ensemble.trees) * ensemble.leaf_width
    prepared = 3 * len(ensemble.inputs) + sum(len(feature.steps) > 0 for feature in ensemble.features)
    others = prepared + 2 * len(ensemble.inputs) + 8 * ensemble.outputs + 12
    fixed_bytes = 60_000.0 + 2_500 * trees + 125 * ensemble.node_count
    if explain:
        fixed_bytes += 1_500_000 + (2 + CURVE_POINTS) * 4 * tests + min(90 * ensemble.node_count, 14 * LIVE_SHAP_CELLS)
    fixed_cells = (11 + ensemble.leaf_width) * ensemble.node_count
    if layout == "compact":
        row_bytes = 5.0 * (trees + steps) + 14 * values + 8 * others
        return Size(
            fixed_bytes,
            row_bytes,
            fixed_cells,
            trees + steps + values + others,
            max(prepared + trees + steps, values) + 10,
        )
    row_bytes = 3.3 * tests + 18 * trees + 20 * steps + 16 * values + 8 * others
    return Size(fixed_bytes, row_bytes, fixed_cells, 2 * (trees + values) + steps + others, max(prepared, values) + 10)


def choose_layout(ensemble: Ensemble, asked: str, records: int, spare: int, explain: bool) -> tuple[LayoutName, str]:
    """The layout, and a note if it was chosen for the user. Refuses a workbook that could not be opened."""
    if asked not in ("auto", "sheets", "compact"):
        raise InputError(f"--layout is auto, sheets or compact, not {asked!r}.")
    rows = records + spare
    names: tuple[LayoutName, ...] = ("sheets", "compact")
    sizes = {name: size_of(ensemble, name, explain) for name in names if asked in ("auto", name)}
    fitting = [name for name, size in sizes.items() if rows <= size.most_rows and (size.bytes(rows) < 1e9)]
    if not fitting:
        name, size = max(sizes.items(), key=lambda each: each[1].most_rows)
        most = min(size.most_rows, int((1e9 - size.fixed_bytes) / size.row_bytes)) - spare
        remedy = (
            f"At most {counted(most, 'record')} would fit; split them over several workbooks."
            if most > 0
            else "Use fewer or shallower trees."
        )
        raise InputError(
            f"With {counted(records, 'record')}, the {name} layout would take about {size.bytes(rows) / 1e6:,.0f} MB and "
            f"{size.fixed_cells + rows * size.row_cells:,} cells, {size.widest:,} abreast, which is too large to open. {remedy}"
        )
    if len(fitting) == 1 or sizes["sheets"].bytes(rows) <= MAILABLE_BYTES:
        return fitting[0], ""
    megabytes = sizes["sheets"].bytes(rows) / 1e6
    return (
        "compact",
        f"The layout is compact, as a calculating sheet for each tree would take about {megabytes:,.0f} MB.",
    )


def choose_contributions(forest: Forest) -> Literal["", "shap", "path"]:
    if not len(forest.splits):
        return ""
    if len(forest.ids) * (2 * earlier_edges(forest)[1] + 2) <= LIVE_SHAP_CELLS:
        return "shap"
    return "path" if forest.values.size <= _PATH_NODES else ""


def trees_counted_live(ensemble: Ensemble, rows: int, columns: int) -> int:
    spent = 0
    for number, tree in enumerate(ensemble.trees):
        spent += len(tree.leaves) * rows * columns
        if spent > LIVE_COUNT_COMPARISONS:
            return number
    return len(ensemble.trees)
