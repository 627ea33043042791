"""Models inside scikit-learn's wrappers: pipelines, searches and transformed targets, however they are nested."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from tree2xl.arrays import Floats
from tree2xl.errors import InputError
from tree2xl.expression.evaluation import can_be_missing
from tree2xl.expression.operators import MISSING, REFUSED, UNKNOWN, Variable, substituted
from tree2xl.expression.steps import Fill, Replace
from tree2xl.ir import Bound, Columns, Ensemble, Feature, Input, Split, Tree
from tree2xl.options import ModelOptions
from tree2xl.readers.inputs import as_labels, is_missing, names_in_order
from tree2xl.readers.library import package_of
from tree2xl.readers.model import Model
from tree2xl.readers.narrowing import accepted_record
from tree2xl.readers.native import Native, as_matrix
from tree2xl.readers.outputs import Link, exp, expm1, identity
from tree2xl.readers.sklearn.estimators import refuse_unfitted, sklearn_frame
from tree2xl.readers.sklearn.preprocessing import Tracer
from tree2xl.readers.thresholds import clear_of_typed_values
from tree2xl.records.clues import Clue, Clues
from tree2xl.records.expected import Answers
from tree2xl.records.labels import label_text
from tree2xl.records.objects import is_sparse

Reader = Callable[[Any, ModelOptions, Clues], Model]
_INVERSES: dict[Any, Link] = {np.exp: exp, np.expm1: expm1, None: identity}


@dataclass
class Unwrapped:
    estimator: Any
    transformers: list[Any] = field(default_factory=list)
    target_transformers: list[Any] = field(default_factory=list)
    """The innermost first, which is the order in which they are undone."""
    own_names: Any = None
    count: int | None = None
    """The names and number of the raw columns, from the outermost wrapper or step that knows."""


def unwrap(model: Any) -> Unwrapped:
    found = Unwrapped(model)
    while package_of(model) == "sklearn":
        kind = type(model).__name__
        if kind == "Pipeline":
            *steps, model = [step for _, step in model.steps]
            found.transformers += [step for step in steps if step is not None and not isinstance(step, str)]
        elif kind == "TransformedTargetRegressor":
            refuse_unfitted(model)
            found.target_transformers.insert(0, model.transformer_)
            model = model.regressor_
        elif kind.endswith("SearchCV"):
            if not hasattr(model, "best_estimator_"):
                raise InputError(f"This {kind} has no best estimator. Fit it, with refit=True.")
            model = model.best_estimator_
        else:
            break
    first = next((step for step in (*found.transformers, model) if hasattr(step, "n_features_in_")), None)
    found.estimator, found.own_names = model, getattr(first, "feature_names_in_", None)
    found.count = getattr(first, "n_features_in_", None)
    return found


def read_wrapped(model: Any, options: ModelOptions, clues: Clues, read: Reader) -> Model:
    parts = unwrap(model)
    links = list(map(_inverse_of, parts.target_transformers))
    inner = _read_pipeline(parts, options, clues, read) if parts.transformers else read(parts.estimator, options, clues)
    if not parts.target_transformers:
        return inner
    assert inner.native
    outputs = inner.ensemble.outputs
    for link in links:
        outputs = link(outputs)
    return replace(
        inner,
        ensemble=replace(inner.ensemble, outputs=outputs),
        kind=f"TransformedTargetRegressor of {inner.kind}",
        native=_TransformedTargetNative(parts.target_transformers, inner.native),
    )


def _inverse_of(transformer: Any) -> Link:
    inverse = getattr(transformer, "inverse_func", "") if type(transformer).__name__ == "FunctionTransformer" else ""
    if inverse not in _INVERSES or transformer.inv_kw_args:
        raise InputError(
            "A TransformedTargetRegressor is supported with func=np.log and inverse_func=np.exp, or with np.log1p and "
            "np.expm1. Fit it with one of those pairs."
        )
    return _INVERSES[inverse]


def _read_pipeline(parts: Unwrapped, options: ModelOptions, clues: Clues, read: Reader) -> Model:
    transformers = parts.transformers
    if parts.count is None:
        raise InputError("This Pipeline is not fitted. Call fit() first.")
    names, named = names_in_order(parts.own_names, parts.count, options, "x")
    columns = _through(Tracer(), transformers, names)
    inner = read(parts.estimator, replace(options, feature_names=None), _clues_after(columns, names, clues))

    # The first pass finds each column's labels; the second numbers them in order.
    tracer, _ = _trace(Tracer(), transformers, names, inner.ensemble)
    ordered = {index: dict(sorted(labels.items())) for index, labels in tracer.labels.items()}
    tracer, features = _trace(Tracer(ordered), transformers, names, inner.ensemble)

    every = [
        Input(name, labels=tuple(tracer.labels[index]))
        if tracer.labels[index]
        else Input(name, choices=tuple(sorted(tracer.choices[index])))
        for index, name in enumerate(names)
    ]
    # Columns that the pipeline drops, such as names and ids, stay out of the workbook.
    needed = {feature.input for feature in features} | tracer.encoded
    kept = [index for index in range(parts.count) if index in needed or not named]
    native = _PipelineNative(transformers, inner, tracer, every, parts.own_names)
    native.places = kept
    place = {index: new for new, index in enumerate(kept)}
    ensemble = replace(
        inner.ensemble,
        inputs=tuple(every[index] for index in kept),
        features=tuple(feature.renumbered(place) for feature in features),
        columns=Columns(are_named=named),
    )
    example = native.widened(accepted_record(ensemble)[None])
    gives_sparse = native.gives_sparse(example)
    if gives_sparse:
        ensemble = replace(ensemble, features=tuple(_when_sparse(feature, inner) for feature in ensemble.features))
    return replace(
        inner,
        ensemble=ensemble if ensemble.rounding.to_float32 else _with_clear_bounds(ensemble),
        kind=f"Pipeline of {', '.join(type(step).__name__ for step in transformers)} and {inner.kind}",
        native=native,
        own_names=() if parts.own_names is None else tuple(parts.own_names[index] for index in kept),
        options=replace(inner.options, feature_names=names if options.feature_names else None),
        may_be_sparse=inner.may_be_sparse and not gives_sparse and native.keeps_sparse(example),
    )


def _clues_after(columns: list[Feature], names: list[str], clues: Clues) -> Clues:
    """Only a column that passes through unchanged can reach the last step as a category."""

    def after(inner_names: Sequence[str], labels: Collection[str] | None) -> list[Clue]:
        _refuse_misfit(columns, len(inner_names))
        raw = clues(names, labels)
        return [Clue(is_computed=True) if column.steps else raw[column.input] for column in columns]

    return after


def _refuse_misfit(columns: list[Feature], count: int) -> None:
    if len(columns) != count:
        raise InputError("The pipeline's steps do not give the columns that its model takes. Fit it again as a whole.")


def _through(tracer: Tracer, transformers: list[Any], names: list[str]) -> list[Feature]:
    columns = [Feature(name, Variable(index)) for index, name in enumerate(names)]
    for transformer in transformers:
        columns = tracer.through(transformer, columns)
    return columns


def _trace(tracer: Tracer, transformers: list[Any], names: list[str], inner: Ensemble) -> tuple[Tracer, list[Feature]]:
    """The last step's features, each followed all the way from its raw column."""
    columns = _through(tracer, transformers, names)
    _refuse_misfit(columns, len(inner.inputs))
    features = []
    for feature in inner.features:
        column, source = columns[feature.input], inner.inputs[feature.input]
        value = column.expression
        if source.labels:
            value = tracer.recode(column, source.labels, list(map(float, range(len(source.labels)))), UNKNOWN, MISSING)
        elif source.choices and all(isinstance(step, Fill) for step in column.steps):
            tracer.choices[column.input].update(source.choices)
        only_refuses_blanks = feature.expression == Fill(Variable(feature.input), REFUSED)
        if can_be_missing(value) or not only_refuses_blanks:
            value = substituted(feature.expression, {feature.input: value}.__getitem__)
        features.append(Feature(column.name, value))
    return tracer, features


