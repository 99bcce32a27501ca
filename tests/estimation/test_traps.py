"""Mistakes and hard cases that other estimators let through, from Python and from the command line."""

import json

import numpy as np
import polars as pl
import pytest
from estimation.worlds import FAMILIES, UTILITY, World, read, settings

import choicelab as cl


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{key}" = {toml(item)}' for key, item in value.items()) + "}"
    return json.dumps(value)


@pytest.fixture
def study(tmp_path):
    def write(table, **models):
        table.write_parquet(tmp_path / "trips.parquet")
        data = settings(table) | {"file": "trips.parquet"}
        tables = {"alternatives": data.pop("alternatives"), "variables": data.pop("variables"), "data": data}
        tables["behaviour"] = {"value_of": {"time": {"per": "cost"}}}
        tables["models"] = {name: {"kind": m.kind} | m.model_dump(exclude_unset=True) for name, m in models.items()}
        (tmp_path / "trips.toml").write_text("\n".join(f"{key} = {toml(value)}" for key, value in tables.items()))
        return tmp_path / "trips.toml"

    return write


@pytest.fixture(params=["python", "command line"])
def fit(request, cli, study):
    """The document of a fit, with its parameters by name."""

    def run(model, table):
        path = study(table, model=model)
        if request.param == "python":
            document = model.fit(cl.Study.read(path).choices()).to_dict()
        else:
            result = cli("fit", path, "--model", "model", "--json")
            if result.code == 2:
                raise cl.InputError(" ".join(result.err.split()))
            document = result.json
        return document | {"parameters": {row["name"]: row for row in document["parameters"]}}

    return run


def mixed(utility=UTILITY, **options):
    return cl.Logit(utility, draws=64, **options)


UNIDENTIFIED = {
    r"b_cost, b_twice: their data are collinear": cl.Logit(UTILITY + " + b_twice * cost * 2"),
    r"asc\[a\], asc\[b\], asc\[c\]: only differences": cl.Logit("asc[a, b, c] + b_cost * cost"),
    r"b_age: its data are the same for every alternative": cl.Probit(UTILITY + " + b_age * age"),
    r"b_age: .* cancels out": mixed(UTILITY + " + b_age * age", random={"b_age": "normal"}),
    r"determine sd\[b_age\]": mixed(UTILITY + " + b_age * age", random={"b_age": "normal"}, fixed={"b_age": 0}),
    r"sd\[all\]: .* cancels out": mixed(error_components={"all": ["a", "b", "c"]}),
    r"sd\[one\] and sd\[rest\]: only differences": mixed(error_components={"one": ["a"], "rest": ["b", "c"]}),
    r"lambda\[all\] cannot be told from the scale": cl.Logit(UTILITY, nests={"all": ["a", "b", "c"]}),
    r'b_cost is lognormal, .* Did you mean "negative_lognormal"': mixed(random={"b_cost": "lognormal"}),
}


@pytest.mark.parametrize("message", UNIDENTIFIED)
def test_an_unidentified_model_is_explained(message, fit, table):
    with pytest.raises(cl.InputError, match="(?s)" + message):
        fit(UNIDENTIFIED[message], table)


@pytest.mark.parametrize(
    ("family", "message"), [("nested", r"lambda\[bc\]: no two members"), ("probit", '"b" and "c" are never available')]
)
def test_alternatives_that_are_never_available_together(family, message, fit, table):
    with pytest.raises(cl.InputError, match=message):
        fit(FAMILIES[family], table.filter(pl.col("has_b") + pl.col("has_c") < 2))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("utility", ["asc[b, c]", "asc[b, c] + b[b, c] * age"])
def test_a_probit_with_little_to_go_on_still_predicts(utility, seed):
    choices = read(World(600, most=1).varied().filter(has_b=1, has_c=1))
    assert np.isfinite(cl.Probit(utility, draws=32).train(choices, seed).log_probabilities(choices)).all()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (cl.LatentClass("asc[b, c]", classes=3, starts=2), r"(?s)class \d.*fewer classes"),
        (cl.Probit("asc[b, c]", draws=16), r"(?s)cannot determine .*corr\[b, c\].*independent"),
        (mixed("asc[b, c]", error_components={"bc": ["b", "c"]}), r"cannot determine .*sd\[bc\]"),
        (cl.Logit("asc[b, c]", nests={"bc": ["b", "c"]}), r"cannot determine .*lambda\[bc\]"),
    ],
)
def test_more_parameters_than_shares(model, message, fit):
    table = World(1500, most=1).varied().filter(has_b=1, has_c=1)
    with pytest.raises(cl.InputError, match=message):
        fit(model, table)


def test_an_automatic_utility_drops_what_is_redundant(fit, table):
    result = fit(cl.Logit(), table.with_columns(months=pl.col("age") * 12))
    assert "b_age[b]" in result["parameters"]
    assert "add nothing to the others: b_months[b], b_months[c]" in " ".join(result["notes"])


