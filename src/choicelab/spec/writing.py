"""Values as a study file spells them, so that what a message proposes can be pasted in."""

import json
import re
from collections.abc import Mapping
from typing import Any

from choicelab.spec.column import label_key, number_label


def setting(name: str, value: Any) -> str:
    """One line of TOML."""
    return f"{key(name)} = {toml(value)}"


def key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else toml(name)


def toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{{ {', '.join(setting(name, item) for name, item in value.items())} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml, value))}]"
    if isinstance(value, float):
        return number_label(value)
    return re.sub(r"[\x7f-\x9f]", lambda found: f"\\u{ord(found[0]):04x}", json.dumps(value, ensure_ascii=False))


def literal(label: str) -> str:
    """A label as a constant in an expression."""
    if isinstance(number := label_key(label), float):
        return number_label(number)
    return f'"{label}"' if "'" in label else f"'{label}'"


def both(first: str | None, second: str) -> str:
    """An expression that holds where two others do."""
    texts = [text for text in (first, second) if text is not None]
    return " and ".join(f"({text})" if len(texts) > 1 and re.search(r"\b(or|if)\b", text) else text for text in texts)
