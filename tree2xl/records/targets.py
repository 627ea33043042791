"""The true outcomes of records, in the model's terms."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tree2xl.arrays import Floats
from tree2xl.errors import counted, listed, quoted
from tree2xl.ir import Classes, Ensemble, Label, plain
from tree2xl.records.extras import Extra
from tree2xl.records.numbers import MISSING_WORDS, looks_numeric


def target_values(ensemble: Ensemble, targets: Sequence[Extra]) -> tuple[Floats | None, str]:
    """Targets as numbers, or as places among the classes, with a column for each; or else why they are of no use."""
    if not targets:
        return None, "no target was given"
    if len(targets) != (1 if ensemble.classes or ensemble.loss.quantiles else ensemble.output_count):
        return None, f"the model has {counted(ensemble.output_count, 'output')} but {counted(len(targets), 'target')}"
    columns = []
    for target in targets:
        cells: list[Any] = list(target.cells)
        if ensemble.classes:
            places = class_places(ensemble.classes)
            keys = {cell: class_key(cell) for cell in dict.fromkeys(cells) if cell is not None}
            for cell, key in keys.items():
                if key not in places:
                    classes = listed(list(map(plain, ensemble.classes.labels)))
                    return None, (
                        f"the target holds {quoted(plain(cell))}, but the model's classes are {classes}; "
                        "name them, in order, with --classes"
                    )
            cells = [None if cell is None else places[keys[cell]] for cell in cells]
        elif any(isinstance(cell, str) for cell in cells):
            return None, "the target is text, but the model predicts a number"
        columns.append(np.array(cells, dtype=float))
    values = np.column_stack(columns)
    if np.isnan(values).any(axis=1).all():
        return None, "the target is empty"
    return values, ""


def class_places(classes: Classes) -> dict[str, int]:
    """By `class_key`. Classes that have only names also answer to the numbers that the library knows them by."""
    places = {class_key(label): place for place, label in enumerate(classes.labels)}
    has_only_names = not any(
        looks_numeric(label) and str(label).lower() not in MISSING_WORDS for label in classes.labels
    )
    if has_only_names:
        places |= {str(place): place for place in range(len(classes.labels))}
    return places


def class_key(label: Label) -> str:
    """The same for a class however a file spells it: 1, "1", 1.0 and TRUE."""
    if isinstance(label, str):
        return {"true": "1", "false": "0"}.get(label.lower(), label)
    return plain(float(label))