@pytest.mark.parametrize("subgroup", [pl.col("mode") == "b", (pl.col("mode") != "b") & (pl.col("id") < 20)])
@pytest.mark.parametrize("family", ["logit", "mixed", "probit"])
def test_separation(subgroup, family, fit, table):
    table = table.with_columns(flag=subgroup * 1)
    model = FAMILIES[family].replace(utility=UTILITY + " + b_flag[b] * flag")
    with pytest.raises(cl.InputError, match=r"(?s)b_flag\[b\].* without end.*penalty = 0.2"):
        fit(model, table)
    assert abs(fit(model.replace(penalty=0.2), table)["parameters"]["b_flag[b]"]["estimate"]) < 20
    choices = read(table)
    assert np.isfinite(model.train(choices, 0).log_probabilities(choices)[choices.available]).all()


def test_costs_times_a_million(fit, table):
    usual, large = (fit(FAMILIES["nested"], table.with_columns(pl.col("^cost_.*$") * unit)) for unit in (1, 1e6))
    for key in ("estimate", "se"):
        assert large["parameters"]["b_cost"][key] * 1e6 == pytest.approx(usual["parameters"]["b_cost"][key], rel=1e-4)


def test_swissmetro_mixed_logit_from_default_starts(cli):
    result = cli("fit", "example:swissmetro", "--model", "mixed", "--json").json
    assert result["converged"]
    assert result["log_likelihood"] == pytest.approx(-4360, abs=2)


def test_a_climb_that_is_cut_short_is_not_converged(fit, table, monkeypatch):
    monkeypatch.setattr("choicelab.estimation.optimiser._line_search", lambda *_: None)
    result = fit(FAMILIES["logit"], table)
    assert not result["converged"]
    assert "did not converge" in " ".join(result["notes"])


def test_repeated_choices_are_clustered(fit, table):
    once, four = (fit(FAMILIES["logit"], pl.concat([table] * copies))["parameters"]["b_cost"] for copies in (1, 4))
    assert four["se"] == pytest.approx(once["se"], rel=1e-4)
    assert four["se_robust"] == pytest.approx(once["se_robust"] / 2, rel=1e-4)


def test_too_few_draws(fit, table):
    few, many = (fit(FAMILIES["correlated"].replace(draws=draws), table) for draws in (4, 512))
    assert few["simulation_error"] > 5 * many["simulation_error"] > 0
    assert "Raise `draws`" in " ".join(few["notes"])
    assert not many["notes"]


def test_a_standard_deviation_is_reported_as_one(fit, table):
    usual, flipped = (fit(FAMILIES["mixed"].replace(start={"sd": sd}), table)["parameters"] for sd in (1, -1))
    assert flipped["sd[b_cost]"]["estimate"] == pytest.approx(usual["sd[b_cost]"]["estimate"], abs=0.02)


def test_willingness_to_pay_with_a_normal_cost_has_quantiles(fit, table):
    result = fit(FAMILIES["mixed"].replace(draws=512), table)
    b = {name: row["estimate"] for name, row in result["parameters"].items()}
    ratios = b["b_time"] / np.random.default_rng(0).normal(b["b_cost"], b["sd[b_cost]"], 100_000)
    (value,) = result["value_of"]
    assert [value["q25"], value["estimate"], value["q75"]] == pytest.approx(
        np.percentile(ratios, [25, 50, 75]), rel=0.03
    )


def test_a_nest_parameter_above_one(fit):
    world = World()
    table = world.table(world.utilities() + 2 * world.random.normal(size=(world.shape[0], 1)) * [0, 1, -1])
    result = fit(FAMILIES["nested"], table)
    assert result["parameters"]["lambda[bc]"]["estimate"] > 1
    assert "inconsistent with utility maximisation" in " ".join(result["notes"])


def test_a_model_that_fails_in_a_fold_does_not_stop_the_rest(cli, study, table, monkeypatch):
    def fail(*_):
        raise np.linalg.LinAlgError("a singular matrix")

    monkeypatch.setattr(cl.Probit, "_problem", fail)
    models = {name: FAMILIES[name] for name in ("logit", "probit")}
    run = cli("compare", study(table, **models), "--models", "logit,probit", "--folds", 2, "--json")
    for document in (run.json, cl.compare(read(table), models, folds=2).to_dict()):
        assert document["verdict"]["best"] == "logit"
        assert "a singular matrix" in json.dumps(document, default=str)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fixed": {"b_tim": 0}}, 'Did you mean "b_time"'),
        ({"random": {"b_cost": "negative_lognormal"}, "fixed": {"b_cost": 1}}, "cannot be set to that sign"),
        ({"random": {"b_cost": "normal"}, "fixed": {"sd": -1}}, "cannot be negative"),
        ({"random": {"b_cost": "normal"}, "correlated": True}, "two or more"),
        ({"random": {"b_cost": "normal"}, "wtp": "b_price"}, "not a coefficient"),
        ({"error_components": {"pair": ["a", "z"]}}, 'error_components.pair: "z" is not an alternative'),
        ({"nests": {"x": ["a", "b"], "y": ["b", "c"]}}, 'already in "x"'),
        ({"nests": {"x": ["a", "y"], "y": ["b", "x"]}}, "must form a tree"),
    ],
)
def test_options_that_make_no_sense(options, message, table):
    with pytest.raises(cl.InputError, match=message):
        cl.Logit(UTILITY, **options).fit(read(table))
