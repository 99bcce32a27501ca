from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from samples import UTILITY, as_choices, trips
from store import families
from store.kinds import KINDS, MODES, fitted, population

import choicelab as cl


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("targets", [(0.2, 0.5, 0.3), (0.29, 0.7, 0.01), (0.998, 0.001, 0.001)])
def test_shares_match_their_targets(kind, targets):
    fit = cl.calibrate(fitted(kind), population(), dict(zip(("bus", "car", "walk"), targets, strict=True)))
    np.testing.assert_allclose(cl.predict(fit, population()).shares["base"], targets, rtol=0, atol=1e-6)


def test_a_long_table_with_percentages_and_one_left_out(long_fit, long_table):
    fit = cl.calibrate(long_fit, long_table, {"air": 14, "bus": 9, "train": 13})
    shares = fit.probabilities(long_table).mean().row(0, named=True)
    assert shares == pytest.approx({"air": 0.14, "bus": 0.09, "car": 0.64, "train": 0.13}, abs=1e-6)


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ({"car": 0.95, "bus": 0.03}, '"car" cannot reach 0.95'),
        ({"car": 0.5, "bus": 0.4, "walk": 0.3}, "add up to 1.2"),
        ({"car": 0.5}, "no target for bus and walk"),
        ({"car": 0, "bus": 0.5}, "above 0"),
        ({"tram": 0.5}, "not an alternative"),
        ({"car": "50%", "bus": 0.3}, "percent sign"),
        ({"car": 0.3, "Car": 0.3}, "two targets"),
        ({"car": "half", "bus": 0.3}, "Give a fraction"),
    ],
)
def test_impossible_targets_are_refused(targets, message):
    with pytest.raises(cl.InputError, match=message):
        cl.calibrate(fitted("logit"), population(), targets)


def test_targets_that_are_impossible_only_together_are_refused(long_fit, long_table):
    apart = long_table.filter(pl.col("mode").is_in(["bus", "train"]) == (pl.col("individual") % 2 == 0))
    with pytest.raises(cl.InputError, match="no constants give these shares"):
        cl.calibrate(long_fit, apart, {"air": 0.1, "car": 0.2, "bus": 0.35, "train": 0.35})


def test_the_command(cli, tmp_path):
    fitted("logit").save(model := tmp_path / "model")
    population().write_csv(table := tmp_path / "people.csv")
    assert cli("calibrate", model, table, "--shares", "car=0.5,bus=0.3", "--save", tmp_path / "new").code == 0
    shares = cli("predict", tmp_path / "new", table, "--json").json["shares"]
    assert [row["base"] for row in shares] == pytest.approx([0.3, 0.5, 0.2], abs=1e-6)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("car=0.5%,bus=1%", [0.01, 0.005]), ("car = 50 %, bus = 0.5 %", [0.005, 0.5]), ("car=50,bus=0.5", [0.005, 0.5])],
)
def test_percentages_are_percentages(text, expected, cli, tmp_path):
    fitted("logit").save(model := tmp_path / "model")
    population().write_csv(table := tmp_path / "people.csv")
    result = cli("calibrate", model, table, "--shares", text, "--save", tmp_path / "new", "--json").json
    assert [row["after"] for row in result["shares"][:2]] == pytest.approx(expected, abs=1e-6)


def rebuild_fit(model, choices, calibrated):
    """Return `model` with every parameter fixed at the value that `calibrated.parameters` reports."""
    estimates = dict(calibrated.parameters.select("name", "estimate").rows())
    added = [name.removeprefix("calibration") for name in estimates if name.startswith("calibration[")]
    utility = " + ".join([model.utility, *(f"asc_added{index}" for index in added)])
    fixed = {name.replace("calibration", "asc_added"): value for name, value in estimates.items()}
    return model.replace(utility=utility, fixed=fixed, bounds={}).train(choices, 0)


@pytest.mark.parametrize(
    "model",
    [
        cl.Logit(UTILITY),
        cl.Logit("asc[bus, car] + b_time * time"),
        cl.Logit("asc[car] + b_time * time"),
        cl.Logit("b_time * time"),
        cl.Logit(UTILITY, nests={"motor": ["bus", "car"]}),
        cl.LatentClass(UTILITY, starts=2, penalty=0.1),
    ],
    ids=["constants", "last as base", "one constant", "no constant", "nested", "latent class"],
)
def test_reported_parameters_reproduce_the_targets(model):
    table = trips(200)
    choices = as_choices(table)
    calibrated = cl.calibrate(model.fit(choices), table, {"bus": 0.6, "car": 0.1})
    shares = rebuild_fit(model, choices, calibrated).probabilities(table).mean().row(0)
    assert shares == pytest.approx([0.6, 0.1, 0.3], abs=1e-6)
    assert calibrated.covariance.shape == (len(calibrated.parameters),) * 2


