"""LightGBM itself, as the oracle."""

import re
from typing import Any

import numpy as np

from tree2xl.arrays import Floats
from tree2xl.ir import Ensemble
from tree2xl.readers.inputs import as_codes
from tree2xl.readers.model import Native, as_matrix, linked, places_among
from tree2xl.records.expected import Answers


def load_booster(text: str) -> tuple[Any, str]:
    """The installed LightGBM's reading of a model file, or else why there is none."""
    try:
        import lightgbm
    except (ImportError, OSError):
        return None, "LightGBM is not installed; pip install lightgbm, or give its predictions with --expected"
    # With tree_sizes, LightGBM parses in parallel, and any complaint ends the process. The rest is not needed.
    trees = re.sub(r"(?m)^tree_sizes=.*\n", "", text).partition("\nend of trees")[0]
    try:
        return lightgbm.Booster(model_str=trees + "\nend of trees\n"), ""
    except (lightgbm.basic.LightGBMError, ValueError):
        return None, f"LightGBM {lightgbm.__version__} cannot load this file; give its predictions with --expected"


class LightGBMNative(Native):
    takes_codes = True

    def __init__(self, booster: Any, wrapper: Any, ensemble: Ensemble) -> None:
        import lightgbm

        self.name, self.width = f"LightGBM {lightgbm.__version__}", len(ensemble.inputs)
        self._booster, self._wrapper, self._ensemble = booster, wrapper, ensemble
        self._how = {"num_iteration": len(ensemble.trees) // ensemble.outputs}

    def frame(self, raw: Floats) -> Any:
        return as_codes(raw, self._ensemble.inputs)

    def answer(self, X: Any, offsets: Floats | None) -> Answers:
        booster, ensemble = self._booster, self._ensemble
        # A random forest's raw score is a sum, though its prediction is a mean.
        margins = as_matrix(booster.predict(X, raw_score=True, **self._how)) / ensemble.divisor
        leaves = as_matrix(booster.predict(X, pred_leaf=True, **self._how)).astype(np.int64)
        if offsets is not None:
            return linked(ensemble, Answers(margins=margins, leaves=leaves), offsets)
        classes = None
        if ensemble.classes and hasattr(self._wrapper, "predict_proba"):
            classes = places_among(self._wrapper.predict(X, **self._how), self._wrapper.classes_)
        return Answers(as_matrix(booster.predict(X, **self._how)), margins, leaves, classes)

    def contributions(self, X: Any) -> Floats | None:
        if hasattr(X, "toarray"):
            X = X.toarray()
        values = self._booster.predict(X, pred_contrib=True, **self._how).reshape(len(X), self._ensemble.outputs, -1)
        return values[:, :, :-1].transpose(0, 2, 1) / self._ensemble.divisor
