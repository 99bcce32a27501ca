"""A small made-up survey with categories, empty cells, weights and availability, and a fit of every kind to it."""

from functools import cache

import numpy as np
import polars as pl

import choicelab as cl

MODES = ("bus", "car", "walk")
SETTINGS = {
    "choice": "mode",
    "person": "person",
    "weight": "weight",
    "features": ["time", "cost", "income", "purpose"],
    "missing": {"income": "mean"},
    "alternatives": {"bus": {}, "car": {"available": "has_car"}, "walk": {}},
    "variables": {"time": "time_{alt} / 10", "cost": {"bus": "fare", "car": "fuel"}},
    "behaviour": {"decreasing": ["time", "cost"]},
}
UTILITY = "asc[car, walk] + b_time * time + b_cost * cost + b_income[car] * income + b_purpose[walk] * purpose"
_SMALL = {"hidden": 4, "epochs": 20, "rate": 0.02, "members": 2}
MODELS = {
    "shares": cl.Shares(),
    "logit": cl.Logit(UTILITY),
    "nested": cl.Logit(UTILITY, nests={"slow": ["bus", "walk"]}, fixed={"lambda[slow]": 0.5}),
    "mixed": cl.Logit(UTILITY, random={"b_time": "normal"}, draws=64),
    "probit": cl.Probit(UTILITY, covariance="independent", draws=64),
    "latent_class": cl.LatentClass("asc[car, walk] + b_time * time + b_cost * cost", starts=2, penalty=0.1),
    "ridge": cl.Ridge(penalty=1),
    "lasso": cl.Lasso(penalty=1),
    "knn": cl.KNN(k=15),
    "tree": cl.Tree(depth=4),
    "forest": cl.Forest(trees=5, depth=4),
    "svm": cl.SVM(landmarks=20),
    "boosting": cl.Boosting(rounds=8),
    "network": cl.Network(**_SMALL),
    "hybrid": cl.Hybrid(pieces=2, **_SMALL),
    "blend": cl.Blend(models={"logit": cl.Logit(UTILITY), "tree": cl.Tree(depth=3)}),
}
KINDS = (*MODELS, "calibrated")


@cache
def survey(rows=1200, seed=0):
    """Six trips a person. Half of the people mind time much more than the others do."""
    generator, person = np.random.default_rng(seed), np.arange(rows) // 6
    times, costs = generator.uniform(5, 40, (3, rows)).round(1), generator.uniform(1, 4, (2, rows)).round(2)
    income, has_car = generator.normal(size=rows).round(2)[person], (generator.random(rows) < 0.8)[person]
    purpose = generator.choice(["leisure", "school", "work"], rows)
    utilities = -generator.choice([0.03, 0.2], rows)[person] * times + generator.gumbel(size=(3, rows))
    utilities += [1 - 0.6 * costs[0], np.where(has_car, 1.5 - 0.6 * costs[1] + income, -np.inf), 0.5 * (purpose < "m")]
    return pl.DataFrame(
        {
            "trip": np.arange(rows) + 1,
            "person": person + 1,
            "weight": generator.uniform(0.5, 1.5, rows).round(2)[person],
            "time_bus": times[0],
            "time_car": np.where(has_car, times[1], np.nan),
            "time_walk": times[2],
            "fare": costs[0],
            "fuel": costs[1],
            "income": np.where(person % 10 == 3, np.nan, income),
            "purpose": purpose,
            "has_car": has_car * 1,
            "mode": np.array(MODES)[utilities.argmax(axis=0)],
        },
        nan_to_null=True,
    )


def population(rows=600):
    """Other people, with no choice column."""
    return survey(rows, seed=1).drop("mode")


@cache
def choices():
    return cl.Choices(survey(), **SETTINGS)


@cache
def fitted(kind):
    if kind == "calibrated":
        return cl.calibrate(fitted("nested"), population(), {"bus": 0.5, "car": 0.3, "walk": 0.2})
    return MODELS[kind].fit(choices())
