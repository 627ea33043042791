"""What scikit-learn and LightGBM put after their trees: calibration, a threshold, votes and means."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tree2xl.arrays import Ints
from tree2xl.errors import InputError, counted
from tree2xl.expression.arithmetic import Applied, Arithmetic, weighted_sum
from tree2xl.expression.combining import Line, Vote, normalised
from tree2xl.expression.links import Above, Complement, Decision, Largest, Row, Sigmoid, softmax
from tree2xl.expression.nodes import Expr
from tree2xl.expression.steps import Clip, Stretch
from tree2xl.ir import Classes, Loss
from tree2xl.options import ModelOptions
from tree2xl.readers.composing.before import RawNames
from tree2xl.readers.composing.finishing import names_of, read_member, with_outputs
from tree2xl.readers.composing.members import Member, Predict, Results, as_one_margin, together
from tree2xl.readers.inputs import names_in_order
from tree2xl.readers.library import ReadObject, package_of
from tree2xl.readers.model import Model, class_labels
from tree2xl.readers.native import as_matrix, places_among
from tree2xl.readers.sklearn.estimators import plain_trees_of, refuse_unfitted
from tree2xl.records.clues import Clues, no_clues
from tree2xl.records.expected import Answers

_BEFORE_A_LOG = 1e-12
"""What scikit-learn adds to a probability, to take its logarithm."""


@dataclass(frozen=True)
class Reading:
    wrapper: Any
    read: ReadObject
    options: ModelOptions
    clues: Clues

    @property
    def kind(self) -> str:
        return type(self.wrapper).__name__

    def members(self, fitted: Iterable[tuple[str, Any]], columns: Sequence[Any] | None = None) -> list[Member]:
        """`columns` has, for each member, those of the raw columns that it was fitted on."""
        if columns is None:
            return [Member(name, self._member(each, self.options, self.clues)) for name, each in fitted]
        unnamed = replace(self.options, feature_names=None)
        return [
            Member(name, self._member(each, unnamed, no_clues), own.tolist())
            for (name, each), own in zip(fitted, columns)
        ]

    def _member(self, fitted: Any, options: ModelOptions, clues: Clues) -> Model:
        return read_member(partial(self.read, fitted), options, clues)

    def joined(self, members: list[Member], predict: Predict | None = None) -> tuple[Model, list[Results]]:
        """Unless there is `predict`, the wrapper's own is the oracle."""
        names = names_of(members[0].model)
        # A CVBooster has every attribute.
        own = getattr(self.wrapper, "feature_names_in_", None) if package_of(self.wrapper) != "lightgbm" else None
        if members[0].columns is not None:
            names = RawNames(*names_in_order(own, self.wrapper.n_features_in_, self.options, "x"), own)
        elif own is not None and len(own) == len(names.shown):
            # LightGBM stores a name with underscores for its spaces, so a member that kept them is preferred.
            every = (names_of(member.model) for member in members)
            with_spaces = (each for each in every if each.own and any(" " in name for name in each.own))
            names = next(with_spaces, replace(names, own=own))
        model, results = together(members, names, self.clues, predict or self.own_answers, takes_frames=True)
        options = replace(model.options, feature_names=names.shown if self.options.feature_names else None)
        return replace(model, kind=f"{self.kind} of {model.kind}", options=options), results

    def own_answers(self, X: Any, parts: list[Answers]) -> Answers:
        if not hasattr(self.wrapper, "predict_proba"):
            return Answers(as_matrix(self.wrapper.predict(X.copy())))
        chances = as_matrix(self.wrapper.predict_proba(X.copy()))
        return Answers(chances[:, 1:] if chances.shape[1] == 2 else chances, classes=self.classes_for(X))

    def classes_for(self, X: Any) -> Ints | None:
        return places_among(np.asarray(self.wrapper.predict(X.copy())), self.wrapper.classes_)

    def classifier(self, model: Model, members: list[Member], results: list[Results], outputs: Sequence[Expr]) -> Model:
        """Of two classes, `outputs` has only the second's."""
        ensemble = with_outputs(
            model.ensemble,
            tuple(outputs),
            [each.model.ensemble for each in members],
            [each.outputs for each in results],
        )
        classes = Classes(class_labels(self.wrapper.classes_), _likeliest(outputs))
        return replace(model, ensemble=replace(ensemble, classes=classes))

    def chances_of(self, member: Member, results: Results) -> tuple[Expr, ...]:
        """A member's probabilities. Of two classes, only the second's."""
        classes, count = member.model.ensemble.classes, len(self.wrapper.classes_)
        if not classes or not classes.has_probabilities or len(classes.labels) != count:
            raise InputError(
                f"A member of this {self.kind} does not give a probability for every class. Fit it with "
                "members that see all of the classes."
            )
        return results.outputs[-1:] if count == 2 else results.outputs


def _likeliest(chances: Sequence[Expr]) -> Decision:
    return Above(chances[0], 0.5) if len(chances) == 1 else Largest(Row(tuple(chances)))


