"""A simulated survey of commutes by bus or car, with a column of each type that a contract describes."""

from functools import cache

import numpy as np
import polars as pl

import choicelab as cl

UTILITY = (
    "asc[car] + b_cost * cost + b_licence[car] * (licence == 'yes') + b_income[car] * log(income)"
    " + b_sex[car] * (sex == 1) + b_purpose[car] * purpose + b_age[car] * age + b_owner[car] * owner"
)
MODELS = {"logit": cl.Logit(UTILITY), "ridge": cl.Ridge(penalty=1)}


@cache
def generate_commutes(row_count=1500, seed=0):
    generator = np.random.default_rng(seed)
    table = pl.DataFrame(
        {
            "id": np.arange(row_count),
            "income": generator.lognormal(10.5, 0.4, row_count).round(),
            "cost_car": generator.uniform(1, 8, row_count).round(2),
            "cost_bus": generator.uniform(1, 8, row_count).round(2),
            "licence": generator.choice(["yes", "no"], row_count, p=[0.7, 0.3]),
            "sex": generator.integers(1, 3, row_count),
            "owner": generator.integers(0, 2, row_count),
            "age": generator.integers(18, 80, row_count),
            "purpose": generator.choice(["work", "shopping", "school"], row_count, p=[0.6, 0.37, 0.03]),
            "district": generator.choice(["north", "south"], row_count),
        }
    )
    utility = 0.4 * (table["cost_bus"] - table["cost_car"]) + 1.8 * (table["licence"] == "yes") + (table["sex"] == 1)
    utility += (table["income"] / 36_000).log() - 1.5
    return table.with_columns(mode=np.where(utility.to_numpy() + generator.logistic(size=row_count) > 0, "car", "bus"))


def build_choices(table, **settings):
    defaults = {"variables": {"cost": "cost_{alt}"}, "group": False, "ignore": ["district"]}
    return cl.Choices(table, choice="mode", **defaults | settings)


@cache
def fit_model(name="logit"):
    return MODELS[name].fit(build_choices(generate_commutes()))


def predict_car_share(fit, table, case="base", **options):
    return cl.predict(fit, table, **options).shares.filter(alternative="car")[case].item()
