"""Expressions and utilities: any text gives a result or an InputError, and a result is what Python would compute."""

import contextlib
import math
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from choicelab.messages import InputError
from choicelab.spec.column import Column
from choicelab.spec.expression import parse
from choicelab.spec.utility import parse_utility

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)
VALUES = {"x": 2.5, "y": -3.0, "z": 0.0}
WORDS = [*"xyzb10()[],+-*/%<.`'\"\\#:\n", "**", "==", "in", "not", "and", "if", "else", "log", "year", "'a'", "asc"]


def value(text, **more):
    columns = {name: Column.constant(item) for name, item in (VALUES | more).items()}
    return parse(text).evaluate(lambda name: columns.get(name, columns["x"])).values[0]


def number(draw, depth):
    if depth == 0:
        return draw.choice(["x", "y", "z", "2.0", ".5", "1e1"])
    a, b = (number(draw, draw.randrange(depth)) for _ in "ab")
    forms = [f"{a} {draw.choice(['+', '-', '*', '/', '//', '%'])} {b}"] * 4
    forms += [f"({a})", f"-{a}", f"({a}) ** 2", f"abs({a})", f"min({a}, {b})", f"max({a}, {b}, 1)"]
    return draw.choice([*forms, f"({condition(draw, depth - 1)})", f"({a} if {condition(draw, depth - 1)} else {b})"])


def condition(draw, depth):
    a, b, c = (number(draw, depth) for _ in "abc")
    test = f"{a} {draw.choice(['<', '<=', '>', '>=', '==', '!='])} {b}"
    lists = [f"{a} in ({b}, {c})", f"{a} not in [{b}]"]
    return draw.choice([test, f"not {test}", f"{test} < {c}", f"{test} or {c} > 0 and {a} < 1", *lists])


def test_expressions_agree_with_python():
    draw, compared = random.Random(0), 0
    for _ in range(400):
        text = number(draw, 4)
        with contextlib.suppress(ZeroDivisionError):
            expected = float(eval(text, {}, VALUES))
            assert value(text) == pytest.approx(expected), text
            compared += 1
    assert compared > 200


def test_utilities_agree_with_python():
    draw = random.Random(0)
    for _ in range(300):
        coefficients = {f"b{n}": draw.uniform(-1, 1) for n in range(draw.randint(1, 4))}
        text = "".join(
            f" {draw.choice('+-')} {name} * ({number(draw, 2)}){draw.choice(['', ' / x', ' * y ** 2', ' / y * -x'])}"
            for name in coefficients
        )
        with contextlib.suppress(ZeroDivisionError):
            expected = eval(text, {}, VALUES | coefficients)
            terms = [
                coefficients[t.coefficient] * math.prod(map(value, t.multipliers)) / math.prod(map(value, t.divisors))
                for t in parse_utility(text)
            ]
            assert sum(terms) == pytest.approx(expected), text


@seeded
@given(st.text(max_size=30) | st.lists(st.sampled_from(WORDS), max_size=10).map(" ".join))
def test_any_text_gives_a_result_or_our_error(text):
    for read in (value, parse_utility):
        with contextlib.suppress(InputError):
            read(text)


@pytest.mark.parametrize(
    "text", ["open('made', 'w')", "__import__('os').mkdir('made')", "(x).real", "[x for x in y]", "lambda: 1", "x[0]"]
)
def test_code_is_never_run(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for attempt in (lambda: value(text), lambda: parse_utility(f"b * ({text})")):
        with pytest.raises(InputError):
            attempt()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "expected"),
    [("z and e", 0), ("x or e", 1), ("x and e", np.nan), ("e > 0", np.nan), ("missing(e)", 1), ("x if x else e", 2.5)],
)
def test_an_empty_cell_spreads_only_where_it_matters(text, expected):
    assert value(text, e=np.nan) == pytest.approx(expected, nan_ok=True)


def test_odd_names():
    assert parse("cost.car + `my cost` * class + 2nd").names == ("cost.car", "my cost", "class", "2nd")


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (parse, "x = 1", "Write == to compare.\n    x = 1\n      ^"),
        (parse, "lgo(x)", 'Did you mean "log"'),
        (parse, "(x + 1", "bracket"),
        (parse_utility, "asc + time", "write b * time"),
        (parse_utility, "2 * b * x", "starts with its coefficient"),
        (parse_utility, "b[car, car] * x", "listed twice"),
    ],
)
def test_errors_give_the_remedy(read, text, message):
    with pytest.raises(InputError) as caught:
        read(text)
    assert message in str(caught.value)
