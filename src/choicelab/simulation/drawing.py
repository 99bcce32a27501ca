"""Drawn choices that stay the same for an agent unless something changes for that agent."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from choicelab.arrays import Floats, Integers
from choicelab.data.choices import Choices
from choicelab.data.decisions import derive_decision_name
from choicelab.data.table import Table
from choicelab.frame import Frame
from choicelab.kernels.draws import Keys, draw_uniforms
from choicelab.messages import InputError, counted, listed, say
from choicelab.models.base import Fit, require_fit, whole_seed
from choicelab.output import PathLike
from choicelab.prediction.predictor import Predictor
from choicelab.prediction.review import Extrapolate
from choicelab.prediction.scenario import Changes, list_change_texts
from choicelab.prediction.statistics import InputStatistics
from choicelab.simulation import keys, result_files
from choicelab.simulation.population import read_header, read_population
from choicelab.spec.column import label_key
from choicelab.tasks import Progress, Workers


class Draw(NamedTuple):
    """The index of each choice's alternative, the rows that hold its ids, and what the checks need."""

    alternative_indices: Integers
    ids: Table
    statistics: InputStatistics
    agent_summary: Keys | range


@dataclass(frozen=True)
class ChoiceSampler:
    """Draws the choices of the `decision`, by default the fit's own, from the errors that `seed` fixes."""

    fit: Fit
    seed: int
    decision: str | None

    def __post_init__(self) -> None:
        require_fit(self.fit)
        whole_seed(self.seed)
        if not isinstance(self.decision, str | None):
            raise InputError(f"decision is {self.decision!r}. Give a name, or leave it out.")

    @cached_property
    def _decision_parts(self) -> tuple[str, ...]:
        decision = self.decision
        if decision is None:
            decision = self.fit.decision or derive_decision_name(self.fit.schema)
        return (decision.casefold(),) if decision else ()

    @cached_property
    def _alternative_salts(self) -> Keys:
        return np.array([keys.compute_salt("alternative", str(label_key(name))) for name in self.fit.alternatives])

    def draw_choices(self, predictor: Predictor, base: Choices, agent_names: Sequence[str], key: object) -> Draw:
        """Draw for the conformed choices `base`, whose agents the columns `agent_names` identify."""
        utilities, statistics = predictor.predict_utilities(base, partial(self._draw_person_uniforms, agent_names))
        ids = base.ids()
        id_codes = [keys.encode_ids(ids, name) for name in agent_names]
        agent_keys = keys.combine_codes(id_codes)
        indices = self.choose_alternatives(predictor, utilities, agent_keys, key)
        return Draw(indices, ids, statistics, keys.summarise_agents(id_codes, agent_keys))

    def choose_alternatives(self, predictor: Predictor, utilities: Floats, agent_keys: Keys, key: object) -> Integers:
        key_text = _format_scalar_key(key) if type(key) in (int, str) else keys.format_key(key)
        purpose = keys.compute_salt("errors", str(self.seed), key_text, *self._decision_parts)
        return predictor.fast_paths.errors.draw_choices(utilities, agent_keys, purpose, self._alternative_salts)

    def _draw_person_uniforms(self, agent_names: Sequence[str], choices: Choices) -> Floats:
        """Return the number that picks each person's random coefficients. Without their ids, each agent has its own."""
        schema = self.fit.schema
        ids = choices.ids()
        has_person = bool(schema.person) and all(name in ids for name in schema.person)
        names = [name for name in schema.owners if name in ids] if has_person else agent_names
        purpose = keys.compute_salt("tastes", str(self.seed), *self._decision_parts)
        return draw_uniforms(keys.hash_ids(ids, names), purpose)


_format_scalar_key = lru_cache(maxsize=4096)(keys.format_key)


def list_agent_names(agent: str | Sequence[str]) -> tuple[str, ...]:
    names = (agent,) if isinstance(agent, str) else tuple(agent)
    if not names or "choice" in names or len(set(names)) < len(names):
        raise InputError('agent: name the columns that identify an agent, each once. "choice" is taken by the result.')
    return names


