"""The network at equal shape, batch and epochs, on one core. The result is the accuracy on held-out rows."""

from functools import partial

from benchmarks import tables
from benchmarks.harness import add


def side(rows, features, total, classes, hidden, epochs, peer):
    matrix, labels = tables.classification(rows + 1250, features, classes, total)
    if peer:
        from sklearn.neural_network import MLPClassifier

        model = MLPClassifier(hidden, max_iter=epochs, batch_size=200, n_iter_no_change=epochs, random_state=0)
        return lambda: model.fit(matrix[:rows], labels[:rows]).score(matrix[rows:], labels[rows:])
    import choicelab as cl

    training, test = tables.as_choices(matrix[:rows], labels[:rows]), tables.as_choices(matrix[rows:], labels[rows:])
    model = cl.Network(hidden=hidden, epochs=epochs, batch=200, members=1, early_stopping=False)
    return lambda: (model.fit(training, jobs=1).log_probabilities(test).argmax(axis=1) == labels[rows:]).mean()


for name, shape in {
    "paper-10": (3750, 10, 100, 2, (15, 5), 200),
    "paper-50": (3750, 50, 100, 2, (15, 5), 200),
    "paper-100": (3750, 100, 100, 2, (15, 5), 200),
    "one-layer": (3750, 20, 30, 4, (32,), 100),
    "classes": (3750, 30, 30, 12, (24, 12), 100),
    "deep": (3750, 15, 20, 3, (20, 20, 20), 100),
    "medium": (20_000, 40, 60, 5, (64, 32), 20),
    "wide": (20_000, 40, 60, 5, (256, 256), 5),
}.items():
    rows, features, _, classes, hidden, epochs = shape
    job = f"Network {[features, *hidden, classes]}, {rows:,} rows, {epochs} epochs, one core"
    add(
        f"network-{name}", job, partial(side, *shape, False), partial(side, *shape, True), "scikit-learn", one_core=True
    )
