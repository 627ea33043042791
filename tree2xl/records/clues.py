"""What the records can tell a reader about a model whose file leaves its labels in doubt."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from tree2xl.records.rows import Vocabulary
from tree2xl.records.table import Column, Table


@dataclass(frozen=True)
class Clue:
    """About one of the model's features."""

    categories: list[Any] | None = None
    """If X holds it as a pandas category: its labels, in the order of their codes."""
    cells: Column | None = None
    is_computed: bool = False
    """Whether a step makes it, so that it cannot be a category."""
    has_labels: bool = False
    """Whether it is known to hold labels, though not which."""


Clues = Callable[[Sequence[str], Collection[str] | None], list[Clue]]
"""From the features' names to a clue for each. A file is read only if labels to look for are given too."""


def no_clues(names: Sequence[str], labels: Collection[str] | None) -> list[Clue]:
    return [Clue()] * len(names)


def clues_of_labelled(labelled: Collection[str]) -> Clues:
    return lambda names, labels: [Clue(has_labels=name in labelled) for name in names]


def clues_in(table: Table, has_own_codes: bool = True) -> Clues:
    """`has_own_codes` is false where the order of categories is an accident of storage."""

    def clues(names: Sequence[str], labels: Collection[str] | None) -> list[Clue]:
        # An array of numbers holds codes, which say nothing of labels.
        holds_codes = not table.has_header and not table.is_file
        if table.is_sparse or (holds_codes and all(cells.dtype != object for cells in table.columns)):
            return no_clues(names, labels)
        columns: Sequence[int | None] = [table.find(name) for name in names] if table.has_header else [None]
        if set(columns) == {None}:
            is_in_order = len(table.names) - table.index_levels == len(names)
            columns = list(range(len(names))) if is_in_order else [None] * len(names)
        return [Clue() if column is None else clue_of(column) for column in columns]

    def clue_of(column: int) -> Clue:
        cells = table.columns[column]
        # A frame could have held its numbers as a category, so plain ones are no sign of labels.
        is_plain = not table.is_file and cells.dtype != object
        return Clue(table.categories.get(column) if has_own_codes else None, None if is_plain else cells)

    return clues


def clues_in_file(read: Callable[[Vocabulary], Table]) -> Clues:
    def clues(names: Sequence[str], labels: Collection[str] | None) -> list[Clue]:
        if labels is None:
            return no_clues(names, labels)
        return clues_in(read(Vocabulary(names, labels)), has_own_codes=False)(names, labels)

    return clues
