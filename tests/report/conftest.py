import shutil

import numpy as np
import pytest

import choicelab as cl

HOSTILE = ("</script><img src=x onerror=alert(1)>", "<b>%{x}</b> $a$ &amp;", "=1+1")


@pytest.fixture(scope="session")
def hostile():
    return HOSTILE


@pytest.fixture(scope="session")
def results():
    """One of each kind of result, with names of alternatives, columns and models that are all markup."""
    random, count = np.random.default_rng(0), 240
    costs, owns = random.uniform(1, 3, (2, 3, count)), random.integers(0, 2, count)
    chosen = (-1.5 * costs[0] - costs[1] + random.gumbel(size=(3, count))).argmax(axis=0)
    table = {f"{name}{number}": costs[kind, number] for kind, name in enumerate("ct") for number in range(3)}
    table |= {"mode": np.array(HOSTILE)[chosen], "<i>owns</i>": owns}
    variables = {
        name: {label: f"{name[0]}{number}" for number, label in enumerate(HOSTILE)} for name in ("cost", "time")
    }
    behaviour = {"decreasing": ["cost", "time"], "value_of": {"time": {"per": "cost"}}}
    choices = cl.Choices(table, choice="mode", variables=variables, behaviour=behaviour)
    models = {"<u>all</u>": cl.Logit(), "cost only": cl.Logit("b_cost * cost")}
    fits = {name: model.fit(choices) for name, model in models.items()}
    fit = fits["<u>all</u>"]
    return {
        "compare": cl.compare(choices, models, folds=2, segments=["<i>owns</i>"]),
        "fit": fit,
        "side_by_side": cl.side_by_side(fits),
        "audit": cl.audit(fit, table),
        "forecast": cl.predict(fit, table, changes=["c0 = c0 * 1.2"], by="<i>owns</i>"),
        "stress": cl.stress(
            choices, models, variables=[1, 3], discrete=True, repeats=2, ranking=True, without="time", folds=2
        ),
        "replicate": cl.replicate(variables=[1, 4], shares=[0.5, 0.9], repeats=2, rows=200, total_variables=4),
    }


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        pytest.skip("Chromium is not on PATH")
    flags = ["--disable-quic", "--disable-background-networking", "--enable-unsafe-swiftshader"]
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=flags)
