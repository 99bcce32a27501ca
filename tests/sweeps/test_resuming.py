import copy
import json
import os
import signal
import subprocess
import sys
import time
from functools import partial

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

import choicelab as cl
from choicelab.output import JOURNAL
from choicelab.sweeps.journal import describe_option

MODELS = {"logit": cl.Logit(), "network": cl.Network(hidden=8, epochs=5, members=1, early_stopping=False)}
COMMAND = (
    "stress",
    "example:travelmode",
    "--models",
    "logit",
    "--variables",
    "1,2",
    "--repeats",
    "75",
    "--json",
)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def start(*words, hash_seed):
    return subprocess.Popen(
        [sys.executable, "-c", "from choicelab.cli.app import main; main()", *COMMAND, *map(str, words)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONHASHSEED": str(hash_seed)},
        # A test run in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def test_the_number_of_jobs_changes_nothing(plain):
    one, two = (cl.stress(plain, MODELS, variables=[2], shares=[0.8], ranking=True, jobs=jobs) for jobs in (1, 2))
    assert one.details.equals(two.details)


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("name", ["SIGKILL", "SIGINT"])
def test_a_stopped_run_resumes_in_another_process(name, cli, tmp_path):
    with start("--out", tmp_path, "--jobs", 2, hash_seed=1) as process:
        while process.poll() is None and contents(tmp_path).get(JOURNAL, b"").count(b"\n") < 4:
            time.sleep(0.005)
        process.send_signal(getattr(signal, name))
        out, err = process.communicate(timeout=60)
    assert process.returncode == (130 if name == "SIGINT" else -9)
    assert not out
    assert "Traceback" not in err
    assert contents(tmp_path)[JOURNAL].count(b"\n") <= 150
    resumed = cli(*COMMAND, "--out", tmp_path, "--jobs", 1)
    assert "Resuming" in resumed.err
    assert resumed.json == cli(*COMMAND).json


def test_a_line_cut_short_is_run_again_and_nothing_else(plain, tmp_path):
    first = cl.stress(plain, MODELS, variables=[2], out=tmp_path)
    journal, steps = tmp_path / JOURNAL, []
    journal.write_bytes(journal.read_bytes()[:-40])
    again = cl.stress(plain, MODELS, variables=[2], out=tmp_path, progress=lambda *step: steps.append(step))
    assert steps == [(4, 4)]
    assert again.details.equals(first.details)
    assert len([json.loads(line) for line in journal.read_text().splitlines()]) == 5


def test_other_settings_or_data_are_refused(plain, table, tmp_path):
    settings = {"choices": plain, "models": MODELS, "variables": [2], "out": tmp_path}
    cl.stress(**settings)
    before = contents(tmp_path)
    edited = table.with_columns(pl.col("noise") + (pl.int_range(pl.len()) == 700))
    for change in (
        {"seed": 1},
        {"variables": [3]},
        {"repeats": 5},
        {"folds": 3},
        {"without": "noise"},
        {"models": MODELS | {"network": MODELS["network"].replace(epochs=6)}},
        {"choices": cl.Choices(edited, choice="buys", group="home")},
    ):
        with pytest.raises(cl.InputError, match="other settings or data"):
            cl.stress(**settings | change)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"C": np.array([1e-6, 1e-5])}, {"C": np.array([1.0, 10.0])}),
        ({"C": np.ones(2000)}, {"C": np.where(np.arange(2000) == 1000, 2.0, 1.0)}),
        ({"C": stats.uniform(1, 2)}, {"C": stats.uniform(1, 3)}),
        ({"score": lambda x: x + 1}, {"score": lambda x: x + 2}),
        ({"score": partial(max, 1)}, {"score": partial(max, 2)}),
    ],
)
def test_options_are_fingerprinted_by_content(first, second):
    assert repr(describe_option(first)) != repr(describe_option(second))
    assert repr(describe_option(first)) == repr(describe_option(copy.deepcopy(first)))


def test_changed_grid_is_not_resumed(plain, tmp_path):
    def run_sweep(grid):
        search = GridSearchCV(LogisticRegression(), {"alpha": np.array(grid)})
        return cl.stress(plain, {"search": search}, variables=[2], repeats=1, out=tmp_path)

    assert run_sweep([1e-6, 1e-5]).cells.equals(run_sweep([1e-6, 1e-5]).cells)
    with pytest.raises(cl.InputError, match="other settings or data"):
        run_sweep([1.0, 10.0])


def test_foreign_journal_is_not_overwritten(plain, tmp_path):
    (tmp_path / JOURNAL).write_text("my notes, with no line end")
    with pytest.raises(cl.InputError, match="other settings or data"):
        cl.stress(plain, MODELS, variables=[2], out=tmp_path)
    assert contents(tmp_path) == {JOURNAL: b"my notes, with no line end"}


def test_another_report_is_not_overwritten(plain, tmp_path):
    cl.Shares().fit(plain).write(tmp_path)
    before = contents(tmp_path)
    with pytest.raises(cl.InputError, match="other settings or data"):
        cl.stress(plain, MODELS, variables=[2], out=tmp_path)
    assert contents(tmp_path) == before
