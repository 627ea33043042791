"""A small model on data that comes with scikit-learn, to show the workbook without any files."""

from pathlib import Path

import numpy as np

from tree2xl.api import Report, convert
from tree2xl.errors import InputError

DEFAULT_PATH = Path("demo.xlsx")


def write_demo(path: str | None) -> Report:
    if path is None and DEFAULT_PATH.exists():
        raise InputError(f"{DEFAULT_PATH} exists. Name it with -o to overwrite it, or choose another name.")
    from sklearn.datasets import load_breast_cancer

    try:
        from xgboost import XGBClassifier
    except (ImportError, OSError, ValueError) as error:
        raise InputError(f"The demo trains with XGBoost, which does not load here: {error}") from error

    tumours = load_breast_cancer(as_frame=True)
    X = tumours.data.filter(like="mean ").rename(columns=lambda name: name.removeprefix("mean ").capitalize())
    is_malignant = 1 - tumours.target
    is_training = np.random.default_rng(0).random(len(X)) < 0.75
    model = XGBClassifier(n_estimators=20, max_depth=3).fit(X[is_training], is_malignant[is_training])
    return convert(
        model,
        path or DEFAULT_PATH,
        X=X,
        y=is_malignant.map({0: "benign", 1: "malignant"}).rename("Diagnosis"),
        classes=["benign", "malignant"],
        split=np.where(is_training, "train", "test"),
    )
