"""SHAP workings: the What-if record's exact SHAP values in ordinary formulas, or its path contributions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tree2xl.arrays import Floats
from tree2xl.workbook import styles
from tree2xl.workbook.addresses import Area, fixed, here, letters, prefix
from tree2xl.workbook.contents import Contents
from tree2xl.workbook.grid import Sheet
from tree2xl.workbook.layout import SHAP_WORKINGS, WHAT_IF_ROW, WHAT_IF_WORKINGS, Layout
from tree2xl.workbook.sheets import reasons
from tree2xl.workbook.tree_formulas import Inputs, split_tests

FIRST_COLUMN = reasons.WIDTH + 2
FIRST_ROW = 9

_SHAP_NOTES = (
    (
        "Live. A row for each node; the branch into it tests one feature. Exact path-dependent TreeSHAP, "
        "by quadrature at the points t."
    ),
    (
        "Follows: the record meets every condition on that feature so far. Share: the cover that does. "
        "a = share × (1 − t) + follows × t."
    ),
    (
        "Down: the product of a along the path, once for each feature. Up: the leaves' values times Down, "
        "summed. Credit goes to the feature."
    ),
)
_PATH_NOTES = (
    (
        "Live. This model is too large for exact SHAP in cells, so these are path contributions, "
        "which are not SHAP values."
    ),
    (
        "From the What-if record's leaf up to the root, each branch credits its feature with the change in the "
        "mean of the leaves below."
    ),
)


def build(contents: Contents) -> Sheet:
    sheet = Sheet(SHAP_WORKINGS, gridlines=True)
    is_exact = contents.plan.contributions == "shap"
    sheet.heading("SHAP workings" if is_exact else "Path contributions", *(_SHAP_NOTES if is_exact else _PATH_NOTES))
    reasons.add_workings(sheet, contents, (_add_shap if is_exact else _add_paths)(sheet, contents))
    return sheet


def _fed_outputs(contents: Contents, trees: Any) -> Any:
    return contents.forest.first_output[trees] + 1


def _summed_by_input(layout: Layout, credits: Area, inputs: Area, outputs: Area) -> Callable[[int], str]:
    """The formula of one input's total. Where each tree feeds one output, only the chosen output's trees count."""
    ensemble, chosen = layout.ensemble, layout.what_if.chosen_output.ref()
    of_output = f",{outputs.ref(SHAP_WORKINGS)},{chosen}" if ensemble.outputs > ensemble.leaf_width else ""
    return lambda index: f"SUMIFS({credits.ref(SHAP_WORKINGS)},{inputs.ref(SHAP_WORKINGS)},{index + 1}{of_output})"


def _add_shap(sheet: Sheet, contents: Contents) -> Callable[[int], str]:
    layout, forest, shap = contents.layout, contents.forest, contents.explainer.tree_shap
    count, nodes = len(shap.points), np.flatnonzero(forest.depth > 0)
    tree_, node_, input_, output_, share_, follows_, credit_, down_ = range(FIRST_COLUMN, FIRST_COLUMN + 8)
    up_ = down_ + count
    headers = ["Tree", "Node", "Feature number", "Output number", "Share", "Follows", "Credit"]
    headers += [f"{way} at t{point + 1}" for way in ("Down", "Up") for point in range(count)]
    for column, header in enumerate(headers, FIRST_COLUMN):
        sheet.header(FIRST_ROW - 1, column, header)
    t_row, rest_row, weight_row = range(FIRST_ROW - 4, FIRST_ROW - 1)
    sheet.down(t_row, credit_, ["t", "1 − t", "Weight"], styles.BOLD)
    for point, constants in enumerate(np.column_stack([shap.points, 1 - shap.points, shap.weights])):
        sheet.down(t_row, down_ + point, constants, audited=True)

    rows = np.zeros(len(forest.ids), dtype=int)
    rows[nodes] = np.arange(FIRST_ROW, FIRST_ROW + len(nodes))
    for column, values in (
        (tree_, forest.tree),
        (node_, forest.ids),
        (input_, shap.edge_input + 1),
        (output_, _fed_outputs(contents, forest.tree)),
    ):
        sheet.down(FIRST_ROW, column, values[nodes], audited=True)
    sheet.down(FIRST_ROW, share_, shap.share[nodes], audited=contents.has_own_cover)

    # Row 0 stands for a root, where the share, the factor and the product are all 1.
    own, parents, earlier = (rows[each].tolist() for each in (nodes, forest.parent[nodes], shap.earlier[nodes]))
    lefts, rights = (rows[forest.children[nodes, side]].tolist() for side in (0, 1))
    branches, leaf_values = _branches(contents)
    z, o = letters(share_), letters(follows_)
    workings = next(shap.workings(forest.prepare(contents.what_if.raw[:1]), slice(0, len(forest.ids))))
    follows = [f"{branch}*{o}{before}" if before else branch for branch, before in zip(branches, earlier)]
    sheet.formulas(FIRST_ROW, follows_, follows, workings.follows[nodes, 0])

    for point in range(count):
        down, up = letters(down_ + point), letters(up_ + point)
        t, rest = f"{down}${t_row}", f"{down}${rest_row}"
        products = [
            (f"{down}{parent}*" if parent else "")
            + f"({z}{row}*{rest}+{o}{row}*{t})"
            + (f"/({z}{before}*{rest}+{o}{before}*{t})" if before else "")
            for row, parent, before in zip(own, parents, earlier)
        ]
        # A leaf's product is needed only once, so it takes no cell of its own.
        is_split = ~forest.is_leaf[nodes]
        downs = [None if value else product for product, value in zip(products, leaf_values)]
        sheet.formulas(FIRST_ROW, down_ + point, downs, np.where(is_split, workings.down[nodes, point, 0], np.nan))
        ups = [
            f"{value}*{product}" if value else f"{up}{left}+{up}{right}"
            for value, product, left, right in zip(leaf_values, products, lefts, rights)
        ]
        sheet.formulas(FIRST_ROW, up_ + point, ups, workings.up[nodes, point, 0])

    t, rest, weights = (Area(sheet.name, row, down_, 1, count).ref(sheet.name) for row in (t_row, rest_row, weight_row))
    first_up, last_up = letters(up_), letters(up_ + count - 1)

    def slope(row: int) -> str:
        return f"({o}{row}-{z}{row})/({z}{row}*{rest}+{o}{row}*{t})"

    credits = [
        f"SUMPRODUCT({weights}*{first_up}{row}:{last_up}{row}*({slope(row)}{f'-{slope(before)}' if before else ''}))"
        for row, before in zip(own, earlier)
    ]
    sheet.formulas(FIRST_ROW, credit_, credits, workings.credit[nodes, 0])
    areas = (Area(sheet.name, FIRST_ROW, column, max(1, len(nodes))) for column in (credit_, input_, output_))
    return _summed_by_input(layout, *areas)


def _branches(contents: Contents) -> tuple[list[str], list[str]]:
    """For each node but the roots: whether the record takes the branch into it, and what a leaf adds."""
    layout, ensemble = contents.layout, contents.ensemble
    inputs = Inputs(layout.prepared, WHAT_IF_WORKINGS, layout.what_if.first_prepared)
    divided = f"/{layout.constants.divisor.ref()}" if layout.constants.divisor else ""
    branches, values = [], []
    for tree, cells in zip(ensemble.trees, layout.trees):
        taken, worth = [""] * len(tree.nodes), [""] * len(tree.nodes)
        for split, test in zip(tree.splits, split_tests(tree, cells, inputs, SHAP_WORKINGS, str(WHAT_IF_ROW))):
            taken[split.left], taken[split.right] = f"IF({test},1,0)", f"IF({test},0,1)"
        scaled = (f"*{cells.weight.ref()}" if cells.weight else "") + divided
        first = cells.leaf_ids.column + 1
        before = [*tree.leaves_before, len(tree.leaves)]
        for place in range(len(tree.nodes)):
            if before[place + 1] > before[place]:
                row = before[place] + 2
                value = f"{prefix(cells.sheet)}{letters(first)}{row}"
                if ensemble.leaf_width > 1:
                    last = f"{letters(first + ensemble.leaf_width - 1)}{row}"
                    value = f"INDEX({value}:{last},1,{layout.what_if.chosen_output.ref()})"
                worth[place] = value + scaled
        branches += taken[1:]
        values += worth[1:]
    return branches, values


def _add_paths(sheet: Sheet, contents: Contents) -> Callable[[int], str]:
    """A table of every node, and a walk up it from each tree's leaf: a row for each level."""
    layout, forest, shap = contents.layout, contents.forest, contents.explainer.tree_shap
    width = contents.ensemble.leaf_width
    tree_, output_, at_, input_, credit_, _, parent_, node_input_, change_ = range(FIRST_COLUMN, FIRST_COLUMN + 9)
    headers = [
        "Tree",
        "Output number",
        "Row in the table",
        "Feature number",
        "Credit",
        "",
        "Parent's row",
        "Feature number",
    ]
    for column, header in enumerate(headers + ["Change in the mean"] * width, FIRST_COLUMN):
        if header:
            sheet.header(FIRST_ROW - 1, column, header)

    # Within a tree the leaves come first, in the order of its own table of leaves.
    order = np.lexsort((~forest.is_leaf, forest.tree))
    rows = np.argsort(order) + 1
    changes: Floats = shap.means - shap.means[forest.parent]
    parents = sheet.down(FIRST_ROW, parent_, rows[forest.parent[order]], audited=True).area.ref(sheet.name)
    inputs = sheet.down(FIRST_ROW, node_input_, shap.edge_input[order] + 1, audited=True).area.ref(sheet.name)
    for value in range(width):
        sheet.down(FIRST_ROW, change_ + value, changes[order, value], audited=contents.has_own_cover)

    formulas: list[str] = []
    visited = []
    for number, (tree, cells) in enumerate(zip(contents.ensemble.trees, layout.trees)):
        leaf = prefix(WHAT_IF_WORKINGS) + fixed(WHAT_IF_ROW, layout.what_if.first_columns[number] + cells.width - 1)
        node = int(contents.what_if.scores.nodes[0, number])
        for level in range(max(1, tree.depth)):
            above = f"INDEX({parents},{letters(at_)}{FIRST_ROW + len(formulas) - 1})"
            formulas.append(above if level else f"{forest.roots[number]}+MATCH({leaf},{cells.leaf_ids.ref()},0)")
            visited.append(node)
            node = int(forest.parent[node])
    sheet.down(FIRST_ROW, tree_, forest.tree[visited], audited=True)
    outputs = sheet.down(FIRST_ROW, output_, _fed_outputs(contents, forest.tree[visited]), audited=True)
    sheet.formulas(FIRST_ROW, at_, formulas, rows[visited])
    credited = sheet.fill(FIRST_ROW, input_, len(visited), f"INDEX({inputs},{here(at_)})", shap.edge_input[visited] + 1)
    table = Area(sheet.name, FIRST_ROW, change_, len(order), width).ref(sheet.name)
    chosen = layout.what_if.chosen_output.ref() if width > 1 else "1"
    credits = sheet.fill(FIRST_ROW, credit_, len(visited), f"INDEX({table},{here(at_)},{chosen})", changes[visited, 0])
    return _summed_by_input(layout, credits.area, credited.area, outputs.area)
