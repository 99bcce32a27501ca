"""What must hold in every family."""

import numpy as np
import polars as pl
import pytest
from estimation.worlds import FAMILIES, UTILITY, World, column, read

import choicelab as cl

every_family = pytest.mark.parametrize("family", FAMILIES)


def assert_same(fit, other, tolerance):
    assert fit.log_likelihood == pytest.approx(other.log_likelihood, abs=tolerance)
    for name in ("estimate", "se"):
        assert column(fit, name) == pytest.approx(column(other, name), abs=tolerance)


@every_family
def test_row_order_and_the_unit_of_weights_do_not_matter(family, table, fitted):
    shuffled = table.sample(fraction=1, shuffle=True, seed=1).with_columns(pl.col("weight") * 1000)
    assert_same(FAMILIES[family].fit(read(shuffled, weight="weight")), fitted(family), 2e-3)


@every_family
def test_the_number_of_jobs_does_not_matter(family, table, fitted):
    assert_same(FAMILIES[family].fit(read(table, weight="weight"), jobs=3), fitted(family), 0)


@every_family
@pytest.mark.parametrize("unit", [1e6, 1e-6])
def test_the_unit_of_cost_does_not_matter(family, unit, table, fitted):
    scaled = table.with_columns(pl.col("^cost_.*$") * unit)
    fit, usual = FAMILIES[family].fit(read(scaled, weight="weight")), fitted(family)
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(usual.log_likelihood, abs=2e-3)
    assert column(fit, "z") == pytest.approx(column(usual, "z"), rel=0.01, abs=0.02)
    assert fit.probabilities(scaled).to_numpy() == pytest.approx(usual.probabilities(table).to_numpy(), abs=1e-3)


@every_family
def test_predictions_never_use_a_persons_own_choices(family, table, fitted):
    together = np.exp(fitted(family).log_probabilities(read(table)))
    strangers = table.drop("mode").with_columns(id=pl.int_range(pl.len()))
    assert fitted(family).probabilities(strangers).to_numpy() == pytest.approx(together)
    assert together.sum(axis=1) == pytest.approx(1)


@every_family
def test_a_saved_fit_keeps_its_results(family, fitted, tmp_path):
    fitted(family).save(tmp_path / "fit.choicelab")
    again = cl.load(tmp_path / "fit.choicelab")
    assert again.to_dict() == fitted(family).to_dict()
    assert again.value_of("time", "cost").equals(fitted(family).value_of("time", "cost"))


@every_family
@pytest.mark.parametrize("hidden", [["cost"], ["time"], ["time", "cost", "age"]])
@pytest.mark.parametrize("utility", [UTILITY, "b_time * time + b_cost * cost"])
def test_hidden_variables_leave_finite_probabilities(family, hidden, utility, table):
    choices = read(table[:400]).hide(hidden)
    model = FAMILIES[family].replace(utility=utility, fixed={"b_time": -0.5})
    logs = model.train(choices, 0).log_probabilities(choices)
    assert np.isfinite(logs[choices.available]).all()
    assert np.exp(logs).sum(axis=1) == pytest.approx(1)


@every_family
@pytest.mark.parametrize("kept", ["mode <> 'c'", "has_c = 0", "mode = 'a'", "id < 2"])
def test_awkward_folds_leave_finite_probabilities(family, kept, table):
    choices = read(table[:400])
    fold = choices.take(np.flatnonzero(table[:400].select(pl.sql_expr(kept)).to_series()))
    logs = FAMILIES[family].train(fold, 0).log_probabilities(choices)
    assert np.isfinite(logs[choices.available]).all()


@every_family
def test_fixed_and_bounded_parameters(family, table, fitted):
    model = FAMILIES[family].replace(fixed={"asc": 0.1}, bounds={"b_cost": (-0.2, -0.1)})
    fit = model.fit(read(table, weight="weight"))
    held = fit.parameters.filter(pl.col("name").str.contains("^(asc|b_cost)"))
    assert held["estimate"].to_list() == pytest.approx([0.1 if "asc" in name else -0.2 for name in held["name"]])
    assert held["se"].is_null().all()
    assert fit.converged
    assert fit.statistics["free_parameters"] <= fitted(family).statistics["free_parameters"] - len(held)
    assert "Stopped at a bound" in " ".join(fit.notes)


