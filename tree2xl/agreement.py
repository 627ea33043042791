"""Whether two sets of answers for the same records agree."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tree2xl.arrays import Flags, Floats, Ints
from tree2xl.errors import InputError, counted
from tree2xl.expression.evaluation import Values
from tree2xl.ir import Ensemble, plain
from tree2xl.ir.forest import Forest, Scores, sensitivity
from tree2xl.ir.results import classes_from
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
    rivals = _with_rival_outputs(forest).ensemble.outputs_from(scores.margins) if forest.ensemble.rivalry else None
    return Answers(scores.outputs, scores.margins, forest.ids[scores.nodes], scores.classes, rivals=rivals)


def _with_rival_outputs(forest: Forest) -> Forest:
    assert forest.ensemble.rivalry
    other = copy.copy(forest)
    other.ensemble = replace(forest.ensemble, outputs=forest.ensemble.rivalry.outputs)
    return other


def shaped_for(ensemble: Ensemble, expected: Expected) -> Answers:
    """Read a file's columns as this model's outputs, or as its classes."""
    answers, outputs = expected.answers, expected.answers.outputs
    if outputs is not None and ensemble.classes:
        places = class_places(ensemble.classes)
        if outputs.shape[1] == 2 and ensemble.output_count == 1:
            answers = answers.rows(slice(None), slice(1, None))
        elif outputs.shape[1] == 1 and all(plain(value) in places for value in np.unique(outputs).tolist()):
            classes = np.array([places[plain(value)] for value in outputs[:, 0].tolist()])
            answers = replace(answers, outputs=None, classes=classes)
    for name, values, count in (
        ("predictions", answers.outputs, ensemble.output_count),
        ("margins", answers.margins, ensemble.margin_count),
    ):
        if values is not None and values.shape[1] != count:
            raise InputError(
                f"{expected.source} has {counted(values.shape[1], 'column')} of {name}, but the model has "
                f"{count:,}. Name them prediction_0, prediction_1 and so on."
            )
    if answers.leaves is not None:
        if answers.leaves.shape[1] < len(ensemble.trees):
            raise InputError(
                f"{expected.source} has leaves for {answers.leaves.shape[1]} of {len(ensemble.trees)} trees."
            )
        answers = replace(answers, leaves=answers.leaves[:, : len(ensemble.trees)])
    return answers


def classes_in(forest: Forest, answers: Answers) -> Ints:
    """The library's own, or else those that its numbers give."""
    if answers.classes is not None:
        return answers.classes
    numbers = answers.margins if answers.outputs is None else answers.outputs
    assert numbers is not None
    if answers.outputs is not None and forest.ensemble.has_link:
        return classes_from(forest.ensemble, numbers)
    classes = forest.classify(numbers)
    assert classes is not None
    return classes


def near_ties(ensemble: Ensemble, margins: Floats, tolerance: Floats | None = None) -> Flags:
    """Records whose class is down to rounding; without a tolerance, those that tie exactly."""
    if ensemble.classes is None:
        return np.zeros(len(margins), dtype=bool)
    decision = ensemble.classes.decision

    def lead(values: Values) -> Floats:
        return decision.lead(values[decision.operands[0]])

    def chosen(values: Values) -> Floats:
        return values[decision]

    usual = lead(Values.of_margins(margins))
    if tolerance is None:
        return usual <= 0
    is_near = usual <= sensitivity(ensemble, lead, margins, tolerance)
    # A member's vote jumps, and may leave the lead as large on the other side.
    return is_near | (sensitivity(ensemble, chosen, margins, tolerance) > 0) if ensemble.members else is_near


def differences(forest: Forest, scores: Scores, found: Answers, wanted: Answers) -> list[Difference]:
    """Leaves must be the same, and numbers within the rounding of the sum. `scores` are ours for the same records."""
    ensemble = forest.ensemble
    on_margins, on_outputs = forest.tolerances(scores)
    every = list(_of_leaves(found.leaves, wanted.leaves))
    if ensemble.rivalry and wanted.rivals is not None:
        _, on_rivals = _with_rival_outputs(forest).tolerances(replace(scores, outputs=wanted.rivals))
        every += _of_numbers("rival's prediction", ensemble.rivalry.names[1:], found.rivals, wanted.rivals, on_rivals)
    allowed = on_outputs + wanted.output_rounding
    every += _of_numbers(ensemble.prediction_scale, ensemble.output_names, found.outputs, wanted.outputs, allowed)
    allowed = on_margins + wanted.margin_rounding
    every += _of_numbers("margin", ensemble.margin_names, found.margins, wanted.margins, allowed)
    every += _of_classes(ensemble, scores.margins, on_margins, found, wanted)
    first: dict[int, Difference] = {}
    for difference in every:
        first.setdefault(difference.record, difference)
    return [first[record] for record in sorted(first)]


def _of_leaves(found: Ints | None, wanted: Ints | None) -> Iterator[Difference]:
    if found is None or wanted is None:
        return
    unequal = found != wanted
    for record in np.flatnonzero(unequal.any(axis=1)).tolist():
        tree = int(unequal[record].argmax())
        ours, theirs = (plain(float(leaves[record, tree])) for leaves in (found, wanted))
        yield Difference(record, f"the leaf in tree {tree}", ours, theirs, tree)


def _of_numbers(
    scale: str, names: Sequence[str], found: Floats | None, wanted: Floats | None, tolerance: Floats
) -> Iterator[Difference]:
    if found is None or wanted is None:
        return
    is_off = ~(np.abs(found - wanted) <= tolerance)  # A NaN is off too.
    for record in np.flatnonzero(is_off.any(axis=1)).tolist():
        column = int(is_off[record].argmax())
        what = f"the {scale} of {names[column]}" if len(names) > 1 else f"the {scale}"
        yield Difference(record, what, f"{found[record, column]:.9g}", f"{wanted[record, column]:.9g}")


def _of_classes(
    ensemble: Ensemble, margins: Floats, tolerance: Floats, found: Answers, wanted: Answers
) -> Iterator[Difference]:
    if found.classes is None or wanted.classes is None or not ensemble.classes:
        return
    excused = near_ties(ensemble, margins, tolerance)
    their_margins = wanted.outputs if wanted.margins is None and not ensemble.has_link else wanted.margins
    if their_margins is not None:
        # An exact tie follows the library's rule; one that rounding made or broke can go either way.
        is_exact = near_ties(ensemble, margins) & near_ties(ensemble, their_margins)
        if found.margins is not None:
            is_exact &= near_ties(ensemble, found.margins)
        excused &= ~is_exact
    labels = [*map(plain, ensemble.classes.labels), "no class"]
    for record in np.flatnonzero((found.classes != wanted.classes) & ~excused).tolist():
        yield Difference(record, "the class", labels[found.classes[record]], labels[wanted.classes[record]])
