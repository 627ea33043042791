"""Trees as flat nodes with exact bounds."""

import math
from dataclasses import dataclass
from functools import cached_property

BEYOND_ANY_INPUT = 1e299
"""Stands for an infinite threshold, which a cell cannot hold."""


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
