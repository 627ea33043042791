"""Checks on the shape of trees, shared by the readers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tree2xl import limits
from tree2xl.errors import InputError


def preorder(children: Callable[[int], tuple[int, int] | None], tree: str, root: int = 0) -> dict[int, int]:
    """Each reachable node's place in pre-order. `children` gives a split's left and right, or None for a leaf."""
    places: dict[int, int] = {}
    pending = [(root, 0)]
    while pending:
        node, depth = pending.pop()
        if node in places:
            raise InputError(f"{tree}: node {node} is reached twice, so the nodes form a cycle or share a branch.")
        places[node] = len(places)
        if branches := children(node):
            if depth >= limits.DEPTH:
                raise InputError(f"{tree} is deeper than the limit of {limits.DEPTH}. Train with a smaller max_depth.")
            pending += ((branches[1], depth + 1), (branches[0], depth + 1))
    return places


def refuse_oversize(trees: int, nodes: int, outputs: int = 1) -> None:
    limits.at_most(trees, limits.TREES, "Trees", "Train fewer.")
    refuse_oversize_file(trees, nodes, outputs)


def refuse_oversize_file(trees: int, nodes: int, outputs: int = 1) -> None:
    """The limit on trees waits until the rounds are chosen."""
    if not trees:
        raise InputError("The model has no trees. Fit it for at least one round.")
    limits.at_most(nodes, limits.NODES, "Nodes", "Train fewer or shallower trees.")
    limits.at_most(outputs, limits.OUTPUTS, "Classes or outputs", "Train a model with fewer.")


def refuse_non_finite(values: Sequence[float] | np.ndarray, what: str) -> None:
    if not (np.abs(np.asarray(values, dtype=float)) < 1e100).all():
        raise InputError(f"{what} is infinite or not a number, which no cell can hold. Did the training diverge?")


def set_bits(words: Sequence[int] | np.ndarray) -> frozenset[int]:
    """The codes in a bit set of 32-bit words."""
    octets = np.asarray(words, dtype="<u4").view(np.uint8)
    return frozenset(np.flatnonzero(np.unpackbits(octets, bitorder="little")).tolist())


def trees_used(trees: int, rounds: int | None, trees_per_round: int) -> int:
    if rounds is not None and rounds * trees_per_round > trees:
        raise InputError(f"--rounds is {rounds}, but the model has only {trees // trees_per_round}. Leave it out.")
    used = trees if rounds is None else rounds * trees_per_round
    most = limits.TREES // trees_per_round
    limits.at_most(
        used,
        limits.TREES,
        "Trees",
        f"Train fewer. If training stopped early, give its best round with --rounds, up to {most:,}.",
    )
    return used


def require(condition: Any, what: str) -> None:
    """Use it under `refusing_damage`, which names the file."""
    if not condition:
        raise ValueError(what)


@contextmanager
def refusing_damage(source: str, library: str) -> Iterator[None]:
    """Whatever goes wrong in taking a model file apart means that it is damaged."""
    try:
        yield
    except InputError:
        raise
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{source} is not a sound {library} model: {cause}. Save it again with save_model()."
        ) from error
