"""What a careful user would write in place of each command. Each runs as `python -m benchmarks.scripts NAME ...`.

The table is a long CSV file with `id`, `alt`, `chosen` and variables x0, x1, ..., or a plain one with `choice`.
"""

import sys

MODES = ("TRAIN", "SM", "CAR")


def init(path):
    import pandas as pd

    frame = pd.read_csv(path)
    print(frame.dtypes, frame.nunique(), frame.isna().sum(), frame.describe())


def fit(path):
    import polars as pl
    from xlogit import MultinomialLogit

    frame, model = pl.read_csv(path), MultinomialLogit()
    names = [name for name in frame.columns if name.startswith("x")]
    chosen, alternatives, ids = (frame[name].to_numpy() for name in ("chosen", "alt", "id"))
    model.fit(frame[names].to_numpy(), chosen, names, alternatives, ids, skip_std_errs=True, verbose=0)
    model.summary()


def _models():
    from sklearn.linear_model import LogisticRegression
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    network = MLPClassifier((64, 32), max_iter=20, random_state=0)
    return [make_pipeline(StandardScaler(), model) for model in (LogisticRegression(max_iter=1000), network)]


def _plain(path):
    import polars as pl

    frame = pl.read_csv(path)
    return frame.drop("choice").to_numpy(), frame["choice"].to_numpy()


def compare(path):
    from sklearn.metrics import log_loss
    from sklearn.model_selection import cross_val_predict

    matrix, labels = _plain(path)
    for model in _models():
        print(log_loss(labels, cross_val_predict(model, matrix, labels, cv=5, n_jobs=-1, method="predict_proba")))


def stress(path):
    import numpy as np
    from joblib import Parallel, delayed
    from sklearn.metrics import log_loss
    from sklearn.model_selection import StratifiedKFold

    def score(model, columns, training, test):
        model.fit(matrix[np.ix_(training, columns)], labels[training])
        return log_loss(labels[test], model.predict_proba(matrix[np.ix_(test, columns)]))

    (matrix, labels), generator = _plain(path), np.random.default_rng(0)
    cells = [
        (generator.choice(matrix.shape[1], count, replace=False), *fold)
        for count in (5, 10, 20)
        for fold in StratifiedKFold(4).split(matrix, labels)
    ]
    print(Parallel(-1)(delayed(score)(model, *cell) for cell in cells for model in _models()))


def odds(path):
    """Of the Swissmetro logit, from only the needed columns."""
    import polars as pl

    def of(mode, constant, pays, offered):
        utility = constant - 0.0127786 * pl.col(f"{mode}_TT") - 0.0108379 * pl.col(f"{mode}_CO") * pays
        return pl.when(offered).then(utility.exp()).otherwise(0.0).alias(mode)

    paying, asked = pl.col("GA") == 0, pl.col("SP") != 0
    return (pl.scan_csv if str(path).endswith(".csv") else pl.scan_parquet)(path).select(
        "agent",
        of("TRAIN", -0.701187, paying, (pl.col("TRAIN_AV") != 0) & asked),
        of("SM", 0.0, paying, pl.col("SM_AV") != 0),
        of("CAR", -0.154632, 1, (pl.col("CAR_AV") != 0) & asked),
    )


def _write(frame, out):
    (frame.write_csv if str(out).endswith(".csv") else frame.write_parquet)(out)


def predict(path, out):
    import polars as pl

    frame = odds(path).select(pl.col(MODES) / pl.sum_horizontal(MODES)).collect()
    _write(frame, out)
    return frame.mean()[0, "CAR"]


def simulate(path, out):
    """One unkeyed uniform draw for each agent."""
    import numpy as np
    import polars as pl

    frame = odds(path).collect()
    train, sm, car = (frame[mode].to_numpy() for mode in MODES)
    both = train + sm
    point = np.random.default_rng(0).random(len(frame)) * (both + car)
    chosen = (point > train).astype(np.uint8) + (point > both)
    _write(frame.select("agent", pl.Series("choice", MODES, pl.Enum(MODES)).gather(chosen)), out)
    return (chosen == 2).mean()


def calibrate(path):
    import numpy as np

    each, targets, factors = odds(path).select(MODES).collect().to_numpy(), np.array([0.2, 0.5, 0.3]), np.ones(3)
    while np.abs((shares := factors * (1 / (each @ factors) @ each) / len(each)) - targets).max() > 1e-9:
        factors *= targets / shares
    print(np.log(factors / factors[0]))


if __name__ == "__main__":
    print(globals()[sys.argv[1]](*sys.argv[2:]))
