"""The commands that put a saved model to work."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

import choicelab as cl
from choicelab.cli import arguments, console, options
from choicelab.output import require_not_input


def predict(
    context: Context,
    model: options.Saved,
    table: options.Population,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write each choice's probabilities, as CSV or Parquet.")
    ] = None,
    changes: options.Changes = None,
    by: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Give shares by this column or expression too.")
    ] = None,
    weight: options.Weight = None,
    extrapolate: options.Extrapolate = False,
    extrapolated_columns: options.ExtrapolatedColumns = None,
    json: options.Json = False,
    chunk: options.Chunk = None,
    jobs: options.Jobs = None,
) -> None:
    """Predict probabilities and shares, as things are and under a scenario."""
    segments = [name for text in by or () for name in ([text] if "(" in text else arguments.names(text))]
    fit = arguments.saved(model)
    require_not_input(out, model)
    allowed = extrapolate or extrapolated_columns or False
    console.show(console.call("Predicting", cl.predict, context, fit=fit, by=segments, extrapolate=allowed), json)


def simulate(
    context: Context,
    model: options.Saved,
    table: options.Population,
    out: Annotated[Path, Option(metavar="FILE", help="Write each agent's choice, as CSV or Parquet.")],
    agent: Annotated[str, Option(metavar="COLUMN[,COLUMN]", help="The columns that identify an agent.")],
    changes: options.Changes = None,
    key: Annotated[str, Option(metavar="TEXT", help="The occasion, such as a day. Each has its own errors.")] = "",
    decision: Annotated[
        str | None, Option(metavar="NAME", help="Draw the errors of this decision, and not the model's own.")
    ] = None,
    extrapolate: options.Extrapolate = False,
    extrapolated_columns: options.ExtrapolatedColumns = None,
    json: options.Json = False,
    seed: options.Seed = 0,
    chunk: options.Chunk = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Draw a choice for each agent, stable from one scenario to the next."""
    fit = arguments.saved(model)
    require_not_input(out, model)
    allowed = extrapolate or extrapolated_columns or False
    agent_names = arguments.names(agent)
    counts = console.call("Drawing", cl.simulate, context, fit=fit, agent=agent_names, extrapolate=allowed)
    columns = {"Alternative": ("alternative", ""), "Agents": ("count", ",d"), "Share": ("share", ".2%")}
    console.show_table("Drawn choices", f"written to {out}", counts, columns, json)


def calibrate(
    model: options.Saved,
    table: options.Population,
    shares: Annotated[
        str, Option(metavar="car=0.5,pt=0.5", help="The shares to reproduce: fractions, or as in car=50%.")
    ],
    save: Annotated[Path, Option(metavar="FILE", help="Where to keep the calibrated model.")],
    weight: options.Weight = None,
    extrapolate: options.Extrapolate = False,
    extrapolated_columns: options.ExtrapolatedColumns = None,
    json: options.Json = False,
    jobs: options.Jobs = None,
) -> None:
    """Adjust a model's constants until its shares on a population match targets."""
    fit = arguments.saved(model)
    arguments.check_model_destination(save, table, model)
    from choicelab.frame import Frame
    from choicelab.simulation.calibration import run_calibration

    allowed = extrapolate or extrapolated_columns or False
    fit, before, after = run_calibration(fit, table, arguments.split_targets(shares), weight, allowed, jobs)
    fit.save(save)
    moved = Frame({"alternative": fit.alternatives, "before": before, "after": after, "constant": fit.offsets})
    columns = {
        "Alternative": ("alternative", ""),
        "Before": ("before", ".2%"),
        "After": ("after", ".2%"),
        "Constant added": ("constant", "+.4f"),
    }
    console.show_table("Calibrated shares", f"saved as {save}", moved, columns, json)
