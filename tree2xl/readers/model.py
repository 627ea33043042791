"""What a reader returns: the IR, the native library as an oracle, and a description."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tree2xl.arrays import Floats, Ints
from tree2xl.errors import InputError, counted, quoted
from tree2xl.ir import Classes, Ensemble, Feature, Input, Label, plain
from tree2xl.links import apply_links
from tree2xl.options import ModelOptions, as_list, flag
from tree2xl.records.expected import Answers
from tree2xl.steps import REFUSED, Fill, Log, apply_steps

FrameCategories = Mapping[str, Sequence[Any]]
"""The labels of the user's pandas categorical columns."""


class Native(ABC):
    """The model in its own library."""

    name: str
    """The library and its installed version."""
    width: int
    """How many of the ensemble's inputs it takes. An offset may follow them."""
    takes_codes = False
    """Whether it reads a plain number in a categorical column as a code, where we read it as a label."""
    takes_missing_when_sparse = True

    @abstractmethod
    def frame(self, raw: Floats) -> Any:
        """Raw inputs in the form that the library takes."""

    @abstractmethod
    def answer(self, X: Any, offsets: Floats | None) -> Answers: ...

    def contributions(self, X: Any) -> Floats | None:
        """SHAP values by record, feature and output, if the library computes them."""
        return None


@dataclass(frozen=True)
class Model:
    ensemble: Ensemble
    library: str
    kind: str
    """Such as "text dump" or "RandomForestClassifier"."""
    objective: str = ""
    native: Native | None = None
    unchecked: str = ""
    """Why there is no `native`."""
    options: ModelOptions = field(default_factory=ModelOptions)
    """The options that would read the same file in the same way again."""
    notes: tuple[str, ...] = ()

    def answers(self, raw: Floats, as_given: Any = None) -> Answers:
        """The library's answers. `as_given` is the same records as the user holds them, which is the better test."""
        assert self.native
        offset = self.ensemble.offset
        offsets = apply_steps(offset.steps, raw[:, offset.input]) if offset else None
        with warnings.catch_warnings(action="ignore"):
            if as_given is not None:
                try:
                    return self.native.answer(as_given, offsets)
                except (ValueError, TypeError):
                    pass  # We take more forms than the libraries do, such as numbers stored as text.
            try:
                return self.native.answer(self.native.frame(raw[:, : self.native.width]), offsets)
            except (ValueError, TypeError) as error:
                reason = str(error).strip().partition("\n")[0]
                raise InputError(f"{self.native.name} cannot score these records: {reason}") from error

    def contributions(self, raw: Floats) -> Floats | None:
        """The library's SHAP values by record, input and output."""
        if not self.native or not self.ensemble.has_cover:
            return None
        with warnings.catch_warnings(action="ignore"):
            by_feature = self.native.contributions(self.native.frame(raw[:, : self.native.width]))
        if by_feature is None:
            return None
        by_input = np.zeros((*raw.shape, self.ensemble.outputs))
        for index, feature in enumerate(self.ensemble.features):
            by_input[:, feature.input] += by_feature[:, index]
        if offset := self.ensemble.offset:
            by_input[:, offset.input] += apply_steps(offset.steps, raw[:, offset.input])[:, None]
        return by_input


def as_matrix(values: Any) -> Floats:
    values = np.asarray(values, dtype=float)
    return values.reshape(len(values), -1)


def places_among(predicted: Any, classes: Any) -> Ints | None:
    places = {label: place for place, label in enumerate(np.asarray(classes).tolist())}
    return np.array([places[label] for label in predicted.tolist()]) if np.ndim(predicted) == 1 else None


def linked(ensemble: Ensemble, answers: Answers, offsets: Floats) -> Answers:
    """Add an offset for a library whose `predict` leaves that to its user."""
    assert answers.margins is not None
    margins = answers.margins + offsets[:, None]
    return Answers(apply_links(ensemble.links, margins), margins, answers.leaves)


def class_labels(classes: Any) -> tuple[Label, ...]:
    def label(value: Any) -> Label:
        if isinstance(value, str | bool):
            return value
        return float(value) if isinstance(value, int | float) and abs(value) < 1e15 else str(value)

    return tuple(map(label, as_list(classes)))


def refuse_one_class(classifier: Any) -> None:
    if len(classifier.classes_) < 2:
        raise InputError(
            f"This {type(classifier).__name__} has seen only one class. Fit it on records of at least two."
        )


def refuse_options(options: ModelOptions, allowed: Sequence[str], kind: str) -> None:
    for name in options.given().keys() - {"classes", "feature_names", *allowed}:
        raise InputError(f"{flag(name)} does not apply to {kind}. Leave it out.")


def with_shared_options(model: Model) -> Model:
    """Apply the options that mean the same for every library."""
    ensemble, options = model.ensemble, model.options
    if options.classes is not None:
        labels = class_labels(options.classes)
        ensemble = replace(ensemble, classes=_renamed(ensemble.classes, labels))
        options = replace(options, classes=list(labels))
    if name := options.offset or options.exposure:
        ensemble = _with_offset(ensemble, name, take_log=bool(options.exposure))
    return replace(model, ensemble=ensemble, options=options)


def _renamed(classes: Classes | None, labels: tuple[Label, ...]) -> Classes:
    if classes is None:
        raise InputError("--classes names a classifier's classes, but this model has none. Is --objective missing?")
    if not len(labels) == len(set(map(plain, labels))) == len(classes.labels):
        raise InputError(f"--classes needs {counted(len(classes.labels), 'different name')}, one for each class.")
    return replace(classes, labels=labels)


def _with_offset(ensemble: Ensemble, name: str, take_log: bool) -> Ensemble:
    if ensemble.outputs > 1:
        raise InputError("An offset needs a model with one output; this one would need a column for each of its own.")
    names = [source.name for source in ensemble.inputs]
    inputs = ensemble.inputs if name in names else (*ensemble.inputs, Input(name))
    index = names.index(name) if name in names else len(names)
    if inputs[index].labels:
        raise InputError(f"The offset {quoted(name)} holds labels, not numbers. Name a numeric column.")
    steps = (Log(plus_one=False), Fill(REFUSED)) if take_log else (Fill(REFUSED),)
    return replace(ensemble, inputs=inputs, offset=Feature(name, index, steps))
