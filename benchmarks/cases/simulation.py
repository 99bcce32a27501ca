"""Drawn choices, Parquet to Parquet. The result is the share of the car."""

from functools import partial

import numpy as np

from benchmarks import scripts
from benchmarks.files import FOLDER, made
from benchmarks.harness import add


def population(agents):
    return made(f"agents-{agents}.parquet")


def fitted(name):
    import choicelab as cl

    study = cl.Study.read("example:swissmetro")
    choices = study.choices()
    return study.model(name, choices).fit(choices)


def ours(name, agents):
    import choicelab as cl

    fit, path = fitted(name), population(agents)
    return lambda: cl.simulate(fit, path, "agent", FOLDER / "drawn.parquet")["share"][2]


def by_hand(agents):
    return partial(scripts.simulate, population(agents), FOLDER / "by_hand.parquet")


def in_a_loop(name, agents):
    import polars as pl

    import choicelab as cl

    simulator = cl.Simulator(fitted(name))
    table = pl.read_parquet(population(1_000_000), n_rows=agents)
    values, arrays = table.row(0, named=True), {column.name: column.to_numpy() for column in table}

    def call():
        _ = simulator.choose(17, values, key=3) if agents == 1 else simulator.draw(arrays, "agent", key=3)

    return call


def one_by_hand():
    """With no checks, and unkeyed."""
    generator, trip = (
        np.random.default_rng(0),
        {f"{mode}_{what}": 1 for mode in scripts.MODES for what in ("TT", "CO", "AV")},
    )

    def call():
        time, cost, offered = ([trip[f"{mode}_{what}"] for mode in scripts.MODES] for what in ("TT", "CO", "AV"))
        utilities = np.array([-0.701, 0, -0.155]) - 0.0128 * np.array(time) - 0.0108 * np.array(cost)
        _ = scripts.MODES[np.where(offered, utilities + generator.gumbel(size=3), -np.inf).argmax()]

    return call


def one_network():
    from sklearn.neural_network import MLPClassifier

    generator = np.random.default_rng(0)
    matrix, labels = generator.normal(size=(300, 20)), generator.integers(3, size=300)
    members = [MLPClassifier((64, 32), max_iter=2).fit(matrix, labels) for _ in range(5)]

    def call():
        _ = generator.choice(3, p=np.mean([member.predict_proba(matrix[:1])[0] for member in members], axis=0))

    return call


JOB = "Draw for {} agents, Swissmetro {}"
add(
    "simulate-logit",
    JOB.format("10M", "logit"),
    partial(ours, "logit", 10**7),
    partial(by_hand, 10**7),
    "polars",
    "by hand",
)
add(
    "simulate-30m",
    JOB.format("30M", "logit"),
    partial(ours, "logit", 3 * 10**7),
    partial(by_hand, 3 * 10**7),
    "polars",
    "by hand",
)
for name in (
    "nested",
    "mixed",
    "latent",
    "probit",
    "ridge",
    "knn",
    "tree",
    "forest",
    "svm",
    "boosting",
    "network",
    "hybrid",
):
    add(f"simulate-{name}", JOB.format("1M", name), partial(ours, name, 10**6))
add("call-one-logit", "One call for one agent, logit", partial(in_a_loop, "logit", 1), one_by_hand, "numpy", "by hand")
add(
    "call-one-network",
    "One call for one agent, five networks",
    partial(in_a_loop, "network", 1),
    one_network,
    "scikit-learn",
)
add("call-batch", "One call for 1,000 agents, logit", partial(in_a_loop, "logit", 1000))
