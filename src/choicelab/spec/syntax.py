"""Text to a syntax tree, for expressions and utilities alike. Nothing here is ever run as code."""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass

from choicelab import limits
from choicelab.messages import InputError

_TOKEN = re.compile(
    r"""(?P<text>'[^'\n]*'|"[^"\n]*")
      | (?P<quoted>`[^`\n]+`)
      | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?!\w))
      | (?P<name>(?:\w|\{alt\})+(?:\.(?:\w|\{alt\})+)*)
      | (?P<space>\s+)
      | (?P<operator>[=!<>]=|[-+*/%<>()\[\],])
      | (?P<other>.)""",
    re.VERBOSE,
)
_CALL = re.compile(r"\s*\(")
_KEYWORDS = {"and", "or", "not", "in", "if", "else", "True", "False"}
_HINTS = {
    "=": "Write == to compare.",
    "&": 'Write "and".',
    "|": 'Write "or".',
    "!": 'Write "not".',
    "~": 'Write "not".',
    "^": "Write ** for a power.",
    **dict.fromkeys("'\"`", "This quote is never closed."),
    **dict.fromkeys("\u2018\u2019\u201c\u201d", "Use straight quotes."),
}


@dataclass(frozen=True)
class Source:
    """A text with its tree.

    Python parses a copy in which every name, number and text is a run of x of the same length. Columns may thus be
    called `cost.1` or `class`, and each leaf is an `ast.Name` whose place in the copy is its place in the text.
    """

    text: str
    tree: ast.expr

    @classmethod
    def parse(cls, text: str) -> Source:
        limits.refuse_above(limits.EXPRESSION_LENGTH, len(text), "characters", "Move parts of it to [variables].")
        text = text.strip()
        if not text:
            raise InputError("the expression is empty.")
        masked = _TOKEN.sub(_mask, text)
        try:
            return cls(text, ast.parse(masked, mode="eval").body)
        except SyntaxError as error:
            start = min((error.offset or len(text) + 1) - 1, len(text))
            problem = "a bracket has no partner." if re.search("never closed|match", error.msg) else _UNREADABLE
            raise marked(text, start, start + 1, _TOO_DEEP if "too many nested" in error.msg else problem) from None
        except RecursionError, MemoryError:
            raise marked(text, 0, 1, _TOO_DEEP) from None

    def segment(self, node: ast.expr) -> str:
        return self.text[node.col_offset : node.end_col_offset]

    def leaf(self, node: ast.expr) -> tuple[str, str]:
        """Whether a node is a "name", a "number" or a "text", and its content. Anything else gives ("", "")."""
        token = _TOKEN.fullmatch(self.segment(node)) if isinstance(node, ast.Name) else None
        if token is None:
            return "", ""
        kind, content = str(token.lastgroup), token[0]
        return ("name" if kind == "quoted" else kind), content[1:-1] if kind in ("text", "quoted") else content

    def error(self, node: ast.expr, problem: str) -> InputError:
        return marked(self.text, node.col_offset, node.end_col_offset or node.col_offset, problem)

    def check_depth(self, node: ast.expr, depth: int) -> None:
        if depth > limits.EXPRESSION_DEPTH:
            raise self.error(node, _TOO_DEEP)


_UNREADABLE = "this cannot be read. Look for a missing operator, and put `backticks` round a name with spaces."
_TOO_DEEP = (
    f"this has too many steps or is nested more than {limits.EXPRESSION_DEPTH} deep. Move parts of it to [variables]."
)


def _mask(token: re.Match[str]) -> str:
    if token.lastgroup == "other":
        hint = _HINTS.get(token[0], "Put `backticks` round a name that contains it.")
        raise marked(token.string, token.start(), token.end(), f"{token[0]!r} has no meaning here. {hint}")
    if token.lastgroup == "operator" or token[0] in _KEYWORDS:
        return token[0]
    if token.start() and token.lastgroup != "space" and re.match(r"[\w'\"`.}]", token.string[token.start() - 1]):
        raise marked(token.string, token.start(), token.end(), "a space or an operator is missing before this.")
    if token.lastgroup != "space" and re.match(r"\w", token.string[token.end() : token.end() + 1]):
        raise marked(token.string, token.start(), token.end(), "a space or an operator is missing after this.")
    return (" " if token.lastgroup == "space" else "x") * len(token[0])


def marked(text: str, start: int, stop: int, problem: str) -> InputError:
    """An error that shows the line at fault, with carets under the place."""
    first = max(text.rfind("\n", 0, start) + 1, start - 50)
    line = text[first : first + 100].split("\n")[0].replace("\t", " ")
    carets = "^" * max(1, min(stop, first + len(line)) - start)
    return InputError(f"{problem}\n    {line}\n    {' ' * (start - first)}{carets}")


def quoted(name: str) -> str:
    """A column's name as it must be written in an expression."""
    token = _TOKEN.fullmatch(name)
    return name if token and token.lastgroup == "name" and name not in _KEYWORDS else f"`{name}`"


def substituted(text: str, replacement: Callable[[str], str | None]) -> str:
    """An expression with other text in place of some names. Functions stay as they are."""

    def replace(token: re.Match[str]) -> str:
        if token.lastgroup not in ("name", "quoted") or token[0] in _KEYWORDS or _CALL.match(text, token.end()):
            return token[0]
        return replacement(token[0].strip("`")) or token[0]

    return _TOKEN.sub(replace, text)


def chain(node: ast.expr, operators: tuple[type[ast.operator], ...]) -> list[tuple[ast.operator | None, ast.expr]]:
    """The operands of `a + b - c`, each with the operator before it. A long sum is wide, not deep."""
    links: list[tuple[ast.operator | None, ast.expr]] = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, operators):
        links.append((node.op, node.right))
        node = node.left
    return [(None, node), *reversed(links)]
