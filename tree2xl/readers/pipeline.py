"""Models inside scikit-learn's wrappers: a pipeline, or a transformed target."""

import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tree2xl.arrays import Floats
from tree2xl.errors import InputError
from tree2xl.ir import Bound, Ensemble, Feature, Input, Split, Tree
from tree2xl.links import Link, LinkKind
from tree2xl.options import ModelOptions
from tree2xl.readers.inputs import as_labels, is_missing, label_text, names_in_order
from tree2xl.readers.model import Model, Native, as_matrix
from tree2xl.readers.preprocessing import Tracer
from tree2xl.readers.sklearn import refuse_unfitted, sklearn_frame
from tree2xl.readers.thresholds import clear_of_typed_values
from tree2xl.records.expected import Answers
from tree2xl.steps import MISSING, REFUSED, UNKNOWN, Fill, Replace, Step, apply_steps, can_be_missing

Reader = Callable[[Any, ModelOptions], Model]


def read_pipeline(pipeline: Any, options: ModelOptions, read: Reader) -> Model:
    *transformers, last = [step for _, step in pipeline.steps]
    transformers = [step for step in transformers if step is not None and not isinstance(step, str)]
    if not transformers:
        return read(last, options)
    inner = read(last, replace(options, feature_names=None))
    first = next((step for step in transformers if hasattr(step, "n_features_in_")), last)
    own_names = getattr(first, "feature_names_in_", None)
    count = getattr(first, "n_features_in_", len(inner.ensemble.inputs))
    names, named = names_in_order(own_names, count, options, "x")

    # The first pass finds each column's labels; the second numbers them in order.
    tracer, _ = _trace(Tracer(), transformers, names, inner.ensemble)
    ordered = {index: dict(sorted(labels.items())) for index, labels in tracer.labels.items()}
    tracer, features = _trace(Tracer(ordered), transformers, names, inner.ensemble)

    # Columns that the pipeline drops, such as names and ids, stay out of the workbook.
    needed = {feature.input for feature in features} | tracer.encoded
    kept = [index for index in range(count) if index in needed or not named]
    inputs = tuple(
        Input(names[index], labels=tuple(tracer.labels[index]))
        if tracer.labels[index]
        else Input(names[index], choices=tuple(sorted(tracer.choices[index])))
        for index in kept
    )
    native = _PipelineNative(transformers, inner, tracer, dict(zip(kept, inputs)), count, own_names)
    place = {index: new for new, index in enumerate(kept)}
    features = [replace(feature, input=place[feature.input]) for feature in features]
    if native.gives_sparse(_accepted_record(inputs, features)):
        features = [_when_sparse(feature, inner) for feature in features]
    ensemble = replace(
        inner.ensemble,
        inputs=inputs,
        features=tuple(features),
        named=named,
        absent_is_missing=False,
    )
    return replace(
        inner,
        ensemble=ensemble if ensemble.single_precision else _with_clear_bounds(ensemble),
        kind=f"Pipeline of {', '.join(type(step).__name__ for step in transformers)} and {inner.kind}",
        native=native,
        options=replace(inner.options, feature_names=names if options.feature_names else None, categories=None),
    )


def _trace(tracer: Tracer, transformers: list[Any], names: list[str], inner: Ensemble) -> tuple[Tracer, list[Feature]]:
    """The last step's features, each followed all the way from its raw column."""
    columns = [Feature(name, index) for index, name in enumerate(names)]
    for transformer in transformers:
        columns = tracer.through(transformer, columns)
    if len(columns) <= max(feature.input for feature in inner.features):
        raise InputError("The pipeline's steps do not give the columns that its model takes. Fit it again as a whole.")
    features = []
    for feature in inner.features:
        column, source = columns[feature.input], inner.inputs[feature.input]
        steps = column.steps
        if source.labels:
            codes = list(map(float, range(len(source.labels))))
            steps += (tracer.recode(column, source.labels, codes, UNKNOWN, MISSING),)
        elif source.choices and all(isinstance(step, Fill) for step in steps):
            tracer.choices[column.input].update(source.choices)
        own = feature.steps
        if own == (Fill(REFUSED),) and not can_be_missing(steps):
            own = ()
        features.append(Feature(column.name, column.input, steps + own))
    return tracer, features


