"""[alternatives] and [variables]: what the alternatives are called, when each is available, and its columns."""

import numpy as np

from choicelab.arrays import Flags
from choicelab.data.choices import Choices
from choicelab.data.roles import words_of
from choicelab.drafting import matching
from choicelab.drafting.draft import Draft
from choicelab.drafting.families import Families, families_of, role_of, tags_in
from choicelab.messages import counted, joined, listed
from choicelab.spec.column import label_key, number_label
from choicelab.spec.syntax import quoted
from choicelab.spec.writing import literal, setting

_MOST_LISTED = 50
_SLIPS = 0.02  # the share of an alternative's choosers for whom it may be marked unavailable by mistake


def describe_wide(draft: Draft, choices: Choices, columns: list[str]) -> None:
    labels = choices.alternatives
    tags, families = dict(zip(labels, labels, strict=True)), families_of(columns, labels)
    unmatched = tags_in(columns)
    if not any(len(family) > 1 for family in families.values()) and len(unmatched) > 1:
        tags, families = _matched(draft, choices, unmatched, families_of(columns, unmatched))
    names = {label: f"alt{tag}" if tag.isdigit() and tag != label else tag for label, tag in tags.items()}
    for position, label in enumerate(labels if families or len(labels) <= _MOST_LISTED else ()):
        own = {stem: family[tags[label]] for stem, family in families.items() if tags.get(label) in family}
        _list(draft, choices, position, names.get(label, label), _availability(draft, choices, position, own))
    _mention_rivals(draft, columns, families or families_of(columns, unmatched))
    renamed = {tag: names[label] for label, tag in tags.items()}
    taken = set(choices.table.names) | {"alternative"}
    for stem, family in families.items():
        if role_of(stem) == "available" or len({choices.column(name).kind for name in family.values()}) > 1:
            continue
        name = next(name for name in (role_of(stem), stem, f"{stem}_of_alternative") if name and name not in taken)
        taken.add(name)
        lacking = [names.get(label, label) for label in labels if tags.get(label) not in family]
        if lacking and any(choices.column(column).kind == "text" for column in family.values()):
            continue
        draft.remark("variables", "GUESS: families of columns, found by their names. Check that each is in one unit.")
        comment = f"CHECK: no column was found for {listed(lacking)}, so it is zero there." if lacking else ""
        draft.set("variables", name, {renamed[tag]: quoted(column) for tag, column in family.items()}, comment)


def describe_long(draft: Draft, choices: Choices, columns: list[str]) -> None:
    own = {name: name for name in columns if role_of(name) == "available"}
    for position, label in enumerate(choices.alternatives if own or len(choices.alternatives) <= _MOST_LISTED else ()):
        _list(draft, choices, position, label, _availability(draft, choices, position, own))


def _mention_rivals(draft: Draft, columns: list[str], families: Families) -> None:
    """A survey often has a full fare and the fare paid, and a name cannot tell which one people weigh."""
    costs = {name for stem, family in families.items() if role_of(stem) == "cost" for name in family.values()}
    rivals = [name for name in columns if name not in costs and "cost" in map(role_of, words_of(name).split("_"))]
    if costs and rivals:
        draft.remark("variables", f"CHECK: these look like costs too, and may be what people pay: {listed(rivals)}")


def _matched(draft: Draft, choices: Choices, tags: list[str], families: Families) -> tuple[dict[str, str], Families]:
    """The tag of each label. If the data do not settle it, nothing is joined and the user is told how to."""
    positions = matching.match(choices, tags, families)
    if positions is not None:
        draft.remark(
            "alternatives",
            f"GUESS: the columns name {joined(tags)}. Which code is which was worked out from availability, and from "
            "how time and cost go with the choices. Check it against your codebook.",
        )
        return {choices.alternatives[position]: tag for tag, position in positions.items()}, families
    _explain_unmatched(draft, choices, tags, families)
    return {}, {}


