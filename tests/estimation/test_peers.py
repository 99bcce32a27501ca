"""Estimates and errors against those of other programs."""

import json
import tracemalloc

import numpy as np
import pytest
import statsmodels.api as sm
from estimation.worlds import UTILITY, World, read

import choicelab as cl


def assert_agrees(fit, peer, groups):
    classical = peer.fit(disp=0, method="newton", tol=1e-12)
    bread, scores = (
        np.linalg.inv(-peer.hessian(classical.params.ravel("F"))),
        peer.score_obs(classical.params.ravel("F")),
    )
    sums = np.array([np.bincount(groups, score) for score in scores.T])
    expected = {
        "estimate": classical.params.ravel("F"),
        "se_classical": classical.bse.ravel("F"),
        "se_robust": np.sqrt(np.diag(bread @ scores.T @ scores @ bread)),
        "se": np.sqrt(np.diag(bread @ sums @ sums.T @ bread)),
    }
    for name, values in expected.items():
        assert fit.parameters[name].to_numpy() == pytest.approx(values, rel=1e-4, abs=1e-5), name
    ours = [fit.statistics[key] for key in ("log_likelihood", "aic", "bic")]
    assert ours == pytest.approx([classical.llf, classical.aic, classical.bic])


@pytest.mark.parametrize(
    ("ours", "theirs", "alternatives"),
    [(cl.Logit, sm.Logit, "ab"), (cl.Probit, sm.Probit, "ab"), (cl.Logit, sm.MNLogit, "abc")],
)
def test_statsmodels(ours, theirs, alternatives):
    world = World(alternatives=alternatives)
    world.available[:] = True
    table = world.varied()
    choices = read(table)
    model = ours(" + ".join(f"asc[{name}] + b[{name}] * age + c[{name}] * time_a" for name in alternatives[1:]))
    peer = theirs(choices.chosen, sm.add_constant(table.select("age", "time_a").to_numpy()))
    assert_agrees(model.fit(choices), peer, world.person)


def test_a_large_table_with_weights_equals_repeated_rows():
    """Large enough for the start from a sample."""
    table = World(100).varied()
    table = table.with_columns(weight=table["id"] % 3 * 100 + 100)
    repeated = table[np.repeat(np.arange(len(table)), table["weight"])]
    weighted, large = cl.Logit(UTILITY).fit(read(table, weight="weight")), cl.Logit(UTILITY).fit(read(repeated))
    assert len(repeated) > 100_000
    for name in ("estimate", "se"):
        assert weighted.parameters[name].to_numpy() == pytest.approx(large.parameters[name].to_numpy(), rel=1e-4)


def test_every_reference_case(outside):
    studies = outside.parent / "studies"
    for case, expected in json.loads((studies / "reference.json").read_text()).items():
        file, model = case.split(":")
        study = cl.Study.read(studies / file)
        fit = study.models[model].fit(study.choices())
        low, high = expected["log_likelihood"]
        assert fit.converged, case
        assert fit.statistics["choices"] == expected["choices"], case
        assert low <= fit.log_likelihood <= high, case
        for kind in {"estimate", "se", "se_classical", "se_robust"} & set(expected):
            found = {
                name: value for name, value in fit.parameters.select("name", kind).iter_rows() if name in expected[kind]
            }
            assert found == pytest.approx(expected[kind], rel=expected["tolerance"], abs=1e-6), (case, kind)


def test_memory_does_not_grow_as_choices_times_draws(swissmetro):
    choices, model = swissmetro.choices(), swissmetro.models["mixed"]
    model.replace(draws=8).train(choices, 0).log_probabilities(choices)  # loads the compiled code
    peaks = []
    for draws in (256, 1280):
        tracemalloc.start()
        model.replace(draws=draws).fit(choices, jobs=1).log_probabilities(choices)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < len(choices) * 1024  # less than a byte for each choice and added draw
