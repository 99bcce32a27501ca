"""Simulate choices from known parameters, and get them back."""

import numpy as np
import pytest
from estimation.worlds import FAMILIES, UTILITY, World, column, read

import choicelab as cl

TRUTH = {"asc[b]": 0.5, "asc[c]": -0.4, "b_time": -0.8, "b_cost": -1.0}


def assert_recovers(model, table, truth, **changes):
    fit = model.fit(read(table, **changes))
    estimates, errors = column(fit), column(fit, "se")
    assert fit.converged
    assert set(estimates) == set(truth)
    for name, value in truth.items():
        assert abs(estimates[name] - value) < 3.3 * errors[name] < 0.75, name
    return fit


@pytest.fixture
def world():
    return World(1200)


def test_logit(world):
    assert_recovers(cl.Logit(UTILITY), world.table(world.utilities()), TRUTH)


def test_two_levels_of_nests():
    world = World(1200, alternatives="abcd")

    def stable(alpha):
        """log of a positive stable draw (Kanter), which turns independent Gumbel errors into nested ones."""
        u, e = world.random.uniform(0, np.pi, world.shape[0]), world.random.exponential(size=world.shape[0])
        return np.log(np.sin(alpha * u) / np.sin(u) ** (1 / alpha) * (np.sin((1 - alpha) * u) / e) ** (1 / alpha - 1))

    errors = world.random.gumbel(size=world.shape)
    errors[:, 2:] = 0.5 * (errors[:, 2:] + stable(0.5)[:, None])
    errors[:, 1:] = 0.7 * (errors[:, 1:] + stable(0.7)[:, None])
    model = cl.Logit(UTILITY, nests={"outer": ["b", "inner"], "inner": ["c", "d"]})
    truth = TRUTH | {"lambda[outer]": 0.7, "lambda[inner]": 0.35}
    assert_recovers(model, world.table(world.utilities(), errors), truth)


@pytest.mark.parametrize("distribution", ["normal", "uniform", "triangular", "lognormal", "negative_lognormal"])
def test_each_distribution(world, distribution):
    mean, sigma = 1.0 if distribution == "lognormal" else -1.0, np.sqrt(np.log(1 + 0.7**2))
    cost = {
        "normal": mean + 0.7 * world.normal(),
        "uniform": mean + 0.7 * 12**0.5 * (world.uniform() - 0.5),
        "triangular": mean + 0.7 * 6**0.5 * (world.uniform() - world.uniform()),
    }.get(distribution, mean * np.exp(sigma * world.normal() - sigma**2 / 2))
    model = cl.Logit(UTILITY, random={"b_cost": distribution}, draws=128)
    fit = assert_recovers(model, world.table(world.utilities(cost=cost)), TRUTH | {"b_cost": mean, "sd[b_cost]": 0.7})
    if "lognormal" in distribution:
        mu, found = fit.statistics["mu[b_cost]"], fit.statistics["sigma[b_cost]"]
        assert found == pytest.approx(sigma, abs=0.12)
        assert mean * np.exp(mu + found**2 / 2) == pytest.approx(column(fit)["b_cost"])


def test_a_mixed_logit_without_a_panel():
    world = World(8000, most=1)
    table = world.table(world.utilities(cost=-1 + world.normal()))
    assert_recovers(FAMILIES["mixed"], table, TRUTH | {"sd[b_cost]": 1}, person=(), group=False)


def test_correlated_normals(world):
    shared = world.normal()
    table = world.table(world.utilities(-0.8 + 0.7 * shared, -1 + 0.9 * (0.6 * shared + 0.8 * world.normal())))
    truth = TRUTH | {"sd[b_time]": 0.7, "sd[b_cost]": 0.9, "corr[b_time, b_cost]": 0.6}
    assert_recovers(FAMILIES["correlated"].replace(draws=128), table, truth)


def test_error_components(world):
    table = world.table(world.utilities() + 1.2 * world.normal() * [0, 1, 1])
    assert_recovers(FAMILIES["components"], table, TRUTH | {"sd[bc]": 1.2})


