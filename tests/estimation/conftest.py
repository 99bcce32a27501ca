import functools

import pytest
from estimation.worlds import FAMILIES, World, read


@pytest.fixture(scope="session")
def table():
    return World().varied()


@pytest.fixture(scope="session")
def fitted(table):
    """Each family's weighted fit to `table`, made once."""
    return functools.cache(lambda family: FAMILIES[family].fit(read(table, weight="weight")))
