"""From an XGBoost model, in a JSON or UBJ file or fitted in memory, to the IR."""

import math
import re
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from tree2xl import limits
from tree2xl.errors import InputError, counted, quoted
from tree2xl.ir import Classes, Ensemble, Input, Tree
from tree2xl.options import ModelOptions, flag
from tree2xl.readers import objectives, structure, ubjson
from tree2xl.readers.dump_syntax import GBLINEAR
from tree2xl.readers.inputs import given_categories, names_in_order, refuse_strange_categories
from tree2xl.readers.model import FrameCategories, Model, class_labels, refuse_options
from tree2xl.readers.objectives import Version
from tree2xl.readers.structure import require
from tree2xl.readers.thresholds import short_single
from tree2xl.readers.xgboost_common import (
    categorical_column,
    largest_codes,
    missing_steps,
    xgboost_ensemble,
)
from tree2xl.readers.xgboost_native import XGBoostNative, load_booster
from tree2xl.readers.xgboost_trees import integers, read_tree, require_whole

_NUMBER = r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?"
_BASE_SCORE = re.compile(rf"{_NUMBER}|\[{_NUMBER}(, ?{_NUMBER})*\]")
_OPTIONS = [
    *("objective", "base_score", "num_class", "num_parallel_tree", "tree_weights", "xgboost_version", "indicators"),
    *("rounds", "missing", "categories", "offset", "exposure"),
]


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
    labels: dict[int, list[Any] | None]
    """By feature. None where the stored labels are corrupt."""
    best_round: int | None
    saved_by_wrapper: bool
    saved_by_classifier: bool


def read_stored(document: Any, source: str) -> Stored:
    try:
        return _read_stored(document)
    except InputError:
        raise
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{source} is not a sound XGBoost model: {cause}. Save it again with save_model().") from error


def _read_stored(document: Any) -> Stored:
    learner = document["learner"]
    booster, shape = learner["gradient_booster"], learner["learner_model_param"]
    if booster["name"] == "gblinear":
        raise InputError(GBLINEAR)
    model = booster.get("gbtree", booster)["model"]
    stored_trees, feeds = model["trees"], integers(model["tree_info"])
    features = int(shape["num_feature"])
    outputs = max(1, int(shape["num_class"]), int(shape.get("num_target", 1)))
    structure.refuse_oversize(len(stored_trees), sum(len(tree["left_children"]) for tree in stored_trees), outputs)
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
        {index: _labels(entry, version) for index, entry in enumerate(encodings) if any(map(np.size, entry.values()))},
        best_round=max(0, int(attributes["best_iteration"])) + 1 if "best_iteration" in attributes else None,
        saved_by_wrapper="scikit_learn" in attributes,
        saved_by_classifier="classifier" in str(attributes.get("scikit_learn", "")).lower(),
    )


def _labels(entry: dict[str, Any], version: Version) -> list[Any] | None:
    values = integers(entry["utf8_bytes"] if "utf8_bytes" in entry else entry["values"])
    if "offsets" not in entry:
        return values
    octets, offsets = bytes(value & 0xFF for value in values), integers(entry["offsets"])
    if version < (3, 4) and not octets.isascii():
        return None  # These versions count characters, and then cut the bytes at that length.
    require(offsets == sorted(offsets) and offsets[0] == 0 and offsets[-1] == len(octets), "the labels are damaged")
    return [octets[start:end].decode() for start, end in pairwise(offsets)]


def read_model_file(stored: Stored, content: bytes, options: ModelOptions, frame_categories: FrameCategories) -> Model:
    stops_early = stored.saved_by_wrapper
    model = _read(stored, options, frame_categories, "model file", stops_early)
    if stored.saved_by_classifier:
        model = replace(model, ensemble=_as_classifier(model.ensemble, range(max(2, stored.outputs))))
    booster, why_not = load_booster(content, stored.version, stored.objective, model.ensemble)
    native = booster and XGBoostNative(
        booster, None, model.ensemble, options.missing, _rounds(stored, options, stops_early)
    )
    return replace(model, native=native, unchecked=why_not)


