"""Values against plain NumPy and SciPy, and derivatives against differences."""

import numpy as np
import pytest
from estimation.worlds import FAMILIES, UTILITY, World, read
from scipy import special, stats

import choicelab as cl
from choicelab.estimation import probit
from choicelab.estimation.draws import uniform_draws
from choicelab.estimation.mixing import standard_draws

DEEP = {"inner": ["d", "e"], "outer": ["c", "inner"], "pair": ["a", "b"]}
CASES = {name: (model, "abc") for name, model in FAMILIES.items()} | {
    "nests in nests": (cl.Logit(UTILITY, nests=DEEP), "abcde"),
    "binary logit": (cl.Logit("asc[b] + b_time * time + b_age[b] * age"), "ab"),
    "binary probit": (cl.Probit("asc[b] + b_time * time + b_age[b] * age"), "ab"),
    "probit of five": (cl.Probit(UTILITY, draws=16), "abcde"),
    "positive lognormal": (cl.Logit("asc[b] - b * cost", random={"b": "lognormal"}, draws=200), "abc"),
    "fixed price": (cl.Logit(UTILITY, random={"asc": "normal"}, correlated=True, wtp="b_cost", draws=40), "abc"),
    "shared classes": (cl.LatentClass(classes=[UTILITY, "b_cost * cost", "asc[b] + c * time"], starts=1), "abc"),
}


def likelihood_near_the_top(model, choices):
    linears = [linear.solved(strict=False) for linear in model._linears(choices, strict=False)]
    problem = model._problem(linears, choices, 0)
    theta = np.clip(problem.point.theta, -2, 2)
    return problem.likelihood, np.where(abs(theta) < 0.3, 0.3, theta) * 1.1


@pytest.mark.parametrize("case", CASES)
def test_derivatives_match_differences(case):
    model, alternatives = CASES[case]
    choices = read(World(60, alternatives=alternatives).varied(), weight="weight")
    likelihood, theta = likelihood_near_the_top(model, choices)
    step, tolerance = (3e-3, 2e-2) if likelihood.precision > 1e-9 else (1e-5, 1e-4)
    pairs = [[likelihood.evaluate(theta + sign * move) for sign in (1, -1)] for move in step * np.eye(len(theta))]
    _, gradient, information = likelihood.evaluate(theta)
    numerical = [(up.value - down.value) / (2 * step) for up, down in pairs]
    assert gradient == pytest.approx(numerical, abs=tolerance, rel=tolerance / 10)
    assert sum(block.sum(axis=1) for _, block in likelihood.scores(theta)) == pytest.approx(gradient)
    if information is not None:
        numerical = np.array([(down.gradient - up.gradient) / (2 * step) for up, down in pairs])
        assert information == pytest.approx(numerical, abs=1e-4)


@pytest.mark.parametrize("family", ["logit", "nested", "latent", "mixed", "probit"])
def test_scores_belong_to_their_own_people(family):
    """Doubling one person's weight adds their score to the gradient."""
    choices = read(World(40).varied())
    likelihood, theta = likelihood_near_the_top(FAMILIES[family], choices)
    ((units, scores),) = likelihood.scores(theta)
    before = likelihood.evaluate(theta).gradient
    if hasattr(likelihood, "panel"):
        likelihood.panel.weights[7] *= 2
    else:
        likelihood.design.weights[choices.persons == 7] *= 2
    own = scores[:, choices.persons[units] == 7].sum(axis=1)
    assert likelihood.evaluate(theta).gradient - before == pytest.approx(own, abs=1e-8)


def own_log_probabilities(utilities, choices):
    return special.log_softmax(utilities, axis=1)[np.arange(len(choices)), choices.chosen]


