import polars as pl
import pytest

import choicelab as cl
from choicelab.study import EXAMPLES


@pytest.fixture(scope="session")
def long_fit():
    study = cl.Study.read("example:travelmode")
    return study.models["logit"].fit(study.choices())


@pytest.fixture(scope="session")
def long_table():
    """A row for each traveller and mode, less some rows, and with no choice column."""
    table = pl.read_csv(EXAMPLES / "travelmode.csv").drop("choice")
    return table.filter((pl.col("individual") % 7 > 0) | (pl.col("mode") != "air"))
