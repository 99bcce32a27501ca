import numpy as np
import pytest
from scipy.special import log_softmax
from sklearn import metrics

from choicelab.validation.scores import Predictions


@pytest.mark.parametrize(("first", "log_likelihood", "likelihood"), [(0.84, -1.638, 0.1943), (0.02, -5.376, 0.0046)])
def test_the_worked_example_of_hillels_lecture(first, log_likelihood, likelihood):
    own = np.array([first, 0.82, 0.66, 0.57, 0.75])
    scores = Predictions(np.log(np.column_stack([own, 1 - own])), np.zeros(5, int), np.ones(5)).summary()
    assert scores["log_likelihood"] == pytest.approx(log_likelihood, abs=5e-4)
    assert np.exp(scores["log_likelihood"]) == pytest.approx(likelihood, abs=5e-5)
    assert scores["cross_entropy"] == pytest.approx(-log_likelihood / 5, abs=1e-4)
    assert scores["p_actual"] == pytest.approx(own.mean())


@pytest.mark.parametrize("count", [2, 4])
def test_weighted_scores_match_scikit_learn(count):
    generator = np.random.default_rng(count)
    utilities = generator.normal(size=(500, count)) + np.arange(count)
    chosen, weights = (utilities + generator.gumbel(size=utilities.shape)).argmax(axis=1), generator.uniform(1, 9, 500)
    predictions = Predictions(log_softmax(utilities, axis=1), chosen, weights)
    likeliest, probabilities, scores = utilities.argmax(axis=1), predictions.probabilities, predictions.summary()
    averaging = {"average": "binary", "pos_label": 0} if count == 2 else {"average": "macro"}
    expected = {
        "cross_entropy": metrics.log_loss(chosen, probabilities, sample_weight=weights),
        "accuracy": metrics.accuracy_score(chosen, likeliest, sample_weight=weights),
        "brier": count * metrics.mean_squared_error(np.eye(count)[chosen], probabilities, sample_weight=weights),
        "p_predicted": np.average(probabilities.max(axis=1), weights=weights),
    }
    triple = metrics.precision_recall_fscore_support(chosen, likeliest, sample_weight=weights, **averaging)
    expected |= dict(zip(("precision", "recall", "f1"), triple, strict=False))
    assert {key: scores[key] for key in expected} == pytest.approx(expected)
    confusion = metrics.confusion_matrix(chosen, likeliest, sample_weight=weights / weights.mean())
    np.testing.assert_allclose(predictions.confusion, confusion)


def test_shares_are_means_of_probabilities_and_nothing_is_clipped():
    predictions = Predictions(np.log([[0.6, 0.4], [0.6, 0.4], [1, 1e-200]]), np.array([0, 1, 1]), np.ones(3))
    np.testing.assert_allclose(predictions.by_alternative()["predicted_share"], [2.2 / 3, 0.8 / 3])
    assert predictions.losses[2] == pytest.approx(200 * np.log(10))


def test_calibration_shows_overconfidence():
    generator = np.random.default_rng(0)
    utilities = generator.normal(size=(40_000, 3))
    chosen = (utilities + generator.gumbel(size=utilities.shape)).argmax(axis=1)
    true, sure = (
        Predictions(log_softmax(k * utilities, axis=1), chosen, np.ones(40_000)).calibration() for k in (1, 3)
    )
    assert np.abs(true["predicted"] - true["observed"]).max() < 0.02
    assert sure["predicted"][-1] - sure["observed"][-1] > 0.2
