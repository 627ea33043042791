"""What a library's folder gives to the registry in `sources`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tree2xl.errors import InputError
from tree2xl.options import ModelOptions
from tree2xl.readers.model import Model
from tree2xl.records.clues import Clues

Read = Callable[[ModelOptions, Clues], Model]
ReadObject = Callable[[Any, ModelOptions, Clues], Model]


class NeedsRawNames(InputError):
    """The model does not know its raw columns, so they must be named for it."""


def _not_its_own(*given: Any) -> None:
    return None


@dataclass(frozen=True)
class Library:
    """Each function gives None for what is not this library's, and refuses what is but cannot be used."""

    from_object: Callable[[Any], Read | None]
    from_bytes: Callable[[bytes, str], Read | None] = _not_its_own
    from_text: Callable[[str, str], Read | None] = _not_its_own
    from_json: Callable[[Any, str, str], Read | None] = _not_its_own


def package_of(model: Any) -> str:
    """A subclass may predict in its own way, so only a library's own classes count as that library's."""
    return type(model).__module__.partition(".")[0]
