import numpy as np
import polars as pl
import pytest
from samples import QUICK, as_choices, trips

import choicelab as cl

TABLE = trips(400)


def test_a_logits_elasticities_and_ratio_are_those_of_the_textbook():
    table = TABLE[:500]
    fit = QUICK["logit"].fit(as_choices(TABLE))
    audit, estimates = (
        cl.audit(fit, pl.concat([table[:1]] * 40)),
        dict(fit.parameters.select("name", "estimate").rows()),
    )
    bus, fare = fit.probabilities(table)["bus"][0], table["fare"][0]
    found = dict(audit.elasticities.filter(variable="cost", alternative="bus").select("share_of", "elasticity").rows())
    assert found["bus"] == pytest.approx(estimates["b_cost"] * fare * (1 - bus), rel=0.01)
    assert found["walk"] == pytest.approx(-estimates["b_cost"] * fare * bus, rel=0.01)
    whole = cl.audit(fit, table)
    assert whole.values["alternative"].to_list() == ["bus", "car"]  # walking has no cost
    np.testing.assert_allclose(whole.values.select("value", "q25", "q75"), estimates["b_time"] / estimates["b_cost"])
    assert (whole.curves.filter(variable="time", alternative="car")["share"].diff().drop_nulls() < 0).all()
    assert (whole.wrong_sign, whole.fault) == (0, None)


def test_wrong_sign_is_the_share_of_choosers_who_respond_the_wrong_way():
    utility = "asc[car, walk] + b_time * time + b_cost[bus, car] * cost"
    audit = cl.audit(cl.Logit(utility, fixed={"b_cost[car]": 0.3}).fit(as_choices(TABLE)), TABLE)
    assert audit.wrong_sign == pytest.approx(TABLE["has_car"].mean())
    assert "cost of car" in audit.fault


def test_a_model_that_ignores_a_variable_is_not_for_policy():
    models = {"shares": "shares", "blind": cl.Logit("asc[car, walk] + b_time * time")}
    result = cl.compare(as_choices(TABLE), models)
    assert result.models["wrong_sign"].to_list() == [0, 0]
    assert result.verdict.for_policy is None
    assert "does not respond to cost" in result.verdict.policy_sentence


def test_londons_own_logit_is_caught(outside):
    study = cl.Study.read(outside.parent / "studies" / "london.toml")
    result = cl.compare(study.choices(), study.models, validation=study.validation)
    assert result.models["cross_entropy"][0] == pytest.approx(0.7085, abs=1e-3)  # as Salvade and Hillel found
    assert result.models["wrong_sign"][0] > 0.95
    assert "cost of drive" in result.audits["logit"].fault
