"""Families of columns in a wide table, such as TRAIN_TT, SM_TT and CAR_TT, recognised by their names."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from choicelab.data.roles import words_of

# The rest of the name, and then the column for each tag. A tag is the part that stands for an alternative.
Families = dict[str, dict[str, str]]

_ROLES = {
    "available": re.compile(r"(is_)?(av|avl|avail|available|availability)"),
    "time": re.compile(r"(tot|total)?_?(travel_?)?(time|tt|dur|duration|minutes)(_min)?|ivtt?"),
    "cost": re.compile(r"(tot|total|v)?_?(travel_?)?(cost|co|tc|price|fare)"),
}
_SYNONYMS = (
    ("pt", "transit", "publictransport"),
    ("car", "auto", "drive", "driving"),
    ("bike", "bicycle", "cycle", "cycling"),
    ("walk", "walking", "foot"),
    ("train", "rail"),
)
_MODES = {"bus", "air", "metro", "tram", "taxi", *(word for words in _SYNONYMS for word in words)}


def role_of(stem: str) -> str | None:
    """Whether a name says "available", "time" or "cost"."""
    return next((role for role, pattern in _ROLES.items() if pattern.fullmatch(words_of(stem))), None)


def _tokens(name: str) -> list[str]:
    return re.findall(r"\d+|[^\W\d_]+", words_of(re.sub(r"(?<=[A-Z])(?=[A-Z][a-z])", "_", name)))


def families_of(names: Iterable[str], tags: Sequence[str]) -> Families:
    """The columns whose names hold a tag, grouped by the rest of the name."""
    spellings = {"".join(_tokens(tag)): tag for tag in tags}
    for words in _SYNONYMS:
        if len(meant := [word for word in words if word in spellings]) == 1:
            spellings |= dict.fromkeys(words, spellings[meant[0]])
    families: Families = defaultdict(dict)
    foreign = set()
    for name in names:
        tokens = _tokens(name)
        spans = [(start, stop) for start in range(len(tokens)) for stop in range(start + 1, len(tokens) + 1)]
        spans = [(start, stop) for start, stop in spans if "".join(tokens[start:stop]) in spellings]
        if spans:
            start, stop = max(spans, key=lambda span: span[1] - span[0])
            stem = "_".join(tokens[:start] + tokens[stop:])
            families[stem].setdefault(spellings["".join(tokens[start:stop])], name)
        elif tokens and tokens[-1].isdigit():
            foreign.add("_".join(tokens[:-1]))  # q1 to q9 are questions, even if the alternatives are 1 to 3
    for stem in [stem for stem in families if stem.endswith("_total")]:
        families[stem.removesuffix("_total")] = families.pop(stem) | families[stem.removesuffix("_total")]
    return {
        stem: {tag: columns[tag] for tag in tags if tag in columns}
        for stem, columns in families.items()
        if stem and (len(columns) > 1 or role_of(stem)) and not (stem in foreign and all(map(str.isdigit, columns)))
    }


def tags_in(names: Iterable[str]) -> list[str]:
    """What stands beside a word for time, cost or availability, if it does so twice or is a mode of travel."""
    beside: dict[str, set[str]] = defaultdict(set)
    for tokens in map(_tokens, names):
        if role_of("_".join(tokens)):
            continue
        for tag, stem in ((tokens[:1], tokens[1:]), (tokens[-1:], tokens[:-1])):
            if role := role_of("_".join(stem)):
                beside[tag[0]].add(role)
    return [tag for tag, found in beside.items() if len(found) > 1 or tag in _MODES]
