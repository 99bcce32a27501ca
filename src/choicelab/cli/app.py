"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import atexit
import errno
import gc
import io
import os
import shlex
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Context, Option

import choicelab as cl
from choicelab.cli import applying, arguments, console, options, signals
from choicelab.messages import InputError, located, plain, say
from choicelab.output import check_report_directory

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

Format = Literal["text", "markdown", "latex", "csv"]


def _version(wanted: bool) -> None:
    if wanted:
        print(f"choicelab {cl.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, Option("--version", callback=_version, is_eager=True, help="Show the version.")] = False,
) -> None:
    """Learn which model predicts your choices, how sure that is, and put it to work.

    Start with: choicelab compare example:swissmetro
    """


def _finish(result: object, out: Path | None, as_json: bool) -> None:
    console.show(result, as_json)
    if out is not None:
        say(f"The report is {out / 'report.html'}.")


@app.command()
def init(
    table: Annotated[Path, Argument(metavar="TABLE", help="Observed choices: wide, long or plain.")],
    choice: Annotated[str | None, Option(metavar="COLUMN", help="The column of choices.")] = None,
) -> None:
    """Print a commented study file for a table, to save and edit."""
    with arguments.importing():
        from choicelab.drafting.init import draft_study

    console.show_file(draft_study(table, arguments.choice_column(table, choice)))


