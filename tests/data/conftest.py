import tomllib

import numpy as np
import polars as pl
import pytest

import choicelab as cl
from choicelab.spec.writing import setting


@pytest.fixture
def trips():
    """A wide table whose choices follow a logit. Row n of the frame is row n + 2 of its file."""
    random, count = np.random.default_rng(1), 300
    times = random.uniform(5, 60, (3, count)).round(1)
    offered = random.random(count) < 0.8
    utilities = -0.05 * times + random.gumbel(size=times.shape)
    utilities[2, ~offered] = -np.inf
    return pl.DataFrame(
        {
            "mode": utilities.argmax(axis=0) + 1,
            **dict(zip(["time_bus", "time_rail", "time_car"], times, strict=True)),
            "has_car": offered.astype(int),
            "age": random.integers(18, 80, count),
            "area": random.choice(["north", "south", "east"], count),
        }
    )


@pytest.fixture
def wide():
    return {
        "choice": "mode",
        "alternatives": {"bus": {"code": 1}, "rail": {"code": 2}, "car": {"code": 3, "available": "has_car"}},
        "variables": {"time": "time_{alt}"},
    }


@pytest.fixture
def rows(trips):
    """The same choices as a ragged long table."""
    parts = [
        trips.with_row_index("case")
        .filter((pl.col("has_car") == 1) | (name != "car"))
        .select("case", "age", alt=pl.lit(name), picked=(pl.col("mode") == code).cast(int), time=f"time_{name}")
        for code, name in enumerate(["bus", "rail", "car"], 1)
    ]
    return pl.concat(parts).sort("case", maintain_order=True)


@pytest.fixture
def long():
    return {"choice": "picked", "situation": "case", "alternative": "alt", "alternatives": ["bus", "rail", "car"]}


class Fitter:
    """Fits a logit by one route, and gives the result with all that was said, or the refusal."""

    def __init__(self, route, folder, cli, caplog):
        self.route, self.folder, self.cli, self.caplog = route, folder, cli, caplog

    def __call__(self, table, settings, utility="asc[rail, car] + b_time * time"):
        options = {} if utility is None else {"utility": utility}
        if self.route == "python":
            self.caplog.clear()
            result = cl.Logit(**options).fit(cl.Choices(table, **settings)).to_dict()
            return result | {"said": self.caplog.text + str(result)}
        table.write_csv(self.folder / "trips.csv")
        tables = {name: settings[name] for name in ("alternatives", "variables") if name in settings}
        data = {"file": "trips.csv"} | {name: item for name, item in settings.items() if name not in tables}
        document = tables | {"data": data, "models": {"logit": options}}
        (self.folder / "study.toml").write_text("\n".join(setting(*item) for item in document.items()))
        run = self.cli("fit", self.folder / "study.toml", "--json")
        if run.code == 2:
            raise cl.InputError(run.err.strip())
        return run.json | {"said": run.err + str(run.json)}

    def refusal(self, *arguments):
        with pytest.raises(cl.InputError) as caught:
            self(*arguments)
        return str(caught.value)

    def remedy(self, key, *arguments):
        """The last setting that a refusal proposes, as it would be pasted in."""
        message = self.refusal(*arguments)
        return tomllib.loads(message[message.rindex(f"{key} = ") :])

    def row(self, position):
        return position if self.route == "python" else position + 2


@pytest.fixture(params=["python", "command"])
def fit(request, tmp_path, cli, caplog):
    return Fitter(request.param, tmp_path, cli, caplog)
