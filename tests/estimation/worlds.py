"""Made-up people whose tastes are known, and one model of each family to fit to them."""

from dataclasses import dataclass

import numpy as np
import polars as pl

import choicelab as cl

UTILITY = "asc[b, c] + b_time * time + b_cost * cost"
FAMILIES = {
    "logit": cl.Logit(UTILITY),
    "nested": cl.Logit(UTILITY, nests={"bc": ["b", "c"]}),
    "mixed": cl.Logit(UTILITY, random={"b_cost": "normal"}, draws=64),
    "lognormal": cl.Logit(UTILITY, random={"b_cost": "negative_lognormal", "b_time": "triangular"}, draws=64),
    "correlated": cl.Logit(UTILITY, random={"b_cost": "normal", "b_time": "normal"}, correlated=True, draws=64),
    "components": cl.Logit(UTILITY, error_components={"bc": ["b", "c"]}, draws=64),
    "wtp": cl.Logit(UTILITY, random={"b_cost": "negative_lognormal", "b_time": "uniform"}, wtp="b_cost", draws=64),
    "latent": cl.LatentClass(UTILITY, membership=["age"], starts=3),
    "probit": cl.Probit(UTILITY, draws=32),
}


@dataclass
class World:
    """People make up to `most` choices each, and alternatives after the first are sometimes unavailable."""

    people: int = 300
    most: int = 8
    alternatives: str = "abc"
    seed: int = 0

    def __post_init__(self):
        self.random = random = np.random.default_rng(self.seed)
        self.person = np.repeat(np.arange(self.people), random.integers(-(-self.most // 2), self.most + 1, self.people))
        self.shape = (len(self.person), len(self.alternatives))
        self.time, self.cost = random.normal(size=(2, *self.shape))
        self.available = (random.random(self.shape) < 0.85) | (np.arange(self.shape[1]) == 0)
        self.age, self.weight = self.normal(), np.exp(0.3 * self.normal())
        self.constants = np.array([0, 0.5, -0.4, 0, 0])[: self.shape[1]]

    def normal(self):
        """A draw for each person, as a column with a row for each choice."""
        return self.random.normal(size=self.people)[self.person, None]

    def uniform(self):
        return self.random.random(self.people)[self.person, None]

    def utilities(self, time=-0.8, cost=-1.0):
        return np.where(self.available, self.constants + time * self.time + cost * self.cost, -np.inf)

    def table(self, utilities, errors=None):
        errors = self.random.gumbel(size=self.shape) if errors is None else errors
        columns = {"id": self.person, "age": self.age[:, 0], "weight": self.weight[:, 0]}
        for position, name in enumerate(self.alternatives):
            columns[f"time_{name}"], columns[f"has_{name}"] = self.time[:, position], self.available[:, position] * 1
            columns[f"cost_{name}"] = np.where(self.available[:, position], self.cost[:, position], np.nan)
        return pl.DataFrame(columns | {"mode": np.array(list(self.alternatives))[(utilities + errors).argmax(axis=1)]})

    def varied(self):
        """A table in which every family finds something."""
        kind = self.age + self.normal() > 0.4
        time, cost = -0.8 + 0.6 * self.normal() + kind, -np.exp(0.3 * self.normal() - 0.5 + kind)
        return self.table(self.utilities(time, cost) + self.normal() * (np.arange(self.shape[1]) > 0))


def settings(table):
    return {
        "choice": "mode",
        "person": "id",
        "alternatives": {name[4:]: {"available": name} for name in table.columns if name.startswith("has_")},
        "variables": {"time": "time_{alt}", "cost": "cost_{alt}"},
    }


def read(table, **changes):
    return cl.Choices(table, **settings(table) | changes)


def column(fit, name="estimate"):
    return dict(fit.parameters.select("name", name).iter_rows())
