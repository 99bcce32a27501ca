"""Expressions over columns. Only the forms listed here are given a meaning, so an expression cannot run code."""

import ast
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial, reduce

import numpy as np

from choicelab.messages import InputError, counted, suggestion
from choicelab.spec import operations
from choicelab.spec.column import Column
from choicelab.spec.operations import ARITHMETIC, COMPARISONS, FUNCTIONS, Join, numbers
from choicelab.spec.syntax import Source, chain

Lookup = Callable[[str], Column]
_Step = Callable[[Lookup], Column]


@dataclass(frozen=True)
class Expression:
    """A parsed expression, with the `names` that it reads.

    `tested_labels` and `tested_numbers` are the (name, constant) pairs that it tests for equality. `result_labels` are
    the text constants that it can evaluate to. One that `is_polynomial` only adds, multiplies, compares and divides by
    constants, so that it is finite and of ordinary size wherever its inputs are.
    """

    names: tuple[str, ...]
    tested_labels: tuple[tuple[str, str], ...]
    tested_numbers: tuple[tuple[str, str], ...]
    result_labels: tuple[str, ...]
    is_name: bool
    is_polynomial: bool
    _step: _Step

    def evaluate(self, lookup: Lookup) -> Column:
        if self.is_name:
            return lookup(self.names[0])
        with np.errstate(all="ignore"):  # whoever uses the result decides whether NaN and infinity matter
            return self._step(lookup)


@lru_cache(maxsize=4096)
def parse(text: str) -> Expression:
    source = Source.parse(text)
    builder = _Builder(source)
    step = builder.build(source.tree, 0)
    return Expression(
        names=tuple(builder.names),
        tested_labels=tuple(builder.tested_constants["text"]),
        tested_numbers=tuple(builder.tested_constants["number"]),
        result_labels=tuple(_iterate_result_labels(source, source.tree)),
        is_name=source.leaf(source.tree)[0] == "name",
        is_polynomial=not any(_is_nonpolynomial(source, node) for node in ast.walk(source.tree)),
        _step=step,
    )


def _is_nonpolynomial(source: Source, node: ast.AST) -> bool:
    match node:
        case ast.Call() | ast.BinOp(op=ast.Pow()):
            return True
        case ast.BinOp(op=ast.Div() | ast.FloorDiv() | ast.Mod(), right=divisor):
            return source.leaf(divisor)[0] != "number"
    return False


def _iterate_result_labels(source: Source, node: ast.expr) -> Iterator[str]:
    match node:
        case ast.IfExp(body=if_true, orelse=if_false) | ast.Call(args=[_, if_true, if_false]):
            yield from _iterate_result_labels(source, if_true)
            yield from _iterate_result_labels(source, if_false)
        case ast.Name() if source.leaf(node)[0] == "text":
            yield source.leaf(node)[1]