@pytest.mark.parametrize("name", ["lognormal", "probit", "ridge", "membership"])
def test_calibration_moves_only_the_constants(name):
    fit = families.fit_model(name)
    calibrated = cl.calibrate(fit, population(), {"bus": 0.6, "car": 0.1})
    assert calibrated.parameters["name"].equals(fit.parameters["name"])
    for parameter, move in zip(
        fit.parameters["name"], calibrated.parameters["estimate"] - fit.parameters["estimate"], strict=True
    ):
        offsets = [offset for mode, offset in zip(MODES, calibrated.offsets, strict=True) if f"asc[{mode}" in parameter]
        assert move == pytest.approx(sum(offsets), abs=1e-9)


@pytest.mark.parametrize("fit_name", ["wtp", "tree"])
def test_offsets_without_a_constant_get_their_own_rows(fit_name):
    fit = families.fit_model(fit_name) if fit_name == "wtp" else fitted(fit_name)
    calibrated = cl.calibrate(fit, population(), {"bus": 0.6, "car": 0.1})
    rows = dict(calibrated.parameters.select("name", "estimate").rows())
    assert [rows.pop("calibration[car]"), rows.pop("calibration[walk]")] == pytest.approx(calibrated.offsets[1:])
    assert list(rows.values()) == pytest.approx(fit.parameters["estimate"].to_list())


def test_exported_tables_and_ratios_hold_the_calibrated_constants(tmp_path):
    calibrated = cl.calibrate(fitted("logit"), population(), {"bus": 0.6, "car": 0.1})
    calibrated.save(tmp_path / "model")
    cl.load(tmp_path / "model").write(tmp_path)
    constant = fitted("logit").parameters["estimate"][0] + calibrated.offsets[1]
    assert pl.read_csv(tmp_path / "parameters.csv").row(0)[:2] == ("asc[car]", pytest.approx(constant))
    assert f"{constant:#.4g}" in cl.side_by_side({"calibrated": calibrated}).to_markdown()
    cost = calibrated.parameters.filter(name="b_cost")["estimate"].item()
    assert calibrated.value_of("asc[car]", per="b_cost")["estimate"].item() == pytest.approx(constant / cost)


@pytest.mark.parametrize("kind", ["logit", "nested"])
def test_intervals_agree_with_a_bootstrap_that_recalibrates(kind):
    fit = fitted(kind)
    table = population()
    targets = {"bus": 0.5, "car": 0.3}
    options = {"changes": "fare = fare * 1.3", "by": "has_car"}
    calibrated = cl.calibrate(fit, table, targets)
    shares = cl.predict(calibrated, table, **options).shares
    draws = np.random.default_rng(0).multivariate_normal(fit.estimate.theta, fit.estimate.covariances.preferred, 200)
    point_fits = [replace(fit, estimate=replace(fit.estimate, theta=theta, covariances=None)) for theta in draws]
    refits = [cl.calibrate(point_fit, table, targets) for point_fit in point_fits]
    replicates = [cl.predict(refit, table, **options).shares for refit in refits]
    for name in ("base", "scenario", "change"):
        expected_width = 2 * 1.96 * np.std([replicate[name] for replicate in replicates], axis=0)
        np.testing.assert_allclose(shares[f"{name}_high"] - shares[f"{name}_low"], expected_width, rtol=0.15, atol=1e-4)
    expected_errors = np.std([refit.parameters["estimate"][:2] for refit in refits], axis=0)
    np.testing.assert_allclose(calibrated.parameters["se"][:2], expected_errors, rtol=0.15)


def test_a_reading_note_is_given_once_and_no_weight_is_an_error(caplog):
    table = trips(60)
    fit = cl.Logit(UTILITY, nests={"motor": ["bus", "car"]}).fit(as_choices(table))
    cl.calibrate(fit, table.with_columns(pl.format("{} min", "time_bus").alias("time_bus")), {"bus": 0.3, "car": 0.2})
    assert caplog.text.count('without the "min"') == 1
    with pytest.raises(cl.InputError, match="every weight is zero"):
        cl.calibrate(fit, table.with_columns(w=0), {"bus": 0.3, "car": 0.2}, weight="w")
