import numpy as np
import pytest
from sklearn.datasets import load_iris

import choicelab as cl


def iris():
    flowers = load_iris()
    return cl.Choices({f"x{k}": column for k, column in enumerate(flowers.data.T)} | {"y": flowers.target}, choice="y")


@pytest.mark.parametrize("seed", range(4))
def test_folds_that_are_completely_separated_stay_modest(seed):
    assert cl.compare(iris(), ["logit"], seed=seed).folds["cross_entropy"].max() < 0.3


def test_a_coefficient_held_only_by_the_penalty_does_not_seem_exact():
    parameters = cl.Logit(penalty=0.2).fit(iris()).parameters
    np.testing.assert_allclose(parameters["se"], parameters["se_classical"], rtol=0.35)


def test_hundreds_of_parameters_separated_at_once(outside):
    settings = {"keep": "Choice >= 0", "group": "ID", "missing_codes": [-1, -2], "ignore": ["Weight"]}
    choices = cl.Choices(outside / "optima.dat", choice="Choice", **settings)
    assert cl.compare(choices, ["logit"], holdout=0.33).models["cross_entropy"][0] < 2
