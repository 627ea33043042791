"""Which sheets a workbook has, and in what order."""

from collections.abc import Callable, Mapping
from functools import partial

from tree2xl.ir import sentence_case
from tree2xl.workbook import layout as names
from tree2xl.workbook import styles
from tree2xl.workbook.constants import MODEL
from tree2xl.workbook.contents import Contents
from tree2xl.workbook.grid import Sheet
from tree2xl.workbook.layout import Layout
from tree2xl.workbook.sheets import (
    calculation,
    check,
    curves,
    data,
    feature_space,
    fit,
    importance,
    model,
    score,
    shap,
    shap_workings,
    summary,
    tree,
    what_if,
    what_if_workings,
)
from tree2xl.workbook.writer import Page

_TO_USE, _RESULTS, _EXPLAINS, _TREES, _WORKINGS = "E6B800", styles.NAVY, "7B5EA7", styles.GREEN, "A6ACB8"
_DESCRIPTIONS = {
    names.WHAT_IF: "Live. Start here: change one record's values, and see what the model says and why.",
    names.DATA: "Live. The records, and spare rows for your own.",
    names.SCORE: "Live. Each record's prediction, and the sum of leaves that it comes from.",
    names.CHECK: "Live. Each prediction beside the one that the library gave.",
    names.FIT: "Live. How well the predictions match the target.",
    importance.IMPORTANCE: "Snapshot. Which features the model relies on, by several measures.",
    importance.INTERACTIONS: "Snapshot. Which features work together.",
    shap.SHAP: "Snapshot. How much each feature moved each record's score.",
    curves.PDP: "Snapshot. How the average prediction moves with one feature.",
    curves.PDP_2D: "Snapshot. How it moves with two features at once.",
    curves.ICE: "Snapshot. How single records' predictions move with one feature.",
    feature_space.FEATURE_SPACE: "Snapshot. How one tree cuts two features into rectangles.",
    names.tree_sheet(
        0
    ): "Live. A sheet for each tree: its drawing, the rule for each leaf, and the table of its splits.",
    MODEL: "The model's constants: base margin, classes, category labels and preprocessing.",
    names.INPUTS: "Live workings. The inputs as the trees see them.",
    names.WORKINGS: "Live workings. The inputs as the trees see them, and each record's leaf in every tree.",
    names.WHAT_IF_WORKINGS: "Live workings. The scoring behind What-if.",
    names.SHAP_WORKINGS: "Live workings. The reasons on What-if.",
    names.SETTINGS: "How this workbook was made, for 'tree2xl verify'.",
}
_SNAPSHOTS = {
    importance.IMPORTANCE: importance.build_importance,
    importance.INTERACTIONS: importance.build_interactions,
    shap.SHAP: shap.build,
    curves.PDP: curves.build_pdp,
    curves.PDP_2D: curves.build_maps,
    curves.ICE: curves.build_ice,
    feature_space.FEATURE_SPACE: feature_space.build,
}


def _coloured(contents: Contents, colour: str, builders: Mapping[str, Callable[[Contents], Sheet]]) -> list[Page]:
    return [Page(name, colour, partial(build, contents)) for name, build in builders.items()]


def _front(contents: Contents) -> list[Page]:
    results = {names.SCORE: score.build, names.CHECK: check.build}
    if contents.layout.has_fit:
        results[names.FIT] = fit.build
    to_use = {names.WHAT_IF: what_if.build, names.DATA: data.build}
    return _coloured(contents, _TO_USE, to_use) + _coloured(contents, _RESULTS, results)


def _back(contents: Contents) -> list[Page]:
    trees = {cells.sheet: partial(tree.build, number=number) for number, cells in enumerate(contents.layout.trees)}
    workings = {
        MODEL: model.build_model,
        contents.layout.calculation: calculation.build,
        names.WHAT_IF_WORKINGS: what_if_workings.build,
    }
    if contents.plan.contributions:
        workings[names.SHAP_WORKINGS] = shap_workings.build
    return _coloured(contents, _TREES, trees) + _coloured(contents, _WORKINGS, workings)


def _left_out(contents: Contents) -> dict[str, str]:
    """Each sheet or measure that cannot be computed, and why."""
    ensemble, plan, missing = contents.ensemble, contents.plan, {}
    if not plan.explain:
        return {"Explanations": "They were turned off with --no-explain."}
    if not len(contents.forest.splits):
        missing = dict.fromkeys(_SNAPSHOTS, "The trees have no splits.")
    elif not len(contents.records):
        missing = dict.fromkeys((shap.SHAP, curves.PDP, curves.PDP_2D, curves.ICE), "No records were given.")
    else:
        if not curves.curve_features(contents):
            missing = dict.fromkeys((curves.PDP, curves.ICE), "No feature has a value in the records.")
        if not curves.map_pairs(contents):
            missing[curves.PDP_2D] = "The model uses no pair of features that have values."
    if contents.interactions.empty:
        missing.setdefault(importance.INTERACTIONS, "No split follows one on another feature.")
    if feature_space.plane_axes(contents) is None:
        missing.setdefault(feature_space.FEATURE_SPACE, "The tree has no split, or the model only one feature.")

    if not contents.layout.has_fit:
        reason = contents.no_target or "the model's output is not on the target's scale"
        missing["Fit, and permutation importance"] = f"{sentence_case(reason)}."
    with_stats = "The model file holds none. Dump the model with with_stats=True"
    if not ensemble.has_gain:
        missing["Gain"] = f"{with_stats}, or convert the model itself."
    if contents.explainer.cover is None:
        missing["Cover, and reasons on What-if"] = f"{with_stats}, or give records."
    elif plan.contributions == "path":
        missing["Exact SHAP on What-if"] = "The model is too large for it, so What-if shows path contributions."
    elif not plan.contributions and len(contents.forest.splits):
        missing["Reasons on What-if"] = "The model is too large for them."
    return missing


def pages(contents: Contents) -> list[Page]:
    left_out = _left_out(contents)
    snapshots = {name: build for name, build in _SNAPSHOTS.items() if contents.plan.explain and name not in left_out}
    rest = _front(contents) + _coloured(contents, _EXPLAINS, snapshots) + _back(contents)
    rest += _coloured(contents, _WORKINGS, {names.SETTINGS: model.build_settings})
    last_tree = len(contents.layout.trees) - 1
    titles = {names.tree_sheet(0): f"Tree 0 to Tree {last_tree}"} if last_tree else {}
    sheet_map = [(titles.get(name, name), name, _DESCRIPTIONS[name]) for name, _, _ in rest if name in _DESCRIPTIONS]
    return [Page(names.SUMMARY, _RESULTS, partial(summary.build, contents, sheet_map, list(left_out.items()))), *rest]


def live_pages(contents: Contents) -> list[Page]:
    """The sheets that calculate, which are those that an audit holds to the model."""
    return [
        Page(names.SUMMARY, _RESULTS, partial(summary.build, contents, (), ())),
        *_front(contents),
        *_back(contents),
    ]


def first_record_columns(layout: Layout) -> dict[str, int]:
    """For each sheet with a formula for each record, the column from which those run to its right edge."""
    columns = {names.SCORE: 1, names.CHECK: 1, layout.calculation: layout.first_prepared}
    if layout.has_fit:
        columns[names.FIT] = fit.first_record_column(layout)
    if not layout.is_compact:
        columns |= {cells.sheet: layout.tree_columns.record for cells in layout.trees}
    return columns
