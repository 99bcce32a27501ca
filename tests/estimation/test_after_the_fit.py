"""Ratios, tests and tables."""

import io

import numpy as np
import polars as pl
import pytest
from estimation.worlds import UTILITY, column, read
from scipy import stats

import choicelab as cl


@pytest.fixture(scope="module")
def fits(swissmetro):
    return {name: swissmetro.models[name].fit(swissmetro.choices()) for name in ("logit", "nested", "latent")}


def test_swissmetros_value_of_time(fits):
    (value,) = fits["logit"].values.to_dicts()
    assert value["estimate"] == pytest.approx(70.7, abs=0.05)
    assert value["high"] - value["estimate"] == pytest.approx(27, abs=0.5)
    assert fits["logit"].value_of("b_time", "b_cost", 60)["se"][0] == pytest.approx(value["se"])


def test_a_ratios_error_is_the_delta_methods(fitted):
    fit = fitted("logit")
    time, cost = fit.parameters["estimate"][2:]
    slopes = np.array([0, 0, 1 / cost, -time / cost**2])
    (value,) = fit.value_of("time", "cost").to_dicts()
    assert (value["estimate"], value["se"]) == pytest.approx(
        (time / cost, np.sqrt(slopes @ fit.covariance @ slopes)), 1e-3
    )


def test_ratios_by_variable_need_no_behaviour(table):
    fit = cl.Logit("asc[b] + b_time * time / 60 + b_extra[c] * time - b_cost * (cost + 3)").fit(read(table))
    b, values = column(fit), fit.value_of("time", "cost")
    assert values["alternatives"].to_list() == ["a and b", "c"]
    expected = np.array([b["b_time"] / 60, b["b_time"] / 60 + b["b_extra[c]"]]) / -b["b_cost"]
    assert values["estimate"].to_numpy() == pytest.approx(expected)
    automatic = cl.Logit().fit(read(table, features=["time", "cost"]))
    assert (
        automatic.value_of("time", "cost")["estimate"][0] == column(automatic)["b_time"] / column(automatic)["b_cost"]
    )


@pytest.mark.parametrize("term", ["time * time", "time * age", "max(time, 0)", "square"])
def test_a_ratio_that_depends_on_the_data_is_never_guessed(term, table):
    variables = {"time": "time_{alt}", "cost": "cost_{alt}", "square": "time * time"}
    model = cl.Logit(f"{UTILITY} + b_more * {term}")
    with pytest.raises(cl.InputError, match=r"value_of in \[behaviour\]"):
        model.fit(read(table, variables=variables)).value_of("time", "cost")
    asked = read(table, variables=variables, behaviour={"value_of": {"time": {"per": "cost"}}})
    assert model.fit(asked).values["estimate"].is_finite().all()


def test_a_misspelt_variable_of_a_ratio(fitted):
    with pytest.raises(cl.InputError, match='Did you mean "time"'):
        fitted("logit").value_of("tme", "cost")


def test_each_class_has_its_own_ratio(fitted, fits):
    b, values = column(fitted("latent")), fitted("latent").value_of("time", "cost")
    assert values["estimate"].to_list() == pytest.approx(
        [b[f"b_time[class {n}]"] / b[f"b_cost[class {n}]"] for n in (1, 2)]
    )
    assert fits["latent"].values["class"].to_list() == ["class 2"]


def test_statistics(fits):
    expected = {"null_log_likelihood": -6964.663, "aic": 10670.504, "bic": 10697.784, "free_parameters": 4}
    expected |= {"rho_squared": 1 - 5331.252 / 6964.663, "adjusted_rho_squared": 1 - 5335.252 / 6964.663}
    assert {key: fits["logit"].statistics[key] for key in expected} == pytest.approx(expected)


def test_likelihood_ratio(fits, fitted, swissmetro):
    test = cl.likelihood_ratio(fits["nested"], fits["logit"])
    assert test[:2] == pytest.approx((2 * (5331.252 - 5236.900), 1), abs=0.01)
    assert test.p_value == pytest.approx(stats.chi2.sf(test.statistic, 1), abs=0)
    others = {"different choices": fitted("nested"), "special case": fits["logit"]}
    for message, other in (others | {"use compare": cl.Shares().fit(swissmetro.choices())}).items():
        with pytest.raises(cl.InputError, match=message):
            cl.likelihood_ratio(fits["logit"], other)


def test_side_by_side(fits, swissmetro):
    table = cl.side_by_side(fits | {"shares & co": cl.Shares().fit(swissmetro.choices())})
    assert table.tests.select("smaller", "larger").rows() == [("logit", "nested")]
    assert all(word in str(table) for word in ("lambda[existing]", "-1.278", "-5236.90"))
    markdown, latex = table.to_markdown(), table.to_latex()
    assert r"| b\_time | -1.278\*\*\* (0.238) |" in markdown
    assert {line.count("|") for line in markdown.splitlines() if line.startswith("|")} == {6}
    assert r"b\_time & $-$1.278$^{***}$ (0.238) &" in latex
    assert {line.count(" & ") for line in latex.splitlines() if line.endswith(r"\\")} == {4}
    numbers = pl.read_csv(io.StringIO(table.to_csv())).filter(parameter="b_cost")
    assert numbers["nested"][0] == column(fits["nested"])["b_cost"]
    assert numbers["nested se"][0] == column(fits["nested"], "se")["b_cost"]
