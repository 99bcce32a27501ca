"""Every way to apply a fit gives the same numbers or raises alike, for generated tables of every type and layout."""

from dataclasses import dataclass, fields
from datetime import date, timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest

import choicelab as cl
from choicelab.kernels.softmax import log_softmax
from choicelab.models.registry import KINDS
from choicelab.simulation.drawing import ChoiceSampler

MODES = ("bus", "car", "walk")
UTILITY = (
    "asc[car, walk] + b_time * time + b_cars[car] * cars + b_one[walk] * (cars == 1)"
    " + b_work[walk] * (purpose == 'work') + b_zone[car] * zone + b_member[car] * member"
    " + b_late[walk] * late + b_size[car] * size + b_wait[walk] * wait"
)
SMALL_NETWORK = {"hidden": 4, "epochs": 10, "members": 2}
MODELS = {
    "shares": cl.Shares(),
    "logit": cl.Logit(UTILITY, penalty=0.1),
    "automatic": cl.Logit(penalty=0.1),
    "nested": cl.Logit(UTILITY, nests={"slow": ["bus", "walk"]}, fixed={"lambda[slow]": 0.6}, penalty=0.1),
    "mixed": cl.Logit(UTILITY, random={"b_time": "normal"}, fixed={"sd[b_time]": 0.03}, draws=16, penalty=0.1),
    "probit": cl.Probit(UTILITY, covariance="independent", draws=16, penalty=0.1),
    "latent_class": cl.LatentClass("asc[car] + b_time * time", membership=["cars", "size"], starts=1, penalty=1),
    "ridge": cl.Ridge(penalty=1),
    "lasso": cl.Lasso(penalty=1),
    "knn": cl.KNN(k=15, smoothing=1),
    "tree": cl.Tree(depth=4, smoothing=1),
    "forest": cl.Forest(trees=5, depth=4),
    "svm": cl.SVM(landmarks=20),
    "boosting": cl.Boosting(rounds=8),
    "network": cl.Network(**SMALL_NETWORK),
    "hybrid": cl.Hybrid(pieces=2, **SMALL_NETWORK),
    "blend": cl.Blend(models={"logit": cl.Logit(UTILITY, penalty=0.1), "ridge": cl.Ridge(penalty=1)}),
}
OVERRIDES = {"public override": "logit", "private override": "nested", "classifier override": "ridge"}
CHOOSER_COLUMNS = ["id", "cars", "purpose", "zone", "member", "day", "clock", "size", "wait"]
ROW = pl.col("id")

# Other ways to hold or to write the same values.
RESTYLINGS = [
    pl.col("size").cast(pl.Int8),
    pl.col("size").cast(pl.Float32),
    pl.col("size").cast(pl.String),
    pl.col("zone").cast(pl.String),
    pl.col("zone").cast(pl.Float64),
    pl.col("member").cast(pl.Int64),
    pl.col("member").cast(pl.String).str.to_uppercase(),
    pl.col("purpose").str.to_uppercase() + " ",
    pl.col("purpose").cast(pl.Categorical),
    pl.col("day").dt.strftime("%d/%m/%Y"),
    pl.col("day").cast(pl.Datetime),
    pl.col("clock").dt.strftime("%H:%M"),
    pl.col("wait").cast(pl.String).str.replace(".", ",", literal=True),
    pl.format("{} min", "wait").alias("wait"),
]
# A few unusual rows, which pass, and columns that mean something else, which stop the fits that read them.
FAULTS = [
    pl.when(ROW == 17).then(pl.lit("exile")).otherwise("purpose").alias("purpose"),
    pl.when(ROW == 23).then(77).otherwise("zone").alias("zone"),
    pl.when(ROW % 5 < 4).then("wait").alias("wait"),
    pl.when(ROW == 11).then(100).otherwise("size").alias("size"),
    pl.col("cars").replace({"0": "none", "1": "one"}),
    pl.col("zone") + 100,
    pl.col("wait") * 60,
    pl.lit(None, pl.Int64).alias("size"),
]


