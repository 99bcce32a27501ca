"""A model of each family and option, on a wide panel and on a long table, and the results that are recorded for it.

`python -m store.families DIRECTORY`, in `tests`, saves each fit and writes `results.json`. The directories of
released formats must stay as they are: they show that later versions give the same results.
"""

import json
import sys
from functools import cache
from pathlib import Path

import polars as pl
from store.kinds import SETTINGS

import choicelab as cl
from choicelab.study import EXAMPLES

FORMAT_1_DIRECTORY = Path(__file__).parent / "saved" / "format-1" / "families"
FORMAT_2_DIRECTORY = Path(__file__).parent / "saved" / "format-2" / "families"
WIDE_SETTINGS = SETTINGS | {"behaviour": {"decreasing": ["time", "cost"], "value_of": {"time": {"per": "cost"}}}}
LONG_SETTINGS = {"choice": "choice", "situation": "individual", "alternative": "mode"}
WIDE_UTILITY = "asc[car, walk] + b_time * time + b_cost * cost + b_income[car] * income"
LONG_UTILITY = "asc[air, bus, train] + b_cost * gcost + b_wait * wait + b_income[air] * income"
WIDE_MODELS = {
    "logit": cl.Logit(f"{WIDE_UTILITY} + b_leisure[walk] * (purpose == 'leisure') + b_log[bus] * log(time_bus)"),
    "automatic": cl.Logit(),
    "nested": cl.Logit(WIDE_UTILITY, nests={"motor": ["bus", "car"]}, bounds={"lambda": [0, 0.8]}),
    "lognormal": cl.Logit(WIDE_UTILITY, random={"b_time": "negative_lognormal"}, draws=128),
    "correlated": cl.Logit(WIDE_UTILITY, random={"b_time": "normal", "b_cost": "normal"}, correlated=True, draws=128),
    "wtp": cl.Logit(WIDE_UTILITY, random={"b_time": "normal"}, wtp="b_cost", draws=128),
    "components": cl.Logit(
        WIDE_UTILITY, random={"b_time": "triangular"}, error_components={"motor": ["bus", "car"]}, draws=128
    ),
    "probit": cl.Probit(WIDE_UTILITY, draws=64),
    "membership": cl.LatentClass(WIDE_UTILITY, membership=["income", "has_car"], starts=4, penalty=0.1),
    "ridge": cl.Ridge(penalty=1),
}
LONG_MODELS = {
    "long_logit": cl.Logit(LONG_UTILITY),
    "long_nested": cl.Logit(LONG_UTILITY, nests={"ground": ["bus", "car", "train"]}),
    "long_ridge": cl.Ridge(penalty=1),
}
MODELS = WIDE_MODELS | LONG_MODELS
NAMES = (*MODELS, "calibrated")
SEED = 3
KEY = "monday"


@cache
def read_choices(is_long):
    if is_long:
        return cl.Choices(EXAMPLES / "travelmode.csv", **LONG_SETTINGS)
    return cl.Choices(FORMAT_1_DIRECTORY / "survey.csv", **WIDE_SETTINGS)


def read_population(name):
    """Return 60 choices for the model `name`, and the column that identifies each."""
    if name in LONG_MODELS:
        return pl.read_csv(EXAMPLES / "travelmode.csv", n_rows=240).drop("choice"), "individual"
    return pl.read_csv(FORMAT_1_DIRECTORY / "survey.csv", n_rows=60).drop("mode"), "trip"


@cache
def fit_model(name):
    if name == "calibrated":
        return cl.calibrate(fit_model("logit"), read_population(name)[0], {"bus": 0.5, "car": 0.3})
    return MODELS[name].fit(read_choices(name in LONG_MODELS))


def list_test_rows(is_long):
    """Return the source row numbers that each of five folds holds out, and then those of a 25% hold-out."""
    validation = cl.Study.read("example:travelmode").validation
    plans = [validation.overridden(folds=5), validation.overridden(holdout=0.25)]
    return [test.rows.tolist() for plan in plans for _, test in plan.splits(read_choices(is_long), SEED).pairs]


def compute_results(name):
    fit = fit_model(name)
    population, agent = read_population(name)
    return {
        "log_likelihood": fit.log_likelihood,
        "parameters": fit.parameters.select("name", "estimate", "se", "se_classical", "se_robust").rows(),
        "probabilities": fit.probabilities(population).rows(),
        "drawn_choices": cl.simulate(fit, population, agent, seed=SEED, key=KEY)["choice"].to_list(),
    }


def main():
    output_directory = Path(sys.argv[1])
    for name in NAMES:
        fit_model(name).save(output_directory / f"{name}.choicelab")
    results = {name: compute_results(name) for name in NAMES}
    results["test_rows"] = {"wide": list_test_rows(False), "long": list_test_rows(True)}
    lines = [f"{json.dumps(name)}: {json.dumps(values)}" for name, values in results.items()]
    (output_directory / "results.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
