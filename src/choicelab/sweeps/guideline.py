"""A stress test's findings in plain sentences. Each is derived from the tables, and says no more than they do."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from choicelab.messages import joined, listed
from choicelab.sweeps.conditions import BANDS

_NOTABLE = 0.05  # the least drift that is worth a sentence, as a share of the coefficient


def _outcome(row: dict[str, Any]) -> str:
    return (
        f"{row['best']} wins" if row["clear"] else f"{joined(sorted(row['tied'].split(', ')))} tie (use {row['use']})"
    )


def on_loss(lost: tuple[str, ...] | None, loss: pl.DataFrame, winner: dict[str, Any] | None) -> Iterator[str]:
    if lost is None or winner is None:
        return
    if not lost:
        yield f"Nothing that the models use is lost, and {_outcome(winner['with'])}."
        return
    costs = [
        f"{row['cost']:+.4f} for {row['model']} ({row['low']:+.4f} to {row['high']:+.4f})"
        for row in loss.rows(named=True)
    ]
    yield f"Without {joined(lost) if len(lost) <= 8 else listed(lost)}, cross-entropy changes by {joined(costs)}."
    if len(loss) > 1:
        before, after = _outcome(winner["with"]), _outcome(winner["without"])
        if winner["changes"]:
            yield f"That changes which model to use: with every variable {before}, but after the loss {after}."
        else:
            yield f"That does not change which model to use: after the loss {after}."


def _by_variables(winners: pl.DataFrame, total: int) -> str:
    counts: dict[str, list[str]] = {}
    for row in winners.sort("variables").rows(named=True):
        counts.setdefault(_outcome(row), []).append(str(row["variables"]))
    (outcome, first), *others = counts.items()
    if not others and len(first) > 2:
        return f"{outcome} with anything from {first[0]} to {first[-1]} of the {total} variables"
    rest = [f"{outcome} with {joined(own, 'or')}" for outcome, own in others]
    return "; ".join([f"{outcome} with {joined(first, 'or')} of the {total} variables", *rest])


def on_map(winners: pl.DataFrame, cells: pl.DataFrame, total: int) -> Iterator[str]:
    if not len(winners) or cells["model"].n_unique() < 2:
        return
    usual = winners.filter(discrete=False, size=winners["size"].max())
    shares: dict[str, list[str]] = {}
    for (share,), rows in usual.group_by("share", maintain_order=True):
        shares.setdefault(_by_variables(rows, total), []).append(f"{share:.0%}")
    for finding, alike in shares.items():
        yield f"When the most popular alternative has {joined(alike, 'or')}, {finding}."
    most = winners["variables"].to_numpy().max()
    fullest, setting = {"variables": most, "share": winners["share"][0]}, f" and {most} variables" * int(most < total)
    for row in winners.filter(discrete=True, size=winners["size"].max(), **fullest).rows(named=True):
        yield f"With every measurement cut into {BANDS} bands{setting}, {_outcome(row)}."
    smaller = winners.filter(pl.col("size") < winners["size"].max(), discrete=False, **fullest).sort("size")
    for row in smaller.rows(named=True):
        count = cells.filter(discrete=False, size=row["size"], **fullest)["training_choices"][0]
        yield f"Trained on only {count:,.0f} choices{setting}, {_outcome(row)}."


def on_ranking(ranking: pl.DataFrame) -> Iterator[str]:
    if not len(ranking):
        return
    matters = ranking.filter(pl.col("low") > 0)["variable"].unique(maintain_order=True).to_list()
    if matters:
        yield f"The variables that it clearly hurts to lose, the dearest first: {listed(matters)}."
    else:
        yield "No single variable is clearly missed by any model."


def on_drift(drift: pl.DataFrame) -> Iterator[str]:
    """Of the coefficients that are well determined, the one that an exact loss moves most for its size.

    The range of a coefficient over the splits is its noise. It must stand clear of that, and move by more.
    """
    if not len(drift):
        return
    noise = drift.filter(without="").select("model", "name", noise=pl.col("highest") - pl.col("lowest"))
    size, move = pl.col("with_all").abs(), (pl.col("estimate") - pl.col("with_all")).abs()
    moved = (
        drift.filter(pl.col("without") != "", ~pl.col("name").str.starts_with("asc"))
        .join(noise, on=["model", "name"], maintain_order="left")
        .filter(size > 2 * pl.col("noise"), move > pl.col("noise"), move > _NOTABLE * size)
    )
    for row in moved.sort(move / size, maintain_order=True).tail(1).rows(named=True):
        yield (
            f"The coefficient that drifts most is {row['name']} in {row['model']}: without {row['without']} "
            f"it goes from {row['with_all']:.3g} to {row['estimate']:.3g}."
        )
