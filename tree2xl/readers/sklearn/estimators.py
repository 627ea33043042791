"""From scikit-learn's tree models to the IR, with scikit-learn itself as the oracle."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from tree2xl.arrays import Floats
from tree2xl.errors import InputError
from tree2xl.expression.links import softmax
from tree2xl.expression.operators import MISSING, REFUSED, Variable
from tree2xl.expression.steps import Fill
from tree2xl.ir import Classes, Columns, Ensemble, Feature, Input, Rounding, Tree, margin_variables
from tree2xl.options import ModelOptions
from tree2xl.readers import structure
from tree2xl.readers.inputs import as_labels, categorical_input, is_missing, listed_labels, names_in_order
from tree2xl.readers.model import Model, class_labels, refuse_one_class, refuse_options
from tree2xl.readers.native import Native, as_matrix, places_among
from tree2xl.readers.outputs import Link, decision_on, exp, identity, sigmoid
from tree2xl.readers.sklearn.trees import read_decision_tree, read_histogram_tree
from tree2xl.records.expected import Answers
from tree2xl.records.labels import label_text

Labels = dict[int, list[Any]]
"""The labels of each categorical column."""

_LINKS: dict[str, Link] = {
    "IdentityLink": identity,
    "LogLink": exp,
    "LogitLink": sigmoid(),
    "HalfLogitLink": sigmoid(slope=2.0),
    "MultinomialLogit": softmax,
}


@dataclass(frozen=True)
class _Parts:
    trees: list[Tree]
    base: tuple[float, ...]
    link: Link = identity
    divisor: int = 1
    cut: float = 0.0
    tie_picks_second: bool = False


def _averaged(estimator: Any, labels: Labels) -> _Parts:
    if estimator.n_outputs_ > 1 and hasattr(estimator, "predict_proba"):
        raise InputError("A classifier of several targets is not supported. Fit and convert one model for each target.")
    members = getattr(estimator, "estimators_", [estimator])
    structure.refuse_oversize(len(members), sum(member.tree_.node_count for member in members))
    counts = {column: len(each) for column, each in labels.items()}
    trees = [read_decision_tree(member, counts) for member in members]
    return _Parts(trees, (0.0,) * len(trees[0].leaves[0].values), divisor=len(trees), cut=0.5)


def _boosted(estimator: Any, labels: Labels) -> _Parts:
    start = estimator.init_
    is_constant = type(start).__module__ == "sklearn.dummy" and start.strategy not in ("stratified", "uniform")
    if start != "zero" and not is_constant:
        raise InputError(
            f"This model starts from a custom init, {type(start).__name__}, whose value varies by record. "
            "Fit it with the default init, or with init='zero'."
        )
    members = estimator.estimators_
    structure.refuse_oversize(members.size, sum(member.tree_.node_count for member in members.flat))
    counts = {column: len(each) for column, each in labels.items()}
    trees = [
        read_decision_tree(member, counts, output, float(estimator.learning_rate))
        for stage in members
        for output, member in enumerate(stage)
    ]
    base = estimator._raw_predict_init(np.zeros((1, estimator.n_features_in_), dtype=np.float32))[0]
    return _Parts(trees, tuple(base.tolist()), _link(estimator), tie_picks_second=True)


def _histogram_boosted(estimator: Any, labels: Labels) -> _Parts:
    stages = estimator._predictors
    structure.refuse_oversize(sum(map(len, stages)), sum(len(tree.nodes) for stage in stages for tree in stage))
    columns = sorted(range(estimator.n_features_in_), key=lambda column: column not in labels)
    trees = [read_histogram_tree(tree, columns, output) for stage in stages for output, tree in enumerate(stage)]
    return _Parts(trees, tuple(estimator._baseline_prediction.ravel().tolist()), _link(estimator))


def _link(estimator: Any) -> Link:
    name = type(estimator._loss.link).__name__
    if name not in _LINKS:
        raise InputError(f"This model's loss has the link {name}, which is not supported. Use a built-in loss.")
    return _LINKS[name]


_READERS: dict[str, Callable[[Any, Labels], _Parts]] = {
    family + task: reader
    for family, reader in {
        "DecisionTree": _averaged,
        "ExtraTree": _averaged,
        "RandomForest": _averaged,
        "ExtraTrees": _averaged,
        "GradientBoosting": _boosted,
        "HistGradientBoosting": _histogram_boosted,
    }.items()
    for task in ("Classifier", "Regressor")
}
ESTIMATORS = frozenset(_READERS)


def refuse_unfitted(estimator: Any) -> None:
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(estimator)
    except NotFittedError as error:
        raise InputError(f"This {type(estimator).__name__} is not fitted. Call fit() first.") from error


def read_fitted(estimator: Any, options: ModelOptions) -> Model:
    import sklearn

    kind = type(estimator).__name__
    refuse_options(options, (), f"a scikit-learn {kind}")
    refuse_unfitted(estimator)
    labels = _labels(estimator)
    parts = _READERS[kind](estimator, labels)
    structure.refuse_oversize(len(parts.trees), 0, len(parts.base))

    names, named = names_in_order(getattr(estimator, "feature_names_in_", None), estimator.n_features_in_, options, "x")
    refuses_blanks = not labels and not _takes_missing(estimator)
    columns = [
        categorical_input(name, labels[index], Variable(index), unseen=MISSING)
        if index in labels
        else (Input(name), Fill(Variable(index), REFUSED) if refuses_blanks else Variable(index))
        for index, name in enumerate(names)
    ]
    classes = None
    if hasattr(estimator, "predict_proba"):
        refuse_one_class(estimator)
        classes = Classes(
            class_labels(estimator.classes_), decision_on(len(parts.base), parts.cut, parts.tie_picks_second)
        )
    with np.errstate(invalid="ignore"):
        importances: Floats = np.nan_to_num(getattr(estimator, "feature_importances_", ()))
    ensemble = Ensemble(
        inputs=tuple(source for source, _ in columns),
        features=tuple(Feature(source.name, expression) for source, expression in columns),
        trees=tuple(parts.trees),
        base=parts.base,
        outputs=parts.link(margin_variables(len(parts.base))),
        divisor=parts.divisor,
        classes=classes,
        columns=Columns(are_named=named),
        rounding=Rounding(to_float32=not hasattr(estimator, "_predictors")),
        importances=tuple(importances.tolist()),
    )
    loss = getattr(estimator, "loss", "")
    return Model(
        ensemble,
        "scikit-learn",
        kind,
        own_names=tuple(getattr(estimator, "feature_names_in_", ())),
        version=sklearn.__version__,
        objective=loss if isinstance(loss, str) else type(loss).__name__,
        native=_SklearnNative(estimator, ensemble, labels),
        options=replace(options, feature_names=names if options.feature_names else None),
    )


def _labels(estimator: Any) -> Labels:
    flags = getattr(estimator, "is_categorical_", None)
    if flags is None or not flags.any():
        return {}
    _, encoder, _ = estimator._preprocessor.transformers_[0]
    return {
        int(column): [label for label in listed_labels(categories) if not is_missing(label)]
        for column, categories in zip(np.flatnonzero(flags), encoder.categories_)
    }


def _takes_missing(estimator: Any) -> bool:
    """This depends on the version, the criterion and any monotonic constraints, so the model is asked."""
    try:
        with warnings.catch_warnings(action="ignore"):
            estimator.predict(np.full((1, estimator.n_features_in_), np.nan))
    except ValueError:
        return False
    return True


def sklearn_frame(columns: list[Any], names: Any) -> Any:
    """Columns as a DataFrame if the model was fitted on one with names, and otherwise as an array."""
    if names is None and all(column.dtype == float for column in columns):
        return np.column_stack(columns)
    frame = pd.DataFrame({index: pd.Series(column, dtype=column.dtype) for index, column in enumerate(columns)})
    return frame.to_numpy() if names is None else frame.set_axis(list(names), axis=1)


class _SklearnNative(Native):
    takes_missing_when_sparse = False

    def __init__(self, estimator: Any, ensemble: Ensemble, labels: Labels) -> None:
        import sklearn

        names = getattr(estimator, "feature_names_in_", None)
        super().__init__(f"scikit-learn {sklearn.__version__}", ensemble.inputs, names)
        self._estimator, self._ensemble = estimator, ensemble
        self._originals = {column: {label_text(label): label for label in each} for column, each in labels.items()}

    def frame(self, raw: Floats) -> Any:
        inputs = enumerate(self.columns)
        columns = [as_labels(raw[:, index], source, self._originals.get(index, {})) for index, source in inputs]
        return sklearn_frame(columns, self.names)

    def answer(self, X: Any, offsets: Floats | None) -> Answers:
        estimator = self._estimator
        leaves = as_matrix(self._histogram_leaves(X) if hasattr(estimator, "_predictors") else estimator.apply(X))
        if not self._ensemble.classes:
            return Answers(as_matrix(estimator.predict(X)), leaves=leaves.astype(np.int64))
        return Answers(
            as_matrix(estimator.predict_proba(X))[:, -self._ensemble.output_count :],
            as_matrix(estimator.decision_function(X)) if hasattr(estimator, "decision_function") else None,
            leaves.astype(np.int64),
            places_among(estimator.predict(X), estimator.classes_),
        )

    def _histogram_leaves(self, X: Any) -> Any:
        """These models have no `apply`, so each tree predicts with its node ids in place of its values."""
        estimator = self._estimator
        encoded = estimator._preprocess_X(X, reset=False)
        known, places = estimator._bin_mapper.make_known_categories_bitsets()
        leaves = []
        for stage in estimator._predictors:
            for predictor in map(copy.copy, stage):
                predictor.nodes = predictor.nodes.copy()
                predictor.nodes["value"] = np.arange(len(predictor.nodes))
                leaves.append(predictor.predict(encoded, known, places, 1))
        return np.column_stack(leaves)
