"""Drawing choices inside a simulation's loop, for a batch of agents or for one."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from choicelab.data.choices import Choices
from choicelab.data.table import Table
from choicelab.messages import say
from choicelab.models.base import Fit
from choicelab.prediction.history import InputHistory
from choicelab.prediction.predictor import Predictor
from choicelab.prediction.review import Extrapolate
from choicelab.prediction.scenario import Changes, list_change_texts
from choicelab.prediction.statistics import InputStatistics
from choicelab.simulation.drawing import ChoiceSampler, describe_repeated_agents, list_agent_names
from choicelab.simulation.keys import hash_numeric_id

_MAX_CACHED_ROUTES = 64


class _Route(NamedTuple):
    """How tables with one header are predicted under one scenario, and the columns of theirs that it takes."""

    predictor: Predictor
    history: InputHistory
    source_names: frozenset[str] | None


@dataclass
class _State:
    """What a `Simulator` keeps between calls. None of it changes a drawn choice."""

    routes: dict[tuple[object, ...], _Route] = field(default_factory=dict)
    histories: dict[tuple[object, ...], InputHistory] = field(default_factory=dict)
    single_agent_route: _Route | None = None
    logged_notes: set[str] = field(default_factory=set)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _State, ()  # a copy in another process starts afresh


@dataclass(frozen=True)
class Simulator:
    """Draws choices from `fit` inside a simulation's loop. It gives what `simulate` gives with the same parameters.

    Each agent has its own errors, fixed by the `seed`, the `decision`, its id and the `key` of the occasion. Where
    coefficients are random, a person keeps theirs for every key. Every call is checked as `predict` checks a table,
    and a small batch together with the latest agents before it. `extrapolate` is as for `predict`.
    """

    fit: Fit
    seed: int = 0
    _: KW_ONLY
    decision: str | None = None
    extrapolate: Extrapolate = False
    _sampler: ChoiceSampler = field(init=False, repr=False, compare=False)
    _state: _State = field(init=False, repr=False, compare=False, default_factory=_State)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_sampler", ChoiceSampler(self.fit, self.seed, self.decision))

    @property
    def notes(self) -> tuple[str, ...]:
        """The counts of unusual rows and imputed values over all calls. Each kind is logged when it first occurs."""
        return tuple(note for history in list(self._state.histories.values()) for note in history.list_notes())

    def draw(self, table: Any, agent: str | Sequence[str], key: object = "", changes: Changes = ()) -> np.ndarray:
        """Return the name of the alternative that each agent of `table`, which may be a mapping of arrays, chooses."""
        return self._draw_table(table, list_agent_names(agent), key, changes)[0]

    def choose(self, agent: object, values: Mapping[str, Any], key: object = "") -> str:
        """Return the choice of one `agent`, given by its id or a tuple of ids, with a value for each column."""
        id_parts = agent if isinstance(agent, tuple) else (agent,)
        if (index := self._choose_by_trace(id_parts, values, key)) is not None:
            return self.fit.alternatives[index]
        ids = {f"<agent {number}>": part for number, part in enumerate(id_parts)}
        table = {name: [value] for name, value in {**values, **ids}.items()}
        (name,), route, choices = self._draw_table(table, list_agent_names(list(ids)), key, ())
        if route.predictor.trace is not None:
            route.predictor.trace.cache_row(values, choices.source_table)
            self._state.single_agent_route = route
        return str(name)

    def _choose_by_trace(self, id_parts: Sequence[object], values: Mapping[str, Any], key: object) -> int | None:
        """Return the index of the chosen alternative, or None if this agent needs the ordinary code."""
        route = self._state.single_agent_route
        if route is None or route.predictor.trace is None or not id_parts:
            return None
        counts = route.predictor.checker.create_counts()
        agent_keys = hash_numeric_id(id_parts)
        result = None if agent_keys is None else route.predictor.trace.run_row(values, counts)
        if agent_keys is None or result is None or result[0][-1, 0]:
            return None
        results, has_anomaly = result
        if not has_anomaly:
            route.history.add_typical_choice(counts)
        elif route.history.has_examples(counts):
            route.history.add_batch(InputStatistics("", 1, counts))
        else:
            return None
        return self._sampler.choose_alternatives(route.predictor, results[:-1], agent_keys, key)[0]

    def _draw_table(
        self, source: Any, agent_names: tuple[str, ...], key: object, changes: Changes
    ) -> tuple[np.ndarray, _Route, Choices]:
        route, table = self._read_table(source, agent_names, changes)
        predictor = route.predictor
        is_long_view = isinstance(source, Choices) and bool(self.fit.schema.situation)
        choices = predictor.read_choices(source if is_long_view else table)  # whose order need not be that of its rows
        names = np.array(self.fit.alternatives)
        if not len(choices):
            return names[:0], route, choices
        id_names = [predictor.binding.translate_name(name) for name in agent_names]
        draw = self._sampler.draw_choices(predictor, choices, id_names, key)
        route.history.add_batch(draw.statistics)
        if "repeated" not in self._state.logged_notes and (
            notes := describe_repeated_agents([draw.agent_summary], agent_names)
        ):
            self._state.logged_notes.add("repeated")
            say(*notes)
        return names[draw.alternative_indices], route, choices

    def _read_table(self, source: Any, agent_names: tuple[str, ...], changes: Changes) -> tuple[_Route, Table]:
        """Return the route for the source's header, and the source as a table with the columns that it takes."""
        change_texts = list_change_texts(changes)
        missing_codes = self.fit.schema.missing_codes
        if isinstance(source, Mapping) and (route := self._state.routes.get((change_texts, agent_names, *source))):
            return route, Table.read(source, missing_codes, route.source_names)
        table = Table.read(source.table if isinstance(source, Choices) else source, missing_codes)
        route_key = (change_texts, agent_names, *table.names)
        route = self._state.routes.get(route_key) or self._build_route(table, agent_names, change_texts)
        self._state.routes[route_key] = route
        return route, table

    def _build_route(self, header: Table, agent_names: tuple[str, ...], change_texts: tuple[str, ...]) -> _Route:
        state = self._state
        if len(state.routes) >= _MAX_CACHED_ROUTES:
            state.routes.clear()
            state.histories = {key: history for key, history in state.histories.items() if not key[0]}
        predictor = Predictor(self.fit, header, change_texts, self.extrapolate)
        history_key = (change_texts, *(contract.name for contract in predictor.checker.contracts))
        history = state.histories.setdefault(history_key, InputHistory(predictor.review))
        source_names = predictor.list_source_names(map(predictor.binding.translate_expression, agent_names))
        notes = predictor.describe_unused_changes()
        say(*(note for note in notes if note not in state.logged_notes))
        state.logged_notes.update(notes)
        return _Route(predictor, history, None if source_names is None else frozenset(source_names))
