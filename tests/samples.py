"""Small simulated surveys, and quick versions of every kind of model."""

import numpy as np
import polars as pl

import choicelab as cl

MODES = ("bus", "car", "walk")
UTILITY = "asc[car, walk] + b_time * time + b_cost * cost + b_income[car] * income"
SETTINGS = {
    "choice": "mode",
    "person": "id",
    "features": ["time", "cost", "income", "purpose"],
    "alternatives": {"bus": {}, "car": {"available": "has_car"}, "walk": {}},
    "variables": {"time": "time_{alt}", "cost": {"bus": "fare", "car": "fuel"}},
    "behaviour": {"decreasing": ["time", "cost"], "value_of": {"time": {"per": "cost"}}},
}
QUICK = {
    "shares": cl.Shares(),
    "logit": cl.Logit(UTILITY),
    "automatic": cl.Logit(),
    "nested": cl.Logit(UTILITY, nests={"motor": ["bus", "car"]}),
    "mixed": cl.Logit(UTILITY, random={"b_time": "normal"}, draws=64),
    "probit": cl.Probit(UTILITY, draws=32, covariance="independent"),
    "latent_class": cl.LatentClass(UTILITY, starts=2, penalty=0.1),
    "ridge": cl.Ridge(),
    "lasso": cl.Lasso(),
    "knn": cl.KNN(),
    "tree": cl.Tree(),
    "forest": cl.Forest(trees=20),
    "svm": cl.SVM(landmarks=40),
    "boosting": cl.Boosting(rate=0.3),
    "network": cl.Network(hidden=12, members=2),
    "hybrid": cl.Hybrid(hidden=12, members=2),
    "blend": cl.Blend(models={"logit": cl.Logit(UTILITY), "tree": cl.Tree()}),
}


def trips(people=150, each=5, seed=0, cost=-0.5):
    """From a logit in which time is worth 2 units of cost. The car's data are empty where there is no car."""
    generator, person = np.random.default_rng(seed), np.repeat(np.arange(people), each)
    count = len(person)
    time, price = generator.gamma(3, 0.6, (3, count)), generator.gamma(3, 0.6, (3, count)) * [[1], [1], [0]]
    income, has_car = generator.normal(size=people)[person], generator.random(people)[person] < 0.75
    utility = -time + cost * price + generator.gumbel(size=(3, count))
    utility[1] = np.where(has_car, utility[1] + 0.5 + 0.8 * income, -np.inf)
    time[1, ~has_car] = price[1, ~has_car] = np.nan
    return pl.DataFrame({
        "id": person,
        "mode": np.array(MODES)[utility.argmax(axis=0)],
        **{f"time_{mode}": own for mode, own in zip(MODES, time, strict=True)},
        "fare": price[0],
        "fuel": price[1],
        "has_car": has_car * 1,
        "income": income,
        "purpose": generator.choice(["work", "shop", "fun"], count),
    })  # fmt: skip


def as_choices(table, **changes):
    return cl.Choices(table, **SETTINGS | changes)