@pytest.mark.parametrize(
    ("family", "options", "name", "value"),
    [
        ("nested", {"fixed": {"lambda": 0.5}}, "lambda[bc]", 0.5),
        ("nested", {"bounds": {"lambda[bc]": (0, 0.3)}}, "lambda[bc]", 0.3),
        ("mixed", {"fixed": {"sd[b_cost]": 0.2}}, "sd[b_cost]", 0.2),
        ("mixed", {"bounds": {"sd": (-np.inf, 0.2)}, "start": {"sd": -1}}, "sd[b_cost]", 0.2),
        ("latent", {"fixed": {"b_time[class 2]": 0}}, "b_time[class 2]", 0),
        ("latent", {"fixed": {"asc": 0.3, "asc[b]": 0.6}}, "asc[b, class 2]", 0.6),
        ("latent", {"fixed": {"membership[class 2]": 1}}, "membership[class 2]", 1),
        ("wtp", {"utility": "asc[a, b, c] + b_time * time + b_cost * cost", "fixed": {"asc[a]": 0}}, "asc[a]", 0),
        ("probit", {"covariance": "independent"}, "corr[b, c]", 0.5),
    ],
)
def test_limits_on_a_familys_own_parameters(family, options, name, value, table):
    fit = FAMILIES[family].replace(**options).fit(read(table))
    assert fit.converged
    assert (column(fit)[name], column(fit, "se")[name]) == (pytest.approx(value), None)


@pytest.mark.parametrize(("family", "fixed"), [("nested", {"lambda": 1}), ("mixed", {"sd": 0})])
def test_special_cases_are_the_logit(family, fixed, table, fitted):
    fit = FAMILIES[family].replace(fixed=fixed).fit(read(table, weight="weight"))
    assert fit.log_likelihood == pytest.approx(fitted("logit").log_likelihood, abs=1e-2)
    assert fit.parameters["se"][:4].to_list() == pytest.approx(fitted("logit").parameters["se"].to_list(), rel=3e-3)


@every_family
def test_a_year_is_as_good_as_a_centred_year(family, table):
    model = FAMILIES[family].replace(utility=UTILITY + " + b_age[b] * age")
    centred, years = (model.fit(read(each)) for each in (table, table.with_columns(pl.col("age") * 3 + 2000)))
    assert years.converged
    assert years.log_likelihood == pytest.approx(centred.log_likelihood, abs=1 if "draws" in years.statistics else 0.01)
    name = next(name for name in years.names if name.startswith("b_age"))
    assert 3 * column(years, "se")[name] == pytest.approx(column(centred, "se")[name], rel=0.1)


@every_family
def test_an_outlier_and_a_rare_dummy_are_not_refused(family, table):
    row = pl.int_range(pl.len())
    odd = table.with_columns(
        time_a=pl.when((pl.col("mode") != "a").cum_sum() == 1).then(1e4).otherwise("time_a"), rare=(row % 90 == 5) * 1
    )
    odd = odd.with_columns(time_a=pl.when(pl.col("mode") == "a").then(table["time_a"]).otherwise("time_a"))
    assert FAMILIES[family].replace(utility=UTILITY + " + b_rare[a] * rare").fit(read(odd)).converged


@pytest.mark.parametrize("family", ["mixed", "lognormal", "correlated", "components", "wtp"])
@pytest.mark.parametrize("seed", range(3))
def test_a_standard_deviation_near_zero_is_not_refused(family, seed):
    world = World(seed=seed)
    fit = FAMILIES[family].fit(read(world.table(world.utilities())))
    assert fit.converged
    assert all(0 <= value < 0.5 for name, value in column(fit).items() if name.startswith("sd["))
