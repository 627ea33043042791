"""Small synthetic records, and what it means for a conversion to be right."""

import json

import numpy as np
import pandas as pd
import pytest
from python_calamine import CalamineWorkbook
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import tree2xl

SMALL = {"n_estimators": 5, "max_depth": 3, "random_state": 0}
LIGHT = {**SMALL, "verbose": -1, "min_child_samples": 5, "min_data_per_group": 5}
NUMBERS = ["age", "income", "rate"]


def people(count=300, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": random.integers(18, 80, count).astype(float),
            "income": random.integers(1000, 9000, count).astype(float),
            "rate": random.integers(1, 40, count) / 100,
            "city": random.choice(["Leeds", "Oslo", "Paris", "Rome"], count),
        }
    )
    return X, X.age / 2 + X.income / 200 + X.rate * 50 + X.city.map({"Leeds": 0, "Oslo": 30, "Paris": -20, "Rome": 10})


def encoded(X, y, model=None):
    encode = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["city"]), remainder="passthrough")
    return make_pipeline(encode, RandomForestRegressor(3, max_depth=5, random_state=0) if model is None else model).fit(
        X, y
    )


def csv(frame, name="rows.csv", index=False, **options):
    frame.to_csv(name, index=index, **options)
    return name


def dump_options(booster):
    base = json.loads(booster.save_config())["learner"]["learner_model_param"]["base_score"]
    return {"objective": "reg:squarederror", "base_score": base}


def sheet(name, book="book.xlsx"):
    return CalamineWorkbook.from_path(book).get_sheet_by_name(name, load_merged_cells=False).to_python()


def predictions(column="Prediction"):
    header, *rows = sheet("Score")
    return [row[header.index(column)] for row in rows if row[header.index(column)] != ""]


def refused(naming, model, X, **options):
    with pytest.raises(tree2xl.InputError, match=naming):
        tree2xl.convert(model, "book.xlsx", X=X, explain=False, **options)


def right(model, X, wanted, **options):
    report = tree2xl.convert(model, "book.xlsx", X=X, **{"explain": False, "spare_rows": 1, **options})
    np.testing.assert_allclose(predictions(), wanted, rtol=1e-5, atol=1e-5)
    return report