def test_willingness_to_pay_space(world):
    price = 2 * np.exp(0.5 * world.normal() - 0.125)
    table = world.table(price * world.utilities(time=-0.8 + 0.5 * 12**0.5 * (world.uniform() - 0.5)))
    truth = TRUTH | {"b_cost": -2, "sd[b_time]": 0.5, "sd[b_cost]": 2 * np.sqrt(np.expm1(0.25))}
    fit = assert_recovers(FAMILIES["wtp"].replace(draws=128), table, truth)
    (value,) = fit.value_of("time", "cost").to_dicts()
    assert value["estimate"] == pytest.approx(-column(fit)["b_time"], abs=0.01)
    assert value["se"] == pytest.approx(column(fit, "se")["b_time"], rel=0.05)
    assert value["q95"] - value["q05"] == pytest.approx(0.9 * 12**0.5 * column(fit)["sd[b_time]"], rel=0.03)


@pytest.mark.parametrize("by_age", [0, 1.0])
def test_latent_classes(world, by_age):
    second = world.uniform() < 1 / (1 + np.exp(0.7 - by_age * world.age))
    table = world.table(np.where(second, world.utilities(0.5, -0.3), world.utilities(-1, -1.5)))
    classes = {1: [0.5, -0.4, -1, -1.5], 2: [0.5, -0.4, 0.5, -0.3]}
    stems = ["asc[b, ", "asc[c, ", "b_time[", "b_cost["]
    truth = {f"{stem}class {n}]": value for n, own in classes.items() for stem, value in zip(stems, own, strict=True)}
    truth |= {"membership[class 2]": -0.7} | ({"membership[class 2, age]": by_age} if by_age else {})
    fit = assert_recovers(cl.LatentClass(UTILITY, membership=["age"] if by_age else []), table, truth)
    assert fit.statistics["share[class 2]"] == pytest.approx(second.mean(), abs=0.04)


def test_binary_probit():
    world = World(1200, alternatives="ab")
    table = world.table(world.utilities(), world.random.normal(size=world.shape) * [0, 1])
    truth = {name: value for name, value in TRUTH.items() if name != "asc[c]"}
    assert_recovers(cl.Probit("asc[b] + b_time * time + b_cost * cost"), table, truth)


def test_multinomial_probit(world):
    errors = world.random.normal(size=(world.shape[0], 2)) @ np.array([[0, 1, -0.3 * 1.4], [0, 0, 0.91**0.5 * 1.4]])
    truth = TRUTH | {"sd[c]": 1.4, "corr[b, c]": -0.3}
    assert_recovers(FAMILIES["probit"], world.table(world.utilities(), errors), truth)


def test_clustered_intervals_cover_and_those_from_single_choices_do_not():
    """A household's errors are each Gumbel, so the logit is right, but most of them are the same in all its choices."""
    model, covered = cl.Logit("asc[b, c] + b_cost * cost + b_age[b] * age"), {"se": [], "se_robust": []}
    for seed in range(200):
        world = World(200, seed=seed)
        lasting = world.random.gumbel(size=(world.people, 3))[world.person]
        errors = np.where(
            world.random.random((world.shape[0], 1)) < 0.8, lasting, world.random.gumbel(size=world.shape)
        )
        table = world.table(world.utilities(time=0) + 0.5 * world.age * [0, 1, 0], errors)
        parameters = model.fit(read(table)).parameters
        misses = (parameters["estimate"] - np.array([0.5, -0.4, -1, 0.5])).abs()
        for kind, hits in covered.items():
            hits.append((misses < 1.96 * parameters[kind]).to_numpy())
    assert 0.92 < np.mean(covered["se"]) < 0.98
    assert np.mean(covered["se_robust"]) < 0.85


def test_intervals_cover_with_few_groups():
    """Each of six groups has its own slope, so only clustered errors can cover the mean slope of zero."""
    covered_count = 0
    for seed in range(300):
        generator = np.random.default_rng(seed)
        groups = np.repeat(np.arange(6), 80)
        x = generator.normal(size=len(groups))
        utilities = generator.normal(0, 0.4, 6)[groups] * x + generator.logistic(size=len(groups))
        choices = cl.Choices({"site": groups, "x": x, "y": (utilities > 0) * 1}, choice="y", group="site")
        row = cl.Logit("b[1] * x").fit(choices).parameters.row(0, named=True)
        assert (row["low"] < 0 < row["high"]) == (row["p_value"] > 0.05)
        covered_count += row["low"] < 0 < row["high"]
    assert 0.92 <= covered_count / 300 <= 0.98


def test_single_group_gets_robust_errors():
    generator = np.random.default_rng(0)
    table = {"site": np.ones(200), "x": generator.normal(size=200), "y": generator.integers(2, size=200)}
    parameters = cl.Logit("b[1] * x").fit(cl.Choices(table, choice="y", group="site")).parameters
    assert parameters["se"].to_list() == parameters["se_robust"].to_list()
