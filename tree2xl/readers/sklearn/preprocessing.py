"""Follow each raw column through scikit-learn's transformers, and note the steps that it takes."""

import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tree2xl.errors import InputError, quoted
from tree2xl.expression.operators import MISSING, REFUSED, UNKNOWN, Operator
from tree2xl.expression.steps import Clip, Equals, Fill, IsMissing, Log, Recode, Replace, Standardise, Stretch
from tree2xl.ir import Feature
from tree2xl.readers.inputs import are_numbers, column_of_labels, is_missing, listed_labels, unseen_like
from tree2xl.readers.sklearn.estimators import refuse_unfitted, sklearn_frame
from tree2xl.records.labels import label_text

SUPPORTED = (
    "ColumnTransformer, SimpleImputer, OneHotEncoder, OrdinalEncoder, StandardScaler, MinMaxScaler, RobustScaler, "
    "and FunctionTransformer with np.log or np.log1p"
)


def _then(column: Feature, step: Callable[..., Operator], *settings: Any, name: str = "") -> Feature:
    return Feature(name or column.name, step(column.expression, *settings))


class Tracer:
    """Text columns are followed as codes. Their labels turn up on the way, so `labels` grows as it goes."""

    def __init__(self, labels: dict[int, dict[str, Any]] | None = None) -> None:
        self.labels: dict[int, dict[str, Any]] = defaultdict(dict, labels or {})
        """For each raw text column, each label's text and the object that it stands for."""
        self.choices: dict[int, set[float]] = defaultdict(set)
        self.none_is_missing: set[int] = set()
        self.held_as_objects: set[int] = set()
        self.encoded: set[int] = set()
        """Raw columns that some encoder needs, even if its results are then dropped."""

    def through(self, transformer: Any, columns: list[Feature]) -> list[Feature]:
        if transformer is None or isinstance(transformer, str):
            return [] if transformer == "drop" else columns
        kind = type(transformer)
        if kind.__name__ not in _TRACERS or not kind.__module__.startswith("sklearn."):
            raise InputError(
                f"The step {kind.__name__} cannot be written as formulas. Supported: {SUPPORTED}. "
                "Apply it before the pipeline, and convert the rest with its output as the records."
            )
        if kind.__name__ not in ("Pipeline", "FunctionTransformer"):
            refuse_unfitted(transformer)
        return _TRACERS[kind.__name__](self, transformer, columns)

    def keys(self, column: Feature, values: Sequence[Any]) -> tuple[float, ...]:
        """The numbers that stand for these values in this column."""
        if are_numbers(values) and not self.labels[column.input]:
            return tuple(map(float, values))
        known = self.labels[column.input]
        for value in values:
            if known.setdefault(label_text(value), value) != value:
                raise InputError(f"Two labels of {quoted(column.name)} read {quoted(value)}. Give the column one type.")
        codes = {text: float(code) for code, text in enumerate(known)}
        return tuple(codes[label_text(value)] for value in values)

    def recode(
        self, column: Feature, known: Sequence[Any], codes: Sequence[float], other: float, missing: float
    ) -> Recode:
        # With no known value, as in a column that was always missing, any key that changes nothing will do.
        keys = self.keys(column, known) or (UNKNOWN,)
        self.encoded.add(column.input)
        if known and are_numbers(known) and all(isinstance(step, Fill | Replace) for step in column.steps):
            self.choices[column.input].update(keys)
        settled = [MISSING if math.isnan(code) else code for code in (other, missing, *codes)]
        return Recode(column.expression, keys, tuple(settled[2:] or settled[:1]), settled[0], settled[1])

    def _pipeline(self, pipeline: Any, columns: list[Feature]) -> list[Feature]:
        for _, step in pipeline.steps:
            columns = self.through(step, columns)
        return columns

    def _column_transformer(self, transformer: Any, columns: list[Feature]) -> list[Feature]:
        results = []
        for name, step, _ in transformer.transformers_:
            if chosen := [columns[index] for index in transformer._transformer_to_input_indices[name]]:
                weight = (transformer.transformer_weights or {}).get(name, 1)
                if weight != 1:
                    raise InputError("A ColumnTransformer with transformer_weights is not supported. Trees need none.")
                results += self.through(step, chosen)
        return results

    def _function(self, transformer: Any, columns: list[Feature]) -> list[Feature]:
        function = transformer.func
        if function not in (None, np.log, np.log1p) or transformer.kw_args:
            raise InputError(
                f"A FunctionTransformer of {getattr(function, '__name__', 'this function')} cannot be written as "
                "formulas; np.log and np.log1p can. Apply it before the pipeline, and convert the rest."
            )
        if transformer.validate:
            columns = [_then(column, Fill, REFUSED) for column in columns]
        if function is None:
            return columns
        plus_one = function is np.log1p
        return [_then(column, Log, plus_one, name=f"{function.__name__}({column.name})") for column in columns]

    def _imputer(self, imputer: Any, columns: list[Feature]) -> list[Feature]:
        marker = imputer.missing_values
        if marker is None:
            self.none_is_missing.update(column.input for column in columns)
        elif not is_missing(marker):
            columns = list(columns)
            for index, (column, fill) in enumerate(zip(columns, imputer.statistics_.tolist())):
                # Among numbers, scikit-learn refuses NaN once another value marks what is missing.
                if isinstance(marker, str) == isinstance(fill, str):
                    (key,) = self.keys(column, [marker])
                    columns[index] = _then(_then(column, Fill, REFUSED), Replace, key, key, MISSING)
        filled = []
        for column, fill in zip(columns, imputer.statistics_.tolist()):
            if not is_missing(fill):
                filled.append(
                    _then(column, Fill, self.keys(column, [fill])[0] if isinstance(fill, str) else float(fill))
                )
            elif imputer.keep_empty_features:
                filled.append(column)
        flagged = imputer.indicator_.features_ if imputer.add_indicator else ()
        return filled + [
            _then(columns[index], IsMissing, name=f"{columns[index].name} is missing") for index in flagged
        ]

    def _standard_scaler(self, scaler: Any, columns: list[Feature]) -> list[Feature]:
        return _standardised(
            columns, scaler.mean_ if scaler.with_mean else None, scaler.scale_ if scaler.with_std else None
        )

    def _robust_scaler(self, scaler: Any, columns: list[Feature]) -> list[Feature]:
        return _standardised(columns, scaler.center_, scaler.scale_)

    def _min_max_scaler(self, scaler: Any, columns: list[Feature]) -> list[Feature]:
        scaled = [
            _then(column, Stretch, *_finite(column, factor, shift), name=f"{column.name} (scaled)")
            for column, factor, shift in zip(columns, scaler.scale_.tolist(), scaler.min_.tolist())
        ]
        return [_then(column, Clip, *map(float, scaler.feature_range)) for column in scaled] if scaler.clip else scaled

    def _ordinal_encoder(self, encoder: Any, columns: list[Feature]) -> list[Feature]:
        recodes = self._ask(encoder, columns, lambda encoded: np.asarray(encoded, dtype=float))
        return [Feature(f"{column.name} (code)", recode) for column, recode in zip(columns, recodes)]

    def _one_hot_encoder(self, encoder: Any, columns: list[Feature]) -> list[Feature]:
        from scipy import sparse

        widths = encoder._n_features_outs
        starts = np.cumsum([0, *widths])

        def hot_places(encoded: Any) -> np.ndarray:
            rows, hot = sparse.coo_array(encoded if sparse.issparse(encoded) else np.asarray(encoded)).nonzero()
            owners = np.searchsorted(starts, hot, side="right") - 1
            places = np.full((encoded.shape[0], len(widths)), UNKNOWN)
            places[rows, owners] = hot - starts[owners]
            return places

        names = iter(encoder.get_feature_names_out())
        prefixes = getattr(encoder, "feature_names_in_", [f"x{index}" for index in range(len(columns))])
        return [
            Feature(f"{column.name} = {next(names).removeprefix(f'{prefix}_')}", Equals(recode, place))
            for column, recode, width, prefix in zip(columns, self._ask(encoder, columns, hot_places), widths, prefixes)
            for place in range(width)
        ]

    def _ask(self, encoder: Any, columns: list[Feature], read: Callable[[Any], np.ndarray]) -> list[Recode]:
        """Have the encoder itself code every known label, then a missing one, then an unseen one."""
        is_strict = encoder.handle_unknown == "error"
        height = max(map(len, encoder.categories_))
        known, probes, takes_missing = [], [], []
        for column, categories in zip(columns, encoder.categories_):
            every = listed_labels(categories)
            values = [value for value in every if not is_missing(value)]
            blanks = [value for value in every if is_missing(value)]
            if any(blank is None for blank in blanks):
                if len(blanks) > 1 or column.steps:
                    raise InputError(
                        f"{quoted(column.name)} has None as a category of its own, which a blank cell could not tell "
                        "from NaN. Replace None with np.nan, and fit again."
                    )
                self.none_is_missing.add(column.input)
            numeric = categories.dtype.kind in "biuf" and are_numbers(values)
            if not numeric:
                self.held_as_objects.add(column.input)
            anything = every[0]
            takes_missing.append(bool(blanks) or not is_strict)
            blank = (blanks or [np.nan])[0] if takes_missing[-1] else anything
            tried = [
                *values,
                *[anything] * (height - len(values)),
                blank,
                anything if is_strict else unseen_like(values),
            ]
            probes.append(np.array(tried, dtype=float) if numeric else column_of_labels(tried, anything))
            known.append(values)
        with warnings.catch_warnings(action="ignore"):
            coded = read(encoder.transform(sklearn_frame(probes, getattr(encoder, "feature_names_in_", None))))
        return [
            self.recode(
                column,
                values,
                codes[: len(values)],
                REFUSED if is_strict else codes[-1],
                codes[-2] if takes else REFUSED,
            )
            for column, values, codes, takes in zip(columns, known, coded.T.tolist(), takes_missing)
        ]


