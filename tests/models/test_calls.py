"""What Python callers may pass, and what they are told when it is the wrong thing."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import MODES, QUICK, SETTINGS, as_choices, trips
from sklearn.ensemble import BaggingClassifier, HistGradientBoostingClassifier, RandomForestClassifier, VotingClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB

import choicelab as cl
from choicelab.models.external import External

TABLE = trips(60)
CHOICES = as_choices(TABLE)


@pytest.mark.parametrize("name", ["logit", "ridge"])
def test_an_empty_table_has_no_probabilities(name):
    fit = QUICK[name].fit(CHOICES)
    for table in (TABLE[:0], pd.DataFrame(TABLE.to_dict(as_series=False))[:0]):
        assert fit.probabilities(table).shape == (0, 3)


def test_choices_with_other_variables_are_read_by_the_fits_rules():
    fit = QUICK["logit"].fit(CHOICES)
    in_minutes = as_choices(TABLE, variables=SETTINGS["variables"] | {"time": "time_{alt} * 60"})
    for choices in (in_minutes, cl.Choices(TABLE, choice="mode")):
        assert fit.probabilities(choices).equals(fit.probabilities(TABLE))


def test_a_subclass_of_a_pandas_frame_keeps_its_index():
    class Trips(pd.DataFrame):
        pass

    frame = Trips(TABLE.to_dict(as_series=False), index=np.arange(len(TABLE))[::-1] // 2)
    found = QUICK["logit"].fit(CHOICES).probabilities(frame)
    assert found.index.equals(frame.index)
    assert tuple(found.columns) == MODES


@pytest.mark.parametrize("name", ["tree", "svm"])
@pytest.mark.parametrize("seed", [-1, 2**40])
def test_any_whole_number_is_a_seed(name, seed):
    assert np.isfinite(QUICK[name].fit(CHOICES, seed=seed).log_likelihood)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cl.Tree().fit(TABLE), "expected Choices"),
        (lambda: cl.Tree().fit(CHOICES, seed=0.5), "whole number"),
        (lambda: cl.Tree().fit(CHOICES, jobs="2"), "jobs is '2'"),
        (lambda: cl.compare(CHOICES, cl.Logit), r"Logit\(\)"),
        (lambda: cl.compare(CHOICES, cl.Shares().fit(CHOICES)), "is not a model"),
        (lambda: cl.compare(CHOICES, validation={"folds": 3}), "folds=3"),
        (lambda: cl.audit(cl.Logit(), TABLE), "expected a fit"),
        (lambda: cl.audit(cl.Shares().fit(CHOICES), TABLE[:0]), "no rows"),
        (lambda: cl.Simulator(cl.Logit()), "expected a fit"),
    ],
)
def test_the_wrong_thing_is_named(call, message):
    with pytest.raises(cl.InputError, match=message):
        call()


@pytest.mark.parametrize("classifier", [GaussianNB(), RandomForestClassifier(3)])
def test_a_lone_classifier_is_a_line_up(classifier):
    assert cl.compare(CHOICES, classifier, folds=2).verdict.best == type(classifier).__name__


def search():
    return GridSearchCV(GaussianNB(), {"var_smoothing": [1e-9, 1e-2]})


def test_searches_side_by_side_all_keep_groups_whole():
    voting = VotingClassifier([("a", search()), ("b", search())], voting="soft")
    groups = CHOICES.groups[CHOICES.order()]
    for member in External(estimator=voting).train(CHOICES, 0).estimator.estimators_:
        assert not any(set(groups[training]) & set(groups[test]) for training, test in member.cv)


@pytest.mark.parametrize(
    ("classifier", "divides"),
    [
        (HistGradientBoostingClassifier(early_stopping=True, max_iter=3), True),
        (HistGradientBoostingClassifier(max_iter=3), False),
        (BaggingClassifier(search(), 2, max_samples=0.8), True),
        (search(), False),
    ],
)
def test_a_classifier_that_divides_groups_by_itself_is_noted(classifier, divides):
    result = cl.compare(CHOICES, {"own": classifier}, folds=2)
    assert any("divides groups" in note for note in result.notes) == divides


def test_a_classifier_with_its_own_refit_may_take_weights():
    from sklearn.linear_model import LogisticRegressionCV

    External(estimator=LogisticRegressionCV()).check(as_choices(TABLE.with_columns(w=pl.col("id") + 1), weight="w"))


@pytest.mark.parametrize("model", [cl.Ridge(penalty=0.1), cl.Lasso(penalty=0.1)], ids=lambda model: model.kind)
def test_an_unscaled_feature_may_lie_far_from_zero(model):
    generator = np.random.default_rng(0)
    x = generator.normal(size=300)
    chosen = (x + generator.logistic(size=300) > 0) * 1
    near, far = (model.fit(cl.Choices({"x": each, "y": chosen}, choice="y", scaling="none")) for each in (x, x + 2020))
    assert far.log_likelihood == pytest.approx(near.log_likelihood, abs=0.05)


def test_weights_reach_the_classifier_inside_any_wrapper():
    from sklearn import config_context
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.ensemble import StackingClassifier
    from sklearn.pipeline import make_pipeline

    weighted = as_choices(TABLE.with_columns(w=1 + 9 * (pl.col("mode") == "walk")), weight="w")
    nested = make_pipeline(make_pipeline(GaussianNB()))

    def walking(estimator, choices=weighted):
        with config_context(enable_metadata_routing=True):
            return External(estimator=estimator).fit(choices).probabilities(TABLE)["walk"].mean()

    assert (expected := walking(GaussianNB())) > walking(GaussianNB(), CHOICES) + 0.03
    assert walking(GridSearchCV(nested, {"verbose": [False]})) == pytest.approx(expected)
    assert walking(VotingClassifier([("a", GaussianNB())], voting="soft")) == pytest.approx(expected)
    stack = StackingClassifier([("a", GaussianNB())])
    assert walking(stack) > walking(stack, CHOICES) + 0.15
    with pytest.raises(cl.InputError, match="cannot use the weights"):  # they would reach the calibration alone
        External(estimator=CalibratedClassifierCV(nested)).fit(weighted)


def test_boosting_goes_on_after_a_round_that_drew_only_useless_features():
    row = np.arange(2000)
    chosen, balanced = row // 8 % 2, {f"d{bit}": (row >> bit) % 2 for bit in range(3)}
    table = balanced | {"y": chosen, "x": 2 * chosen + np.random.default_rng(0).normal(size=2000)}
    choices = cl.Choices(table, choice="y", features=["x", *balanced])
    assert all(cl.Boosting(rounds=30).fit(choices, seed).statistics["rho_squared"] > 0.3 for seed in range(12))


def test_a_large_table_is_predicted_and_counted_as_its_parts_are(caplog):
    fit, small = QUICK["ridge"].fit(CHOICES), TABLE.with_columns(income=pl.when(pl.col("id") != 7).then("income"))
    small = small.with_columns(pl.col("income").fill_null(1000))
    expected, large = fit.probabilities(small).to_numpy(), pl.concat([small] * 250)
    np.testing.assert_allclose(fit.probabilities(large), np.tile(expected, (250, 1)), atol=1e-12)
    assert "In 1,250 rows the data lie far outside" in caplog.text


def test_the_training_likelihood_of_a_large_knn_is_estimated_and_says_so():
    choices = as_choices(trips(2200))
    fit = cl.KNN(k=50, smoothing=1).fit(choices)
    exact = fit.log_probabilities(choices)[np.arange(len(choices)), choices.chosen].sum()
    assert fit.log_likelihood == pytest.approx(exact, rel=0.05)
    assert "estimated from 2,000 of the choices" in fit.notes[-1]
    assert not cl.KNN(k=50, smoothing=1).fit(CHOICES).notes


@pytest.mark.parametrize(("classes", "penalty"), [(2, 5), (5, 0.5), (6, 10)])
def test_the_lasso_meets_the_conditions_for_an_optimum_on_correlated_features(classes, penalty):
    generator = np.random.default_rng(classes)
    data = generator.normal(size=(4000, 12)) * 0.15 + generator.normal(size=(4000, 3)).repeat(4, axis=1)
    chosen = (data[:, :8] @ generator.normal(size=(8, classes)) + generator.gumbel(size=(4000, classes))).argmax(axis=1)
    choices = cl.Choices({f"x{k}": data[:, k] for k in range(12)} | {"y": chosen}, choice="y")
    fit = cl.Lasso(penalty=penalty).fit(choices)
    errors = np.eye(classes)[chosen] - np.exp(fit.log_probabilities(choices))
    slopes, sizes = (errors.T @ fit.encoding.matrix(choices))[-len(fit.coefficients) :], fit.coefficients[:, :-1]
    assert 0 < np.count_nonzero(sizes) < sizes.size
    assert np.abs(slopes).max() < penalty + 0.3
    np.testing.assert_allclose(slopes[sizes != 0], penalty * np.sign(sizes[sizes != 0]), atol=0.3)
