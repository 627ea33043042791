"""Trees as flat nodes with exact bounds."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property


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
    margin: int = 0
    """The margin that a leaf's first value feeds. Further values feed the following ones."""
    weight: float = 1.0
    is_symmetric: bool = False
    """Whether all the splits of a level are alike, and the leaves are numbered from left to right."""

    @cached_property
    def splits(self) -> list[Split]:
        return [node for node in self.nodes if isinstance(node, Split)]

    @cached_property
    def listed_splits(self) -> list[Split]:
        """Those that have a threshold of their own: in a symmetric tree, one for each level."""
        return self.splits[: self.depth] if self.is_symmetric else self.splits

    def added_to_id(self, level: int) -> int:
        """In a symmetric tree, by going right at this level."""
        return 2 ** (self.depth - 1 - level)

    def listed_place(self, place: int) -> int:
        """Where among `listed_splits` the split at this place stands."""
        return self.depths[place] if self.is_symmetric else place - self.leaves_before[place]

    def with_splits(self, change: Callable[[Split], Split]) -> "Tree":
        return replace(self, nodes=tuple(change(node) if isinstance(node, Split) else node for node in self.nodes))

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
            if isinstance(node, Leaf):
                seen += 1
        return counts
