"""From an XGBoost model, in a JSON or UBJ file or fitted in memory, to the IR."""

import json
import math
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tree2xl import limits
from tree2xl.arguments import flag
from tree2xl.errors import InputError, counted
from tree2xl.expression.nodes import Expr
from tree2xl.expression.operators import Variable
from tree2xl.ir import Ensemble, Input, Tree, plain
from tree2xl.options import NO_MARKER, ModelOptions
from tree2xl.readers import structure
from tree2xl.readers.inputs import given_categories, names_in_order, refuse_strange_categories
from tree2xl.readers.model import Model, class_labels, offset_assumption, refuse_options
from tree2xl.readers.outputs import classes_by_half
from tree2xl.readers.structure import require
from tree2xl.readers.thresholds import short_single
from tree2xl.readers.xgboost import objectives, ubjson
from tree2xl.readers.xgboost.common import (
    categorical_column,
    largest_codes,
    with_marker,
    xgboost_ensemble,
)
from tree2xl.readers.xgboost.dump_syntax import GBLINEAR
from tree2xl.readers.xgboost.labels import StoredLabels, read_labels, settle_labels
from tree2xl.readers.xgboost.native import XGBoostNative, load_booster
from tree2xl.readers.xgboost.objectives import Version
from tree2xl.readers.xgboost.trees import integers, read_tree, require_whole
from tree2xl.records.clues import Clue, Clues

_NUMBER = r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?"
_BASE_SCORE = re.compile(rf"{_NUMBER}|\[{_NUMBER}(, ?{_NUMBER})*\]")
_OPTIONS = [
    *("objective", "base_score", "num_class", "num_parallel_tree", "tree_weights", "xgboost_version", "indicators"),
    *("rounds", "missing", "categories", "offset", "exposure"),
]

_DEFAULTS = {
    "eta": 0.3,
    "max_depth": 6,
    "max_leaves": 0,
    "min_child_weight": 1,
    "subsample": 1,
    "colsample_bytree": 1,
    "lambda": 1,
    "alpha": 0,
    "gamma": 0,
    "scale_pos_weight": 1,
}
"""A booster that was loaded from a file reports these, whatever it was trained with."""


@dataclass(frozen=True)
class Stored:
    """The contents of a model file, whichever version wrote it."""

    version: Version
    objective: str
    base_score: list[float]
    outputs: int
    parallel: int | None
    trees: list[Tree]
    names: list[str]
    types: list[str]
    feature_count: int
    labels: dict[int, StoredLabels]
    best_round: int | None
    objective_settings: dict[str, str]
    wrapper: dict[str, Any] | None
    """The settings of the scikit-learn wrapper that saved it. Before 2.0 they include `missing` and the classes."""

    @property
    def missing(self) -> float | str | None:
        if self.wrapper is None or "missing" not in self.wrapper:
            return None
        return _marker_of(self.wrapper["missing"])


def _marker_of(missing: Any) -> float | str:
    return NO_MARKER if missing is None or not math.isfinite(missing) else float(missing)


def read_stored(document: Any, source: str) -> Stored:
    with structure.refusing_damage(source, "XGBoost"):
        return _read_stored(document)


