"""A made-up book of loans and models of it, in every form that tree2xl reads. Only features.py uses these."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

LABELLED = ["region", "purpose", "employer"]
OTHERS = ["bad", "loss", "amount lent", "part", "id"]
SIZES = {"small": (20, 4, 300, 300), "large": (300, 6, 50_000, 200_000)}
"""As `Book` takes them."""


def loans(count: int, seed: int = 1) -> pd.DataFrame:
    """Skewed amounts, counts, shares and labels, with blanks."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {f"amount {n}": random.lognormal(8, 1, count).round(2) for n in range(9)}
        | {f"count {n}": random.poisson(2 + n, count) for n in range(8)}
        | {f"share {n}": random.beta(2, 5, count).round(4) for n in range(8)}
    )
    risk = np.tanh((frame - frame.mean()) / frame.std()) @ np.linspace(-0.6, 0.6, frame.shape[1])
    frame = frame.mask(random.random(frame.shape) < 0.03)
    for name, labels in zip(LABELLED, (4, 12, 60)):
        codes = random.integers(labels, size=count)
        frame[name], risk = pd.Categorical([f"{name} {code}" for code in codes]), risk + np.sin(codes) / 2
    risk += random.logistic(size=count)
    others = (risk > 1).astype(int), np.exp(risk / 4).round(3), random.integers(1, 9, count)
    marks = random.choice(["train", "test"], count), [f"L{number:07}" for number in range(count)]
    return frame.assign(**dict(zip(OTHERS, (*others, *marks))))


@dataclass
class Book:
    """Each model is trained once, and then read from `folder`."""

    folder: Path
    trees: int
    depth: int
    records: int
    records_in_files: int

    @cached_property
    def frame(self) -> pd.DataFrame:
        return loans(self.records)

    @property
    def X(self) -> pd.DataFrame:
        return self.frame.drop(columns=OTHERS)

    @property
    def numbers(self) -> pd.DataFrame:
        return self.X.drop(columns=LABELLED)

    def saved(self, name: str, write: Callable[[str], Any]) -> str:
        path = self.folder / name
        if not path.exists():
            write(str(path))
        return str(path)

    @property
    def csv(self) -> str:
        return self.saved("loans.csv", lambda path: self.frame.to_csv(path, index=False))

    def pickled(self, kind: str) -> str:
        return self.saved(f"{kind}.pkl", lambda path: Path(path).write_bytes(pickle.dumps(self._train(kind))))

    def model(self, kind: str = "xgboost") -> Any:
        return pickle.loads(Path(self.pickled(kind)).read_bytes())

    @property
    def json(self) -> str:
        return self.saved("model.json", self.model().save_model)

    def _train(self, kind: str) -> Any:
        from catboost import CatBoostClassifier
        from lightgbm import LGBMClassifier
        from sklearn import compose, ensemble, impute, pipeline, preprocessing
        from xgboost import XGBClassifier, XGBRegressor

        every = loans(10_000, seed=2)
        X, y, size = every.drop(columns=OTHERS), every.bad, {"n_estimators": self.trees, "max_depth": self.depth}
        numbers = X.drop(columns=LABELLED)
        scaled = pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
        encoded = preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        steps = compose.make_column_transformer((encoded, LABELLED), remainder=scaled)
        boosted = {"learning_rate": 0.1, "enable_categorical": True, **size}
        quiet = {"verbose": 0, "allow_writing_files": False}
        model, X, y = {
            "xgboost": (XGBClassifier(**boosted), X, y),
            "regressor": (XGBRegressor(objective="reg:gamma", **boosted), X, every.loss),
            "on numbers": (XGBClassifier(**boosted), numbers, y),
            "lightgbm": (LGBMClassifier(verbose=-1, **size), X, y),
            "catboost": (CatBoostClassifier(cat_features=LABELLED, **quiet, **size), X, y),
            "forest": (ensemble.RandomForestClassifier(random_state=0, **size), numbers, y),
            "histograms": (ensemble.HistGradientBoostingClassifier(max_iter=self.trees, max_depth=self.depth), X, y),
            "pipeline": (pipeline.make_pipeline(steps, XGBClassifier(**boosted)), X, y),
        }[kind]
        return model.fit(X, y)
