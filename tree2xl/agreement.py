"""Whether two sets of answers for the same records agree."""

from dataclasses import dataclass, replace

import numpy as np

from tree2xl.arrays import Flags, Floats
from tree2xl.errors import InputError, counted
from tree2xl.evaluate import Forest, Scores
from tree2xl.ir import Ensemble, plain
from tree2xl.records.expected import Answers, Expected
from tree2xl.records.targets import class_places


@dataclass(frozen=True)
class Difference:
    """The first thing that differs for one record."""

    record: int
    """Counted from 0."""
    what: str
    found: str
    wanted: str
    tree: int | None = None


def own_answers(forest: Forest, scores: Scores) -> Answers:
    return Answers(scores.outputs, scores.margins, forest.ids[scores.nodes], scores.classes)


def shaped_for(ensemble: Ensemble, expected: Expected) -> Answers:
    """Read a file's columns as this model's outputs, or as its classes."""
    answers, outputs = expected.answers, expected.answers.outputs
    if outputs is not None and ensemble.classes:
        places = class_places(ensemble.classes)
        if outputs.shape[1] == 2 == ensemble.outputs + 1:
            answers = answers.rows(slice(None), slice(1, None))
        elif outputs.shape[1] == 1 and all(plain(value) in places for value in np.unique(outputs).tolist()):
            answers = replace(
                answers, outputs=None, classes=np.array([places[plain(v)] for v in outputs[:, 0].tolist()])
            )
    for name, values in (("predictions", answers.outputs), ("margins", answers.margins)):
        if values is not None and values.shape[1] != ensemble.outputs:
            raise InputError(
                f"{expected.source} has {counted(values.shape[1], 'column')} of {name}, but the model has "
                f"{counted(ensemble.outputs, 'output')}. Name them prediction_0, prediction_1 and so on."
            )
    if answers.leaves is not None:
        if answers.leaves.shape[1] < len(ensemble.trees):
            raise InputError(
                f"{expected.source} has leaves for {answers.leaves.shape[1]} of {len(ensemble.trees)} trees."
            )
        answers = replace(answers, leaves=answers.leaves[:, : len(ensemble.trees)])
    return answers


def near_ties(ensemble: Ensemble, margins: Floats, tolerance: Floats) -> Flags:
    """Records whose class is down to rounding."""
    if ensemble.classes is None:
        return np.zeros(len(margins), dtype=bool)
    if ensemble.outputs == 1:
        return np.abs(margins[:, 0] - ensemble.classes.cut) <= tolerance[:, 0]
    second, first = np.sort(margins, axis=1)[:, -2:].T
    return first - second <= 2 * tolerance.max(axis=1)


def differences(forest: Forest, scores: Scores, found: Answers, wanted: Answers) -> list[Difference]:
    """Leaves must be the same, and numbers within the rounding of the sum. `scores` are ours for the same records."""
    ensemble = forest.ensemble
    on_margins, on_outputs = forest.tolerances(scores)
    first: dict[int, Difference] = {}
    if found.leaves is not None and wanted.leaves is not None:
        unequal = found.leaves != wanted.leaves
        for record in np.flatnonzero(unequal.any(axis=1)).tolist():
            tree = int(unequal[record].argmax())
            ours, theirs = (plain(float(leaves[record, tree])) for leaves in (found.leaves, wanted.leaves))
            first[record] = Difference(record, f"the leaf in tree {tree}", ours, theirs, tree)
    for name, our_values, their_values, tolerance in (
        (ensemble.prediction_scale, found.outputs, wanted.outputs, on_outputs + wanted.output_rounding),
        ("margin", found.margins, wanted.margins, on_margins + wanted.margin_rounding),
    ):
        if our_values is not None and their_values is not None:
            for record, output in np.argwhere(~(np.abs(our_values - their_values) <= tolerance)).tolist():
                what = f"the {name}" + (f" of {ensemble.output_names[output]}" if ensemble.outputs > 1 else "")
                ours, theirs = (f"{each[record, output]:.9g}" for each in (our_values, their_values))
                first.setdefault(record, Difference(record, what, ours, theirs))
    if found.classes is not None and wanted.classes is not None and ensemble.classes:
        # An exact tie follows the library's rule; one that rounding made or broke can go either way.
        is_exact = near_ties(ensemble, scores.margins, np.zeros_like(on_margins))
        their_values = wanted.outputs if wanted.margins is None and not ensemble.links else wanted.margins
        is_exact &= their_values is not None and near_ties(ensemble, their_values, np.zeros_like(on_margins))
        if found.margins is not None:
            is_exact &= near_ties(ensemble, found.margins, np.zeros_like(on_margins))
        excused = near_ties(ensemble, scores.margins, on_margins) & ~is_exact
        labels = [*map(plain, ensemble.classes.labels), "no class"]
        for record in np.flatnonzero((found.classes != wanted.classes) & ~excused).tolist():
            first.setdefault(
                record, Difference(record, "the class", labels[found.classes[record]], labels[wanted.classes[record]])
            )
    return [first[record] for record in sorted(first)]
