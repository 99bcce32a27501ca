import contextlib
import io
import json
import logging
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pytest

import choicelab as cl
from choicelab.cli.app import main
from choicelab.study import EXAMPLES


@pytest.fixture(scope="session")
def outside():
    """The folder of public data sets that may not be shipped. Their study files are in ../studies."""
    if "CHOICELAB_DATA" not in os.environ:
        pytest.skip("CHOICELAB_DATA is not set")
    return Path(os.environ["CHOICELAB_DATA"])


@pytest.fixture(scope="session")
def swissmetro():
    return cl.Study.read("example:swissmetro")


@pytest.fixture(scope="session")
def survey():
    """Swissmetro's raw table."""
    return pl.read_csv(EXAMPLES / "swissmetro.dat", separator="\t")


@dataclass
class Run:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(monkeypatch):
    """Runs the command line in this process."""

    def run(*words):
        out, err, code, logger = io.StringIO(), io.StringIO(), 0, logging.getLogger("choicelab")
        monkeypatch.setattr(sys, "argv", ["choicelab", *map(str, words)])
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            try:
                main()
            except SystemExit as stop:
                code = stop.code
            finally:
                logger.handlers, logger.propagate = [], True
        return Run(code, out.getvalue(), err.getvalue())

    return run
