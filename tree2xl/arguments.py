"""Checks on the types of arguments, so that a slip gets a message that names the argument."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from os import PathLike
from typing import Any, NoReturn

import numpy as np

from tree2xl.errors import InputError


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def refuse(name: str, wanted: str, value: Any) -> NoReturn:
    is_short = isinstance(value, str | Real | None) and len(repr(value)) < 60
    raise InputError(f"{flag(name)} takes {wanted}, not {repr(value) if is_short else 'a ' + type(value).__name__}.")


def whole_number(name: str, value: Any, least: int, default: Any = None) -> Any:
    if value is None:
        return default
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        refuse(name, f"a whole number of at least {least}", value)
    return int(value)


def switch(name: str, value: Any, default: bool) -> bool:
    """Text such as "no" would count as true, which for trust_pickle would run code."""
    if value is None:
        return default
    if not isinstance(value, Integral | np.bool_) or value not in (0, 1):
        refuse(name, "True or False", value)
    return bool(value)


def one_of(name: str, value: Any, choices: Sequence[str], default: Any = None) -> Any:
    if value is None:
        return default
    if not isinstance(value, str) or value not in choices:
        refuse(name, " or ".join(map(repr, choices)), value)
    return value


def is_path(value: Any) -> bool:
    return isinstance(value, str | PathLike)


def is_list(value: Any) -> bool:
    """Ordered and flat. A set has no order, and iterating over a table gives its headers."""
    if hasattr(value, "ndim"):
        return value.ndim == 1
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping | set | frozenset)


def items(name: str, value: Any) -> Any:
    """Text as it is, since only its reader knows whether a comma parts it; or else a list of single values."""
    if value is None or isinstance(value, str):
        return value
    found = as_list(value) if is_list(value) else [value]
    if not all(isinstance(item, str | Real | np.bool_) for item in found):
        refuse(name, "a list of names or numbers", value)
    return found


def as_list(value: Any) -> list[Any]:
    """An option's items, from a sequence or from the command line's "a,b,c"."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    if value is None:
        return []
    return value.tolist() if hasattr(value, "tolist") else list(value)


def as_names(value: Any, known: Sequence[str]) -> list[Any]:
    """As `as_list`, but a known name that holds a comma is one name."""
    return [value] if isinstance(value, str) and value in known else as_list(value)