def generate_table(row_count, seed):
    generator = np.random.default_rng(seed)
    times = generator.uniform(5, 40, (3, row_count)).round(1)
    car_counts = generator.integers(0, 4, row_count)
    utilities = -0.08 * times + generator.gumbel(size=times.shape)
    utilities[1] = np.where(car_counts > 0, utilities[1] + 0.4 * car_counts, -np.inf)
    return pl.DataFrame(
        {
            "id": np.arange(row_count),
            **{f"time_{mode}": values for mode, values in zip(MODES, times, strict=True)},
            "cars": np.array(["0", "1", "2", "3+"])[car_counts],
            "purpose": generator.choice(["work", "shop", "school"], row_count),
            "zone": generator.choice([10, 20, 35], row_count),
            "member": generator.random(row_count) < 0.4,
            "day": [date(2024, 1, 1) + timedelta(int(days)) for days in np.sort(generator.integers(0, 28, row_count))],
            "clock": pl.Series(generator.integers(6 * 60, 22 * 60, row_count) * 60 * 10**9).cast(pl.Time),
            "size": generator.integers(1, 7, row_count),
            "wait": generator.uniform(1, 15, row_count).round(1),
            "mode": np.array(MODES)[utilities.argmax(axis=0)],
        }
    )


def convert_to_long(table):
    parts = [
        table.select(
            *CHOOSER_COLUMNS, "mode", option=pl.lit(mode), time=f"time_{mode}", position=pl.int_range(pl.len())
        )
        for mode in MODES
    ]
    return pl.concat(parts).sort("position", maintain_order=True).drop("position")


def build_choices(table, layout):
    variables = {"late": "day > '2024-01-14' or clock > '17:00'"}
    settings = {
        "choice": "mode",
        "group": False,
        "alternatives": {"bus": {}, "car": {"available": "cars != '0'"}, "walk": {}},
        "categorical": ["cars", "zone"],
        "features": ["time", "cars", "purpose", "zone", "member", "late", "size", "wait"],
        "missing": {"wait": "mean"},
        "behaviour": {"decreasing": ["time"]},
    }
    if layout == "wide":
        return cl.Choices(table, variables=variables | {"time": "time_{alt}"}, **settings)
    return cl.Choices(convert_to_long(table), situation="id", alternative="option", variables=variables, **settings)


def override_probabilities(fit, method_name):
    """Return `fit` as an instance of a subclass whose probabilities are flatter, and depend on one more column."""

    def compute_log_probabilities(self, choices):
        original = getattr(type(fit), method_name)(self, choices)
        exponent = 0.2 + 0.3 * (choices.values("id") % 2)
        if method_name == "log_probabilities":
            return log_softmax(exponent * original.T).T
        return log_softmax(exponent * original)

    subclass = dataclass(frozen=True, kw_only=True, eq=False, repr=False)(
        type("FlatterFit", (type(fit),), {method_name: compute_log_probabilities})
    )
    return subclass(**{field.name: getattr(fit, field.name) for field in fields(fit)})


@cache
def fit_model(name, layout):
    if name in OVERRIDES:
        method_name = "_log_probabilities" if name == "private override" else "log_probabilities"
        return override_probabilities(fit_model(OVERRIDES[name], layout), method_name)
    return MODELS[name].fit(build_choices(generate_table(600, 0), layout))


def save_table(table, generator, directory):
    """Return the table in a random kind of source."""
    match generator.choice(["polars", "lazy", "pandas", "mapping", "csv", "semicolons", "parquet"]):
        case "polars":
            return table
        case "lazy":
            return table.lazy()
        case "pandas":
            return table.to_pandas()
        case "mapping":
            return table.to_dict(as_series=False)
        case "parquet":
            table.write_parquet(path := directory / "people.parquet", row_group_size=50)
        case file_type:
            table.write_csv(
                path := directory / "people.csv", separator="," if file_type == "csv" else ";", time_format="%H:%M"
            )
    return path


def capture_result(function):
    try:
        return function()
    except cl.InputError as error:
        return error