@app.command()
def compare(
    context: Context,
    source: options.Source,
    models: options.Models = None,
    choice: options.Choice = None,
    group: options.Group = None,
    folds: options.Folds = None,
    test: options.Test = None,
    test_file: options.TestFile = None,
    holdout: options.Holdout = None,
    validate: options.Validate = None,
    extrapolate: options.Extrapolate = False,
    extrapolated_columns: options.ExtrapolatedColumns = None,
    budget: options.Budget = None,
    out: options.Folder = None,
    json: options.Json = False,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Score models on held-out choices, and say which to use."""
    study = arguments.study(source, choice, group)
    plan = study.validation.overridden(
        folds=folds,
        test=test,
        test_file=test_file,
        holdout=holdout,
        validate_share=validate,
        extrapolate=extrapolate or extrapolated_columns,
    )
    check_report_directory(out, source, study.table, plan.test_file)
    with arguments.remedies_for(source, choice):
        choices = plan.prepare(study.choices())
        chosen = study.line_up(choices, models, budget)
        result = console.call("Comparing", cl.compare, context, choices=choices, models=chosen, validation=plan)
    if out is not None:
        result.write(out)
    _finish(result, out, json)


@app.command()
def fit(
    source: options.Source,
    model: Annotated[
        str | None, Option(metavar="NAME", help="A model of the study, or a kind. Several go side by side.")
    ] = None,
    choice: options.Choice = None,
    group: options.Group = None,
    save: Annotated[Path | None, Option(metavar="FILE", help="Keep the fit, for predict and simulate.")] = None,
    form: Annotated[Format, Option("--format", help="Print a table for a paper.")] = "text",
    without: Annotated[str | None, Option(metavar="A,B", help="Leave out these variables.")] = None,
    population: Annotated[Path | None, Option(metavar="TABLE", help="Leave out what this table lacks.")] = None,
    penalty: Annotated[float | None, Option(metavar="X", help="Shrink the coefficients, to keep them finite.")] = None,
    budget: options.Budget = None,
    out: options.Folder = None,
    json: options.Json = False,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
) -> None:
    """Fit a model to every kept row, and show its estimates."""
    study = arguments.study(source, choice, group)
    from choicelab.cli import fitting

    names = arguments.names(model) or [next(iter(study.models), "logit")]
    if save is not None and len(names) > 1:
        raise InputError("--save keeps one model. Give --model a single name.")
    inputs = (source, study.table, study.validation.test_file, population)
    check_report_directory(out, *inputs)
    if save is not None:
        arguments.check_model_destination(save, *inputs)
    with arguments.remedies_for(source, choice), console.progress("Fitting") as progress:
        choices, fits = study.choices(), {}
        recipes = {name: fitting.penalised(study.model(name, choices, budget), penalty) for name in names}
        lost = fitting.lost_variables(list(recipes.values()), choices, arguments.names(without), population)
        for name, recipe in recipes.items():
            with located(f'model "{name}"'):
                fits[name] = fitting.fit_without(recipe, choices, lost, seed, jobs)
            progress(len(fits), len(names))
    result = cl.side_by_side(fits) if len(fits) > 1 else fits[names[0]]
    if save is not None:
        fits[names[0]].save(save)
    if out is not None:
        result.write(out)
    if form == "text" or json:
        _finish(result, out, json)
    else:
        console.show_text(getattr(cl.side_by_side(fits), f"to_{form}")())


@app.command()
def stress(
    context: Context,
    source: options.Source,
    models: options.Models = None,
    choice: options.Choice = None,
    group: options.Group = None,
    variables: options.Variables = None,
    shares: options.Shares = None,
    sizes: options.Sizes = None,
    discrete: Annotated[bool | None, Option(help="Also cut measurements into bands.")] = None,
    repeats: options.Repeats = None,
    without: Annotated[str | None, Option(metavar="A,B", help="Cost the loss of exactly these variables.")] = None,
    population: Annotated[Path | None, Option(metavar="TABLE", help="Cost the loss of what this table lacks.")] = None,
    ranking: Annotated[bool | None, Option(help="Rank the variables by what losing each one costs.")] = None,
    folds: options.Folds = None,
    test: options.Test = None,
    out: options.Folder = None,
    json: options.Json = False,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Show what missing variables and rare alternatives do to each model.

    With --out, a run that was stopped resumes when the same command is given again.
    """
    study = arguments.study(source, choice, group)
    plan = study.validation.overridden(folds=folds, test=test)
    check_report_directory(out, source, study.table, plan.test_file, population, is_sweep=True)
    with arguments.remedies_for(source, choice):
        choices = plan.prepare(study.choices())
        chosen = study.line_up(choices, models or [next(iter(study.models), "logit"), "network"])
        own = {"choices": choices, "models": chosen, "without": arguments.names(without), "validation": plan}
        result = console.call("Stressing", cl.stress, context, **own)
    _finish(result, out, json)
    if result.lost:
        loss = ["--without", without] if without else []
        loss += ["--population", str(population)] if population else []
        say(f"To fit a model that does without them, give fit the same {shlex.join(loss)}")


@app.command()
def replicate(
    context: Context,
    quick: Annotated[bool, Option("--quick", help="Run a coarse grid, in seconds.")] = False,
    models: Annotated[str | None, Option(metavar="A,B", help="Kinds to add to the paper's models.")] = None,
    variables: options.Variables = None,
    shares: options.Shares = None,
    repeats: options.Repeats = None,
    rows: Annotated[int, Option(metavar="N", help="Rows of synthetic data.")] = 5000,
    classes: Annotated[int, Option(metavar="N", help="Classes in them.")] = 2,
    out: options.Folder = None,
    json: options.Json = False,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Run the missing-variables paper again, and test its claims.

    The paper is Barthelemy, Dumont and Carletti, arXiv:1811.02284. With --out, a run that was stopped resumes.
    """
    _finish(console.call("Replicating", cl.replicate, context), out, json)


app.command()(applying.predict)
app.command()(applying.simulate)
app.command()(applying.calibrate)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    console.show_notes()
    atexit.register(gc.freeze)  # nothing needs collecting on the way out
    try:
        with signals.exit_on_signals():
            try:
                return app()
            finally:
                sys.stdout.flush()  # so that a full disk is reported here, and not as Python exits
    except InputError as error:
        problem = str(error)
    except OSError as error:
        if error.filename is not None:
            problem = f"{error.filename}: {error.strerror}. Check the path and its permissions."
        elif error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EPIPE):
            problem = f"The standard output cannot be written: {error.strerror}."
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # discards what is still buffered
        else:
            raise
    except MemoryError:
        problem = "There is not enough memory. Use fewer rows, features, draws or --jobs."
    print(plain(problem), file=sys.stderr)
    sys.exit(2)
