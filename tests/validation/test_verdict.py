import numpy as np
import pytest
import statsmodels.api as sm

import choicelab as cl
from choicelab.validation.verdict import Evidence, decide

NOISE = np.random.default_rng(0).normal(size=(4, 400)) * 0.1
NOISE -= NOISE.mean(axis=1, keepdims=True)


def evidence(**losses):
    return Evidence(
        {name: loss + noise for (name, loss), noise in zip(losses.items(), NOISE, strict=False)}, np.ones(400)
    )


def test_the_interval_is_that_of_a_clustered_mean():
    generator = np.random.default_rng(1)
    groups = generator.integers(40, size=600)
    differences = generator.normal(size=40)[groups] + generator.normal(size=600)
    groups, differences = np.append(groups, groups + 40), np.append(differences, -differences) + 0.3  # not skewed
    gap = Evidence({"a": np.bincount(groups, differences), "b": np.zeros(80)}, np.bincount(groups) * 1.0).gap("a", "b")
    expected = sm.OLS(differences, np.ones(1200)).fit(cov_type="cluster", cov_kwds={"groups": groups}, use_t=True)
    np.testing.assert_allclose([gap.low, gap.high], expected.conf_int()[0])


def test_more_models_and_overlapping_folds_widen_it():
    plain = evidence(a=0.6, b=0.7, c=0.8)
    overlapping = Evidence(plain.losses, plain.weights, inflation=1.4)
    two, three, folded = (
        each.gaps(names)["b"].high for each, names in ((plain, "ab"), (plain, "abc"), (overlapping, "abc"))
    )
    assert two < three < folded


def test_failing_badly_for_a_few_people_does_not_buy_a_tie():
    losses = evidence(steady=0.6, brittle=0.63).losses
    losses["brittle"][:2] += [14, 4]
    gap = Evidence(losses, np.ones(400)).gap("brittle", "steady", comparisons=2)
    assert 0 < gap.low < gap.gap < (gap.high - gap.low) / 2  # a symmetric interval would reach zero


def test_the_simplest_of_the_tied_is_recommended():
    verdict = decide(evidence(network=0.600, logit=0.605, shares=0.9), {"network": 8, "logit": 1, "shares": 0}, None)
    assert (verdict.best, verdict.tied, verdict.for_prediction, verdict.for_policy) == (
        "network",
        ("network", "logit"),
        "logit",
        None,
    )
    assert verdict.sentence.startswith("Use logit for prediction.")


def test_policy_goes_to_the_simplest_of_the_best_sound_models():
    losses = evidence(boosting=0.60, hybrid=0.650, nested=0.655, logit=0.8)
    faults = {"boosting": "errs", "hybrid": None, "nested": None, "logit": None}
    complexity = {"boosting": 8, "hybrid": 6, "nested": 2, "logit": 1}
    verdict = decide(losses, complexity, faults)
    assert (verdict.for_prediction, verdict.for_policy) == ("boosting", "nested")
    assert "boosting errs" in verdict.policy_sentence
    assert decide(losses, complexity, dict.fromkeys(faults, "errs")).for_policy is None


def winners(effects):
    """The clear winner, if any, on each of many surveys with six choices a person."""
    models = {name: cl.Logit(f"asc[1] + slope[1] * {name}") for name in "ab"}
    found = []
    for seed in range(60):
        generator, person = np.random.default_rng(seed), np.repeat(np.arange(150), 6)
        a, b, taste = generator.normal(size=(3, 150))[:, person]
        chosen = effects[0] * a + effects[1] * b + taste + generator.logistic(size=900) > 0
        choices = cl.Choices(
            {"a": a, "b": b, "id": person, "y": chosen * 1}, choice="y", group="id", features=["a", "b"]
        )
        tied = cl.compare(choices, models, folds=3, seed=seed, jobs=1).verdict.tied
        found += tied * (len(tied) == 1)
    return found


@pytest.mark.parametrize(("effects", "least", "most"), [((0.8, 0.8), 0, 5), ((1.4, 0.4), 50, 60)])
def test_false_winners_are_rare_and_real_ones_are_found(effects, least, most):
    found = winners(effects)
    assert least <= len(found) <= most
    assert least == 0 or set(found) == {"a"}


def test_the_sentences_stay_true_at_the_edges():
    def sentence(evidence):
        return decide(evidence, {"a": 1, "b": 1}, None).sentence

    few = Evidence({"a": np.ones(3)}, np.ones(3))
    assert sentence(few) == "Only a was scored, so there is nothing to compare it with."
    assert "none is simpler than a" in sentence(Evidence({"a": np.ones(50), "b": np.ones(50)}, np.ones(50)))
    assert sentence(Evidence({"a": np.ones(1), "b": np.zeros(1)}, np.ones(1))).startswith("One held-out group")
    assert "0.002% more" in sentence(Evidence({"a": np.ones(50), "b": np.ones(50) + 2e-5}, np.ones(50)))


def test_a_sound_model_is_not_blamed_for_losing_on_policy():
    losses = evidence(boosting=0.6, hybrid=0.6, logit=0.8).losses
    losses["logit"] = losses["hybrid"] + 0.001
    verdict = decide(
        Evidence(losses | {"hybrid": losses["hybrid"] + 0.0001}, np.ones(400)),
        {"boosting": 8, "hybrid": 6, "logit": 1},
        {"boosting": "errs", "hybrid": None, "logit": None},
    )
    assert (verdict.for_prediction, verdict.for_policy) == ("logit", "hybrid")
    assert verdict.policy_sentence.endswith("does as well as any.")