class _Builder:
    """Turns each node into a function of the columns."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.names: dict[str, None] = {}
        self.tested_constants: dict[str, list[tuple[str, str]]] = {"text": [], "number": []}

    def build(self, node: ast.expr, depth: int) -> _Step:
        self.source.check_depth(node, depth)
        inner = partial(self.build, depth=depth + 1)
        match node:
            case ast.Name():
                return self._leaf(node)
            case ast.Constant(value=bool(value)):
                return _constant(value)
            case ast.UnaryOp(op=ast.Not()):
                return self._apply(node, operations.negation, [inner(node.operand)])
            case ast.UnaryOp(op=ast.USub() | ast.UAdd()):
                sign = -1.0 if isinstance(node.op, ast.USub) else 1.0
                return self._apply(node, lambda column: Column(sign * numbers(column)), [inner(node.operand)])
            case ast.BinOp() if type(node.op) in ARITHMETIC:
                (_, first), *links = chain(node, tuple(ARITHMETIC))
                return self._fold(first, [(ARITHMETIC[type(op)], operand) for op, operand in links], inner)
            case ast.BoolOp():
                join = operations.conjunction if isinstance(node.op, ast.And) else operations.disjunction
                return self._fold(node.values[0], [(join, value) for value in node.values[1:]], inner)
            case ast.Compare():
                if len(node.ops) > 2:
                    raise self.source.error(node, 'join these comparisons with "and".')
                return self._comparison(node, inner)
            case ast.IfExp():
                return self._apply(node, operations.where, [inner(node.test), inner(node.body), inner(node.orelse)])
            case ast.Call(keywords=[]):
                return self._apply(node, self._function(node), [inner(argument) for argument in node.args])
        raise self.source.error(node, "this is not allowed in an expression.")

    def _leaf(self, node: ast.expr) -> _Step:
        kind, content = self.source.leaf(node)
        if kind != "name":
            return _constant(float(content) if kind == "number" else content)
        self.names[content] = None
        return lambda lookup: lookup(content)

    def _apply(self, node: ast.expr, function: Callable[..., Column], arguments: list[_Step]) -> _Step:
        checked = self._blamed(node, function)
        return lambda lookup: checked(*[argument(lookup) for argument in arguments])

    def _blamed(self, node: ast.expr, function: Callable[..., Column]) -> Callable[..., Column]:
        """The function, with its errors marking this part of the text."""

        def checked(*arguments: object) -> Column:
            try:
                return function(*arguments)
            except InputError as error:
                raise self.source.error(node, str(error)) from None

        return checked

    def _fold(self, first: ast.expr, links: list[tuple[Join, ast.expr]], inner: Callable[[ast.expr], _Step]) -> _Step:
        """Join many operands one at a time, so that a long list needs no more memory than a short one."""

        def numeric(node: ast.expr) -> _Step:
            return self._apply(node, lambda column: Column(numbers(column)), [inner(node)])

        start, steps = numeric(first), [(join, numeric(operand)) for join, operand in links]
        return lambda lookup: reduce(lambda left, step: step[0](left, step[1](lookup)), steps, start(lookup))

    def _comparison(self, node: ast.Compare, inner: Callable[[ast.expr], _Step]) -> _Step:
        """Each operand is computed once, even the middle one of `a < b < c`, which may hold more of the same."""
        first, links, compare = inner(node.left), [], self._blamed(node, operations.comparison)
        for left, operator, right in zip([node.left, *node.comparators], node.ops, node.comparators, strict=False):
            membership = isinstance(operator, ast.In | ast.NotIn)
            if membership and len(node.ops) > 1:
                raise self.source.error(node, 'join these comparisons with "and".')
            items = right.elts if membership and isinstance(right, ast.Tuple | ast.List) else [right]
            if not items:
                raise self.source.error(right, "the list is empty.")
            relation = np.equal if membership else COMPARISONS[type(operator)]
            if relation in (np.equal, np.not_equal):
                self._note_labels(left, items)
                self._note_labels(right, [left])
            links.append((relation, [inner(item) for item in items]))

        def step(lookup: Lookup) -> Column:
            subject, results = first(lookup), []
            for relation, others in links:
                before = subject
                tests = (compare(relation, before, subject := other(lookup)) for other in others)
                results.append(reduce(operations.disjunction, tests))
            result = reduce(operations.conjunction, results)
            return operations.negation(result) if isinstance(node.ops[0], ast.NotIn) else result

        return step

    def _note_labels(self, subject: ast.expr, items: list[ast.expr]) -> None:
        kind, name = self.source.leaf(subject)
        if kind != "name":
            return
        for item_kind, constant in map(self.source.leaf, items):
            if item_kind in self.tested_constants:
                self.tested_constants[item_kind].append((name, constant))

    def _function(self, node: ast.Call) -> Callable[..., Column]:
        kind, name = self.source.leaf(node.func)
        if kind != "name":
            raise self.source.error(node, "an operator is missing before the bracket.")
        if name not in FUNCTIONS:
            raise self.source.error(node.func, f'there is no function "{name}". {suggestion(name, FUNCTIONS)}')
        count, function = FUNCTIONS[name]
        if len(node.args) != count and (count is not None or len(node.args) < 2):
            wanted = counted(count, "argument") if count else "two or more arguments"
            raise self.source.error(node, f"{name} takes {wanted}.")
        return function


def _constant(value: float | str) -> _Step:
    column = Column.constant(value)
    return lambda lookup: column