def _mean(values: Sequence[Expr], weights: Sequence[float]) -> Expr:
    return values[0] if len(values) == 1 else weighted_sum(values, weights, divisor=float(sum(weights)))


def _means(by_member: Sequence[Sequence[Expr]], weights: Sequence[float] | None = None) -> tuple[Expr, ...]:
    return tuple(_mean(values, weights or [1.0] * len(values)) for values in zip(*by_member))


def _numbered(title: str, fitted: Iterable[Any]) -> list[tuple[str, Any]]:
    return [(f"{title} {number}", each) for number, each in enumerate(fitted, 1)]


def _calibrated(reading: Reading) -> Model:
    folds = reading.wrapper.calibrated_classifiers_
    members = reading.members(_numbered("fold", (fold.estimator for fold in folds)))
    model, results = reading.joined(members)
    by_fold = []
    for fold, member, own in zip(folds, members, results):
        chances, has_margins = reading.chances_of(member, own), hasattr(fold.estimator, "decision_function")
        values = own.decision_values if has_margins else chances
        if fold.method == "temperature":
            by_fold.append(_tempered(values, float(fold.calibrators[0].beta_), has_margins))
        else:
            each = tuple(map(_calibration, fold.calibrators, values))
            by_fold.append(each if len(each) == 1 else normalised(each))
    words = model.ensemble.margin_words if len(folds) > 1 else f"{model.ensemble.margin_scale}, before calibration"
    model = reading.classifier(model, members, results, _means(by_fold))
    return replace(model, ensemble=replace(model.ensemble, margin_words=words))


def _calibration(calibrator: Any, value: Expr) -> Expr:
    if hasattr(calibrator, "a_"):
        return Sigmoid(Stretch(value, -float(calibrator.a_), -float(calibrator.b_)))
    xs, ys = (each.astype(float).tolist() for each in (calibrator.X_thresholds_, calibrator.y_thresholds_))
    # A look-up needs two points.
    return Line(Clip(value, xs[0], xs[-1]), (*xs, xs[-1] + 1), (*ys, ys[-1]))


def _tempered(values: Sequence[Expr], beta: float, are_margins: bool) -> tuple[Expr, ...]:
    def log(chance: Expr) -> Expr:
        return Applied(Arithmetic(chance, "+", _BEFORE_A_LOG), "log")

    if len(values) > 1:
        return softmax(tuple(Arithmetic(each if are_margins else log(each), "*", beta) for each in values))
    if are_margins:
        return (Sigmoid(Arithmetic(values[0], "*", 2 * beta)),)
    log_odds = Arithmetic(log(values[0]), "-", log(Clip(Complement(values[0]), 0.0, 1.0)))
    return (Sigmoid(Arithmetic(log_odds, "*", beta)),)


def _thresholded(reading: Reading) -> Model:
    wrapper = reading.wrapper
    inner = wrapper.estimator_ if hasattr(wrapper, "estimator_") else wrapper.estimator
    (member,) = reading.members([("", inner)])

    def predict(X: Any, parts: list[Answers]) -> Answers:
        return replace(parts[0], classes=reading.classes_for(X))

    model, (own,) = reading.joined([member], predict)
    classes = model.ensemble.classes
    if not classes or len(classes.labels) != 2:
        raise InputError(f"This {reading.kind} needs a classifier of two classes.")
    on_chance = wrapper.response_method != "decision_function" and hasattr(inner, "predict_proba")
    is_tuned = hasattr(wrapper, "best_threshold_")
    cut = wrapper.best_threshold_ if is_tuned else wrapper.threshold
    if cut == "auto":
        cut = 0.5 if on_chance else 0.0
    cut = float(cut)
    positive = wrapper._curve_scorer._get_pos_label() if is_tuned else wrapper.pos_label
    score = reading.chances_of(member, own)[0] if on_chance else own.decision_values[0]
    decision = Above(score, cut, or_equal=True)
    if positive is not None and positive == wrapper.classes_[0]:
        decision = Above(score, float(f"{1 - cut:.15g}") if on_chance else -cut)
    ensemble = with_outputs(model.ensemble, model.ensemble.outputs)
    ensemble = replace(ensemble, classes=replace(classes, decision=decision))
    return replace(model, ensemble=ensemble, decision_values=own.decision_values)


def _averaged(
    reading: Reading, members: list[Member], weights: Sequence[float], predict: Predict | None = None
) -> Model:
    """For regressors."""
    is_sum = len(members) > 1 and all(
        not each.model.ensemble.has_link and each.model.ensemble.margin_count == 1 for each in members
    )

    def answers(X: Any, parts: list[Answers]) -> Answers:
        whole = (predict or reading.own_answers)(X, parts)
        return replace(whole, margins=whole.outputs) if is_sum else whole

    model, results = reading.joined(members, answers)
    if is_sum:
        return replace(model, ensemble=as_one_margin(model.ensemble, weights))
    of_members = [each.outputs for each in results]
    return replace(
        model,
        ensemble=with_outputs(
            model.ensemble, _means(of_members, weights), [each.model.ensemble for each in members], of_members
        ),
    )


