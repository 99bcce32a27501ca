"""Utilities: sums of terms, each a coefficient times data."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from choicelab.messages import located
from choicelab.spec.expression import parse
from choicelab.spec.syntax import Source, chain

# One text for all alternatives, or one for each.
Utility = str | Mapping[str, str]


@dataclass(frozen=True)
class Term:
    """`coefficient[alternatives] * multipliers / divisors`, the last two being expressions.

    With `separate`, each of the alternatives has a coefficient of its own. No alternatives means all of them.
    """

    text: str
    coefficient: str
    alternatives: tuple[str, ...]
    separate: bool
    multipliers: tuple[str, ...]
    divisors: tuple[str, ...]


def parse_utility(utility: Utility) -> tuple[Term, ...]:
    if isinstance(utility, str):
        return _terms(utility, None)
    terms: list[Term] = []
    for alternative, text in utility.items():
        with located(alternative):
            terms += _terms(text, alternative)
    return tuple(terms)


@lru_cache(maxsize=1024)
def _terms(text: str, alternative: str | None) -> tuple[Term, ...]:
    source = Source.parse(text)
    return tuple(
        _term(source, node, isinstance(operator, ast.Sub), alternative)
        for operator, node in chain(source.tree, (ast.Add, ast.Sub))
        if source.segment(node) != "0"
    )


def _term(source: Source, node: ast.expr, negative: bool, alternative: str | None) -> Term:
    (_, head), *factors = chain(node, (ast.Mult, ast.Div))
    if isinstance(head, ast.UnaryOp) and isinstance(head.op, ast.USub | ast.UAdd):
        negative = negative != isinstance(head.op, ast.USub)
        head = head.operand
    listed: list[ast.expr] = []
    if isinstance(head, ast.Subscript):
        if alternative is not None:
            raise source.error(head, "this utility belongs to one alternative, so its coefficients need no brackets.")
        listed = head.slice.elts if isinstance(head.slice, ast.Tuple) else [head.slice]
        head = head.value
        if not listed or not all(source.leaf(item)[0] or source.segment(item) in ("True", "False") for item in listed):
            raise source.error(node, "the brackets list alternatives, as in b_income[bus, car].")
    kind, coefficient = source.leaf(head)
    if kind != "name":
        raise source.error(head, "each term starts with its coefficient, as in b_time * time / 60.")
    if not factors and not coefficient.casefold().startswith("asc"):
        raise source.error(
            head, f"a term with no data is a constant, whose name starts with asc. For data, write b * {coefficient}."
        )
    names = [source.leaf(item)[1] or source.segment(item) for item in listed]
    if len(set(names)) < len(names):
        raise source.error(node, "an alternative is listed twice.")
    multipliers = [source.segment(factor) for operator, factor in factors if isinstance(operator, ast.Mult)]
    divisors = [source.segment(factor) for operator, factor in factors if isinstance(operator, ast.Div)]
    for factor in multipliers + divisors:
        parse(factor)
    return Term(
        " ".join(source.segment(node).split()),
        coefficient,
        tuple(names) if alternative is None else (alternative,),
        bool(names),
        tuple(multipliers + ["-1"] * negative),
        tuple(divisors),
    )
