"""A study file in the making: its settings, each with the comment that goes above it."""

import textwrap
import tomllib
from dataclasses import dataclass, field
from typing import Any

from choicelab.data.choices import Choices
from choicelab.data.table import Table
from choicelab.messages import plain
from choicelab.spec.writing import both, key, toml
from choicelab.study import Study

_TABLES = ("data", "alternatives", "variables", "behaviour", "validation", "models.logit")
_HEADING = (
    "It runs as it is, with: choicelab fit STUDY.toml, or: choicelab compare STUDY.toml\n"
    "Read each GUESS, which was acted on, and each CHECK, which was not."
)


@dataclass
class Draft:
    table: Table
    _entries: dict[str, dict[str, tuple[str, str | None]]] = field(default_factory=dict)
    _keep: str | None = None

    def set(self, place: str, name: str, value: Any, comment: str = "", within: str = "") -> None:
        """Write `name = value` under [place], or `within.name = value`."""
        self.write(place, f"{key(within)}.{key(name)}" if within else key(name), toml(value), comment)

    def write(self, place: str, name: str, text: str, comment: str = "") -> None:
        self._entries.setdefault(place, {})[name] = (comment, text)

    def remark(self, place: str, comment: str) -> None:
        self._entries.setdefault(place, {})[comment] = (comment, None)

    def keep(self, rule: str, comment: str) -> None:
        self._keep = both(self._keep, rule)
        earlier, _ = self._entries["data"].get("keep", ("", None))
        self.set("data", "keep", self._keep, f"{earlier}\n{comment}")

    def choices(self) -> Choices:
        """The table as the draft reads it so far."""
        return Choices(self.table, **dict(Study.of(tomllib.loads(self.text())).schema))

    def text(self) -> str:
        lines = _comment(f"A study of {self.table.name}. {_HEADING}")
        for place in _TABLES:
            if place in self._entries:
                lines += ["", f"[{place}]"]
            for name, (comment, text) in self._entries.get(place, {}).items():
                lines += _comment(comment) + [f"{name} = {text}"] * (text is not None)
        return "\n".join(lines) + "\n"


def _comment(text: str) -> list[str]:
    """Lines that start with a space are there to be copied, and are not wrapped."""
    parts = [[line] if line.startswith(" ") else textwrap.wrap(line, 116) for line in plain(text).split("\n")]
    return [f"# {line}" for part in parts for line in part]