def _accepted_record(inputs: tuple[Input, ...], features: list[Feature]) -> Floats:
    """Any one record that the steps take. A column that was always missing takes nothing else."""
    raw = np.array([[source.categories[-1] if source.categories else 1.0 for source in inputs]])
    for feature in features:
        if np.isinf(apply_steps(feature.steps, raw[:, feature.input]))[0]:
            raw[0, feature.input] = MISSING
    return raw


def _when_sparse(feature: Feature, inner: Model) -> Feature:
    """XGBoost takes the zeros of sparse columns for missing, and scikit-learn takes no missing value in them."""
    last: tuple[Step, ...] = ()
    if inner.ensemble.absent_is_missing:
        last = (Replace(0.0, 0.0, MISSING),)
    elif inner.native and not inner.native.takes_missing_when_sparse and can_be_missing(feature.steps):
        last = (Fill(REFUSED),)
    return replace(feature, steps=feature.steps + last)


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
    def __init__(
        self, transformers: list[Any], inner: Model, tracer: Tracer, inputs: dict[int, Input], count: int, names: Any
    ) -> None:
        """`inputs` are by their place among the `count` columns that the pipeline was fitted on."""
        assert inner.native
        self.name, self.width = inner.native.name, len(inputs)
        self._inner, self._inner_inputs = inner.native, inner.ensemble.inputs
        self._transformers, self._tracer, self._inputs = transformers, tracer, inputs
        self._count, self._names = count, names

    def frame(self, raw: Floats) -> Any:
        columns: list[Any] = [np.full(len(raw), np.nan)] * self._count
        for values, (index, source) in zip(raw.T, self._inputs.items()):
            missing: Any = None if index in self._tracer.none_is_missing else np.nan
            columns[index] = as_labels(values, source, self._tracer.labels[index], missing)
            if index in self._tracer.held_as_objects and not source.labels:
                columns[index] = np.where(np.isnan(values), missing, values.astype(object))
        return sklearn_frame(columns, self._names)

    def _transformed(self, X: Any) -> Any:
        for transformer in self._transformers:
            X = transformer.transform(X)
        if not isinstance(X, pd.DataFrame) or not any(source.categories for source in self._inner_inputs):
            return X
        # Labels that pass through to the last step must reach it as its own categories.
        columns = [
            column.astype(object).map(lambda label, known=source.labels: _code(label, known))
            if source.labels
            else column
            for (_, column), source in zip(X.items(), self._inner_inputs)
        ]
        return self._inner.frame(np.column_stack(columns).astype(float))

    def gives_sparse(self, raw: Floats) -> bool:
        with warnings.catch_warnings(action="ignore"):
            return hasattr(self._transformed(self.frame(raw)), "tocsr")

    def answer(self, X: Any, offsets: Floats | None) -> Answers:
        return self._inner.answer(self._transformed(X), offsets)

    def contributions(self, X: Any) -> Floats | None:
        return self._inner.contributions(self._transformed(X))


def read_transformed_target(wrapper: Any, options: ModelOptions, read: Reader) -> Model:
    refuse_unfitted(wrapper)
    transformer = wrapper.transformer_
    inverse = getattr(transformer, "inverse_func", "") if type(transformer).__name__ == "FunctionTransformer" else ""
    kinds: dict[Any, LinkKind | None] = {np.exp: "exp", np.expm1: "expm1", None: None}
    if inverse not in kinds or transformer.inv_kw_args:
        raise InputError(
            "A TransformedTargetRegressor is supported with np.log and np.exp, or np.log1p and np.expm1. "
            "For another transformer, convert its regressor_, which predicts on the transformed scale."
        )
    inner = read(wrapper.regressor_, options)
    assert inner.native
    kind = kinds[inverse]
    return replace(
        inner,
        ensemble=replace(inner.ensemble, links=inner.ensemble.links + ((Link(kind),) if kind else ())),
        kind=f"TransformedTargetRegressor of {inner.kind}",
        native=_TransformedTargetNative(transformer, inner.native),
    )


class _TransformedTargetNative(Native):
    def __init__(self, transformer: Any, inner: Native) -> None:
        self.name, self.width, self._transformer, self._inner = inner.name, inner.width, transformer, inner

    def frame(self, raw: Floats) -> Any:
        return self._inner.frame(raw)

    def answer(self, X: Any, offsets: Floats | None) -> Answers:
        answers = self._inner.answer(X, offsets)
        return replace(answers, outputs=as_matrix(self._transformer.inverse_transform(answers.outputs)))

    def contributions(self, X: Any) -> Floats | None:
        return self._inner.contributions(X)
