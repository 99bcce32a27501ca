import numpy as np
import sklearn
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import choicelab as cl

X, y = make_classification(300, 4, n_informative=3, n_redundant=0, n_classes=3, flip_y=0.1, random_state=0)
GROUPS = np.arange(300) // 5


def expected_failures(estimator):
    if isinstance(estimator, cl.LogitClassifier):
        reason = "the check's classes are separated, so the prior matters, and weights are scaled to a mean of one"
    else:
        reason = "repeating a row changes the batches and the rows that are held out for early stopping"
    return {"check_sample_weight_equivalence_on_dense_data": reason}


@parametrize_with_checks(
    [cl.LogitClassifier(), cl.NetworkClassifier((8,), members=1, decay=0.1, epochs=40, rate=0.02)],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_the_weighted_logit_agrees_with_scikit_learn():
    weights, labels = np.random.default_rng(0).integers(0, 4, 300), np.array(["c", "a", "b"])[y]
    ours = cl.LogitClassifier().fit(X, labels, sample_weight=weights)
    theirs = LogisticRegression(alpha=0, tol=1e-10).fit(X, labels, sample_weight=weights)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)


def test_a_weight_of_two_is_a_repeated_row_for_the_logit():
    weights = np.random.default_rng(0).integers(0, 3, 300)
    weighted = cl.LogitClassifier().fit(X, y, sample_weight=weights)
    repeated = cl.LogitClassifier().fit(X.repeat(weights, axis=0), y.repeat(weights))
    np.testing.assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-5)


def test_separated_classes_get_finite_probabilities():
    fitted = cl.LogitClassifier().fit(X, X[:, 0] > 0)
    assert np.isfinite(fitted.predict_log_proba(X)).all()
    assert fitted.score(X, X[:, 0] > 0) > 0.95


def test_weights_move_the_network():
    network = cl.NetworkClassifier(8, members=1, decay=0.1)
    shares = [network.fit(X, y, sample_weight=own).predict_proba(X)[:, 0].mean() for own in (None, 1 + 9 * (y == 0))]
    assert shares[1] > shares[0] + 0.1


def test_a_search_over_a_pipeline_routes_groups_to_the_network():
    with sklearn.config_context(enable_metadata_routing=True):
        network = cl.NetworkClassifier(members=1, decay=0.1).set_fit_request(groups=True)
        grid = {"networkclassifier__hidden": [(1,), (16,)]}
        search = GridSearchCV(make_pipeline(StandardScaler(), network), grid, cv=GroupKFold(2), scoring="neg_log_loss")
        search.fit(X, y, groups=GROUPS)
    assert search.best_score_ > -np.log(3)
    assert search.best_estimator_[-1].model_.schema.group == ("group",)
