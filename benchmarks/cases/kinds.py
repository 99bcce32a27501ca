"""Each kind at fixed settings, on tables of several shapes. The result is the accuracy on new rows.

A fit starts from the arrays or the frame that the peer gets, and includes predicting for up to 5,000 new rows.
"""

from functools import partial

import numpy as np

from benchmarks import tables
from benchmarks.harness import add

# Rows, features, classes, and the levels of each feature if they are categories.
SHAPES = {
    "small": (500, 10, 3, 0),
    "usual": (30_000, 40, 6, 0),
    "tenfold": (300_000, 40, 6, 0),
    "classes": (20_000, 20, 40, 0),
    "wide": (4_000, 600, 3, 0),
    "categories": (30_000, 8, 4, 50),
}
PREDICTED = 300_000
# The peer would take minutes on the first two. The wide table's classes are separated, so a logit has no estimate.
LEFT_OUT = {("Forest", "tenfold"), ("SVM", "tenfold"), ("Logit", "wide")}


def data(shape, new):
    """Training rows, their labels, new rows, and theirs. The rows are a pandas frame."""
    import pandas as pd

    rows, features, classes, levels = shape
    matrix, labels = tables.classification(rows + new, features, classes, total=features + 10)
    frame = pd.DataFrame(matrix, columns=[f"x{k}" for k in range(features)])
    if levels:
        frame = frame.apply(lambda column: "level " + (column.rank(pct=True) * (levels - 1e-9)).astype(int).astype(str))
    return frame[:rows].copy(), labels[:rows], frame[rows:].copy(), labels[rows:]


def ours(kind, options, frame, labels):
    import choicelab as cl

    choices = cl.Choices(frame.assign(choice=labels), choice="choice", group=False, features=list(frame))
    fit = getattr(cl, kind)(**options).fit(choices)
    return lambda new: fit.probabilities(new).to_numpy()


def peer(make, frame, labels):
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    if frame["x0"].dtype == np.float64:
        model = make().fit(frame.to_numpy(), labels)
        return lambda new: model.predict_proba(new.to_numpy())
    return make_pipeline(OneHotEncoder(dtype=np.float32), make()).fit(frame, labels).predict_proba


def fitting(side, shape):
    frame, labels, new, truth = data(shape, min(shape[0], 5000))
    return lambda: (side(frame, labels)(new).argmax(axis=1) == truth).mean()


def predicting(side, count):
    frame, labels, new, truth = data(SHAPES["usual"], count)
    predict = side(frame, labels)
    return lambda: (predict(new).argmax(axis=1) == truth).mean()


def logit():
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-8)


def ridge():
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(max_iter=1000)


def lasso():
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(alpha=5, l1_ratio=1, solver="saga", max_iter=1000)


def knn():
    from sklearn.neighbors import KNeighborsClassifier

    return KNeighborsClassifier(25, n_jobs=-1)


def tree():
    from sklearn.tree import DecisionTreeClassifier

    return DecisionTreeClassifier(max_depth=8, min_samples_leaf=5)


def forest():
    from sklearn.ensemble import RandomForestClassifier

    return RandomForestClassifier(50, criterion="entropy", min_samples_leaf=3, max_features=0.2, n_jobs=-1)


def boosting():
    from lightgbm import LGBMClassifier

    return LGBMClassifier(num_leaves=15, n_estimators=50, reg_lambda=5, feature_fraction_bynode=0.5, verbosity=-1)


def svm():
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.kernel_approximation import Nystroem
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    machine = CalibratedClassifierCV(LinearSVC(C=0.5), cv=2, ensemble=False, n_jobs=-1)
    return make_pipeline(Nystroem(n_components=300, random_state=0), machine)


def network():
    from sklearn.neural_network import MLPClassifier

    return MLPClassifier((64, 32), max_iter=20, random_state=0)


def settings(kind, features):
    return {
        "Logit": {},
        "Ridge": {"penalty": 1},
        "Lasso": {"penalty": 5},
        "KNN": {"k": 25, "smoothing": 1},
        "Tree": {"depth": 8, "leaf": 5, "smoothing": 1},
        "Forest": {"trees": 50, "leaf": 3, "feature_share": 0.2, "smoothing": 1},
        "Boosting": {"rounds": 50, "leaves": 15, "leaf": 20, "rate": 0.1},
        "SVM": {"gamma": 1 / features, "penalty": 1},
        "Network": {"epochs": 20, "members": 1, "early_stopping": False},
    }[kind]


PEERS = {"Logit": logit, "Ridge": ridge, "Lasso": lasso, "KNN": knn, "Tree": tree, "Forest": forest}
PEERS |= {"Boosting": boosting, "SVM": svm, "Network": network}
for kind, make in PEERS.items():
    package = "lightgbm" if kind == "Boosting" else "scikit-learn"
    for size, shape in SHAPES.items():
        if (kind, size) in LEFT_OUT:
            continue
        rows, features, classes, levels = shape
        sides = partial(ours, kind, settings(kind, features * (levels or 1))), partial(peer, make)
        columns = f"{features} categories of {levels} levels" if levels else f"{features} features"
        job = f"{kind}, {rows:,} rows x {columns}, {classes} classes"
        add(f"fit-{kind.lower()}-{size}", job, *(partial(fitting, side, shape) for side in sides), package)
    sides = partial(ours, kind, settings(kind, 40)), partial(peer, make)
    count = PREDICTED // (10 if kind == "KNN" else 1)
    job = f"{kind}'s probabilities for {count:,} rows, from the usual fit"
    add(f"predict-{kind.lower()}", job, *(partial(predicting, side, count) for side in sides), package)