def _read_stored(document: Any) -> Stored:
    learner = document["learner"]
    booster, shape = learner["gradient_booster"], learner["learner_model_param"]
    if booster["name"] == "gblinear":
        raise InputError(GBLINEAR)
    model = booster.get("gbtree", booster)["model"]
    stored_trees, feeds = model["trees"], integers(model["tree_info"])
    features = int(shape["num_feature"])
    outputs = max(1, int(shape["num_class"]), int(shape.get("num_target", 1)))
    structure.refuse_oversize_file(len(stored_trees), sum(len(tree["left_children"]) for tree in stored_trees), outputs)
    limits.at_most(features, limits.ENCODED_FEATURES, "Features", "Train on fewer features.")
    weights = booster.get("weight_drop", model.get("weight_drop", []))
    weights = objectives.parse_numbers(weights, "weight_drop") if len(weights) else [1.0] * len(stored_trees)
    stated = int(model["gbtree_model_param"]["num_trees"])
    require(len(stored_trees) == len(feeds) == len(weights) == stated, "the trees are miscounted")
    version = tuple(integers(document["version"]))
    require(version >= (1,), "its version is impossible")
    require(_BASE_SCORE.fullmatch(shape["base_score"]), "base_score is not a number or a list of them")
    for tree in stored_trees:
        require_whole(tree, version)
    trees = [
        read_tree(tree, number, features, feeds[number], short_single(weights[number]))
        for number, tree in enumerate(stored_trees)
    ]
    (width,) = {len(tree.leaves[0].values) for tree in trees}
    require(width in (1, outputs) and set(feeds) == set(range(outputs // width)), "the trees do not fit the outputs")

    parallel = model["gbtree_model_param"].get("num_parallel_tree")
    if parallel is None and outputs > width:
        parallel = feeds.index(1)
    if parallel is not None:
        per_round = int(parallel) * (outputs // width)
        require(per_round > 0 and len(trees) % per_round == 0, "the trees do not fill whole rounds")
        rounds = list(range(0, len(trees) + 1, per_round))
        require(integers(model.get("iteration_indptr", rounds)) == rounds, "iteration_indptr is wrong")

    attributes = learner.get("attributes", {})
    encodings = model.get("cats", {}).get("enc", [])
    names, types = list(map(str, learner.get("feature_names", []))), list(map(str, learner.get("feature_types", [])))
    require(len(types) in (0, features) and len(encodings) in (0, features), "the features are miscounted")
    wrapper = json.loads(attributes["scikit_learn"]) if "scikit_learn" in attributes else None
    require(isinstance(wrapper, dict | None), "the wrapper's settings are damaged")
    require(isinstance((wrapper or {}).get("missing"), int | float | None), "missing is not a number")
    require(isinstance((wrapper or {}).get("classes_", []), list), "the classes are not a list")
    return Stored(
        version,
        str(learner["objective"]["name"]),
        objectives.parse_numbers(shape["base_score"], "base_score"),
        outputs,
        parallel and int(parallel),
        trees,
        names,
        types,
        features,
        {
            index: read_labels(entry, version)
            for index, entry in enumerate(encodings)
            if any(map(np.size, entry.values()))
        },
        best_round=max(0, int(attributes["best_iteration"])) + 1 if "best_iteration" in attributes else None,
        objective_settings={
            name: str(value)
            for group in learner["objective"].values()
            if isinstance(group, dict)
            for name, value in group.items()
        },
        wrapper=wrapper,
    )


def read_model_file(stored: Stored, content: bytes, options: ModelOptions, clues: Clues) -> Model:
    stops_early = stored.wrapper is not None
    model = _read(stored, _with_own_marker(options, stored.missing), clues, "model file", stops_early, is_wrapper=False)
    settings = stored.wrapper or {}
    if "classes_" in settings or "classifier" in str(settings).lower():
        labels = settings.get("classes_") or range(max(2, stored.outputs))
        model = replace(model, ensemble=_as_classifier(model.ensemble, labels))
    booster, why_not = load_booster(content, stored.version, stored.objective, model.ensemble)
    rounds = _rounds(stored, options, stops_early)
    native = booster and XGBoostNative(booster, None, model.ensemble, model.options.marker, rounds)
    return replace(
        model, native=native, unchecked=why_not, may_have_marker=model.may_have_marker and stored.missing is None
    )


def read_fitted(fitted: Any, options: ModelOptions, clues: Clues) -> Model:
    wrapper = fitted if hasattr(fitted, "get_booster") else None
    kind = type(fitted).__name__
    if not hasattr(fitted, "save_raw") and not (wrapper and wrapper.__sklearn_is_fitted__()):
        raise InputError(f"This {kind} is not a fitted model. Give one that fit() or xgboost.train() has made.")
    booster = wrapper.get_booster() if wrapper else fitted
    try:
        content = bytes(booster.save_raw("ubj"))
    except ValueError as error:
        raise InputError(f"This {kind} has not been trained. Use xgboost.train() or load_model() first.") from error
    stored = read_stored(ubjson.loads(content), kind)
    own_marker = _marker_of(wrapper.missing) if wrapper else stored.missing
    model = _read(stored, _with_own_marker(options, own_marker), clues, kind, bool(wrapper), is_wrapper=bool(wrapper))
    ensemble = model.ensemble
    if wrapper and stored.version >= (3, 2) and any(tree.splits for tree in stored.trees):
        ensemble = replace(ensemble, importances=tuple(wrapper.feature_importances_.tolist()))
    if hasattr(wrapper, "predict_proba"):
        ensemble = _as_classifier(ensemble, fitted.classes_)
        if ensemble.classes is None:
            note = "Each Prediction is a label's probability, as from predict_proba; predict says 1 above 0.5."
            model = replace(model, notes=(*model.notes, note))
    config = dict(re.findall(r'"(\w+)": ?"([^"]*)"', booster.save_config()))
    constraints = re.findall(r"-?\d", config.get("monotone_constraints", ""))
    ensemble = replace(ensemble, constraints=tuple(map(int, constraints)))
    rounds = _rounds(stored, options, bool(wrapper))
    return replace(
        model,
        ensemble=ensemble,
        training={
            name: config[name]
            for name, usual in _DEFAULTS.items()
            if not math.isclose(float(config.get(name, usual)), usual, rel_tol=1e-6)
        },
        native=XGBoostNative(booster, wrapper, ensemble, model.options.marker, rounds),
        may_have_marker=model.may_have_marker and own_marker is None,
    )


def _with_own_marker(options: ModelOptions, own: float | str | None) -> ModelOptions:
    """A model that holds no marker may still have been trained on sparse data, which --missing 0 says."""
    if not isinstance(own, float):
        return options
    if options.missing not in (None, own):
        raise InputError(f"--missing is {options.missing}, but the model was made with {plain(own)}. Leave it out.")
    return replace(options, missing=own)


def _as_classifier(ensemble: Ensemble, labels: Any) -> Ensemble:
    """XGBClassifier's predict gives classes. It holds any single output to 0.5, even a raw margin."""
    classes = ensemble.classes
    if classes is None and (by_half := classes_by_half(ensemble)):
        classes = replace(by_half, has_probabilities=ensemble.has_link)
    if classes is None or len(labels) != max(2, ensemble.margin_count):
        return ensemble
    return replace(ensemble, classes=replace(classes, labels=class_labels(labels), is_prediction=True))


def _read(stored: Stored, options: ModelOptions, clues: Clues, kind: str, stops_early: bool, is_wrapper: bool) -> Model:
    refuse_options(options, _OPTIONS, f"an XGBoost {kind}")
    _refuse_contradictions(stored, options)
    leaf_width = len(stored.trees[0].leaves[0].values)
    per_round = (stored.parallel or options.num_parallel_tree or 1) * stored.outputs // leaf_width
    used = structure.trees_used(len(stored.trees), _rounds(stored, options, stops_early), per_round)

    names, named = names_in_order(stored.names, stored.feature_count, options, "f")
    told, codes = given_categories(options), largest_codes(stored.trees)
    refuse_strange_categories(told, names)
    categorical = sorted({*codes, *(index for index, each in enumerate(stored.types) if each == "c")})
    in_frame = clues(names, None) if categorical else [Clue()] * len(names)
    columns: list[tuple[Input, Expr]] = [(Input(name), Variable(index)) for index, name in enumerate(names)]
    categories, assumptions = dict(told), []
    for index in categorical:
        name = names[index]
        labels, assumed = settle_labels(name, stored.labels.get(index), told.get(name), in_frame[index].categories)
        columns[index] = categorical_column(name, labels, Variable(index), codes.get(index, 0))
        if assumed and labels:
            categories[name] = labels
            assumptions.append(assumed)
    columns = [(source, with_marker(expression, options.marker)) for source, expression in columns]

    meaning = objectives.meaning_of(stored.objective, stored.base_score, stored.outputs, stored.version)
    ensemble = xgboost_ensemble(columns, tuple(stored.trees[:used]), meaning, options, named)
    ensemble = replace(ensemble, loss=objectives.loss_of(stored.objective, stored.objective_settings, stored.outputs))
    on_rounds = _rounds_in_words(stored, options, used // per_round, len(stored.trees) // per_round, stops_early)
    is_assumed = stored.best_round is not None and not options.rounds and not is_wrapper
    return Model(
        ensemble,
        "XGBoost",
        kind,
        stored.objective,
        options=replace(options, categories=categories or None, feature_names=names if options.feature_names else None),
        own_names=tuple(stored.names),
        version=".".join(map(str, stored.version)),
        notes=() if is_assumed else (on_rounds,),
        assumptions=(
            *assumptions,
            *([on_rounds] if is_assumed else []),
            *offset_assumption(options, ensemble, is_wrapper),
        ),
        may_have_marker=options.missing is None,
        may_be_sparse=options.missing is None,
    )


def _rounds(stored: Stored, options: ModelOptions, stops_early: bool) -> int | None:
    return options.rounds or (stored.best_round if stops_early else None)


def _rounds_in_words(stored: Stored, options: ModelOptions, used: int, trained: int, stops_early: bool) -> str:
    if options.rounds:
        return f"The first {used:,} of {counted(trained, 'round')} are used, as asked."
    if stops_early and stored.best_round is not None:
        return f"Stops at the best round, {used:,} of {trained:,}, as the scikit-learn wrapper's predict does."
    if stored.best_round is not None:
        return (
            f"Every tree is used, as Booster.predict does. To stop at the best round, "
            f"give --rounds {stored.best_round}."
        )
    return "Every tree is used."


def _refuse_contradictions(stored: Stored, options: ModelOptions) -> None:
    """The options for dumps may be repeated for a model, but the model is the authority."""

    def differs(given: Any, own: list[float], name: str) -> bool:
        numbers = objectives.parse_numbers(given, flag(name))
        return len(numbers) not in (1, len(own)) or not np.allclose(numbers, own, rtol=1e-6)

    weights = [tree.weight for tree in stored.trees]
    contradictions = {
        "objective": options.objective not in (None, stored.objective),
        "base_score": options.base_score is not None and differs(options.base_score, stored.base_score, "base_score"),
        "num_class": options.num_class not in (None, 0, stored.outputs),
        "num_parallel_tree": stored.parallel and options.num_parallel_tree not in (None, stored.parallel),
        "tree_weights": options.tree_weights is not None and differs(options.tree_weights, weights, "tree_weights"),
    }
    for name, contradicts in contradictions.items():
        if contradicts:
            raise InputError(f"{flag(name)} contradicts the model, which holds its own. Leave it out.")