def _when_sparse(feature: Feature, inner: Model) -> Feature:
    """XGBoost takes the zeros of sparse columns for missing, and scikit-learn takes no missing value in them."""
    if inner.ensemble.columns.absent_is_missing:
        return replace(feature, expression=Replace(feature.expression, 0.0, 0.0, MISSING))
    if inner.native and not inner.native.takes_missing_when_sparse and can_be_missing(feature.expression):
        return replace(feature, expression=Fill(feature.expression, REFUSED))
    return feature


def _with_clear_bounds(ensemble: Ensemble) -> Ensemble:
    bounds: dict[int, list[Bound]] = defaultdict(list)
    for tree in ensemble.trees:
        for split in tree.splits:
            if isinstance(split.test, Bound):
                bounds[split.feature].append(split.test)
    cleared = {
        feature: iter(clear_of_typed_values(each, ensemble.features[feature].steps)) for feature, each in bounds.items()
    }

    def mended(tree: Tree) -> Tree:
        nodes = [
            replace(node, test=next(cleared[node.feature]))
            if isinstance(node, Split) and isinstance(node.test, Bound)
            else node
            for node in tree.nodes
        ]
        return replace(tree, nodes=tuple(nodes))

    return replace(ensemble, trees=tuple(map(mended, ensemble.trees)))


