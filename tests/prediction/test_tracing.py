"""The compiled replay must give what the ordinary code gives, whatever the expressions and the cells."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from samples import QUICK, SETTINGS, UTILITY, as_choices, trips

import choicelab as cl
from choicelab.data.table import Table
from choicelab.kernels.columns import locate
from choicelab.kernels.tape import _OPERATIONS, Tape
from choicelab.prediction.predictor import Predictor
from choicelab.simulation.drawing import ChoiceSampler
from choicelab.study import EXAMPLES

TABLE = trips(300).with_columns(
    trip=pl.int_range(pl.len()), cars=pl.col("id") % 3, day=pl.date(2024, 1, 1 + pl.col("id") % 28)
)
AWKWARD = np.array([np.nan, -np.inf, -2.5, -1, -0.0, 0, 0.5, 1, 3, np.inf])


@pytest.mark.parametrize("name", [name for name in _OPERATIONS if hasattr(np, name) and name != "invert"])
def test_each_operation_is_numpys(name):
    function, tape = getattr(np, name), Tape()
    grid = [each.ravel() for each in np.meshgrid(AWKWARD, AWKWARD, AWKWARD)][: getattr(function, "nin", 3)]
    program = tape.program([function(*(tape.input(number, complete=False) for number in range(len(grid))))])
    with np.errstate(all="ignore"):
        results, _ = program.run(locate(grid), 1000, 0, np.zeros((0, 0)), np.zeros((0, 0), np.int64))
        np.testing.assert_allclose(results[0], function(*grid), rtol=1e-14)


def predict_table(fit, table, changes=(), use_tracing=True):
    """Return the predictor, and its prediction."""
    predictor = Predictor(fit, Table.read(table), changes, use_tracing=use_tracing)
    return predictor, predictor.predict_utilities(predictor.read_choices(Table.read(table)))


def draw_without_tracing(fit, table, changes=()):
    predictor = Predictor(fit, Table.read(table), changes, use_tracing=False)
    draw = ChoiceSampler(fit, 0, None).draw_choices(predictor, predictor.read_choices(Table.read(table)), ["trip"], "")
    return np.array(fit.alternatives)[draw.alternative_indices]


@pytest.mark.parametrize(
    ("term", "recorded"),
    [
        ("b_log * log(1 + time) / max(cars, 1)", True),
        ("b_kind[walk] * purpose + b_cars[car] * cars", True),
        ("b_if[bus] * (purpose in ('work', 'shop') and not 0 < cars <= 1 or income > 1)", True),
        ("b_late[bus] * (income if day > '2024-01-14' else -income ** 2 % 3)", True),
        ("b_own * time * (alternative == 'walk')", True),
        ("b_day[bus] * weekday(day)", False),
    ],
)
@pytest.mark.parametrize(
    "changes", [(), ("cost[bus] = cost * 1.3", "has_car = cars > 1 and has_car", "available[walk] = time < 4")]
)
def test_the_replay_draws_the_usual_choices(term, recorded, changes):
    fit = cl.Logit(f"{UTILITY} + {term}").fit(as_choices(TABLE, categorical=["cars"]))
    fit = cl.calibrate(fit, TABLE, {"bus": 0.3, "car": 0.2})
    assert (predict_table(fit, TABLE, changes)[0].trace is not None) == recorded
    simulator, expected = cl.Simulator(fit), draw_without_tracing(fit, TABLE, changes)
    assert (simulator.draw(TABLE, "trip", changes=changes) == expected).all()
    if not changes:
        assert [simulator.choose(row["trip"], row) for row in TABLE[:60].to_dicts()] == expected[:60].tolist()


def test_unusual_rows_are_filled_and_counted_as_usual(caplog):
    fit = cl.Logit(f"{UTILITY} + b_kind[walk] * purpose").fit(as_choices(TABLE, missing="mean"))
    row = pl.col("trip")
    odd = TABLE.with_columns(
        income=pl.when(row % 5 > 0).then("income"),
        fare=pl.when(row % 500 == 1).then(1000).otherwise("fare"),
        purpose=pl.when(row % 500 == 2).then(pl.lit("exile")).otherwise("purpose"),
    )
    assert cl.simulate(fit, odd, "trip", chunk=400)["choice"].to_list() == draw_without_tracing(fit, odd).tolist()
    assert "In 3 rows the data lie far outside" in caplog.text
    assert 'In 3 rows "purpose" has a category' in caplog.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"fare": None}, '"fare" is empty'),
        ({"has_car": None}, "leaves open"),
        ({"has_car": float("nan")}, "leaves open"),
        ({"income": "rich"}, "text"),
    ],
)
def test_a_bad_cell_stops_a_simulator_that_is_under_way(change, message):
    simulator, row = cl.Simulator(cl.Logit(UTILITY).fit(cl.Choices(TABLE, **SETTINGS))), TABLE.row(0, named=True)
    assert simulator.choose(1, row) in ("bus", "car", "walk")
    with pytest.raises(cl.InputError, match=message):
        simulator.choose(1, row | change)


@pytest.mark.parametrize("term", ["b_band[walk] * band", "b_band[walk] * (band == 'rich')"])
def test_a_derived_category_goes_the_draw_without_tracing(term):
    variables = SETTINGS["variables"] | {"band": "where(income > 0, 'rich', 'poor')"}
    fit = cl.Logit(f"{UTILITY} + {term}").fit(as_choices(TABLE, variables=variables))
    assert (cl.Simulator(fit).draw(TABLE, "trip") == draw_without_tracing(fit, TABLE)).all()


@pytest.mark.parametrize("agent", [17, 17.0, "17", "h1", True, date(2024, 1, 2), 2**60])
def test_one_agent_chooses_as_in_a_table_whatever_its_id(agent):
    simulator, row = cl.Simulator(cl.Logit(UTILITY).fit(as_choices(TABLE))), TABLE[:1].with_columns(trip=pl.lit(agent))
    expected = [simulator.draw(row, "trip", key)[0] for key in range(20)]
    assert [simulator.choose(agent, row.row(0, named=True), key) for key in range(20)] == expected


def test_choices_are_read_with_the_fits_missing_codes():
    coded = TABLE.with_columns(income=pl.when(pl.col("id") % 2 == 0).then(-1).otherwise("income"))
    simulator = cl.Simulator(cl.Logit(UTILITY).fit(as_choices(coded, missing_codes=[-1], missing="mean")))
    assert (simulator.draw(as_choices(coded), "trip") == draw_without_tracing(simulator.fit, coded)).all()


def test_a_view_of_a_long_table_is_drawn_in_its_own_order():
    choices = cl.Choices(EXAMPLES / "travelmode.csv", choice="choice", situation="individual", alternative="mode")
    simulator, rows = cl.Simulator(cl.Logit("b * gcost").fit(choices)), np.arange(40)[::-1]
    assert (simulator.draw(choices.take(rows), "individual") == simulator.draw(choices, "individual")[rows]).all()


def test_error_in_traced_code_is_not_swallowed(monkeypatch):
    fit = cl.Logit(UTILITY).fit(as_choices(TABLE))
    monkeypatch.setattr(type(fit.specification), "trace_utilities", lambda *_: None.missing_attribute)
    with pytest.raises(AttributeError, match="missing_attribute"):
        cl.predict(fit, TABLE)


def test_draw_returns_empty_array_for_empty_table():
    assert len(cl.Simulator(cl.Logit(UTILITY).fit(as_choices(TABLE))).draw(TABLE[:0], "trip")) == 0


def test_a_long_table_in_pieces_is_drawn_as_one():
    pieces = pl.concat([TABLE] * 15, rechunk=False)
    simulator = cl.Simulator(cl.Logit(f"{UTILITY} + b_kind[walk] * purpose").fit(as_choices(TABLE)))
    assert (simulator.draw(pieces, "trip") == np.tile(draw_without_tracing(simulator.fit, TABLE), 15)).all()


@pytest.mark.parametrize("name", QUICK)
def test_every_kind_without_random_coefficients_is_traced_with_its_utilities_and_counts(name):
    fit = cl.calibrate(QUICK[name].fit(as_choices(TABLE[:500], missing="mean")), TABLE, {"bus": 0.3, "car": 0.2})
    row, changes = pl.col("trip"), ["cost[bus] = cost * 1.3"]
    odd = TABLE.with_columns(
        income=pl.when(row % 5 > 0).then("income"),
        fare=pl.when(row % 500 == 1).then(1000).otherwise("fare"),
        purpose=pl.when(row % 500 == 2).then(pl.lit("exile")).otherwise("purpose"),
    )
    predictor, traced = predict_table(fit, odd, changes)
    _, plain = predict_table(fit, odd, changes, use_tracing=False)
    assert (predictor.trace is None) == (name in ("shares", "mixed", "latent_class"))
    if predictor.trace is not None:
        results = predictor.trace.run_table(predictor.binding.conform_table(odd), predictor.checker.create_counts())
        assert not results[-1].any()  # so no row went through the ordinary code
    np.testing.assert_allclose(traced.utilities, plain.utilities, atol=1e-9)
    np.testing.assert_array_equal(traced.statistics.counts, plain.statistics.counts)
    assert traced.statistics.examples == plain.statistics.examples
    simulator, expected = cl.Simulator(fit), draw_without_tracing(fit, odd)
    assert (simulator.draw(odd, "trip") == expected).all()
    assert [simulator.choose(row["trip"], row) for row in odd[:30].to_dicts()] == expected[:30].tolist()