def _explain_unmatched(draft: Draft, choices: Choices, tags: list[str], families: Families) -> None:
    draft.remark(
        "alternatives",
        f"CHECK: the columns name {joined(tags)}, but the data cannot tell which code is which. Take that from your "
        f"codebook, and write {joined(tags)} in place of the names on the left below.",
    )
    stems = {}
    for stem, family in families.items():
        if role_of(stem) != "available":
            stems[role_of(stem) or stem] = {tag: quoted(name) for tag, name in family.items()}
            continue
        for tag, name in family.items():
            values = listed(choices.column(name).labels())
            rule = quoted(name) if matching.is_flag(choices.column(name)) else f"{quoted(name)} != VALUE_FOR_NO"
            comment = f'CHECK: "{name}" ({values}) may say when {tag} is available. If so, add in its braces:'
            draft.remark("alternatives", f"{comment}\n {setting('available', rule)}")
    after = "CHECK: once the alternatives have their names,"
    draft.remark("variables", "\n ".join([f"{after} add:", *(setting(*item) for item in stems.items())]))
    if deterrents := [name for name in ("time", "cost") if name in stems]:
        terms = " + ".join(f"b_{name} * {name}" for name in deterrents)
        draft.remark("behaviour", f"{after} add:\n {setting('decreasing', deterrents)}")
        draft.remark("models.logit", f"{after} add to the utility:\n + {terms}")


def _list(draft: Draft, choices: Choices, position: int, name: str, availability: tuple[str | None, str]) -> None:
    label, (rule, comment) = choices.alternatives[position], availability
    code = label_key(label)
    entry = {"code": code if isinstance(code, float) else label} | ({"available": rule} if rule else {})
    draft.set("alternatives", name, entry, comment)


def _availability(draft: Draft, choices: Choices, position: int, own: dict[str, str]) -> tuple[str | None, str]:
    """An alternative's rule, if its columns show one, and a comment."""
    picked, present = choices.chosen == position, choices.available[:, position]
    for stem, name in sorted(own.items(), key=lambda item: role_of(item[0]) != "available"):
        column, values, role = choices.column(name, position), choices.values(name, position), role_of(stem)
        if role == "available":
            said = column.positions(("0", "no", "false", "1", "yes", "true"))
            offered = np.broadcast_to(said >= 3, len(choices))
            slips = picked & ~offered
            if not ((said >= 0) | np.isnan(values)).all() or slips.sum() > max(1, _SLIPS * picked.sum()):
                return None, _unclear(choices, position, name, picked)
            rule = quoted(name)
            if column.kind == "text":
                rule += f" == {literal(column.label(values[offered][0]))}" if offered.any() else " != " + rule
            if (np.isnan(values) & present).any():
                rule = f"not missing({quoted(name)}) and {rule}"
            if slips.any():
                _leave_out(draft, choices, position, rule, slips)
            return rule, ""
        if role and matching.ruled_out(empty := np.isnan(values), picked) and not (empty & picked).any():
            return f"not missing({quoted(name)})", f'GUESS: it is never chosen where "{name}" is empty.'
        zero = values == 0
        if role == "time" and (values >= 0).all() and matching.ruled_out(zero, picked) and not (zero & picked).any():
            return f"{quoted(name)} > 0", f'GUESS: it is never chosen where "{name}" is 0.'
    return None, ""


def _leave_out(draft: Draft, choices: Choices, position: int, rule: str, slips: Flags) -> None:
    schema, label = choices.schema, choices.alternatives[position]
    draft.keep(
        f"not ({quoted(schema.alternative or schema.choice)} == {literal(label)} and not ({rule}))",
        f"GUESS: {counted(slips.sum(), 'row')} chose {label} where it is unavailable, and cannot be used.",
    )


def _unclear(choices: Choices, position: int, name: str, picked: Flags) -> str:
    column, values = choices.column(name, position), choices.values(name, position)
    shares = {value: picked[values == value].mean() for value in np.unique(values[~np.isnan(values)])[:12]}
    if not shares:
        return ""
    seen = listed(f"{share:.0%} where it is {column.label(value)}" for value, share in shares.items())
    lowest = min(shares, key=lambda value: shares[value])
    rule = f"{quoted(name)} != {literal(column.label(lowest)) if column.kind == 'text' else number_label(lowest)}"
    rule = f"missing({quoted(name)}) or {rule}" if np.isnan(values).any() else rule
    return (
        f'CHECK: "{name}" may say when the next one is available, but it is not a plain flag. The share who choose it '
        f"is {seen}. If your codebook agrees, add inside the braces:\n {setting('available', rule)}"
    )
