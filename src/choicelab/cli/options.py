"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from choicelab.cli.arguments import numbers

Source = Annotated[
    str, Argument(help="A study file, example:swissmetro, or a table with --choice.", show_default=False)
]
Saved = Annotated[Path, Argument(metavar="MODEL", help="A file written by fit --save.", show_default=False)]
Population = Annotated[Path, Argument(metavar="TABLE", help="The choices to predict. No choice column is needed.")]

Choice = Annotated[str | None, Option(metavar="COLUMN", help="The column of choices.")]
Group = Annotated[str | None, Option(metavar="COLUMN", help="The id of people or households, or none.")]

Models = Annotated[str | None, Option(metavar="A,B", help="Models of the study, or kinds.")]
Test = Annotated[str | None, Option(metavar="EXPR", help="Test on the rows where this holds.")]
TestFile = Annotated[Path | None, Option(metavar="TABLE", help="Test on a second table.")]
Folds = Annotated[int | None, Option(metavar="K", help="Cross-validate on K folds.")]
Holdout = Annotated[float | None, Option(metavar="SHARE", help="Test on this share of the groups.")]
Validate = Annotated[
    float | None, Option("--validate", metavar="SHARE", help="Choose on this share of the rest; the test only reports.")
]
Budget = Annotated[int | None, Option(metavar="N", help="Tune more deeply: from 1, the default, to 10.")]

Variables = Annotated[str | None, Option(metavar="5,10,20", callback=numbers, help="How many variables to keep.")]
Shares = Annotated[str | None, Option(metavar="0.5,0.9", callback=numbers, help="The majority's shares.")]
Sizes = Annotated[str | None, Option(metavar="0.1,1", callback=numbers, help="Shares of the training groups to use.")]
Repeats = Annotated[int | None, Option(metavar="N", help="Runs of each cell.")]

Changes = Annotated[
    list[str] | None, Option("--set", metavar="CHANGE", help='Such as "cost[car] = cost * 1.2". Repeat for more.')
]
Weight = Annotated[
    str | None, Option(metavar="COLUMN", help="Weigh the rows by this, and not as the model was; 1 for no weight.")
]
Extrapolate = Annotated[
    bool, Option("--extrapolate", help="Go on even if codes or units differ from those of the training data.")
]
ExtrapolatedColumns = Annotated[
    list[str] | None, Option("--extrapolate-column", metavar="NAME", help="The same for one variable. Repeat for more.")
]
Chunk = Annotated[int | None, Option(metavar="ROWS", help="Rows to work on at once.")]

Folder = Annotated[Path | None, Option(metavar="DIR", help="Write report.html and the tables as CSV here.")]
Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
Seed = Annotated[int, Option(metavar="N", help="Fixes every random draw.")]
Jobs = Annotated[int | None, Option(metavar="N", help="Threads to use; by default all cores.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")]
