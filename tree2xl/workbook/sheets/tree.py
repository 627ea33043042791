"""Tree N: the drawing, the leaves with their rules, the splits, and each record's leaf and value."""

import math
from typing import Any

import numpy as np

from tree2xl.ir import Bound, Leaf, Split, Tree, plain
from tree2xl.workbook import styles
from tree2xl.workbook.addresses import Area, across, fixed, here, prefix
from tree2xl.workbook.charts import shortened
from tree2xl.workbook.contents import Contents
from tree2xl.workbook.grid import Highlight, Sheet, lines_for, text_width, width_for
from tree2xl.workbook.layout import SPLIT_HEADERS, WALK_HEADERS, WHAT_IF_ROW, WHAT_IF_WORKINGS
from tree2xl.workbook.sheets.calculation import add_walk_table
from tree2xl.workbook.sheets.drawing import draw
from tree2xl.workbook.styles import Style
from tree2xl.workbook.tree_formulas import (
    TESTS,
    compared_with,
    kind_of_test,
    leaf_formulas,
    leaf_results,
    value_formula,
    value_results,
    walk_table,
)

MIXED = "mixed"
_WIDEST_RULE = 120
_LONGEST_RULE = 16_000

_CELL = Style(vertical="center")
_CENTRED = _CELL.but(align="center")
_COUNT = _CELL.but(number_format="#,##0")
_TEXT = _CELL.but(wrap=True, size=10, align="left", indent=1)
_EXACT = _CELL.but(align="right")
_STAT = _CELL.but(number_format="#,##0.00", ink=styles.GREY)


def build(contents: Contents, number: int) -> Sheet:
    layout, ensemble = contents.layout, contents.ensemble
    tree, cells, columns = ensemble.trees[number], layout.trees[number], layout.tree_columns
    sheet = Sheet(cells.sheet, frozen="A2")
    conditions = contents.explainer.conditions
    branches, rules = [], []
    for node, (branch, path) in zip(tree.nodes, conditions.of_nodes(tree)):
        branches.append(conditions.words(branch) if branch else "All records")
        if isinstance(node, Leaf):
            rules.append(shortened(conditions.rule(path), _LONGEST_RULE))

    feeds = f" for {ensemble.output_names[tree.output]}" if ensemble.outputs > ensemble.leaf_width else ""
    combined = "are averaged into" if ensemble.divisor > 1 else "add to"
    sheet.put(1, 1, cells.sheet, styles.TITLE.but(vertical="center"))
    sheet.put(
        1,
        3,
        f"Live. Orange is the What-if record's path. Leaf values {combined} the {ensemble.margin_scale}{feeds}.",
        styles.NOTE.but(vertical="center"),
    )
    sheet.widen(1, 14)

    what_if_leaf = prefix(WHAT_IF_WORKINGS) + fixed(WHAT_IF_ROW, layout.what_if.first_columns[number] + cells.width - 1)
    leaf_row = tree.leaves_before[int(contents.places(number, contents.what_if.scores)[0])] + 1
    last_row = draw(
        sheet, contents, tree, branches, (f"MATCH({what_if_leaf},{cells.leaf_ids.ref(sheet.name)},0)", leaf_row)
    )
    sheet.highlights.append(Highlight(cells.leaf_ids, f"ROW()-1={fixed(last_row, 1)}", styles.ORANGE))
    sheet.print_area = Area(sheet.name, 1, 1, last_row, columns.rule)

    _add_leaves(sheet, contents, number, rules)
    _add_splits(sheet, contents, tree, [branches[split.left] for split in tree.splits])
    if cells.weight:
        sheet.header(1, cells.weight.column, "Tree weight")
        sheet.put(2, cells.weight.column, tree.weight, _CELL, audited=True)
    if not layout.is_compact:
        _add_records(sheet, contents, number)
    return sheet


def _add_leaves(sheet: Sheet, contents: Contents, number: int, rules: list[str]) -> None:
    ensemble, columns = contents.ensemble, contents.layout.tree_columns
    leaves = ensemble.trees[number].leaves
    sheet.header(1, columns.leaf_id, "Leaf id", 7)
    sheet.down(2, columns.leaf_id, [leaf.id for leaf in leaves], _CENTRED, audited=True)
    for value in range(ensemble.leaf_width):
        sheet.header(
            1,
            columns.leaf_value + value,
            "Leaf value" + (f" ({ensemble.output_names[value]})" if ensemble.leaf_width > 1 else ""),
            13,
        )
        sheet.down(2, columns.leaf_value + value, [leaf.values[value] for leaf in leaves], _CELL, audited=True)
    _add_counts(sheet, contents, number)

    width = min(_WIDEST_RULE, max(map(text_width, rules)) * 0.85 + 3)
    sheet.header(1, columns.rule, "Rule", max(12, width))
    sheet.down(2, columns.rule, rules, _TEXT, audited=True)
    # Tall rows would stretch a drawing that does not line up with them.
    if width == _WIDEST_RULE and len(leaves) <= 2000:
        for row, rule in enumerate(rules, 2):
            sheet.make_room(row, lines_for(rule, width * 1.1), most=6)
    sheet.header(1, columns.leaf_cover, "Leaf cover")
    sheet.down(2, columns.leaf_cover, [leaf.cover for leaf in leaves], _STAT, audited=contents.has_own_cover)
    sheet.widen(columns.splits - 1, 3)


