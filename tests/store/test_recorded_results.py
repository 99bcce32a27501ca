"""Results recorded with each file format. Saved files and new fits must both reproduce them."""

import json

import numpy as np
import pytest
from store import families

import choicelab as cl

RESULTS = json.loads((families.FORMAT_1_DIRECTORY / "results.json").read_text())
FORMAT_2_RESULTS = json.loads((families.FORMAT_2_DIRECTORY / "results.json").read_text())


def load_fit(name):
    return cl.load(families.FORMAT_1_DIRECTORY / f"{name}.choicelab")


def assert_parameters_match(fit, recorded_rows, tolerance):
    rows = fit.parameters.select("name", "estimate", "se", "se_classical", "se_robust").rows()
    if not recorded_rows[-1][0].startswith("calibration["):  # format 1 did not list the calibration offsets
        rows = [row for row in rows if not row[0].startswith("calibration[")]
    assert [row[0] for row in rows] == [row[0] for row in recorded_rows]
    actual, expected = (np.array([row[1:] for row in table], float) for table in (rows, recorded_rows))
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance / 10)


@pytest.mark.parametrize("name", families.NAMES)
def test_saved_file_has_recorded_estimates_and_probabilities(name):
    fit = load_fit(name)
    population, _ = families.read_population(name)
    assert_parameters_match(fit, RESULTS[name]["parameters"], 1e-9)
    assert fit.log_likelihood == RESULTS[name]["log_likelihood"]
    np.testing.assert_allclose(fit.probabilities(population), RESULTS[name]["probabilities"], atol=1e-6)


@pytest.mark.parametrize("name", families.NAMES)
def test_format_2_file_has_recorded_estimates_probabilities_and_drawn_choices(name):
    fit = cl.load(families.FORMAT_2_DIRECTORY / f"{name}.choicelab")
    population, agent = families.read_population(name)
    recorded = FORMAT_2_RESULTS[name]
    assert_parameters_match(fit, recorded["parameters"], 1e-9)
    np.testing.assert_allclose(fit.probabilities(population), recorded["probabilities"], atol=1e-6)
    drawn = cl.simulate(fit, population, agent, seed=families.SEED, key=families.KEY)
    assert drawn["choice"].to_list() == recorded["drawn_choices"]


@pytest.mark.parametrize("name", families.MODELS)
def test_new_fit_has_recorded_estimates_and_errors(name):
    fit = families.fit_model(name)
    assert fit.log_likelihood == pytest.approx(RESULTS[name]["log_likelihood"], abs=0.01)
    assert_parameters_match(fit, RESULTS[name]["parameters"], 0.01)


def test_calibrated_file_lists_its_offsets_and_gives_no_interval_until_recalibrated():
    fit = load_fit("calibrated")
    population, _ = families.read_population("calibrated")
    assert fit.parameters.tail(2).select("name", "estimate").rows() == [
        ("calibration[car]", fit.offsets[1]),
        ("calibration[walk]", fit.offsets[2]),
    ]
    assert "base_low" not in cl.predict(fit, population).shares.columns
    assert "base_low" in cl.predict(cl.calibrate(fit, population, {"bus": 0.5, "car": 0.3}), population).shares.columns


@pytest.mark.parametrize("name", [name for name in families.NAMES if name not in ("nested", "long_nested", "probit")])
def test_unnamed_decision_draws_recorded_choices(name):
    """The first release drew independent errors for nested logit and probit too, and named no decision."""
    population, agent = families.read_population(name)
    drawn = cl.simulate(load_fit(name), population, agent, seed=families.SEED, key=families.KEY, decision="")
    assert drawn["choice"].to_list() == RESULTS[name]["drawn_choices"]


@pytest.mark.parametrize("layout", ["wide", "long"])
def test_splits_hold_out_recorded_rows(layout):
    assert families.list_test_rows(layout == "long") == RESULTS["test_rows"][layout]
