"""The files of the benchmarks, kept in the temporary folder. A process of its own writes each one."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import tables
from benchmarks.harness import ROOT

FOLDER = Path(tempfile.gettempdir()) / "choicelab-benchmarks"


def made(name: str) -> str:
    """A name such as `long-2000-5.csv` is that of a function below, its arguments, and the format."""
    if not (FOLDER / name).exists():
        FOLDER.mkdir(exist_ok=True)
        subprocess.run([sys.executable, "-m", "benchmarks.files", name], cwd=ROOT, check=True)
    return str(FOLDER / name)


def agents(count):
    """Swissmetro's rows at random, with their times jittered."""
    import polars as pl

    survey = pl.read_csv(tables.EXAMPLES / "swissmetro.dat", separator="\t").filter(pl.col("PURPOSE").is_in([1, 3]))
    survey, generator = survey.drop("CHOICE", "ID"), np.random.default_rng(0)
    for start in range(0, count, 250_000):
        rows = survey[generator.integers(len(survey), size=min(250_000, count))]
        times = [pl.col(f"{mode}_TT") + generator.integers(-5, 6, len(rows)) for mode in ("TRAIN", "SM", "CAR")]
        yield rows.with_columns(*times, agent=np.arange(start, start + len(rows)))


def long(choices, alternatives):
    import polars as pl

    arrays = tables.simulated(choices, 1, alternatives, 8).long()
    columns = {"id": arrays["ids"], "alt": arrays["alts"], "chosen": arrays["y"]}
    yield pl.DataFrame(columns | dict(zip(arrays["varnames"], arrays["X"].T.round(4), strict=True)))


def plain(rows, features, classes):
    import polars as pl

    matrix, labels = tables.classification(rows, features, classes, total=features + 10)
    yield pl.DataFrame({f"x{k}": column for k, column in enumerate(matrix.T.round(4))} | {"choice": labels})


if __name__ == "__main__":
    from choicelab.simulation.result_files import write_or_concatenate_frames

    function, *numbers = Path(sys.argv[1]).stem.split("-")
    write_or_concatenate_frames(globals()[function](*map(int, numbers)), FOLDER / sys.argv[1])
