"""Forget the labels of a column that no tree uses. They may be names, and no result depends on them."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from tree2xl.expression.evaluation import applied, refusing_parts
from tree2xl.expression.operators import MISSING, REFUSED, Variable
from tree2xl.expression.steps import Fill
from tree2xl.ir import ANY_LABEL, Ensemble, Feature
from tree2xl.readers.model import Model
from tree2xl.records.build import Records


def unused_label_inputs(ensemble: Ensemble) -> list[int]:
    needed = _needed(ensemble)
    return [index for index, source in enumerate(ensemble.inputs) if source.labels and index not in needed]


def _needed(ensemble: Ensemble) -> frozenset[int]:
    mixed = (index for feature in ensemble.features if len(feature.inputs) > 1 for index in feature.inputs)
    read_by_code = (index for index, source in enumerate(ensemble.inputs) if source.is_read_by_code)
    return ensemble.used_inputs.union(mixed, read_by_code)


def with_any_label(model: Model, indices: Collection[int]) -> Model:
    """These inputs take any label, as code 0. The library is asked about its own label of that code."""
    ensemble = model.ensemble
    indices = set(indices) - _needed(ensemble)
    if not indices:
        return model
    needs_a_value = {
        feature.input
        for feature in ensemble.features
        if feature.input in indices
        and any(np.isinf(applied(part, np.array([MISSING])))[0] for part in refusing_parts(feature.expression))
    }

    def bare(feature: Feature) -> Feature:
        value = Variable(feature.input)
        return Feature(
            ensemble.inputs[value.index].name, Fill(value, REFUSED) if value.index in needs_a_value else value
        )

    inputs = tuple(
        replace(source, labels=(ANY_LABEL,), choices=(), takes_any_label=True) if index in indices else source
        for index, source in enumerate(ensemble.inputs)
    )
    features = tuple(bare(feature) if feature.input in indices else feature for feature in ensemble.features)
    return replace(model, ensemble=replace(ensemble, inputs=inputs, features=features))


def records_with_any_label(records: Records, ensemble: Ensemble, indices: Collection[int]) -> Records:
    """`ensemble` still has the labels, which Data goes on showing."""
    raw, spelled = records.raw.copy(), dict(records.spelled)
    for index in indices:
        cells = records.cells(index, ensemble.inputs[index])
        spelled |= {(row, index): str(cell) for row, cell in enumerate(cells) if cell is not None}
        raw[~np.isnan(raw[:, index]), index] = 0
    return replace(records, raw=raw, spelled=spelled)