def draw_without_tracing(fit, table):
    predictor, choices = fit.bind_table(table)
    indices = ChoiceSampler(fit, 5, None).draw_choices(predictor, choices, ["id"], 1).alternative_indices
    return np.array(MODES)[indices].tolist()


def test_every_kind_is_covered():
    assert {model.kind for model in MODELS.values()} == set(KINDS)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("layout", ["wide", "long"])
@pytest.mark.parametrize("name", [*MODELS, *OVERRIDES])
def test_entry_points_agree_or_raise_alike(name, layout, seed, tmp_path):
    generator = np.random.default_rng([seed, len(layout), *name.encode()])
    fit = fit_model(name, layout)
    wide = generate_table(90, seed + 1)
    if seed % 2:
        wide = wide.with_columns(FAULTS[generator.integers(len(FAULTS))])
    clean = wide if layout == "wide" else convert_to_long(wide)
    restylings = {
        expression.meta.output_name(): expression for expression in generator.permutation(np.array(RESTYLINGS))[:6]
    }
    table = clean.with_columns(restylings.values())
    table = table.rename({column: column.upper() for column in generator.choice(table.columns[1:], 3)})
    source = save_table(table.select(generator.permutation(table.columns)), generator, tmp_path)
    chunk = int(generator.choice([1, 7, 40, 1000] if seed == 0 else [13, 40, 1000]))
    targets = {"bus": 0.4, "car": 0.25}

    expected = capture_result(lambda: fit.probabilities(clean).to_numpy())
    probabilities = capture_result(lambda: np.asarray(fit.probabilities(source)))
    forecast = capture_result(lambda: cl.predict(fit, source, chunk=chunk))
    calibrated = capture_result(lambda: cl.calibrate(fit, source, targets))
    simulated = capture_result(lambda: cl.simulate(fit, source, "id", seed=5, key=1, chunk=chunk)["choice"].to_list())
    simulator = cl.Simulator(fit, 5)
    drawn = capture_result(lambda: simulator.draw(source, "id", key=1).tolist())

    results = [expected, probabilities, forecast, calibrated, simulated, drawn]
    if any(isinstance(result, cl.InputError) for result in results):
        assert seed % 2, results
        assert all(isinstance(result, cl.InputError) for result in results), results
        return
    np.testing.assert_allclose(expected, np.exp(fit.log_probabilities(fit.read(clean))), atol=1e-6)
    np.testing.assert_allclose(probabilities, expected, atol=1e-6)
    np.testing.assert_allclose(forecast.probabilities, expected, atol=1e-6)
    np.testing.assert_allclose(forecast.shares["base"], expected.mean(axis=0), atol=1e-6)
    np.testing.assert_allclose(calibrated.probabilities(clean).mean().row(0), [0.4, 0.25, 0.35], atol=1e-6)
    assert simulated == drawn == draw_without_tracing(fit, clean)
    if layout == "wide":
        rows = table.tail(12).to_dicts()  # whose dates are past the 12th, and so unambiguous one by one
        assert [simulator.choose(row["id"], row, key=1) for row in rows] == drawn[-12:]


@pytest.mark.parametrize("name", OVERRIDES)
def test_subclass_draws_its_own_probabilities(name):
    fit = fit_model(name, "wide")
    table = generate_table(20_000, 9)
    shares = fit.probabilities(table).mean().row(0)
    assert shares != pytest.approx(fit_model(OVERRIDES[name], "wide").probabilities(table).mean().row(0), abs=0.03)
    drawn = cl.Simulator(fit).draw(table, "id")
    assert [np.mean(drawn == mode) for mode in MODES] == pytest.approx(shares, abs=0.012)


def test_subclass_cannot_override_the_public_wrapper_or_be_saved(tmp_path):
    with pytest.raises(TypeError, match="Override log_probabilities"):
        type("OtherFit", (type(fit_model("logit", "wide")),), {"probabilities": lambda self, table: table})
    with pytest.raises(cl.InputError, match="only built-in kinds"):
        fit_model("public override", "wide").save(tmp_path / "model")
