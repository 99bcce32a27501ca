"""What the runs of a stress test say: who wins where, what each loss costs, and how coefficients drift."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from choicelab.data.choices import Choices
from choicelab.frame import Frame
from choicelab.models.base import Model
from choicelab.presentable import Presentable
from choicelab.sweeps import guideline
from choicelab.sweeps.engine import AXES, cells_of
from choicelab.validation.plan import Splits
from choicelab.validation.verdict import Evidence, Gap, critical_value, tied

_DETAILS = ("losses", "weights", "parameters", "estimates")


@dataclass(frozen=True, eq=False, repr=False)
class Stress(Presentable):
    """`guideline` is the answer in words, and `winners` its map. `cells` has the mean scores of each condition.

    `loss` is what hiding exactly `lost` costs each model, and `ranking` the same for each variable on its own.
    """

    details: Frame
    choices: Choices
    recipes: Mapping[str, Model]
    splits: Splits
    variables: tuple[str, ...]
    lost: tuple[str, ...] | None
    ranked: bool
    seed: int
    notes: tuple[str, ...]
    _page_builder = "stress.stress_page"

    @property
    def runs(self) -> Frame:
        """A row for each model, condition and repeat."""
        return Frame(self.details.drop(_DETAILS))

    @cached_property
    def _grid(self) -> pl.DataFrame:
        return self.details.filter(pl.col("without").is_null())

    @cached_property
    def cells(self) -> Frame:
        """Without a grid, these are the two cells of the exact loss."""
        exact = pl.col("without").is_in(["", ", ".join(self.lost or ())])
        return cells_of(self._grid if len(self._grid) else self.details.filter(exact))

    def _evidence(self, runs: pl.DataFrame) -> Evidence | None:
        """Of the models that never failed in these runs. Each held-out choice counts once for each time it was used."""
        sound = {
            str(name): own
            for (name,), own in runs.group_by("model", maintain_order=True)
            if own["error"].is_null().all()
        }
        if not sound:
            return None
        losses = {name: np.sum(own["losses"].to_list(), axis=0) for name, own in sound.items()}
        return Evidence(losses, np.sum(next(iter(sound.values()))["weights"].to_list(), axis=0), self.splits.inflation)

    def _choice(self, gaps: Mapping[str, Gap]) -> dict[str, Any]:
        ties, ranked = tied(gaps), list(gaps.values())
        simplest = min(ties, key=lambda name: self.recipes[name].complexity)
        lead = ranked[1].gap if len(ranked) > 1 else None
        return {"best": ties[0], "tied": ", ".join(ties), "clear": len(ties) == 1, "use": simplest, "lead": lead}

    @cached_property
    def winners(self) -> Frame:
        """For each condition: the best model, those tied with it, the one to use, and the lead over the second."""
        rows = []
        for key, runs in self._grid.group_by(AXES, maintain_order=True):
            if evidence := self._evidence(runs):
                gaps = evidence.gaps(list(evidence.losses))
                if key[0] < len(self.variables):
                    gaps = {
                        name: _widened(gap, runs, name, next(iter(gaps)), len(gaps) - 1) for name, gap in gaps.items()
                    }
                rows.append(dict(zip(AXES, key, strict=True)) | self._choice(gaps))
        return Frame.of(rows)

    def _without(self, names: tuple[str, ...]) -> Evidence | None:
        return self._evidence(self.details.filter(without=", ".join(names)))

    def _costs(self, names: tuple[str, ...]) -> list[dict[str, Any]]:
        full, reduced, rows = self._without(()), self._without(names), []
        for model in self.recipes:
            if full and reduced and model in full.losses and model in reduced.losses:
                paired = Evidence(
                    {"with": full.losses[model], "without": reduced.losses[model]}, full.weights, full.inflation
                )
                cost, low, high = paired.gap("without", "with")
                before, after = map(paired.cross_entropy, ("with", "without"))
                rows.append({"model": model, "with": before, "without": after, "cost": cost, "low": low, "high": high})
        return rows

    @cached_property
    def loss(self) -> Frame:
        """Cross-entropy with and without the lost variables, and the difference with its 95% interval."""
        return Frame.of([] if self.lost is None else self._costs(self.lost))

    @cached_property
    def change_of_winner(self) -> dict[str, Any] | None:
        """The model to use with and without the lost variables."""
        sides = [] if self.lost is None else [self._without(names) for names in ((), self.lost)]
        found = [self._choice(side.gaps(list(side.losses))) for side in sides if side]
        if len(found) < 2:
            return None
        return {"with": found[0], "without": found[1], "changes": found[0]["use"] != found[1]["use"]}

    @cached_property
    def ranking(self) -> Frame:
        """What losing each variable alone costs each model, the dearest variable first."""
        costs = {name: self._costs((name,)) for name in self.variables if self.ranked}
        order = sorted(costs, key=lambda name: -np.mean([row["cost"] for row in costs[name]] or [0]))
        return Frame.of([{"variable": name} | row for name in order for row in costs[name]])

    @cached_property
    def drift(self) -> Frame:
        """Each coefficient of a choice model as others are hidden: at random, or exactly those named in `without`."""
        first, at_random = self.details.row(0, named=True), pl.col("without").is_null()
        alike = (pl.col("share") == first["share"]) & (pl.col("size") == first["size"]) & ~pl.col("discrete")
        runs = self.details.filter(pl.col("parameters").is_not_null(), alike | ~at_random)
        if not len(runs):
            return Frame()
        estimate = pl.col("estimates")
        each = runs.explode("parameters", "estimates").rename({"parameters": "name"})
        table = each.group_by("model", "name", "variables", "without", maintain_order=True).agg(
            estimate=estimate.mean(), lowest=estimate.min(), highest=estimate.max(), fits=pl.len()
        )
        # Random subsets and exact losses can use different splits, so each is held against its own complete runs.
        complete = pl.col("estimate").filter(pl.col("variables") == len(self.variables)).first()
        return Frame(table.with_columns(with_all=complete.over("model", "name", at_random)))

    @cached_property
    def guideline(self) -> tuple[str, ...]:
        return (
            *guideline.on_loss(self.lost, self.loss, self.change_of_winner),
            *guideline.on_map(self.winners, self.cells, len(self.variables)),
            *guideline.on_ranking(self.ranking),
            *guideline.on_drift(self.drift),
        )

    def to_dict(self) -> dict[str, Any]:
        tables = {name: getattr(self, name).to_dicts() for name in ("cells", "winners", "loss", "ranking", "drift")}
        common = {
            "variables": self.variables,
            "validation": self.splits.description,
            "seed": self.seed,
            "notes": self.notes,
        }
        return common | {"guideline": self.guideline, "without": self.lost, "winner": self.change_of_winner} | tables


def _widened(gap: Gap, runs: pl.DataFrame, name: str, best: str, comparisons: int) -> Gap:
    """An interval that also allows for the luck of which variables were drawn, judged from the repeats."""
    differences = (runs.filter(model=name)["cross_entropy"] - runs.filter(model=best)["cross_entropy"]).to_numpy()
    if name == best or len(differences) < 2:
        return gap
    between = differences.std(ddof=1) / np.sqrt(len(differences)) * critical_value(len(differences) - 1, comparisons)
    margin = max(gap.high - gap.gap, between)  # the repeats' spread holds the sampling error too
    return Gap(gap.gap, gap.gap - margin, gap.gap + margin)