def test_nested_probabilities_match_the_generating_function():
    world = World(50, alternatives="abcde")
    choices = read(world.varied())
    fit = cl.Logit(UTILITY, nests=DEEP).train(choices, 0)
    scales = {"lambda[inner]": 0.3, "lambda[outer]": 0.6, "lambda[pair]": 0.8}
    fit = fit.at(np.array([0.5, -0.4, -0.8, -1, *(scales[name] for name in fit.names[4:])]))

    def log_g(utilities):
        a, b, c, d, e = np.exp(utilities.T)
        inner = (d ** (1 / 0.3) + e ** (1 / 0.3)) ** 0.3
        return np.log((c ** (1 / 0.6) + inner ** (1 / 0.6)) ** 0.6 + (a ** (1 / 0.8) + b ** (1 / 0.8)) ** 0.8)

    slopes = [(log_g(world.utilities() + move) - log_g(world.utilities() - move)) / 2e-5 for move in 1e-5 * np.eye(5)]
    assert np.exp(fit.log_probabilities(choices)) == pytest.approx(np.array(slopes).T, abs=1e-8)


@pytest.mark.parametrize("most", [1, 6, 600])
def test_mixed_likelihood_matches_an_average_over_draws(most):
    world = World(12, most)
    choices = read(world.varied(), weight="weight")
    model = FAMILIES["wtp"].replace(draws=150)
    likelihood, _ = likelihood_near_the_top(model, choices)
    theta, total = np.array([0.5, -0.4, -0.8, 0.1, 0.6, 0.4]), 0
    for place, person in enumerate(likelihood.rejected.order):
        own, logs = np.flatnonzero(world.person == person), []
        for of_time, of_cost in likelihood.draws[place, :, :150].T:
            utilities = np.exp(0.1 + 0.4 * of_cost - 0.4**2 / 2) * world.utilities(-0.8 + 0.6 * of_time, -1)[own]
            logs.append(special.log_softmax(utilities, axis=1)[np.arange(len(own)), choices.chosen[own]].sum())
        total += choices.weights[own[0]] * (special.logsumexp(logs) - np.log(150))
    assert likelihood.evaluate(theta).value == pytest.approx(total, rel=1e-5)


def test_latent_likelihood_matches_a_sum_over_classes():
    world = World(40)
    choices = read(world.varied())
    likelihood, _ = likelihood_near_the_top(FAMILIES["latent"], choices)
    first, second = (
        np.exp(np.bincount(world.person, own_log_probabilities(world.utilities(*tastes), choices)))
        for tastes in [(-1, -2), (0.3, -0.5)]
    )
    share = special.expit(0.2 + 0.7 * world.age[np.unique(world.person, return_index=True)[1], 0])
    value = likelihood.evaluate(np.array([0.5, -0.4, -1, -2, 0.5, -0.4, 0.3, -0.5, 0.2, 0.7])).value
    assert value == pytest.approx(np.log((1 - share) * first + share * second).sum())


@pytest.mark.parametrize("offered", [[0, 1, 2, 3], [1, 2, 3], [0, 2, 3], [1, 3]])
def test_ghk_matches_the_multivariate_normal_distribution(offered):
    own, utilities = np.array([0.6, 0.9, -0.4, 0.3, 1.2]), np.full(4, -np.inf)
    utilities[offered] = np.array([0.2, -0.5, 0.7, 0.1])[offered]
    root = np.vstack([np.zeros(3), probit.cholesky_factor(own, 4)])
    found = np.exp(probit.log_probabilities(utilities[:, None], own, uniform_draws(2, 4096, 0)[0]))[:, 0]
    for chosen in offered:
        rivals = [other for other in offered if other != chosen]
        differences = root[rivals] - root[chosen]
        normal = stats.multivariate_normal(cov=differences @ differences.T, seed=0)
        assert found[chosen] == pytest.approx(normal.cdf(utilities[chosen] - utilities[rivals]), abs=3e-4)
    assert found.sum() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "truth"),
    [
        ("normal", stats.norm()),
        ("uniform", stats.uniform(-(3**0.5), 12**0.5)),
        ("triangular", stats.triang(0.5, -(6**0.5), 24**0.5)),
    ],
)
def test_standard_draws_follow_their_distributions(name, truth):
    uniform = uniform_draws(1, 64, 0)
    assert standard_draws(uniform, (name,)) == pytest.approx(truth.ppf(uniform))
    assert truth.std() == pytest.approx(1)