def _add_counts(sheet: Sheet, contents: Contents, number: int) -> None:
    layout, ensemble, columns = contents.layout, contents.ensemble, contents.layout.tree_columns
    tree, cells = ensemble.trees[number], layout.trees[number]
    count, is_live = len(tree.leaves), number < contents.plan.counted_trees
    reached = np.array(tree.leaves_before)[contents.places(number)]
    in_leaf = f"{layout.records(cells.records_sheet, cells.leaf_column).ref(sheet.name)},{here(columns.leaf_id)}"
    target = min(tree.output, len(contents.plan.targets) - 1) if columns.has_means else 0
    actual = layout.records(layout.calculation, layout.first_actual + target).ref()

    def add(column: int, header: str, formula: str, values: Any, style: Style = _COUNT) -> None:
        sheet.header(1, column, header + (" (snapshot)" if not is_live else ""))
        if is_live:
            sheet.fill(2, column, count, formula, values, style)
        else:
            sheet.down(2, column, values, style)

    add(columns.count, "Records", f"COUNTIF({in_leaf})", np.bincount(reached, minlength=count))
    if columns.has_means:
        targets = contents.targets[:, target]
        known = ~np.isnan(targets)
        totals, sizes = (np.bincount(reached[known], weights, count).tolist() for weights in (targets[known], None))
        means = [total / size if size else "" for total, size in zip(totals, sizes)]
        style = contents.target_style.but(vertical="center")
        add(
            columns.count + 1,
            f"Mean {contents.plan.targets[target]}",
            f'IFERROR(AVERAGEIF({in_leaf},{actual}),"")',
            means,
            style,
        )
    elif columns.counted_classes and ensemble.classes:
        by_class = [
            np.bincount(reached[contents.targets[:, 0] == code], minlength=count)
            for code in range(columns.counted_classes)
        ]
        for code, counts in enumerate(by_class):
            add(
                columns.count + 1 + code,
                f"Actual {plain(ensemble.classes.labels[code])}",
                f"COUNTIFS({in_leaf},{actual},{code})",
                counts,
            )
        spread = across(columns.count + 1, columns.count + len(by_class))
        marks = np.where(3 * np.max(by_class, axis=0) < 2 * np.sum(by_class, axis=0), MIXED, "").tolist()
        formula = f'IF(3*MAX({spread})<2*SUM({spread}),"{MIXED}","")'
        add(columns.rule - 1, "Weak leaf?", formula, marks, _CENTRED.but(bold=True, ink=styles.RED))


def _add_splits(sheet: Sheet, contents: Contents, tree: Tree, conditions: list[str]) -> None:
    ensemble, first, splits = contents.ensemble, contents.layout.tree_columns.splits, tree.splits
    names = [f"{'split' if isinstance(node, Split) else 'leaf'} {node.id}" for node in tree.nodes]
    features = [ensemble.features[split.feature].name for split in splits]
    printed = [
        split.test.printed if isinstance(split.test, Bound) else f"{{{','.join(map(str, sorted(split.test)))}}}"
        for split in splits
    ]
    table: list[tuple[list[Any], Style, float]] = [
        ([split.id for split in splits], _CENTRED, 7),
        (features, _CELL, width_for(features)),
        ([shortened(condition, _LONGEST_RULE) for condition in conditions], _CELL, width_for(conditions, most=70)),
        ([names[split.left] for split in splits], _CENTRED, 10),
        ([names[split.right] for split in splits], _CENTRED, 10),
        (["yes" if split.missing_left else "no" for split in splits], _CENTRED, 8),
        (printed, _EXACT, width_for(printed, 12, 24)),
        ([TESTS[kind_of_test(split)] for split in splits], _CENTRED, 9),
        (list(map(compared_with, splits)), _EXACT.but(number_format="0.0##############"), 22),
        ([split.gain for split in splits], _STAT, 0),
        ([split.cover for split in splits], _STAT, 0),
    ]
    stats = {"Gain": contents.plan.has_gain and ensemble.has_gain, "Cover": contents.has_own_cover}
    for column, (header, (values, style, width)) in enumerate(zip(SPLIT_HEADERS, table), first):
        largest = 0 if width else max((value for value in values if not math.isnan(value)), default=0)
        sheet.header(1, column, header, width or max(11, len(f"{largest:,.2f}") + 2))
        sheet.down(2, column, values, style, audited=stats.get(header, True))
    sheet.numbers_as_text = Area(sheet.name, 2, first, max(1, len(splits)), len(table))
    sheet.widen(contents.layout.tree_columns.weight - 1, 3)


def _add_records(sheet: Sheet, contents: Contents, number: int) -> None:
    layout, ensemble, rows = contents.layout, contents.ensemble, contents.plan.rows
    tree, cells, record = ensemble.trees[number], layout.trees[number], layout.tree_columns.record
    if cells.walk:
        for right, header in enumerate(WALK_HEADERS):
            sheet.header(1, cells.walk.column + right, header)
        add_walk_table(sheet, cells.walk, walk_table(tree, layout.prepared))
    sheet.widen(record - 1, 3)
    sheet.header(1, record, "Record", 9)
    is_spare = f'{here(cells.first_column)}=""'
    sheet.fill(2, record, rows, f'IF({is_spare},"",ROW()-1)', contents.numbers, _CENTRED)
    places = contents.places(number)
    formulas = leaf_formulas(tree, cells, contents.inputs, sheet.name, cells.first_column)
    for column, ((header, formula), values) in enumerate(
        zip(formulas, leaf_results(tree, cells, places)), cells.first_column
    ):
        sheet.header(1, column, header, 9)
        sheet.fill(2, column, rows, formula, values, _CENTRED)
    for value in range(ensemble.leaf_width):
        column = cells.leaf_column + 1 + value
        sheet.header(1, column, "Value" + (f" ({ensemble.output_names[value]})" if ensemble.leaf_width > 1 else ""))
        formula = f'IF({is_spare},"",{value_formula(cells, value, sheet.name, sheet.name, cells.first_column)})'
        sheet.fill(
            2, column, rows, formula, value_results(tree, value, places), contents.margin_style.but(vertical="center")
        )
