"""From a CatBoost model to the IR, with CatBoost itself as the oracle."""

import json
import re
import tempfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tree2xl.arrays import Floats
from tree2xl.errors import InputError, listed, quoted
from tree2xl.expression.links import Above, Sigmoid, softmax
from tree2xl.expression.operators import REFUSED, UNKNOWN, Variable
from tree2xl.expression.steps import Replace
from tree2xl.ir import ANY_LABEL, Classes, Columns, Ensemble, Feature, Input, Loss, margin_variables
from tree2xl.options import ModelOptions
from tree2xl.readers import structure
from tree2xl.readers.catboost.splits import Splits
from tree2xl.readers.inputs import given_categories, is_missing, names_in_order, refuse_strange_categories
from tree2xl.readers.model import Model, class_labels, refuse_options
from tree2xl.readers.native import Native, as_leaves, as_matrix, places_among
from tree2xl.readers.outputs import Link, decision_on, exp, identity, sigmoid
from tree2xl.records.clues import Clues
from tree2xl.records.expected import Answers
from tree2xl.records.labels import EMPTY_LABEL, label_text

_RANKING = [
    "YetiRank",
    "YetiRankPairwise",
    "PairLogit",
    "PairLogitPairwise",
    "QueryRMSE",
    "QuerySoftMax",
    "QueryCrossEntropy",
    "LambdaMart",
    "StochasticFilter",
    "StochasticRank",
]
_LINKS: dict[str, tuple[Link, str]] = {
    **dict.fromkeys(
        [
            "RMSE",
            "MAE",
            "MAPE",
            "Quantile",
            "MultiQuantile",
            "Expectile",
            "Huber",
            "Lq",
            "LogCosh",
            "MultiRMSE",
            "MultiRMSEWithMissingValues",
        ],
        (identity, "RawFormulaVal"),
    ),
    **dict.fromkeys(_RANKING, (identity, "RawFormulaVal")),
    **dict.fromkeys(("Poisson", "Tweedie"), (exp, "Exponent")),
    **dict.fromkeys(("Logloss", "CrossEntropy", "MultiClassOneVsAll"), (sigmoid(), "Probability")),
    "MultiClass": (softmax, "Probability"),
}
"""By the loss: the link, and what CatBoost calls its result."""


def hashes_in(document: dict[str, Any]) -> dict[str, int]:
    return {each["value"]: each["hash"] for each in document["features_info"].get("cat_features_hash", [])}


def _as_json(fitted: Any, labels: Sequence[str]) -> dict[str, Any]:
    """It holds only hashes of labels, but tells those of any labels that it is shown."""
    import catboost

    pool, categorical = None, fitted.get_cat_feature_indices()
    if categorical:
        columns = [
            labels if index in categorical else [0.0] * len(labels) for index in range(len(fitted.feature_names_))
        ]
        pool = catboost.Pool(pd.DataFrame(dict(zip(fitted.feature_names_, columns))), cat_features=categorical)
    with tempfile.TemporaryDirectory(prefix="tree2xl-") as folder:
        fitted.save_model(f"{folder}/model.json", format="json", pool=pool)
        return json.loads(Path(folder, "model.json").read_text(encoding="utf-8"))


def _inputs(fitted: Any, names: list[str], stored: Collection[str], options: ModelOptions, clues: Clues) -> list[Input]:
    told, inputs = given_categories(options), list(map(Input, names))
    refuse_strange_categories(told, names)
    known = clues(names, None)
    for index in fitted.get_cat_feature_indices():
        values = told.get(names[index]) or known[index].values() or ([ANY_LABEL] if known[index].has_labels else stored)
        if not values:
            raise InputError(
                f"CatBoost stores only hashes of the labels of {quoted(names[index])}. Give records that have "
                "them, or list them with --labels."
            )
        inputs[index] = Input(
            names[index], labels=tuple(sorted({label_text(each) for each in values if not is_missing(each)}))
        )
    return inputs