def read_fitted(fitted: Any, options: ModelOptions, frame_categories: FrameCategories) -> Model:
    wrapper = fitted if hasattr(fitted, "get_booster") else None
    kind = type(fitted).__name__
    if not hasattr(fitted, "save_raw") and not (wrapper and wrapper.__sklearn_is_fitted__()):
        raise InputError(f"This {kind} is not a fitted model. Call fit() first.")
    booster = wrapper.get_booster() if wrapper else fitted
    try:
        content = bytes(booster.save_raw("ubj"))
    except ValueError as error:
        raise InputError(f"This {kind} has not been trained. Use xgboost.train() or load_model() first.") from error
    stored = read_stored(ubjson.loads(content), kind)
    if wrapper and wrapper.missing is not None and not math.isnan(wrapper.missing):
        if options.missing not in (None, wrapper.missing):
            raise InputError(f"missing is {options.missing}, but this {kind} was made with {wrapper.missing}.")
        options = replace(options, missing=float(wrapper.missing))
    model = _read(stored, options, frame_categories, kind, stops_early=bool(wrapper))
    ensemble = model.ensemble
    if wrapper and stored.version >= (3, 2) and any(tree.splits for tree in stored.trees):
        ensemble = replace(ensemble, importances=tuple(wrapper.feature_importances_.tolist()))
    if hasattr(wrapper, "predict_proba"):
        ensemble = _as_classifier(ensemble, fitted.classes_)
        if ensemble.classes is None:
            note = "Each Prediction is a label's probability, as from predict_proba; predict says 1 above 0.5."
            model = replace(model, notes=(*model.notes, note))
    return replace(
        model,
        ensemble=ensemble,
        native=XGBoostNative(booster, wrapper, ensemble, options.missing, _rounds(stored, options, bool(wrapper))),
    )


def _as_classifier(ensemble: Ensemble, labels: Any) -> Ensemble:
    """XGBClassifier's predict gives classes. It holds any single output to 0.5, even a raw margin."""
    classes = ensemble.classes
    if classes is None and ensemble.outputs == 1 and all(link.kind == "sigmoid" for link in ensemble.links):
        classes = Classes((), cut=0.0 if ensemble.links else 0.5, has_probabilities=bool(ensemble.links))
    if classes is None or len(labels) != max(2, ensemble.outputs):
        return ensemble
    return replace(ensemble, classes=replace(classes, labels=class_labels(labels), is_prediction=True))


def _read(
    stored: Stored, options: ModelOptions, frame_categories: FrameCategories, kind: str, stops_early: bool
) -> Model:
    refuse_options(options, _OPTIONS, f"an XGBoost {kind}")
    _refuse_contradictions(stored, options)
    per_round = (
        (stored.parallel or options.num_parallel_tree or 1) * stored.outputs // len(stored.trees[0].leaves[0].values)
    )
    trees = structure.first_rounds(stored.trees, _rounds(stored, options, stops_early), per_round)

    names, named = names_in_order(stored.names, stored.feature_count, options, "f")
    categories, codes = given_categories(options), largest_codes(stored.trees)
    refuse_strange_categories(categories, names)
    columns = []
    for index, name in enumerate(names):
        column: tuple[Input, Any] = (Input(name), ())
        if index in codes or stored.types[index : index + 1] == ["c"]:
            labels = stored.labels.get(index)
            if labels is None and name not in categories and name in frame_categories:
                categories[name] = list(frame_categories[name])
            if labels is None and index in stored.labels and name not in categories:
                raise InputError(
                    f"XGBoost 3.1 to 3.3 corrupt labels that are not ASCII, as those of {quoted(name)} are. Give them, "
                    "in the order of their codes, with --categories, or pass the training frame as X."
                )
            if labels is not None and list(map(str, categories.get(name, labels))) != list(map(str, labels)):
                raise InputError(f"--categories disagrees with the labels that the model holds for {quoted(name)}.")
            column = categorical_column(name, labels or categories.get(name), codes.get(index, 0))
        columns.append((column[0], column[1] + missing_steps(options.missing)))

    meaning = objectives.meaning_of(stored.objective, stored.base_score, stored.outputs, stored.version)
    return Model(
        replace(xgboost_ensemble(columns, trees, meaning, options), named=named),
        f"XGBoost {'.'.join(map(str, stored.version))}",
        kind,
        stored.objective,
        options=replace(
            options,
            categories=categories or None,
            feature_names=names if options.feature_names else None,
        ),
        notes=(_rounds_note(stored, options, len(trees) // per_round, len(stored.trees) // per_round, stops_early),),
    )


def _rounds(stored: Stored, options: ModelOptions, stops_early: bool) -> int | None:
    return options.rounds or (stored.best_round if stops_early else None)


def _rounds_note(stored: Stored, options: ModelOptions, used: int, trained: int, stops_early: bool) -> str:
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
