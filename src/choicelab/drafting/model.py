"""A first utility, which is fitted before it is proposed, and the behaviour to expect of any model."""

import re

import numpy as np

from choicelab.arrays import Floats
from choicelab.data.choices import Choices
from choicelab.data.roles import words_of
from choicelab.data.treatment import is_category, learn_treatments
from choicelab.drafting.draft import Draft
from choicelab.drafting.families import role_of
from choicelab.messages import InputError, listed
from choicelab.models.logit import Logit
from choicelab.spec.syntax import quoted
from choicelab.spec.writing import literal, setting, toml

_MOST_TERMS = 12
_MOST_CHOOSER_TERMS = 6
_MOST_LEVELS = 12
_MOST_CONSTANTS = 50


def propose_behaviour(draft: Draft, choices: Choices) -> list[str]:
    """Set [behaviour], and give the variables that should deter."""
    found: dict[str | None, str] = {}
    for name in _attributes(choices):
        if not is_category(choices, name):
            found.setdefault(role_of(name), name)
    if deterrents := [found[role] for role in ("time", "cost") if role in found]:
        comment = "GUESS: more of these should make an alternative less likely. Every model is checked for it."
        draft.set("behaviour", "decreasing", deterrents, comment)
    if len(deterrents) == 2:
        comment = "The value of time, in units of cost for one unit of time. For minutes to hours, add scale = 60."
        draft.set("behaviour", found["time"], {"per": found["cost"]}, comment, within="value_of")
    return deterrents


def propose_utility(draft: Draft, choices: Choices, deterrents: list[str]) -> None:
    """Constants, and the variables of the alternatives; or, if there are none, the most telling of the chooser."""
    chosen = [choices.alternatives[position] for position in np.unique(choices.chosen)]
    others = ", ".join(name if quoted(name) == name else literal(name) for name in chosen[1:])
    attributes = _distinct(choices, _attributes(choices)[:_MOST_TERMS])
    names = attributes or _most_telling(choices)
    terms = {"": f"asc[{others}]"} if len(chosen) <= _MOST_CONSTANTS or not attributes else {}
    used = set(choices.table.names) | set(choices.schema.variables)
    for name in names:
        coefficient = "b_" + words_of(name)
        while coefficient in used:
            coefficient += "_"
        used.add(coefficient)
        terms[name] = f"{quoted(coefficient)}{'' if attributes else f'[{others}]'} * {quoted(name)}"
    if incomplete := [each.variable for each in learn_treatments(choices, names) if each.incomplete]:
        comment = "GUESS: empty cells that the utility needs take the mean. Other rules: median, zero, drop_rows."
        draft.set("data", "missing", dict.fromkeys(incomplete, "mean"), comment)
        choices = draft.choices()
    kept, estimates = _estimable(terms, choices)
    comment = "A start. b is shared by all alternatives, and b[x, y] is one coefficient each, as in b_age[x, y] * age."
    if not attributes:
        comment += "\nGUESS: the variables that go most with the choice. Take out any that results from it."
    elif unused := [name for name in choices.features if not choices.varies(name)]:
        comment += (
            f"\nCHECK: classifiers also see {listed(unused, 20)}. Add terms for those that matter, or a comparison "
            "will favour the classifiers for knowing more."
        )
    if dropped := [name or "the constants" for name in terms if name not in kept]:
        comment += f"\nLeft out, because the data cannot estimate them beside the rest: {listed(dropped, 20)}."
    for name in deterrents:
        if name in kept and estimates.get(kept[name].split(" * ")[0].strip("`"), 0) > 0:
            comment += (
                f'\nCHECK: more "{name}" seems to attract people, so its columns may not hold what they face. '
                'If some have a season ticket, for example, write their cost as in "fare * (season_ticket == 0)".'
            )
    lines = "\n  + ".join(toml(term)[1:-1] for term in (kept or terms).values())
    draft.write("models.logit", "utility", f'"""\n    {lines}\n"""', comment)
    if not kept:
        draft.set("models.logit", "penalty", 1.0, "Without a penalty these data give no finite estimates.")


def advise_on_features(draft: Draft, choices: Choices) -> None:
    for note in choices.feature_notes:
        draft.remark("data", note)
    draft.remark(
        "data",
        f"CHECK: classifiers see {len(choices.features):,} variables ({listed(choices.features, 40)}). Put in "
        "ignore = [...] any that is known only after the choice, and in categorical = [...] numbers that are codes.",
    )
    draft.remark(
        "validation", f'By default:\n {setting("folds", 5)}\nOr test on some rows, as in test = "year == 2024".'
    )


def _attributes(choices: Choices) -> list[str]:
    """The features that differ between alternatives: time and cost first, and totals before their parts."""
    names = [name for name in choices.features if choices.varies(name) and _few_levels(choices, name)]
    if any(role_of(name) == "time" and name.casefold().startswith("tot") for name in names):
        names = [name for name in names if not re.fullmatch("[io]vtt?", name.casefold())]
    return sorted(names, key=lambda name: (role_of(name) is None, not re.match("tot|time$|cost$", name.casefold())))


def _distinct(choices: Choices, names: list[str]) -> list[str]:
    """Without those that all but follow from the ones before, as a part does from its total."""
    sample = choices.thinned(min(2000, 100_000 // len(choices.alternatives)))
    offered, kept = sample.available.T, dict[str, Floats]()
    for name in names:
        values = np.array([sample.values(name, j) for j in range(len(offered))])
        values = np.where(offered & np.isfinite(values), values, 0)
        own = (values - values.sum(axis=0) / offered.sum(axis=0))[offered]
        earlier = np.column_stack([np.zeros(len(own)), *kept.values()])
        rest = own - earlier @ np.linalg.lstsq(earlier, own)[0]
        if rest @ rest >= 0.02 * (own @ own):
            kept[name] = own
    return list(kept)


def _few_levels(choices: Choices, name: str) -> bool:
    return len(choices.column(name).levels) <= _MOST_LEVELS


def _most_telling(choices: Choices) -> list[str]:
    """By the share of a variable's variance that lies between the alternatives chosen."""
    scores = {}
    for name in choices.features:
        values = choices.values(name)
        known = np.isfinite(values)
        if _few_levels(choices, name) and known.mean() > 0.5 and (spread := values[known].std()) > 0:
            sums = np.bincount(choices.chosen[known], (values[known] - values[known].mean()) / spread)
            scores[name] = np.sum(sums**2 / np.maximum(np.bincount(choices.chosen[known]), 1))
    best = sorted(scores, key=lambda name: -scores[name])[:_MOST_CHOOSER_TERMS]
    return [name for name in choices.features if name in best]


def _estimable(terms: dict[str, str], choices: Choices) -> tuple[dict[str, str], dict[str, float]]:
    """All the terms if they can be fitted together, or else each that can join those before it; and the estimates."""

    def estimates_of(trial: dict[str, str]) -> dict[str, float]:
        try:
            fit = Logit(utility=" + ".join(trial.values())).fit(choices)
        except InputError:
            return {}
        return {row["name"]: row["estimate"] for row in fit.to_dict()["parameters"]}

    if estimates := estimates_of(terms):
        return terms, estimates
    kept: dict[str, str] = {}
    for name, term in terms.items():
        if found := estimates_of(kept | {name: term}):
            kept[name], estimates = term, found
    return kept, estimates
