"""CatBoost, against its own predictions."""

import catboost
import numpy as np
import pytest
from building import LABELS, NUMBERS, holds, loans, outcome
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from support import Live, cell_under, edit, run

import tree2xl
from tree2xl import limits
from tree2xl.options import ModelOptions
from tree2xl.readers.sources import open_model

QUIET = {"iterations": 12, "depth": 4, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
COMBINED = {"cat_features": LABELS, "max_ctr_complexity": 4, "one_hot_max_size": 1}
X, SIGNAL = loans(500)
X[NUMBERS] = loans(500, blanks=True)[0][NUMBERS]


@pytest.mark.parametrize("policy", ["SymmetricTree", "Depthwise", "Lossguide"])
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_each_policy_and_task(classes, policy, book):
    settings = QUIET | COMBINED | {"grow_policy": policy, "one_hot_max_size": 3 * (classes == 2)}
    if not classes:
        holds(catboost.CatBoostRegressor(**settings).fit(X, SIGNAL), book, X, y=SIGNAL, explain=True)
        return
    model = catboost.CatBoostClassifier(**settings).fit(X, outcome(SIGNAL, classes).map(dict(enumerate("abc"))))
    holds(model, book, X, lambda rows: model.predict_proba(rows)[:, 1], "Probability of b", layout="compact")


@pytest.mark.parametrize(
    "settings",
    [
        {"loss_function": "Poisson", "learning_rate": 0.1, "iterations": 30},
        {
            "simple_ctr": ["Counter", "Buckets:TargetBorderCount=2"],
            "combinations_ctr": ["Counter", "BinarizedTargetMeanValue"],
        },
    ],
)
def test_other_settings(settings, engine, book):
    model = catboost.CatBoostRegressor(**QUIET | COMBINED | settings).fit(X, SIGNAL + 3)
    holds(model, book, X, engine=engine)


@pytest.mark.parametrize("nan_mode", ["Min", "Max"])
def test_combinations_with_thresholds_and_single_labels(nan_mode, book):
    target = SIGNAL + 4 * (X.age > 50) * (X.city == "Rome") * (1 + (X.job == "vet"))
    settings = {"iterations": 40, "depth": 5, "one_hot_max_size": 3, "nan_mode": nan_mode, "model_size_reg": 0}
    model = catboost.CatBoostRegressor(**QUIET | COMBINED | settings).fit(X, target)
    assert "age × city (target band)" in tree2xl.explainer(model, X).ensemble.mixtures
    holds(model, book, X)


def test_a_symmetric_tree_takes_one_test_for_each_level(book):
    model = catboost.CatBoostRegressor(**QUIET).fit(X[NUMBERS], SIGNAL)
    report = tree2xl.convert(model, book, X=X, layout="sheets")
    assert report.verified and report.proved.thresholds == np.log2(model.get_tree_leaf_counts()).sum() > 40
    native = model.get_feature_importance(catboost.Pool(X[NUMBERS]), type="ShapValues")
    np.testing.assert_allclose(tree2xl.explainer(model, X).shap(), native, atol=1e-9)
    edit(book, lambda opened: setattr(cell_under(opened["Tree 3"], "Compared with", 4), "value", 0.125))
    assert tree2xl.verify(book, model).problems[0].sheet == "Tree 3"


@pytest.mark.parametrize("form", ["cbm", "json"])
def test_files(form, book, tmp_path, capsys):
    rows = X.assign(job=X.job.map({"clerk": 1, "cook": 20, "vet": 3}))
    model = catboost.CatBoostClassifier(**QUIET | COMBINED).fit(rows, outcome(SIGNAL))
    model.save_model(str(tmp_path / "model"), format=form)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    status, _, errors = run(capsys, "convert", tmp_path / "model", "-o", book)
    assert status == 2 and "only hashes of the labels of 'city'" in errors
    assert (
        run(capsys, "convert", tmp_path / "model", "--data", tmp_path / "rows.csv", "-o", book, "--no-explain")[0] == 0
    )
    assert Live(book).column("Score", "Probability of 1", 500) == pytest.approx(model.predict_proba(rows)[:, 1])
    assert run(capsys, "verify", book, tmp_path / "model")[0] == 0


def test_a_label_that_the_model_may_know_is_never_scored_as_unseen(book):
    model = catboost.CatBoostRegressor(**QUIET | COMBINED).fit(X, SIGNAL)
    report = tree2xl.convert(model, book, X=X[X.city != "Oslo"], explain=False)
    assert report.verified and "knows labels of 'city'" in report.notes[-1]
    live = Live(book)
    live.paste(X[:1].assign(city="Oslo"))
    live.allow_new_labels()
    assert str(live.column("Score", "Prediction", 1)[0]) == "#N/A"


def test_within_a_pipeline_and_a_calibration(book):
    rows = loans(500, blanks=True)[0]
    steps = make_column_transformer(
        (SimpleImputer(strategy="constant", fill_value="none"), LABELS), remainder="passthrough"
    )
    inner = make_pipeline(steps, catboost.CatBoostClassifier(**QUIET, cat_features=[0, 1])).fit(rows, outcome(SIGNAL))
    model = CalibratedClassifierCV(FrozenEstimator(inner)).fit(rows, outcome(SIGNAL))
    holds(model, book, rows, lambda typed: model.predict_proba(typed)[:, 1], "Probability of 1")


def test_text_features_and_huge_tables_are_refused(monkeypatch, book):
    wordy = X[["age"]].assign(note=X.city + " " + X.job)
    with pytest.raises(tree2xl.InputError, match="text or embedding"):
        tree2xl.convert(catboost.CatBoostClassifier(**QUIET, text_features=["note"]).fit(wordy, outcome(SIGNAL)), book)
    monkeypatch.setattr(limits, "CATEGORY_TABLE_ROWS", 5)
    with pytest.raises(tree2xl.InputError, match="Rows in CatBoost's tables.*max_ctr_complexity=1"):
        tree2xl.convert(catboost.CatBoostRegressor(**QUIET | COMBINED).fit(X, SIGNAL), book, X=X)


def test_a_quantile_written_with_an_exponent():
    model = catboost.CatBoostRegressor(**QUIET, loss_function="Quantile:alpha=1e-2").fit(X[NUMBERS], SIGNAL)
    assert open_model(model).read(ModelOptions()).ensemble.loss.quantiles == (0.01,)
