"""Read a workbook that has come back: how it was planned, and the records that it holds now."""

from dataclasses import replace
from typing import Any

import numpy as np

from tree2xl import limits
from tree2xl.arrays import Flags, Floats
from tree2xl.checking.witness import raw_of
from tree2xl.errors import InputError
from tree2xl.options import ModelOptions
from tree2xl.readers.model import Model
from tree2xl.readers.sources import Source, open_model
from tree2xl.readers.xgboost_native import XGBoostNative
from tree2xl.records.build import rearranged
from tree2xl.workbook.layout import DATA, SETTINGS, Layout
from tree2xl.workbook.plan import FORMAT_VERSION, Plan
from tree2xl.xlsx import CellError, SavedBook

_UNCALCULATED = CellError("#N/A")
_FOR_ANY_MODEL = ("rounds", "missing", "categories", "feature_names", "classes", "offset", "exposure", "float32")


def read_plan(book: SavedBook, name: str) -> Plan:
    if SETTINGS not in book.parts or DATA not in book.parts:
        raise InputError(
            f"{name} has no {SETTINGS} or no {DATA} sheet, so it is not a tree2xl workbook, or no longer one."
        )
    rows = (
        [cells[column] for column in sorted(cells)] for row, cells in book.values(SETTINGS).items() if row > 1 and cells
    )
    entries = {str(key): "".join(map(str, parts)) for key, *parts in rows}
    version = entries.get("format version", "")
    if version.isdecimal() and int(version) > FORMAT_VERSION:
        raise InputError(f"{name} is in format {version}, and this tree2xl reads up to {FORMAT_VERSION}. Upgrade it.")
    try:
        plan = Plan.from_entries(
            {key: text for key, text in entries.items() if key.replace(" ", "_") in Plan.__dataclass_fields__}
        )
        ModelOptions(**plan.options)
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(
            f"The {SETTINGS} sheet of {name} was edited ({error}). Restore it from the original."
        ) from error
    return plan


def reread(source: Source, plan: Plan, given: ModelOptions) -> tuple[Model | None, dict[str, Any]]:
    """The model as the workbook lays it out, or None if its inputs differ; and the options taken from the workbook."""
    if plan.from_dump and not source.dump:
        return _through_its_dump(source, plan, given)
    stored = {name: value for name, value in plan.options.items() if source.dump or name in _FOR_ANY_MODEL}
    # A workbook from a stranger must not make us open files.
    if any(isinstance(stored.get(name), str) for name in ("categories", "feature_names")):
        raise InputError(f"The {SETTINGS} sheet was edited. Restore it from the original.")
    if source.dump and not plan.from_dump:
        offsets = (stored.get("offset"), stored.get("exposure"))
        stored |= {"feature_names": [own for own, _ in plan.inputs if own not in offsets], "integer_features": []}
    stored = {name: value for name, value in stored.items() if getattr(given, name) is None}
    model = source.read(replace(given, **stored), widest=_widest(plan))
    # A booster numbers its classes, where the wrapper that made the workbook may have had names for them.
    classes, numbers = model.ensemble.classes, list(range(len(plan.classes)))
    if classes and list(classes.labels) == numbers and set(plan.classes) != set(numbers) and given.classes is None:
        stored["classes"] = plan.classes
        model = source.read(replace(given, **stored), widest=_widest(plan))
    return _as_in_workbook(model, plan), stored


def _through_its_dump(source: Source, plan: Plan, given: ModelOptions) -> tuple[Model | None, dict[str, Any]]:
    """A workbook made from a dump is audited against the model's dump, and its answers against the model."""
    missing = plan.options.get("missing") if given.missing is None else given.missing
    whole = source.read(
        replace(given, missing=missing, rounds=given.rounds or plan.options.get("rounds")), widest=limits.FEATURES
    )
    if not isinstance(whole.native, XGBoostNative):
        raise InputError(
            "This workbook was made from an XGBoost dump, which this model cannot give. Verify it with that dump."
        )
    model, stored = reread(open_model(whole.native.dump(with_stats=plan.has_cover)), plan, given)
    if model is None or model.ensemble.lacking:
        return model, stored
    names = [each.name for each in whole.ensemble.inputs]
    places = [names.index(own) for own, _ in plan.inputs if own in names]
    if len(places) <= max(feature.input for feature in model.ensemble.features):
        return None, stored
    return replace(model, native=whole.native.for_dump(model.ensemble, places), unchecked=""), stored


def _widest(plan: Plan) -> int:
    """The workbook shows whether a wide model's unused features were left out."""
    return max(len(plan.inputs), limits.UNUSED_FEATURES_KEPT_UP_TO)


def _as_in_workbook(model: Model, plan: Plan) -> Model | None:
    """With the workbook's order and names of columns, and its way of showing classes."""
    ensemble = model.ensemble
    places = {name: index for index, source in enumerate(ensemble.inputs) for name in (*source.aliases, source.name)}
    in_order = list(range(len(ensemble.inputs)))
    order = [places.get(own, places.get(shown, -1)) for own, shown in plan.inputs] if ensemble.named else in_order
    if len(order) != len(plan.inputs) or (order if ensemble.complete else sorted(order)) != in_order:
        return None
    if ensemble.classes:
        labels = ensemble.classes.labels
        # TRUE and FALSE equal 1 and 0, but are written otherwise.
        labels = tuple(plan.classes) if labels == tuple(plan.classes) else labels
        ensemble = replace(
            ensemble, classes=replace(ensemble.classes, labels=labels, is_prediction=plan.predicts_class)
        )
    return replace(model, ensemble=rearranged(ensemble, order, [shown for _, shown in plan.inputs]))


def read_records(book: SavedBook, layout: Layout) -> tuple[Floats, Flags, int]:
    """The raw inputs in every row of Data, which rows are in use, and how many more lie below the last scored one."""
    width, rows = layout.number_column, layout.plan.rows
    cells: list[list[Any]] = [[None] * width for _ in range(rows)]
    beyond = 0
    for row, stored in book.rows(DATA):
        # Someone's formula that was saved without a value is of no use as a record.
        known = {
            column: _UNCALCULATED if formula and value is None else value for column, (value, formula) in stored.items()
        }
        values = [known.get(column) for column in range(1, width + 1)]
        if 2 <= row <= rows + 1:
            cells[row - 2] = values
        elif row > 1:
            beyond += any(value is not None for value in values)
    return raw_of(layout.ensemble, cells), np.array([any(value is not None for value in row) for row in cells]), beyond
