"""What a workbook would cost, and the choices that keep it small enough to mail and quick to open."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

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
_SHEET_XML_BYTES = 1_600_000_000
"""Keeps a sheet under the 2 GB past which a zip needs extensions that Excel may reject."""
_BOOK_XML_BYTES = 0.8 * limits.UNZIPPED_BYTES

LayoutName = Literal["sheets", "compact"]


class Cost(NamedTuple):
    """Estimated, from each kind of cell as measured on saved workbooks."""

    fixed: float
    per_row: float

    def of(self, rows: int) -> float:
        return self.fixed + rows * self.per_row

    def rows_within(self, limit: float) -> int:
        return int((limit - self.fixed) // self.per_row)


@dataclass(frozen=True)
class Size:
    file_bytes: Cost
    cells: Cost
    xml_bytes: Cost
    largest_sheet_bytes: Cost
    columns: int

    @property
    def most_rows(self) -> int:
        return (self.columns <= LAST_COLUMN) * min(
            LAST_ROW - 1,
            self.cells.rows_within(limits.WORKBOOK_CELLS),
            self.xml_bytes.rows_within(_BOOK_XML_BYTES),
            self.largest_sheet_bytes.rows_within(_SHEET_XML_BYTES),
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
    nodes, inputs, trees = ensemble.node_count, len(ensemble.inputs), len(ensemble.trees)
    values = trees * ensemble.leaf_width
    prepared = 3 * inputs + sum(len(feature.steps) for feature in ensemble.features) // 2
    others = prepared + 2 * inputs + 8 * ensemble.outputs + 12
    fixed_bytes = 60_000.0 + 2_000 * trees + 90 * nodes
    if explain:
        fixed_bytes += 1_000_000 + CURVE_POINTS * 4 * tests + min(150 * nodes, 20 * LIVE_SHAP_CELLS)
    if layout == "compact":
        on_calculation, on_score = 58 * (trees + steps) + 120 * prepared, 125 * values
        row_bytes, row_cells = 7.0 * (trees + steps) + 14 * values, trees + steps + values
        row_xml, columns = on_calculation + on_score, max(prepared + trees + steps, values)
    else:
        on_calculation, on_score = 120 * prepared, 70 * values
        row_bytes, row_cells = 2.8 * tests + 14 * trees + 35 * steps + 18 * values, 2 * (trees + values) + steps
        row_xml, columns = on_calculation + on_score + 36 * tests + 550 * steps + 190 * values, max(prepared, values)
    return Size(
        Cost(fixed_bytes, row_bytes + 9 * others),
        Cost((11 + ensemble.leaf_width) * nodes, row_cells + others),
        Cost(900 * nodes, row_xml + 50 * others),
        Cost(0, max(on_calculation, on_score)),
        # What-if's workings hold a row's inputs, walks and values abreast, in either layout.
        max(columns, inputs + prepared + trees + steps + values) + 4 * ensemble.outputs + 20,
    )


def choose_layout(ensemble: Ensemble, asked: str, records: int, spare: int, explain: bool) -> tuple[LayoutName, str]:
    """The layout, and a note if it was chosen for the user. Refuses a workbook that could not be opened."""
    rows = records + spare
    names: tuple[LayoutName, ...] = ("sheets", "compact")
    sizes = {name: size_of(ensemble, name, explain) for name in names if asked in ("auto", name)}
    fitting = [name for name, size in sizes.items() if rows <= size.most_rows]
    if not fitting:
        name, size = max(sizes.items(), key=lambda each: each[1].most_rows)
        remedy = (
            f"It would need {size.columns:,} columns of Excel's {LAST_COLUMN:,}. " if size.columns > LAST_COLUMN else ""
        )
        remedy += "Use fewer or shallower trees."
        if size.most_rows > spare:
            remedy = (
                f"At most {counted(size.most_rows - spare, 'record')} would fit; split them over several workbooks."
            )
        raise InputError(
            f"With {counted(records, 'record')}, the {name} layout would take about "
            f"{size.file_bytes.of(rows) / 1e6:,.0f} MB "
            f"and {size.cells.of(rows):,.0f} cells, which is too large to open. {remedy}"
            + (" The compact layout holds more." if asked == "sheets" else "")
        )
    if asked != "auto" or sizes["sheets"].file_bytes.of(rows) <= MAILABLE_BYTES or "compact" not in fitting:
        return fitting[0], ""
    megabytes = sizes["sheets"].file_bytes.of(rows) / 1e6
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