def _finite(column: Feature, *numbers: float) -> tuple[float, ...]:
    if not all(map(math.isfinite, numbers)):
        raise InputError(f"{quoted(column.name)} was empty when its scaler was fitted. Drop it, and fit again.")
    return numbers


def _standardised(columns: list[Feature], centres: Any, scales: Any) -> list[Feature]:
    centres = np.zeros(len(columns)) if centres is None else centres
    scales = np.ones(len(columns)) if scales is None else scales
    return [
        _then(column, Standardise, *_finite(column, centre, scale), name=f"{column.name} (scaled)")
        for column, centre, scale in zip(columns, centres.tolist(), scales.tolist())
    ]


_TRACERS: dict[str, Callable[[Tracer, Any, list[Feature]], list[Feature]]] = {
    "Pipeline": Tracer._pipeline,
    "ColumnTransformer": Tracer._column_transformer,
    "FunctionTransformer": Tracer._function,
    "SimpleImputer": Tracer._imputer,
    "StandardScaler": Tracer._standard_scaler,
    "RobustScaler": Tracer._robust_scaler,
    "MinMaxScaler": Tracer._min_max_scaler,
    "OrdinalEncoder": Tracer._ordinal_encoder,
    "OneHotEncoder": Tracer._one_hot_encoder,
}
