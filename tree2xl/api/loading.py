"""Bring a model and its records together, and get the library's own answers for them."""

import math
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np

from tree2xl.agreement import shaped_for
from tree2xl.errors import InputError, counted, did_you_mean, quoted
from tree2xl.evaluate import Forest
from tree2xl.ir import Ensemble, plain
from tree2xl.options import ModelOptions, RecordOptions, as_list
from tree2xl.readers.inference import infer, needs_inference
from tree2xl.readers.model import Model
from tree2xl.readers.sources import Source
from tree2xl.readers.xgboost_dump import USE_THE_MODEL
from tree2xl.records.build import Records, rearranged
from tree2xl.records.expected import Answers, Expected, read_expected
from tree2xl.records.load import codes_to_labels, load_records, table_in_file
from tree2xl.records.table import table_from_object
from tree2xl.steps import Log, RefuseFractionsBelow

_USUAL_MARKERS = (-999, -9999, -99999)


@dataclass(frozen=True)
class Loaded:
    model: Model
    """Its inputs have the names and order of the records."""
    model_names: list[str]
    forest: Forest
    records: Records
    expected: Expected | None
    notes: list[str]


def load(
    source: Source, X: Any, y: Any, expected_in: Any, options: ModelOptions, record_options: RecordOptions
) -> Loaded:
    table = None if X is None or isinstance(X, str | PathLike) else table_from_object(X)
    expected = None if expected_in is None else read_expected(expected_in, record_options.encoding)
    categories, dump = table.categories if table else {}, source.dump
    will_infer = bool(dump and expected and needs_inference(dump, options))
    # Any reading of a dump's indicators gives its inputs, which is all that the records need.
    model = source.read(
        replace(options, indicators=options.indicators or "dense", classes=None) if will_infer else options, categories
    )
    if isinstance(X, str | PathLike):
        table = table_in_file(X, model.ensemble, record_options)
    elif table and not table.has_header and (model.native is None or model.native.takes_codes):
        codes_to_labels(table, model.ensemble)
    ensemble, records = load_records(model.ensemble, table, y, record_options, expected.count if expected else None)
    expected = expected and expected.for_records(len(records))
    model_names, notes = (
        [model.ensemble.inputs[index].name for index in records.order],
        list(table.notes if table else ()),
    )

    def reread(options: ModelOptions) -> Model:
        model = source.read(options, categories)
        return replace(
            model, ensemble=rearranged(model.ensemble, records.order, [each.name for each in ensemble.inputs])
        )

    if dump:
        if options.integer_features is None:
            doubted = as_list(model.options.integer_features)
            options = replace(options, integer_features=_whole_in(records, model_names, doubted, bool(expected)))
        if will_infer and expected:
            options, note = infer(dump, lambda each: reread(each).ensemble, options, records.raw, expected)
            notes.insert(0, note)
    model = reread(options) if dump else replace(model, ensemble=ensemble)
    if source.file_name and model.library.startswith("XGBoost") and model.options.missing is None:
        notes += [
            f"The records hold {marker}. If the model took that for missing, which its file does not say, "
            f"give --missing."
            for marker in _USUAL_MARKERS
            if (records.raw == marker).any()
        ]
    forest = Forest(model.ensemble)
    _refuse_bad_values(forest, records)
    return Loaded(model, model_names, forest, records, expected, notes)


def _whole_in(records: Records, names: list[str], doubted: list[str], is_checked: bool) -> list[str]:
    """Of the features whose thresholds are all whole, those that may be of integer type in the light of the records.

    A column of mostly fractions is not. With predictions to check against, one fraction is enough to try that reading.
    """

    def may_be_whole(name: str) -> bool:
        values = records.raw[:, names.index(name)]
        fractions, present = int((values % 1 > 0).sum()), int((~np.isnan(values)).sum())
        return not fractions or (not is_checked and 2 * fractions <= present)

    return list(filter(may_be_whole, doubted))


def _refuse_bad_values(forest: Forest, records: Records) -> None:
    refused = np.argwhere(forest.refused(records.raw))
    if len(refused):
        row, index = refused[0].tolist()
        more = f" {counted(len(refused) - 1, 'other value')} cannot be scored either." if len(refused) > 1 else ""
        raise InputError(f"{records.place(row, index)}: {_why_refused(forest.ensemble, records, row, index)}{more}")


def _why_refused(ensemble: Ensemble, records: Records, row: int, index: int) -> str:
    source, value = ensemble.inputs[index], float(records.raw[row, index])
    steps = [
        step for each in (*ensemble.features, ensemble.offset) if each and each.input == index for step in each.steps
    ]
    if math.isnan(value):
        return "the value is missing, which this model does not take. Fill it in, or put an imputer before the model."
    if source.categories:
        label = records.unknown.get((row, index), plain(value))
        known = source.labels or map(plain, source.choices)
        return (
            f"{quoted(label)} is not a category that the model knows, "
            f"and its library refuses those.{did_you_mean(label, known)}"
        )
    if any(isinstance(step, RefuseFractionsBelow) for step in steps):
        return (
            f"{plain(value)} lies just below a threshold that the dump prints as a whole number. For a feature of "
            "integer type that is rounded up, and the true one is lost. If the model was trained on this column as "
            f'floats, list the real integer columns with --integer-features ("" for none). Otherwise: {USE_THE_MODEL}'
        )
    if any(isinstance(step, Log) for step in steps):
        return f"the model takes a logarithm, which {plain(value)} does not have. Correct the value."
    return f"{plain(value)} is not 0 or 1, and the dump does not hold this indicator's threshold. {USE_THE_MODEL}"


def oracle_answers(loaded: Loaded, X: Any) -> tuple[Answers | None, str | None]:
    """The true answers for the records, and where they came from."""
    model, records = loaded.model, loaded.records
    if loaded.expected:
        return shaped_for(model.ensemble, loaded.expected), loaded.expected.source
    if not model.native:
        return None, None
    if not len(records):
        return None, model.native.name
    as_given = X if _can_take_as_given(model, records, X) else None
    return model.answers(records.raw, as_given), model.native.name


def _can_take_as_given(model: Model, records: Records, X: Any) -> bool:
    """Whether the library can be handed X itself, which also puts our reading of it to the test."""
    native, table = model.native, records.table
    if not (native and table and hasattr(X, "shape")):
        return False
    if not native.takes_codes and table.has_header and model.ensemble.named:
        return not model.ensemble.offset  # scikit-learn checks the names itself.
    labelled = [column for source, column in zip(model.ensemble.inputs, records.columns) if source.categories]
    has_categories = all(table.names[column] in table.categories for column in labelled)
    return records.columns[: native.width] == tuple(range(len(table.names))) and (
        has_categories or not native.takes_codes
    )
