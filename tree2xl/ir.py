"""One description of a tree model, whichever library trained it.

    outputs = links(base + offset + sum(tree weight * leaf values) / divisor)

Readers settle each library's meaning into these classes, so that nothing downstream asks where a model came from.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tree2xl.links import Link
from tree2xl.steps import Step

Label = str | float | bool

BEYOND_ANY_INPUT = 1e299
"""Stands for an infinite threshold, which a cell cannot hold."""
SINGLE_EPSILON = float(np.finfo(np.float32).eps)
DOUBLE_EPSILON = float(np.finfo(np.float64).eps)


@dataclass(frozen=True, slots=True)
class Bound:
    """A numeric test, in its exact form and in the forms that a spreadsheet and a person need."""

    last_left: float
    """The largest double that passes."""
    compared: float
    """Formulas test `x <= compared` if `inclusive`, otherwise `x < compared`."""
    inclusive: bool
    readable: float
    """People read `x <= readable` if `readable_inclusive`, otherwise `x < readable`."""
    readable_inclusive: bool
    printed: str
    """The threshold as the library prints it."""


@dataclass(frozen=True, slots=True)
class Split:
    """A value that passes the test, by lying within the bound or in the set of codes, goes left."""

    id: int
    feature: int
    test: Bound | frozenset[int]
    left: int
    right: int
    missing_left: bool
    gain: float = math.nan
    cover: float = math.nan


@dataclass(frozen=True, slots=True)
class Leaf:
    id: int
    values: tuple[float, ...]
    cover: float = math.nan


Node = Split | Leaf


@dataclass(frozen=True)
class Tree:
    """`nodes` are in pre-order, left first. A split's `left` and `right` are places in it; ids are the library's."""

    nodes: tuple[Node, ...]
    output: int = 0
    """The output that a leaf's first value feeds. Further values feed the following ones."""
    weight: float = 1.0

    @cached_property
    def splits(self) -> list[Split]:
        return [node for node in self.nodes if isinstance(node, Split)]

    @cached_property
    def leaves(self) -> list[Leaf]:
        return [node for node in self.nodes if isinstance(node, Leaf)]

    @cached_property
    def depths(self) -> list[int]:
        depths = [0] * len(self.nodes)
        for place, node in enumerate(self.nodes):
            if isinstance(node, Split):
                depths[node.left] = depths[node.right] = depths[place] + 1
        return depths

    @cached_property
    def depth(self) -> int:
        return max(self.depths)

    @cached_property
    def leaves_before(self) -> list[int]:
        """For each node, how many leaves precede it."""
        counts, seen = [], 0
        for node in self.nodes:
            counts.append(seen)
            seen += isinstance(node, Leaf)
        return counts


@dataclass(frozen=True)
class Input:
    """A raw column, as the analyst sees it. A column of text is held as each label's place in `labels`."""

    name: str
    labels: tuple[str, ...] = ()
    choices: tuple[float, ...] = ()
    """The known values of a numeric column that the model treats as categories."""
    aliases: tuple[str, ...] = ()
    """Other spellings that the name may have had."""

    @property
    def categories(self) -> tuple[float, ...]:
        """The raw values of all known categories; none for a plain number."""
        return self.choices or tuple(map(float, range(len(self.labels))))

    def show(self, value: float) -> str | float:
        return self.labels[int(value)] if self.labels else value


@dataclass(frozen=True)
class Feature:
    """What the trees split on: one input after some steps."""

    name: str
    input: int
    steps: tuple[Step, ...] = ()


@dataclass(frozen=True)
class Classes:
    """How margins give a class: the largest wins, and the first among equals. A single margin is held to `cut`."""

    labels: tuple[Label, ...]
    cut: float = 0.0
    tie_picks_second: bool = False
    has_probabilities: bool = True
    is_prediction: bool = True
    """Whether the library's `predict` gives the class rather than a number."""


@dataclass(frozen=True)
class Ensemble:
    inputs: tuple[Input, ...]
    features: tuple[Feature, ...]
    trees: tuple[Tree, ...]
    base: tuple[float, ...]
    """One for each output."""
    links: tuple[Link, ...] = ()
    divisor: int = 1
    offset: Feature | None = None
    classes: Classes | None = None
    lacking: str = ""
    """What must be supplied before the leaf sum can become a prediction, and how."""
    named: bool = True
    """Whether the inputs' names are real, or only stand for positions."""
    complete: bool = True
    """Whether `inputs` holds the unused columns too and, if named, in their true order."""
    positions: tuple[int, ...] = ()
    """If unused columns were left out for their number: each input's place among the `width` that the model takes."""
    width: int = 0
    absent_is_missing: bool = False
    """Whether an entry left out of sparse data is missing rather than zero."""
    single_precision: bool = True
    """Whether the library rounds features to float32."""
    sum_epsilon: float = DOUBLE_EPSILON
    """The relative rounding of each addition in the library's own sum."""
    leaf_epsilon: float = DOUBLE_EPSILON
    """The relative rounding of the leaf values as they were read."""
    predicts_target: bool = True
    """False where predictions are scores on a scale of their own, as in ranking."""
    importances: tuple[float, ...] = field(default=(), compare=False)
    """The library's own figure for each feature."""

    @property
    def outputs(self) -> int:
        return len(self.base)

    @property
    def leaf_width(self) -> int:
        return len(self.trees[0].leaves[0].values)

    @cached_property
    def node_count(self) -> int:
        return sum(len(tree.nodes) for tree in self.trees)

    @cached_property
    def has_cover(self) -> bool:
        return not any(math.isnan(node.cover) for tree in self.trees for node in tree.nodes)

    @cached_property
    def has_gain(self) -> bool:
        return not any(math.isnan(split.gain) for tree in self.trees for split in tree.splits)

    @property
    def output_names(self) -> list[str]:
        if self.classes and self.outputs > 1:
            return [f"class {plain(label)}" for label in self.classes.labels]
        return [f"output {output}" for output in range(self.outputs)]

    @property
    def prediction_scale(self) -> str:
        if self.lacking:
            return "leaf sum"
        if not (self.classes and self.classes.has_probabilities):
            return "prediction"
        return f"probability of {plain(self.classes.labels[1])}" if self.outputs == 1 else "probability"

    @property
    def margin_scale(self) -> str:
        if not self.links:
            return self.prediction_scale
        first = self.links[0]
        if first == Link("sigmoid"):
            return self.prediction_scale.replace("probability", "log-odds", 1) if self.classes else "log-odds"
        return "log of the prediction" if self.links == (Link("exp"),) else "margin"


def sentence_case(text: str) -> str:
    """Unlike str.capitalize, this leaves the case of a user's label alone."""
    return text[:1].upper() + text[1:]


def plain(value: Label) -> str:
    """A label or number as people write it: 3, not 3.0."""
    if isinstance(value, str | bool):
        return str(value)
    return repr(float(value) + 0.0).removesuffix(".0")
