"""The models behind the workbooks in fixtures/format-*.

XGBoost's and LightGBM's are files beside the workbooks. scikit-learn has no lasting file format, so its models are
fitted again, on records that leave the fit no choices.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import xgboost as xgb
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

FIXTURES = Path(__file__).parents[1] / "fixtures"


def records(count=240):
    row = np.arange(count)
    X = pd.DataFrame(
        {
            "age": 18.0 + row * 7 % 53,
            "income": 900.0 + row * 37 % 101 * 45.5,
            "visits": (row * 5 % 11).astype(float),
            "city": np.array(["Leeds", "Oslo", "01", "w*"], dtype=object)[row * 3 % 13 % 4],
            "grade": np.array([10.0, 20, 50])[row % 7 % 3],
        }
    )
    y = X.age / 9 + np.sqrt(X.income) / 8 + np.sin(X.visits) * 2 + 3 * (X.city == "Oslo") + X.grade / 15
    return X.assign(age=X.age.mask(row % 9 == 4)), y + 4 * (row % 9 == 4)


def steps():
    return make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), ["age"]),
        (make_pipeline(FunctionTransformer(np.log), MinMaxScaler(clip=True)), ["income"]),
        (make_pipeline(SimpleImputer(missing_values=0, strategy="median"), FunctionTransformer(np.log1p)), ["visits"]),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["city"]),
        (OrdinalEncoder(), ["grade"]),
    )


def _pipeline():
    trees = xgb.XGBRegressor()
    trees.load_model(FIXTURES / "format-1" / "pipeline.trees.json")
    return make_pipeline(steps().fit(records()[0]), trees)


def _fitted(model, classes=None):
    X, y = records()
    return model.fit(X[["income", "visits"]], y if classes is None else pd.qcut(y, len(classes), labels=classes))


FITTED = {
    "pipeline": _pipeline,
    "sklearn-forest": lambda: _fitted(
        RandomForestClassifier(2, max_depth=2, bootstrap=False, max_features=None, random_state=0), ["a", "b", "c"]
    ),
    "sklearn-boosting": lambda: _fitted(
        GradientBoostingClassifier(loss="exponential", n_estimators=2, max_depth=2, random_state=0), [False, True]
    ),
    "sklearn-histogram": lambda: _fitted(HistGradientBoostingRegressor(max_iter=2, max_depth=2, loss="poisson")),
    "sklearn-log-target": lambda: _fitted(
        TransformedTargetRegressor(
            DecisionTreeRegressor(max_depth=2, random_state=0), func=np.log1p, inverse_func=np.expm1
        )
    ),
}


def model_of(book):
    if book.stem in FITTED:
        return FITTED[book.stem]()
    if book.stem.startswith("corpus-"):
        case, _, form = book.stem.removeprefix("corpus-").rpartition("-")
        return FIXTURES / "corpus" / case / {"model": "model.json", "dump": "dump.txt"}[form]
    (file,) = book.parent.glob(f"{book.stem}.model.*")
    return file
