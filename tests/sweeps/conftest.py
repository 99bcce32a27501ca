import numpy as np
import polars as pl
import pytest

import choicelab as cl


@pytest.fixture(scope="session")
def table():
    """`strong` matters most, `proxy` is correlated with it and matters a little, and the rest are noise."""
    generator, rows = np.random.default_rng(0), 1600
    strong, noise, other = generator.normal(size=(3, rows))
    proxy = 0.7 * strong + 0.7 * other
    return pl.DataFrame(
        {
            "home": np.arange(rows) // 4,
            "strong": strong,
            "proxy": proxy,
            "noise": noise,
            "colour": generator.choice(["red", "green", "blue"], rows),
            "buys": np.where(2 * strong + 0.5 * proxy + generator.logistic(size=rows) > 0.5, "yes", "no"),
        }
    )


@pytest.fixture(scope="session")
def plain(table):
    return cl.Choices(table, choice="buys", group="home")
