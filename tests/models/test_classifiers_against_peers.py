import lightgbm
import numpy as np
import pytest
from scipy.special import softmax
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import choicelab as cl
from choicelab.estimation.trees import Trees
from choicelab.models.external import External


def problem(classes=3, rows=1500, features=8):
    options = {"n_informative": features - 2, "n_redundant": 1, "n_classes": classes, "random_state": 2}
    matrix, labels = make_classification(2 * rows, features, **options)
    matrix = StandardScaler().fit(matrix[:rows]).transform(matrix)
    return matrix[:rows], labels[:rows], matrix[rows:], labels[rows:]


def table(matrix):
    return {f"x{k}": column for k, column in enumerate(matrix.T)}


def ours(model, matrix, labels, new, **settings):
    choices = cl.Choices(table(matrix) | {"y": labels}, choice="y", features=list(table(matrix)), **settings)
    return model.fit(choices).probabilities(table(new)).to_numpy()


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(("kind", "ratio"), [(cl.Ridge, 0), (cl.Lasso, 1)])
def test_penalised_regression_matches_scikit_learn(kind, ratio, classes):
    matrix, labels, new, _ = problem(classes, rows=400)
    peer = LogisticRegression(alpha=8, l1_ratio=ratio, solver="saga", tol=1e-8, max_iter=5000).fit(matrix, labels)
    np.testing.assert_allclose(ours(kind(penalty=8), matrix, labels, new), peer.predict_proba(new), atol=3e-3)


def test_coefficients_are_in_the_units_of_the_data_and_lasso_drops_the_useless():
    generator = np.random.default_rng(0)
    columns = {"metres": generator.normal(5000, 1000, 4000), "noise": generator.normal(size=4000)}
    choices = cl.Choices(
        columns | {"y": (columns["metres"] - 5000) / 1000 + generator.logistic(size=4000) > 0}, choice="y"
    )
    estimates = cl.Lasso(penalty=60).fit(choices).parameters["estimate"]
    assert estimates[2] == 0
    np.testing.assert_allclose(estimates[:2], [-5, 0.001], rtol=0.15)


@pytest.mark.parametrize("k", [1, 7, 300])
def test_knn_matches_scikit_learn(k):
    matrix, labels, new, _ = problem()
    expected = KNeighborsClassifier(k).fit(matrix, labels).predict_proba(new)
    differing = np.abs(ours(cl.KNN(k=k, smoothing=1e-9), matrix, labels, new) - expected).max(axis=1) > 1e-6
    assert differing.mean() < 0.002  # float32 may swap two rows at all but the same distance


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_tree_matches_scikit_learn(criterion):
    matrix, labels, new, _ = problem()
    expected = DecisionTreeClassifier(criterion=criterion, max_depth=3, min_samples_leaf=20).fit(matrix, labels)
    found = ours(cl.Tree(criterion=criterion, depth=3, leaf=20, smoothing=1e-9), matrix, labels, new)
    np.testing.assert_allclose(found, expected.predict_proba(new), atol=1e-6)


@pytest.mark.parametrize("fewest", [5, 10_000])  # the second gives trees of a single leaf
def test_plain_arrays_predict_as_lightgbm_does(fewest):
    matrix, labels, new, _ = problem()
    options = {"objective": "multiclass", "num_class": 3, "min_data_in_leaf": fewest, "num_threads": 1, "verbosity": -1}
    booster, new = lightgbm.train(options, lightgbm.Dataset(matrix, labels), 12), new.astype(np.float32)
    sums = Trees.from_lightgbm(booster.model_to_string(), range(3)).sums(new, 3)
    np.testing.assert_allclose(softmax(sums, axis=1), booster.predict(new), atol=1e-6)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("model", "peer"),
    [
        (
            cl.Network(hidden=(15, 5), epochs=100, members=1, early_stopping=False),
            MLPClassifier((15, 5), max_iter=100, random_state=0),
        ),
        (cl.SVM(), SVC()),
        (cl.Forest(), RandomForestClassifier(random_state=0)),
    ],
    ids=["network", "svm", "forest"],
)
def test_is_about_as_accurate_as_scikit_learn(model, peer):
    matrix, labels, new, truth = problem()
    assert (ours(model, matrix, labels, new).argmax(axis=1) == truth).mean() > peer.fit(matrix, labels).score(
        new, truth
    ) - 0.03


def test_a_larger_budget_is_no_worse():
    matrix, labels, new, truth = problem(rows=400)
    for kind in (cl.Ridge, cl.KNN, cl.Tree, cl.SVM, cl.Boosting, cl.Network):
        usual, deep = (log_loss(truth, ours(kind(budget=budget), matrix, labels, new)) for budget in (1, 2))
        assert deep < 1.1 * usual, kind


def test_any_scikit_learn_classifier_can_be_a_model():
    matrix, labels, new, _ = problem()
    peer = make_pipeline(StandardScaler(), LogisticRegression())
    found = ours(External(estimator=peer), matrix, labels, new)
    np.testing.assert_allclose(found, peer.fit(matrix, labels).predict_proba(new), atol=1e-3)


def test_a_search_keeps_groups_whole_and_weights_are_never_ignored():
    matrix, labels, _, _ = problem(rows=300)
    columns = table(matrix) | {"y": labels, "id": np.arange(300) // 5, "w": np.arange(300) % 3 + 1}
    choices = cl.Choices(columns, choice="y", group="id", weight="w")
    search = External(estimator=GridSearchCV(LogisticRegression(), {"alpha": [1, 10]})).fit(choices).estimator
    groups = choices.groups[choices.order()]
    assert len(search.cv) == 5
    assert all(not set(groups[training]) & set(groups[held]) for training, held in search.cv)
    with pytest.raises(cl.InputError, match="cannot use the weights"):
        cl.compare(choices, {"neighbours": KNeighborsClassifier()})
    with pytest.raises(cl.InputError, match="gives no probabilities"):
        cl.compare(choices, {"machine": SVC()})
