"""The benchmarks are too slow to test, but they must keep running against the library."""

import json
import os
import subprocess
import sys
from pathlib import Path

import polars as pl

ROOT = Path(__file__).parent.parent


def run(code, folder):
    environment = os.environ | {"TMPDIR": str(folder)}
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-1]


def test_a_file_is_made(tmp_path):
    path = run("from benchmarks.files import made; print(made('long-30-4.csv'))", tmp_path)
    assert pl.read_csv(path).group_by("id").agg(pl.sum("chosen"))["chosen"].to_list() == [1] * 30


def test_the_page_has_a_row_for_each_case(tmp_path):
    code = "import json; from benchmarks.harness import load; print(json.dumps(list(load())))"
    lines = (ROOT / "docs" / "benchmarks.md").read_text(encoding="utf-8").splitlines()
    rows = {line.split("|")[1].strip() for line in lines if line.startswith("| ")}
    assert set(json.loads(run(code, tmp_path))) <= rows