def read_fitted(fitted: Any, kind: str, stored_hashes: Mapping[str, int], options: ModelOptions, clues: Clues) -> Model:
    import catboost

    refuse_options(options, ("categories",), "a CatBoost model")
    if not hasattr(fitted, "is_fitted") or not fitted.is_fitted():
        raise InputError(f"This {kind} is not a fitted model. Call fit() first.")
    if fitted.get_text_feature_indices() or fitted.get_embedding_feature_indices():
        raise InputError("This model has text or embedding features, which no formula can follow. Train without them.")
    training = fitted.get_all_params()
    loss = str(training.get("loss_function", "")).partition(":")[0]
    if loss not in _LINKS:
        raise InputError(f"The CatBoost loss {quoted(loss)} is not supported. docs/models.md lists those that are.")
    leaf_counts = fitted.get_tree_leaf_counts()
    structure.refuse_oversize(fitted.tree_count_, int(2 * leaf_counts.sum()))
    own = list(fitted.feature_names_)
    own_names = () if own == list(map(str, range(len(own)))) else tuple(own)
    names, named = names_in_order(own_names, len(own), options, "f")
    inputs = _inputs(fitted, names, stored_hashes, options, clues)
    document = _as_json(fitted, sorted({label for source in inputs for label in source.labels}))

    splits, (scale, bias) = Splits(document, inputs, hashes_in(document)), document["scale_and_bias"]
    trees = [splits.symmetric_tree(each, float(scale)) for each in document.get("oblivious_trees", [])]
    trees += [splits.nested_tree(each, float(scale)) for each in document.get("trees", [])]
    structure.refuse_non_finite([value for tree in trees for leaf in tree.leaves for value in leaf.values], "A leaf")
    width, (link, result) = len(trees[0].leaves[0].values), _LINKS[loss]
    guards = [
        Feature(f"{names[index]} (must be known)", Replace(Variable(index), UNKNOWN, UNKNOWN, REFUSED))
        for index in sorted(splits.incomplete)
    ]
    importances = fitted.feature_importances_
    ensemble = Ensemble(
        tuple(inputs),
        (*splits.features, *guards),
        tuple(trees),
        base=tuple(map(float, np.broadcast_to(bias if np.size(bias) else 0, width))),
        outputs=link(margin_variables(width)),
        classes=_classes(fitted, width) if result == "Probability" else None,
        predicts_target=loss not in _RANKING,
        loss=_loss(str(training["loss_function"])),
        constraints=_constraints(training.get("monotone_constraints") or {}, len(own)),
        columns=Columns(are_named=named),
        importances=tuple(map(float, np.ravel(importances))) if np.ndim(importances) else (),
    )
    labels = {source.name: list(source.labels) for source in inputs if source.labels}
    notes = []
    if splits.incomplete:
        partly_known = listed([names[index] for index in sorted(splits.incomplete)])
        notes.append(
            f"The model knows labels of {partly_known} that were not given, so any other label there is an "
            "error. Give them all with --labels."
        )
    return Model(
        ensemble,
        "CatBoost",
        kind,
        loss,
        _CatBoostNative(fitted, ensemble, result, catboost.__version__),
        options=replace(
            options, categories=None, labels=labels or None, feature_names=names if options.feature_names else None
        ),
        training=training,
        own_names=own_names,
        notes=tuple(notes),
        assumptions=("No baseline was given in training.",) if result == "Exponent" else (),
    )


def _loss(described: str) -> Loss:
    """Such as Tweedie:variance_power=1.5."""
    name, _, settings = described.partition(":")
    found = re.search(r"(?:alpha|variance_power)=([\d.,eE+-]+)", settings)
    numbers = tuple(map(float, found[1].split(","))) if found else ()
    if name in ("Quantile", "MultiQuantile"):
        return Loss(quantiles=numbers or (0.5,))
    if name == "Tweedie":
        return Loss(numbers[0])
    return Loss(1.0 if name == "Poisson" else 0.0)


def _constraints(declared: Any, count: int) -> tuple[int, ...]:
    if isinstance(declared, Mapping):
        return tuple(int(declared.get(str(index), 0)) for index in range(count))
    return tuple(declared)


def _classes(fitted: Any, width: int) -> Classes:
    labels = fitted.classes_ if len(fitted.classes_) else range(max(2, width))
    if len(labels) != max(2, width):
        raise InputError("This model has classes that it never saw in training. Fit it without classes_count.")
    threshold = float(dict(fitted.get_metadata()).get("binclass_probability_threshold", 0.5))
    decision = decision_on(width) if threshold == 0.5 or width > 1 else Above(Sigmoid(Variable(0)), threshold)
    return Classes(class_labels(labels), decision)


class _CatBoostNative(Native):
    takes_infinity = True

    def __init__(self, fitted: Any, ensemble: Ensemble, result: str, version: str) -> None:
        super().__init__(f"CatBoost {version}", ensemble.inputs, fitted.feature_names_)
        self._fitted, self._ensemble, self._result = fitted, ensemble, result
        for place, source in enumerate(ensemble.inputs):
            if EMPTY_LABEL in source.labels:
                self.holdings[place].originals = {EMPTY_LABEL: ""}

    def answer(self, X: Any, offsets: Floats | None) -> Answers:
        import catboost

        fitted, ensemble = self._fitted, self._ensemble
        pool = catboost.Pool(
            X.set_axis(self.names, axis=1) if isinstance(X, pd.DataFrame) else X,
            cat_features=fitted.get_cat_feature_indices(),
        )

        def predicted(result: str) -> Any:
            return catboost.CatBoost.predict(fitted, pool, prediction_type=result)

        outputs = (
            predicted(self._result) if ensemble.classes or type(fitted) is catboost.CatBoost else fitted.predict(pool)
        )
        classes = None
        if ensemble.classes:
            classes = places_among(np.ravel(predicted("Class")), fitted.classes_ if len(fitted.classes_) else [0, 1])
        leaves = as_leaves(fitted.calc_leaf_indexes(pool))
        return Answers(
            as_matrix(outputs)[:, -ensemble.output_count :], as_matrix(predicted("RawFormulaVal")), leaves, classes
        )