def describe_repeated_agents(summaries: Sequence[Keys | range], agent_names: Sequence[str]) -> list[str]:
    """Return a note if rows, in any of the chunks of `summaries`, have the same ids."""
    if not (count := keys.count_repeated_keys(summaries)):
        return []
    return [
        f"Some rows share their {listed(agent_names)}, and so their random errors: {counted(count, 'row')} of "
        f"{sum(map(len, summaries)):,} repeat an earlier one. If they are separate decisions, add the column that "
        "tells them apart to the agent."
    ]


def simulate(
    fit: Fit,
    table: Any,
    agent: str | Sequence[str],
    out: PathLike | None = None,
    *,
    changes: Changes = (),
    seed: int = 0,
    key: object = "",
    decision: str | None = None,
    extrapolate: Extrapolate = False,
    chunk: int | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
    progress: Progress | None = None,
) -> Frame:
    """Draw a choice from `fit` for each agent of a `table` of any size.

    Return the `agent` columns and `choice`. With `out` they are streamed to that CSV or Parquet file, and what is
    returned is the count and the share of each alternative. An agent's errors follow from its ids, the `seed`, the
    `key` of the occasion and the name of the `decision`, which is by default `fit.decision`. `scheduler` is the address
    of a Dask scheduler, or a client. The other parameters, and the errors raised, are those of `predict`.
    """
    sampler = ChoiceSampler(fit, seed, decision)
    change_texts = list_change_texts(changes)
    agent_names = list_agent_names(agent)
    result_files.check_destination(out, table, agent_names)
    source, header = read_header(table)
    predictor = Predictor(fit, header, change_texts, extrapolate)
    id_names = [predictor.binding.translate_name(name) for name in agent_names]
    chunks = read_population(predictor, source, chunk, agent_names=id_names)
    source_id_names = predictor.binding.get_source_names(id_names)
    keeps_spelling = result_files.is_delimited_text(source) and result_files.is_delimited_text(out)
    id_types = {} if keeps_spelling else result_files.infer_id_types(source, source_id_names)
    counts = np.zeros(len(fit.alternatives), np.int64)
    notes = predictor.describe_unused_changes()

    def draw_chunk(chunk_table: Table) -> tuple[pl.DataFrame, Integers, InputStatistics, Keys | range]:
        draw = sampler.draw_choices(predictor, predictor.read_choices(chunk_table), id_names, key)
        alternatives = pl.Series("choice", fit.alternatives, pl.Enum(fit.alternatives))
        columns = [
            result_files.cast_ids(draw.ids.frame[id_name], id_types.get(source_name)).alias(name)
            for name, id_name, source_name in zip(agent_names, id_names, source_id_names, strict=True)
        ]
        frame = pl.DataFrame([*columns, alternatives.gather(draw.alternative_indices.astype(np.uint32))])
        chunk_counts = np.bincount(draw.alternative_indices, minlength=len(counts))
        return frame, chunk_counts, draw.statistics, draw.agent_summary

    def iterate_frames() -> Iterator[pl.DataFrame]:
        total_statistics = predictor.create_statistics()
        agent_summaries = []
        for frame, chunk_counts, statistics, agent_summary in Workers(jobs, scheduler).stream(draw_chunk, chunks):
            counts[:] += chunk_counts
            total_statistics += statistics
            agent_summaries.append(agent_summary)
            if progress:
                progress(total_statistics.choice_count, 0)
            yield frame
        notes.extend(predictor.review.check_statistics(total_statistics))
        notes.extend(describe_repeated_agents(agent_summaries, agent_names))

    drawn = result_files.write_or_concatenate_frames(iterate_frames(), out)
    say(*notes)
    if drawn is None:
        return Frame({"alternative": fit.alternatives, "count": counts, "share": counts / counts.sum()})
    return Frame(drawn.with_columns(pl.col("choice").cast(pl.String)))