def _voting(reading: Reading) -> Model:
    wrapper = reading.wrapper
    names = [name for name, each in wrapper.estimators if not isinstance(each, str)]
    members = reading.members(zip(names, wrapper.estimators_))
    weights = list(map(float, [1] * len(members) if wrapper.weights is None else wrapper._weights_not_none))
    if not hasattr(wrapper, "voting"):
        return _averaged(reading, members, weights)
    if wrapper.voting == "soft":
        model, results = reading.joined(members)
        return reading.classifier(
            model, members, results, _means(list(map(reading.chances_of, members, results)), weights)
        )

    places = [1] if len(wrapper.classes_) == 2 else range(len(wrapper.classes_))

    def predict(X: Any, parts: list[Answers]) -> Answers:
        votes = sum(weight * np.equal.outer(np.asarray(part.classes), places) for weight, part in zip(weights, parts))
        return Answers(as_matrix(votes) / sum(weights), classes=reading.classes_for(X))

    model, results = reading.joined(members, predict)
    votes = [[Vote(own.decision, place + 1) for place in places] for own in results if own.decision]
    model = reading.classifier(model, members, results, _means(votes, weights))
    assert model.ensemble.classes
    return replace(
        model, ensemble=replace(model.ensemble, classes=replace(model.ensemble.classes, has_probabilities=False))
    )


def _bagging(reading: Reading) -> Model:
    wrapper = reading.wrapper
    members = reading.members(_numbered("member", wrapper.estimators_), wrapper.estimators_features_)
    if not hasattr(wrapper, "classes_"):
        return _averaged(reading, members, [1.0] * len(members))
    model, results = reading.joined(members)
    model = reading.classifier(model, members, results, _means(list(map(reading.chances_of, members, results))))
    return replace(model, decision_values=_means([each.decision_values for each in results]))


def _one_for_each_target(reading: Reading) -> Model:
    members = reading.members((f"output {number}", each) for number, each in enumerate(reading.wrapper.estimators_))
    model, results = reading.joined(members)
    outputs = tuple(output for each in results for output in each.outputs)
    model = replace(model, ensemble=replace(model.ensemble, loss=Loss(model.ensemble.loss.power)))
    if len(outputs) == model.ensemble.margin_count:
        return replace(model, ensemble=replace(model.ensemble, outputs=outputs, members=(), margin_words=""))
    return replace(model, ensemble=replace(model.ensemble, outputs=outputs))


def _folds(reading: Reading) -> Model:
    boosters = reading.wrapper.boosters
    if not boosters:
        raise InputError("This CVBooster has no boosters. Give the one from lightgbm.cv(..., return_cvbooster=True).")
    members = reading.members(_numbered("fold", boosters))

    def predict(X: Any, parts: list[Answers]) -> Answers:
        return Answers(as_matrix(np.mean(reading.wrapper.predict(X, num_iteration=reading.options.rounds), axis=0)))

    model = _averaged(reading, members, [1.0] * len(members), predict)
    ensemble, own = model.ensemble, members[0].model.ensemble.classes
    if own:
        ensemble = replace(ensemble, classes=replace(own, decision=_likeliest(ensemble.outputs)))
    assumed = f"The prediction is the mean of those of the {counted(len(boosters), 'fold')}."
    return replace(model, ensemble=ensemble, assumptions=(assumed, *model.assumptions))


_COMBINERS: dict[tuple[str, str], Callable[[Reading], Model]] = {
    ("sklearn", "CalibratedClassifierCV"): _calibrated,
    ("sklearn", "FixedThresholdClassifier"): _thresholded,
    ("sklearn", "TunedThresholdClassifierCV"): _thresholded,
    ("sklearn", "VotingClassifier"): _voting,
    ("sklearn", "VotingRegressor"): _voting,
    ("sklearn", "BaggingClassifier"): _bagging,
    ("sklearn", "BaggingRegressor"): _bagging,
    ("imblearn", "BalancedBaggingClassifier"): _bagging,
    ("imblearn", "EasyEnsembleClassifier"): _bagging,
    ("sklearn", "MultiOutputRegressor"): _one_for_each_target,
    ("lightgbm", "CVBooster"): _folds,
}


def combiner_for(wrapper: Any) -> Callable[[Reading], Model] | None:
    combine = _COMBINERS.get((package_of(wrapper), type(wrapper).__name__))
    if combine is None:
        return None
    # A CVBooster is no estimator, and a fixed threshold needs no fit of its own.
    if type(wrapper).__name__ not in ("CVBooster", "FixedThresholdClassifier"):
        refuse_unfitted(wrapper)
    if combine is _bagging and plain_trees_of(wrapper):
        return None  # It is read as a forest.
    return combine
