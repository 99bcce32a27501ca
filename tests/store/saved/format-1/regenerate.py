"""Save a fit of each kind here, with the probabilities that it gives on population.csv.

Once a release has written this format, these files are the proof that it still opens, and must stay as they are.
"""

import sys
from pathlib import Path

import polars as pl

HERE = Path(__file__).resolve().parent


def main():
    sys.path.insert(0, str(HERE.parents[2]))
    from store.kinds import KINDS, fitted, population

    population(30).write_csv(HERE / "population.csv")
    for kind in KINDS:
        fitted(kind).save(HERE / f"{kind}.choicelab")
    tables = [fitted(kind).probabilities(HERE / "population.csv").with_columns(kind=pl.lit(kind)) for kind in KINDS]
    pl.concat(tables).write_csv(HERE / "probabilities.csv")


if __name__ == "__main__":
    main()
