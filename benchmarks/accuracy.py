"""The default line-up against tuned scikit-learn models, on the same folds and the same encoded features.

Run `python -m benchmarks.accuracy [WORD ...]`. CHOICELAB_DATA is the folder of public data, beside `studies`.
"""

import logging
import sys
import warnings
from functools import partial

import numpy as np
import polars as pl

import choicelab as cl
from benchmarks.tables import outside
from choicelab.models.registry import default_kinds


def study(name):
    """London without its test year, and cut to a fifth of its households to keep the searches affordable."""
    found = cl.Study.read(outside("..") / "studies" / f"{name}.toml")
    return (found.with_data(keep="survey_year < 3 and household_id % 5 == 0") if name == "london" else found).choices()


def optima():
    return cl.Choices(
        outside("optima.dat"),
        choice="Choice",
        keep="Choice >= 0",
        group="ID",
        missing_codes=[-1, -2],
        ignore=["Weight"],
    )


def bundled(name):
    from sklearn import datasets

    table = getattr(datasets, f"load_{name}")()
    columns = {f"x{k}": column for k, column in enumerate(table.data.T)}
    return cl.Choices(columns | {"choice": table.target}, choice="choice", features=list(columns), group=False)


def election(rows=None):
    """Party identification, in seven classes, in the American National Election Studies of 1996."""
    from statsmodels.datasets import anes96

    table = anes96.load_pandas().data.drop(columns=["vote", "logpopul"])
    return cl.Choices(table if rows is None else table.sample(rows, random_state=0), choice="PID")


def affairs():
    """Fair's (1978) survey, with those who report an affair thinned to 5%."""
    from statsmodels.datasets import fair

    table = fair.load_pandas().data
    table["choice"] = table.pop("affairs") > 0
    return cl.Choices(table[~table.choice | (np.random.default_rng(0).random(len(table)) < 0.11)], choice="choice")


def cyclists():
    """Who cycles in London: about 3%."""
    table = pl.read_csv(outside("lpmc.csv.gz"), infer_schema_length=None).filter(
        pl.col("survey_year") == 1, pl.col("household_id") % 3 == 0
    )
    features = [
        "distance",
        "age",
        "female",
        "car_ownership",
        "driving_license",
        "purpose",
        "dur_cycling",
        "dur_pt_total",
    ]
    return cl.Choices(
        table.with_columns(choice=pl.col("travel_mode") == "cycle"),
        choice="choice",
        group="household_id",
        features=features,
    )


STUDIES = ("swissmetro", "london", "mtc", "modecanada", "electricity", "airport", "commute", "travelmode", "swisslabor")
DATA = {name: partial(study, name) for name in STUDIES} | {"optima": optima}
DATA |= {name: partial(bundled, name) for name in ("wine", "breast_cancer", "digits")}
DATA |= {"election": election, "election-200": partial(election, 200), "affairs-5%": affairs, "cyclists-3%": cyclists}


def tuned():
    from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV

    search = partial(GridSearchCV, scoring="neg_log_loss", cv=3)
    boosting = HistGradientBoostingClassifier(early_stopping=False, max_features=0.5, l2_regularization=1)
    return {
        "sk-logistic": search(LogisticRegression(max_iter=500), {"alpha": [100, 10, 1, 0.1, 0.01]}),
        "sk-forest": search(RandomForestClassifier(100), {"min_samples_leaf": [1, 4, 15]}),
        "sk-boosting": search(boosting, {"max_leaf_nodes": [4, 16], "max_iter": [30, 100]}),
    }


def main(words):
    logging.getLogger("choicelab").disabled = True
    warnings.simplefilter("ignore")
    print("| Data | Choices | Best default | Best scikit-learn | Difference | `network` | `logit` |")
    print("| --- | --: | --- | --- | --: | --: | --: |")
    for name, load in DATA.items():
        if not words or any(word in name for word in words):
            choices = load()
            ours, theirs = (
                dict(
                    cl.compare(choices, models, folds=3, jobs=jobs)
                    .models.select("name", "cross_entropy")
                    .drop_nulls()
                    .rows()
                )
                for models, jobs in (([*default_kinds(choices), "logit"], None), (tuned(), 1))
            )
            (best, own), (rival, other) = (next(iter(scores.items())) for scores in (ours, theirs))
            cells = [
                name,
                f"{len(choices):,}",
                f"{own:.4f} {best}",
                f"{other:.4f} {rival[3:]}",
                f"{own / other - 1:+.1%}",
            ]
            print("| " + " | ".join([*cells, f"{ours['network']:.4f}", f"{ours['logit']:.4f}"]) + " |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