def _code(label: Any, known: tuple[str, ...]) -> float:
    if is_missing(label):
        return MISSING
    return known.index(label_text(label)) if label_text(label) in known else UNKNOWN


class _PipelineNative(Native):
    def __init__(self, transformers: list[Any], inner: Model, tracer: Tracer, columns: list[Input], names: Any) -> None:
        assert inner.native
        super().__init__(inner.native.name, columns, names)
        self._inner, self._transformers, self._tracer = inner.native, transformers, tracer

    def frame(self, raw: Floats) -> Any:
        columns = []
        for index, (values, source) in enumerate(zip(raw.T, self.columns)):
            missing: Any = None if index in self._tracer.none_is_missing else np.nan
            if index in self._tracer.held_as_objects and not source.labels:
                columns.append(np.where(np.isnan(values), missing, values.astype(object)))
            else:
                columns.append(as_labels(values, source, self._tracer.labels[index], missing))
        return sklearn_frame(columns, self.names)

    def _transformed(self, X: Any) -> Any:
        for transformer in self._transformers:
            X = transformer.transform(X)
        return X

    def _inner_raw(self, X: Any) -> Floats:
        """Labels that pass through must reach the last step as its own categories, which raw values are not."""
        if is_sparse(X):
            entries, dense = X.tocoo(), np.full(X.shape, np.nan if self._inner.absent_is_missing else 0.0)
            dense[entries.row, entries.col] = entries.data
            return dense
        columns = [
            column.astype(object).map(lambda label, known=source.labels: _code(label, known))
            if source.labels
            else column
            for (_, column), source in zip(pd.DataFrame(np.asarray(X)).items(), self._inner.columns)
        ]
        return np.column_stack(columns).astype(float)

    def gives_sparse(self, raw: Floats) -> bool:
        with warnings.catch_warnings(action="ignore"):
            return is_sparse(self._transformed(self.frame(raw)))

    def keeps_sparse(self, raw: Floats) -> bool:
        from scipy import sparse

        try:
            with warnings.catch_warnings(action="ignore"):
                return is_sparse(self._transformed(sparse.csr_matrix(raw)))
        except (ValueError, TypeError, IndexError):
            return False

    def answer(self, X: Any, offsets: Floats | None) -> Answers:
        return self._inner.answer(self._transformed(X), offsets)

    def answer_raw(self, raw: Floats, offsets: Floats | None) -> Answers:
        X = self._transformed(self.frame(raw))
        if any(source.categories for source in self._inner.columns):
            return self._inner.answer_raw(self._inner_raw(X), offsets)
        return self._inner.answer(X, offsets)

    def contributions(self, raw: Floats) -> Floats | None:
        return self._inner.contributions(self._inner_raw(self._transformed(self.frame(raw))))


class _TransformedTargetNative(Native):
    def __init__(self, transformers: list[Any], inner: Native) -> None:
        super().__init__(inner.name, inner.columns, inner.names)
        self.places, self.takes_codes = inner.places, inner.takes_codes
        self.rounds_whole_numbers = inner.rounds_whole_numbers
        self._transformers, self._inner = transformers, inner

    def frame(self, raw: Floats) -> Any:
        return self._inner.frame(raw)

    def _undone(self, answers: Answers) -> Answers:
        for transformer in self._transformers:
            answers = replace(answers, outputs=as_matrix(transformer.inverse_transform(answers.outputs)))
        return answers

    def answer(self, X: Any, offsets: Floats | None) -> Answers:
        return self._undone(self._inner.answer(X, offsets))

    def answer_raw(self, raw: Floats, offsets: Floats | None) -> Answers:
        return self._undone(self._inner.answer_raw(raw, offsets))

    def contributions(self, raw: Floats) -> Floats | None:
        return self._inner.contributions(raw)
