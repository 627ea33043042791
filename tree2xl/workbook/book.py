"""Which sheets a workbook has, and in what order."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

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


class _Entry(NamedTuple):
    name: str
    colour: str
    build: Callable[[Contents], Sheet]
    description: str
    why_not: str = ""


def _live_front(layout: Layout) -> list[_Entry]:
    entries = [
        _Entry(
            names.WHAT_IF,
            _TO_USE,
            what_if.build,
            "Live. Start here: change one record's values, and see what the model says and why.",
        ),
        _Entry(names.DATA, _TO_USE, data.build, "Live. The records, and spare rows for your own."),
        _Entry(
            names.SCORE,
            _RESULTS,
            score.build,
            "Live. Each record's prediction, and the sum of leaves that it comes from.",
        ),
        _Entry(names.CHECK, _RESULTS, check.build, "Live. Each prediction beside the one that the library gave."),
    ]
    return (
        entries
        + [_Entry(names.FIT, _RESULTS, fit.build, "Live. How well the predictions match the target.")] * layout.has_fit
    )


def _live_back(layout: Layout) -> list[_Entry]:
    about_trees = "Live. A sheet for each tree: its drawing, the rule for each leaf, and the table of its splits."
    entries = [
        _Entry(cells.sheet, _TREES, partial(tree.build, number=number), about_trees * (not number))
        for number, cells in enumerate(layout.trees)
    ]
    walks = ", and each record's leaf in every tree" * layout.is_compact
    entries += [
        _Entry(
            MODEL,
            _WORKINGS,
            model.build_model,
            "The model's constants: base margin, classes, category labels and preprocessing.",
        ),
        _Entry(
            layout.calculation, _WORKINGS, calculation.build, f"Live workings. The inputs as the trees see them{walks}."
        ),
        _Entry(names.WHAT_IF_WORKINGS, _WORKINGS, what_if_workings.build, "Live workings. The scoring behind What-if."),
    ]
    if layout.plan.contributions:
        entries.append(
            _Entry(names.SHAP_WORKINGS, _WORKINGS, shap_workings.build, "Live workings. The reasons on What-if.")
        )
    return entries


def _snapshots(contents: Contents) -> list[_Entry]:
    no_data = "No records were given." * (not len(contents.records))
    no_splits = "The trees have no splits." * (not len(contents.forest.splits))
    no_curves = no_data or no_splits or "No feature has a value in the records." * (not curves.curve_features(contents))
    no_pairs = no_curves or "The model uses no pair of features." * (not curves.map_pairs(contents))
    no_plane = "The tree has no split, or the model only one feature." * (feature_space.plane_axes(contents) is None)
    no_interactions = "No split follows one on another feature." * contents.interactions.empty
    entries = [
        (
            importance.IMPORTANCE,
            importance.build_importance,
            "Which features the model relies on, by several measures.",
            no_splits,
        ),
        (importance.INTERACTIONS, importance.build_interactions, "Which features work together.", no_interactions),
        (shap.SHAP, shap.build, "How much each feature moved each record's score.", no_data or no_splits),
        (curves.PDP, curves.build_pdp, "How the average prediction moves with one feature.", no_curves),
        (curves.PDP_2D, curves.build_maps, "How it moves with two features at once.", no_pairs),
        (curves.ICE, curves.build_ice, "How single records' predictions move with one feature.", no_curves),
        (feature_space.FEATURE_SPACE, feature_space.build, "How one tree cuts two features into rectangles.", no_plane),
    ]
    return [_Entry(name, _EXPLAINS, build, f"Snapshot. {text}", why_not) for name, build, text, why_not in entries]


def _missing_measures(contents: Contents) -> list[tuple[str, str]]:
    ensemble, plan = contents.ensemble, contents.plan
    no_fit = (
        f"{sentence_case(contents.no_target)}."
        if contents.no_target
        else "The model's output is not on the target's scale."
    )
    with_stats = "Dump the model with with_stats=True"
    missing = {
        "Fit, and permutation importance": no_fit * (not contents.layout.has_fit),
        "Gain": f"The model file holds none. {with_stats}, or convert the model itself." * (not ensemble.has_gain),
        "Cover, and reasons on What-if": f"The model file holds no cover. {with_stats}, or give records."
        * (contents.explainer.cover is None),
        "Exact SHAP on What-if": "The model is too large for it, so What-if shows path contributions."
        * (plan.contributions == "path"),
        "Reasons on What-if": "The model is too large for them."
        * (not plan.contributions and contents.explainer.cover is not None and bool(len(contents.forest.splits))),
    }
    return [(title, why) for title, why in missing.items() if why]


def pages(contents: Contents) -> list[Page]:
    snapshots = _snapshots(contents) if contents.plan.explain else []
    settings = _Entry(
        names.SETTINGS, _WORKINGS, model.build_settings, "How this workbook was made, for 'tree2xl verify'."
    )
    entries = [
        *_live_front(contents.layout),
        *(each for each in snapshots if not each.why_not),
        *_live_back(contents.layout),
        settings,
    ]
    trees = len(contents.layout.trees)
    titles = {names.tree_sheet(0): f"Tree 0 to Tree {trees - 1}"} if trees > 1 else {}
    sheet_map = [
        (titles.get(each.name, each.name), each.name, each.description) for each in entries if each.description
    ]
    left_out = [("Explanations", "They were turned off with --no-explain.")]
    if contents.plan.explain:
        left_out = [(each.name, each.why_not) for each in snapshots if each.why_not] + _missing_measures(contents)
    first = Page(names.SUMMARY, _RESULTS, partial(summary.build, contents, sheet_map, left_out))
    return [first, *(Page(each.name, each.colour, partial(each.build, contents)) for each in entries)]


def live_pages(contents: Contents) -> list[Page]:
    """The sheets that calculate, which are those that an audit holds to the model."""
    entries = _live_front(contents.layout) + _live_back(contents.layout)
    first = Page(names.SUMMARY, _RESULTS, partial(summary.build, contents, (), ()))
    return [first, *(Page(each.name, each.colour, partial(each.build, contents)) for each in entries)]


def first_record_columns(layout: Layout) -> dict[str, int]:
    """For each sheet with a formula for each record, the column from which those run to its right edge."""
    columns = {names.SCORE: 1, names.CHECK: 1, layout.calculation: layout.first_prepared}
    if layout.has_fit:
        columns[names.FIT] = fit.first_record_column(layout)
    if not layout.is_compact:
        columns |= {cells.sheet: layout.tree_columns.record for cells in layout.trees}
    return columns
