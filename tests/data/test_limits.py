"""Each limit refuses before the work is done, and what is just below one works."""

import subprocess
import sys

import numpy as np
import pytest

import choicelab as cl
from choicelab import limits

CAPPED = """
import resource, numpy as np, choicelab as cl
from choicelab.data.encoding import Encoding

def long(cases, alternatives, each, levels=2):
    row = np.arange(cases * each)
    table = {"case": row // each, "alt": row % alternatives, "y": row % each == 0, "c": row % levels}
    layout = {"situation": "case", "alternative": "alt", "group": False}
    return cl.Choices(table, choice="y", features=["c"], categorical=["c"], **layout)

def plain(rows, alternatives, levels):
    row = np.arange(rows)
    table = {"y": row % alternatives, "c": row % levels, "d": row % levels}
    return cl.Choices(table, choice="y", features=["c"], categorical=["c", "d"], group=False)

cl.Logit().fit(plain(90, 3, 2))
resource.setrlimit(resource.RLIMIT_DATA, (2 * 2**30, 2 * 2**30))
for attempt in (
    lambda: cl.Logit("b * x + " * 10**6 + "asc"),
    lambda: cl.Logit("b * " + "(" * 9000 + "x" + ")" * 9000),
    lambda: cl.Logit("b * " + "-" * 40000 + "x"),
    lambda: cl.Logit("b * (" + "x**" * 16000 + "x)"),
    lambda: plain(100_000, 50_000, 2),
    lambda: plain(300_000, 2000, 2),
    lambda: long(300_000, 2000, 2),
    lambda: Encoding.learn(plain(100_000, 2, 49_999)),
    lambda: Encoding.learn(plain(600_000, 2, 999)),
    lambda: Encoding.learn(long(2000, 200, 200, 900)),
    lambda: cl.Logit("b * c").fit(long(4000, 200, 200, 900)),
    lambda: cl.Logit().fit(plain(100_000, 100, 999)),
    lambda: cl.Logit("b * c * d").fit(plain(100_000, 2, 999)),
    lambda: cl.Logit("b * x", random={"b": "normal"}, draws=10**9),
    lambda: cl.Probit("asc[1]").fit(plain(1000, 50, 2)),
):
    try:
        attempt()
    except cl.InputError as error:
        print("refused", str(error).splitlines()[0])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_limits_refuse_under_a_memory_cap():
    done = subprocess.run([sys.executable, "-c", CAPPED], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    refusals = done.stdout.splitlines()
    assert len(refusals) == 15, done.stdout
    assert all(any(word in line for word in ("limit of", "nested more", "100000")) for line in refusals), done.stdout


def values(variables, name):
    table = {"y": ["a", "b"], "x": [1.0, 2.0]}
    return cl.Choices(table, choice="y", variables=variables).column(name).values.tolist()


@pytest.mark.parametrize("wrap", ["(0 < {} < 3)", "abs({})", "({} in (1, 2))", "(1 and {})", "(1 * {})"])
def test_the_deepest_variables_of_the_deepest_expressions(wrap):
    variables, name = {}, "x"
    for level in range(limits.VARIABLE_DEPTH):
        text = name
        for _ in range(limits.EXPRESSION_DEPTH - 1):
            text = wrap.format(text)
        variables[name := f"v{level}"] = f"{text} if {name} else {name}"
    assert values(variables, name)[0] == 1
    with pytest.raises(cl.InputError, match="variables built on one another"):
        values(variables | {"top": name}, "top")


def test_long_sums_and_lists():
    variables = {
        "sum": " + ".join(["x"] * 2000),
        "among": f"x in {list(range(2, 5000))}",
        "any": " or ".join("x" * 5000),
    }
    assert [values(variables, name) for name in variables] == [[2000, 4000], [0, 1], [1, 1]]


def test_as_many_alternatives_as_the_limit():
    row = np.arange(limits.ALTERNATIVES)
    assert cl.Choices({"y": row}, choice="y").available.shape == (limits.ALTERNATIVES,) * 2
