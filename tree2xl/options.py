"""What a user can say about a model, and about records, that their files do not hold."""

import codecs
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from os import PathLike
from typing import Any

from tree2xl.errors import InputError, did_you_mean


@dataclass(frozen=True)
class ModelOptions:
    """Each is a keyword in Python and, with hyphens, a command-line option. docs/models.md describes them."""

    objective: str | None = None
    base_score: str | float | Sequence[float] | None = None
    num_class: int | None = None
    num_parallel_tree: int | None = None
    tree_weights: str | Sequence[float] | None = None
    rounds: int | None = None
    missing: float | None = None
    indicators: str | None = None
    xgboost_version: str | None = None
    integer_features: str | Sequence[str] | None = None
    categories: str | PathLike[str] | Mapping[str, Sequence[Any]] | None = None
    feature_names: str | PathLike[str] | Sequence[str] | None = None
    classes: str | Sequence[Any] | None = None
    offset: str | None = None
    exposure: str | None = None

    def __post_init__(self) -> None:
        for name in ("num_class", "num_parallel_tree", "rounds"):
            count = getattr(self, name)
            # XGBoost itself reports num_class=0 for a model with one output.
            if count is not None and not (hasattr(count, "__index__") and count >= (name != "num_class")):
                raise InputError(f"{flag(name)} must be a whole number of at least 1, not {count!r}.")
        if self.indicators not in (None, "dense", "sparse"):
            raise InputError(f"--indicators is dense or sparse, not {self.indicators!r}.")
        for name in ("objective", "offset", "exposure"):
            if not isinstance(getattr(self, name), str | None):
                raise InputError(f"{name} takes a name. Values for an offset go in a column of X, which it then names.")
        if self.offset and self.exposure:
            raise InputError("Give --offset or --exposure, not both: an exposure is an offset before its logarithm.")

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass(frozen=True)
class RecordOptions:
    target: str | Sequence[str] | None = None
    keep: str | Sequence[str] | None = None
    split: Any = None
    """A column that marks records as train or test, or in Python the marks themselves."""
    encoding: str | None = None
    decimal: str | None = None
    empty_rows: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal is . or , and not {self.decimal!r}.")
        if self.empty_rows not in (None, "keep", "skip"):
            raise InputError(f"--empty-rows is keep or skip, not {self.empty_rows!r}.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError as error:
            raise InputError(f"There is no encoding {self.encoding!r}. Try utf-8, utf-16 or cp1252.") from error


def split_options(keywords: Mapping[str, Any]) -> tuple[ModelOptions, RecordOptions]:
    for_model, for_records = ([option.name for option in fields(kind)] for kind in (ModelOptions, RecordOptions))
    for name in keywords:
        if name not in for_model + for_records:
            raise InputError(f"There is no option {name!r}.{did_you_mean(name, for_model + for_records)}")
    return (
        ModelOptions(**{name: keywords[name] for name in for_model if name in keywords}),
        RecordOptions(**{name: keywords[name] for name in for_records if name in keywords}),
    )


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def as_list(value: Any) -> list[Any]:
    """An option's items, from a sequence or from the command line's "a,b,c"."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value.tolist() if hasattr(value, "tolist") else list(value or ())


def as_names(value: Any, known: Sequence[str]) -> list[Any]:
    """As `as_list`, but a known name that holds a comma is one name."""
    return [value] if isinstance(value, str) and value in known else as_list(value)
