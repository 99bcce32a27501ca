"""Whole commands, start-up included, beside whole scripts."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.files import FOLDER, made
from benchmarks.harness import add

CHOICELAB = str(Path(sys.executable).with_name("choicelab"))


def command(*words, cold=False):
    def run():
        with tempfile.TemporaryDirectory() as empty:
            environment = os.environ | ({"NUMBA_CACHE_DIR": empty} if cold else {})
            subprocess.run(words, env=environment, check=True, capture_output=True)

    return run


IMPORTS = (
    partial(command, sys.executable, "-c", "import pandas, xlogit, sklearn"),
    "xlogit",
    "imported with pandas and scikit-learn",
)
FIT, DEMO = (CHOICELAB, "fit", "example:swissmetro"), (CHOICELAB, "compare", "example:swissmetro")
add("start-help", "`choicelab --help`", partial(command, CHOICELAB, "--help"), *IMPORTS)
add("start-fit", "`choicelab fit example:swissmetro`", partial(command, *FIT), *IMPORTS)
add("start-mixed", "The same with `--model mixed`", partial(command, *FIT, "--model", "mixed"))
add("start-first-fit", "The logit, compiling as on the first run", partial(command, *FIT, cold=True))
add("start-demo", "`choicelab compare example:swissmetro`", partial(command, *DEMO))
add("start-first-demo", "The same, compiling as on the first run", partial(command, *DEMO, cold=True))

LONG = """
[data]
choice = "chosen"
situation = "id"
alternative = "alt"
file = '{table}'
[models.logit]
utility = "b0 * x0 + b1 * x1 + b2 * x2 + b3 * x3 + b4 * x4 + b5 * x5 + b6 * x6 + b7 * x7"
"""
PLAIN = """
[data]
choice = "choice"
file = '{table}'
[models.ridge]
penalty = 1
[models.network]
epochs = 20
members = 1
early_stopping = false
"""
LINES = {
    "init": "init {table} --choice chosen",
    "fit": "fit {study}",
    "compare": "compare {study} --models ridge,network --folds 5",
    "stress": "stress {study} --models ridge,network --variables 5,10,20",
    "predict": "predict {model} {table} --out {out}",
    "simulate": "simulate {model} {table} --agent agent --out {out}",
    "calibrate": "calibrate {model} {table} --shares train=0.2,sm=0.5 --save {model}.calibrated",
}


def side(name, file, by_hand):
    paths = {"table": made(file), "out": FOLDER / f"out{Path(file).suffix}"}
    if by_hand:
        wanted = [path for key, path in paths.items() if f"{{{key}}}" in LINES[name] or key == "table"]
        return command(sys.executable, "-W", "ignore", "-m", "benchmarks.scripts", name, *wanted)
    paths |= {"study": FOLDER / "study.toml", "model": FOLDER / "logit.choicelab"}
    paths["study"].write_text((LONG if file.startswith("long") else PLAIN).format(**paths))
    if "{model}" in LINES[name]:
        command(*FIT, "--save", paths["model"])()
    return command(CHOICELAB, *(word.format(**paths) for word in LINES[name].split()))


LONG_FILES = {
    "usual": ("long-20000-5.csv", "a long CSV, 20,000 choices x 5 alternatives"),
    "tenfold": ("long-200000-5.csv", "a long CSV, 200,000 choices x 5 alternatives"),
    "alternatives": ("long-5000-400.csv", "a long CSV, 5,000 choices x 400 alternatives"),
}
PLAIN_FILES = {
    "usual": ("plain-10000-20-4.csv", "ridge and network, 10,000 rows x 20 features, 4 classes"),
    "tenfold": ("plain-100000-20-4.csv", "ridge and network, 100,000 rows x 20 features, 4 classes"),
    "wide": ("plain-4000-600-3.csv", "ridge and network, 4,000 rows x 600 features, 3 classes"),
    "classes": ("plain-20000-20-40.csv", "ridge and network, 20,000 rows x 20 features, 40 classes"),
}
POPULATIONS = {
    "small": ("agents-10000.csv", "10,000 agents in CSV"),
    "csv": ("agents-3000000.csv", "3M agents in CSV"),
    "parquet": ("agents-10000000.parquet", "10M agents in Parquet"),
}
for names, files, package in [
    (["init"], LONG_FILES, "pandas"),
    (["fit"], LONG_FILES, "xlogit"),
    (["compare", "stress"], PLAIN_FILES, "scikit-learn"),
    (["predict", "simulate", "calibrate"], POPULATIONS, "polars"),
]:
    for name in names:
        for size, (file, job) in files.items():
            sides = (partial(side, name, file, by_hand) for by_hand in (False, True))
            add(f"command-{name}-{size}", f"`{name}`: {job}", *sides, package, "a script")
add("command-replicate", "`replicate --quick`", partial(command, CHOICELAB, "replicate", "--quick"))


def at_the_defaults(file, *options):
    return command(CHOICELAB, "compare", made(file), *options)


for size in ("wide", "classes"):
    file, job = PLAIN_FILES[size]
    job = job.replace("ridge and network", "`compare` at the defaults")
    add(f"command-default-{size}", job, partial(at_the_defaults, file, "--choice", "choice"))
