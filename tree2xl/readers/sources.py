"""Recognise a model, in a file by its content or in memory by its class, and hand it to its reader."""

import hashlib
import io
import json
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from tree2xl import limits
from tree2xl.arguments import switch
from tree2xl.errors import InputError, first_line
from tree2xl.files import decode, read_bytes
from tree2xl.options import ModelOptions
from tree2xl.readers import lightgbm, pipeline, sklearn, ubjson, xgboost_model
from tree2xl.readers.dump_syntax import parse_dump, parse_dump_list, refuse_linear
from tree2xl.readers.model import Model, with_shared_options
from tree2xl.readers.narrowing import narrowed
from tree2xl.readers.xgboost_dump import Dump
from tree2xl.records.clues import Clues, no_clues

Read = Callable[[ModelOptions, Clues], Model]

_PICKLE_OR_COMPRESSED = (b"\x80", b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda", b"\x1f\x8b", b"BZh", b"\xfd7zXZ")
_OLD_PICKLE = re.compile(rb"c(copy_?reg|sklearn|xgboost|lightgbm)[\w.]*\n")
_DUMP_START = re.compile(r"""\s*(booster\[\d+\]:?[ \t]*(\r|\n|$)|\d+:(\[|leaf)|\[1\] +"|\[\s*u?["'])""")
_OLD_BINARY_OBJECTIVE = re.compile(
    rb"\0{7}(reg|binary|multi|count|rank|survival):\w+.\0{7}(gbtree|dart|gblinear)", re.DOTALL
)
_TAKES = (
    "tree2xl takes an XGBoost dump or JSON or UBJ model, a LightGBM model file, or a pickle of a fitted model. "
    "For XGBoost, write one with booster.save_model('model.json')."
)


@dataclass(frozen=True)
class Source:
    reader: Read | Dump
    file_name: str = ""
    sha256: str = ""

    @property
    def dump(self) -> Dump | None:
        return self.reader if isinstance(self.reader, Dump) else None

    def read(
        self, options: ModelOptions, clues: Clues = no_clues, widest: int = limits.UNUSED_FEATURES_KEPT_UP_TO
    ) -> Model:
        """A model with more than `widest` inputs keeps only those that it uses."""
        read = self.reader.read if isinstance(self.reader, Dump) else self.reader
        model = read(options, clues)
        if len(model.ensemble.inputs) > widest:
            model = narrowed(model)
        limits.at_most(len(model.ensemble.inputs), limits.FEATURES, "Features in use", "Train on fewer features.")
        return with_shared_options(model)


def open_model(model: Any, trust_pickle: bool = False) -> Source:
    trust_pickle = switch("trust_pickle", trust_pickle, default=False)
    if isinstance(model, str) and "leaf" in model and "\n" in model:
        return Source(_text_reader(model, "the model text"))
    if isinstance(model, list | tuple) and model and all(isinstance(item, str | dict) for item in model):
        return Source(Dump(parse_dump_list(list(model), "the dump"), "the dump"))
    if not isinstance(model, str | PathLike):
        return Source(partial(pipeline.read_wrapped, model, read=_read_estimator))
    path = Path(model)
    content = read_bytes(path)
    return Source(_file_reader(content, path.name, trust_pickle), path.name, hashlib.sha256(content).hexdigest())


def _file_reader(content: bytes, name: str, trust_pickle: bool) -> Read | Dump:
    if content.startswith((b"binf", b"bs64", b"CONFIG-offset:")) or _OLD_BINARY_OBJECTIVE.search(content[:300]):
        raise InputError(
            f"{name} is not a dump: it is XGBoost's old binary model format, which XGBoost no longer reads. With "
            f"XGBoost 3.0 or older, run xgboost.Booster(model_file={name!r}).save_model('model.json'), "
            f"and convert that."
        )
    if content.startswith(_PICKLE_OR_COMPRESSED) or _OLD_PICKLE.match(content):
        return partial(pipeline.read_wrapped, _unpickle(content, name, trust_pickle), read=_read_estimator)
    if re.match(rb"\{[LlIiU]", content):
        try:
            document = ubjson.loads(content)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{name} is a damaged UBJ file: {error}. Save the model again.") from error
        return _document_reader(document, content, name)
    if content.startswith(b"PK\x03\x04"):
        raise InputError(f"{name} is a workbook or zip file, not a model. {_TAKES}")
    try:
        text = decode(content, name)
    except InputError:
        raise InputError(f"{name} is not a model or a dump: it is not text in UTF-8 or UTF-16. {_TAKES}") from None
    return _text_reader(text, name)


def _text_reader(text: str, name: str) -> Read | Dump:
    if re.match(r"tree\r?\nversion=", text):
        return partial(lightgbm.read_text, text, name)
    refuse_linear(text)
    if _DUMP_START.match(text):
        return Dump(parse_dump(text, name), name)
    if not re.match(r"\s*(\{|\[\s*\{)", text):
        first = text.lstrip().partition("\n")[0].strip()[:60]
        raise InputError(
            f"{name} is not an XGBoost dump or a model that tree2xl knows: at line 1, column 1, expected 'booster[0]:' "
            f"or a node such as '0:[age<2.5] yes=1,no=2,missing=1', but found {first!r}. {_TAKES}"
        )
    try:
        # XGBoost prints an infinite threshold bare in a JSON dump.
        document = json.loads(re.sub(r'(?<="split_condition": )(-?)inf\b', r"\1Infinity", text))
    except RecursionError:
        raise InputError(
            f"{name} is nested deeper than the limit of {limits.DEPTH}. Use a smaller max_depth."
        ) from None
    except ValueError as error:
        raise InputError(f"{name} is damaged or cut-short JSON: {error}. Save the model again.") from error
    return _document_reader(document, text.strip().encode(errors="replace"), name)


def _document_reader(document: Any, content: bytes, name: str) -> Read | Dump:
    if isinstance(document, list) or "nodeid" in document:
        return Dump(parse_dump_list(document if isinstance(document, list) else [document], name), name)
    if "tree_info" in document:
        raise InputError(f"{name} is LightGBM's JSON dump. Save the model as text: booster.save_model('model.txt').")
    if "learner" not in document:
        raise InputError(f"{name} is JSON, but not an XGBoost model. {_TAKES}")
    return partial(xgboost_model.read_model_file, xgboost_model.read_stored(document, name), content)


def _unpickle(content: bytes, name: str, trust_pickle: bool) -> Any:
    if not trust_pickle:
        raise InputError(
            f"{name} looks like a pickle or joblib file, and loading one runs whatever code it holds. "
            "If you trust where it came from, give --trust-pickle."
        )
    import joblib

    try:
        with warnings.catch_warnings(action="default"):
            return joblib.load(io.BytesIO(content))
    except Exception as error:  # unpickling can raise anything
        raise InputError(
            f"{name} does not load ({type(error).__name__}: {first_line(error)}). "
            "Use the library versions that saved it."
        ) from error


def _read_estimator(model: Any, options: ModelOptions, clues: Clues) -> Model:
    # A subclass may predict in its own way, so only the libraries' own classes are taken.
    library, kind = type(model).__module__.partition(".")[0], type(model).__name__
    if library == "xgboost":
        return xgboost_model.read_fitted(model, options, clues)
    if library == "lightgbm":
        return lightgbm.read_fitted(model, options, clues)
    if library == "sklearn" and kind in sklearn.ESTIMATORS:
        return sklearn.read_fitted(model, options)
    message = (
        f"{kind} is not a model that tree2xl can reproduce. It takes XGBoost, LightGBM, and scikit-learn's decision "
        "trees, forests and gradient boosting, alone or as the last step of a Pipeline."
    )
    if hasattr(model, "predict"):
        message += " A model inside this one is no stand-in for it, as it would give other predictions."
    raise InputError(message)
