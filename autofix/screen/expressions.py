"""Guesses what expressions give."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from autofix.screen import (
    calls,
    conditions,
    library,
    members,
    methods,
    operations,
    scopes,
    statements,
)
from autofix.screen.guesses import (
    FALSE,
    NOTHING,
    TRUE,
    UNKNOWN,
    Arguments,
    Guess,
    concatenated,
    container,
    contents,
    is_dictionary,
    join,
    join_all,
    just,
    keyed,
    merged,
)
from autofix.screen.things import Function
from autofix.screen.walk import Walk
from autofix.source.parsing import FunctionNode

MAX_TEXT = 40
Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp


def guess(w: Walk, node: ast.expr) -> Guess:
    if type(node) is ast.Name:
        return w.names.get(node.id) or scopes.global_name(w.screen, w.source, node.id)
    if type(node) is ast.Constant:
        return constant(node.value)
    handler = HANDLERS.get(type(node))
    return handler(w, node) if handler else UNKNOWN


@lru_cache(maxsize=1 << 12, typed=True)
def constant(value: object) -> Guess:
    is_option = (
        value is None
        or isinstance(value, bool)
        or (isinstance(value, str) and len(value) <= MAX_TEXT)
    )
    return just(value) if is_option else UNKNOWN


def function(w: Walk, node: FunctionNode) -> Guess:
    """A closure keeps the things around it. What it does to their memory is not followed."""
    if w.function is None:
        return just(Function(w.source, node))
    mentioned = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
    around = [(name, w.names[name]) for name in sorted(mentioned & w.names.keys())]
    for _, value in around:
        w.save(value.memory)
    captured = tuple((name, value.things, bool(value.memory)) for name, value in around)
    return just(Function(w.source, node, captured=captured))


def _attribute(w: Walk, node: ast.Attribute) -> Guess:
    return members.attribute(w, guess(w, node.value), node.attr)


def _subscript(w: Walk, node: ast.Subscript) -> Guess:
    holder, index = guess(w, node.value), node.slice
    if holder is UNKNOWN:
        return holder
    if holder.items is not None:
        if type(index) is ast.Slice:
            return container([], contents(holder))
        position = index.value if type(index) is ast.Constant else None
        if type(position) is int and position < len(holder.items):
            return holder.items[position]
    key = guess(w, index)
    w.save(key.memory if holder.items is None else 0)
    return members.item(w, holder, key)


def _call(w: Walk, node: ast.Call) -> Guess:
    head = node.func
    callee = guess(w, head.value if type(head) is ast.Attribute else head)
    args = _arguments(w, node)
    w.node = node
    if type(head) is ast.Attribute:
        return methods.invoke(w, callee, head, args)
    return calls.call(w, callee, args)


def _arguments(w: Walk, node: ast.Call) -> Arguments:
    args = Arguments([])
    for argument in node.args:
        if type(argument) is ast.Starred or args.more:
            whole = _sequence(w, node.args[len(args.positional) :])
            args.positional += whole.items or ()
            args.more = whole.rest
            break
        args.positional.append(guess(w, argument))
    for keyword in node.keywords:
        value = guess(w, keyword.value)
        if keyword.arg:
            args.keywords[keyword.arg] = value
        else:
            args.spread = merged([value.flat(), *filter(None, [args.spread])])
    return args


def _sequence(w: Walk, elements: list[ast.expr]) -> Guess:
    items: list[Guess] = []
    for position, element in enumerate(elements):
        if type(element) is ast.Starred:
            spread = guess(w, element.value)
            if spread.items is None:
                spread = container([], members.any_of(w, spread))
            head = concatenated(container(items), spread)
            return concatenated(head, _sequence(w, elements[position + 1 :]))
        items.append(guess(w, element))
    return container(items)


def _dictionary(w: Walk, node: ast.Dict) -> Guess:
    entries = []
    for key, element in zip(node.keys, node.values, strict=True):
        value, name = guess(w, element).flat(), key and guess(w, key).text
        entries.append(keyed(name, value) if isinstance(name, str) else value)
    return merged(entries)


def _comprehension(w: Walk, node: Comprehension) -> Guess:
    results: list[Guess] = []

    def turn() -> None:
        for clause in node.generators:
            statements.assign(w, clause.target, members.any_of(w, guess(w, clause.iter)))
        # Since Python 3.15, `{**a for a in b}` has no value, and `[*a for a in b]` is valid.
        item = (node.value or node.key) if isinstance(node, ast.DictComp) else node.elt
        starred = isinstance(item, ast.Starred) and item.value
        results.append(members.any_of(w, guess(w, starred)) if starred else guess(w, item))

    w.loop(turn)
    if isinstance(node, ast.DictComp):
        return merged([*(each.flat() for each in results), UNKNOWN])
    return container([], join_all(results))


def _binary(w: Walk, node: ast.BinOp) -> Guess:
    left, right = guess(w, node.left), guess(w, node.right)
    if left.things == library.ARRAY.things and not left.memory:
        return left
    if isinstance(node.op, ast.BitXor) and left in (TRUE, FALSE) and right in (TRUE, FALSE):
        return conditions.as_guess(left is not right)
    if isinstance(node.op, ast.BitOr) and is_dictionary(left):
        return merged([left, right.flat()])
    if left.items is None and right.items is None:
        return operations.binary(w, node.op, left, right)
    if isinstance(node.op, ast.Add):
        return concatenated(left, right)
    return container([], join(contents(left), contents(right)))


def _unary(w: Walk, node: ast.UnaryOp) -> Guess:
    operand = guess(w, node.operand)
    if isinstance(node.op, ast.Not):
        answer = conditions.truth(operand)
        return UNKNOWN if answer is None else conditions.as_guess(not answer)
    return Guess(w.new_cell()) if operand.memory else UNKNOWN


def _compare(w: Walk, node: ast.Compare) -> Guess:
    left, right = guess(w, node.left), guess(w, node.comparators[0])
    if left.memory or right.memory:
        return Guess(w.new_cell())
    if len(node.ops) > 1 or not left.things:
        return UNKNOWN
    return conditions.as_guess(conditions.compare(node.ops[0], left, right))


def _short_circuit(w: Walk, node: ast.BoolOp) -> Guess:
    stops_at, result = isinstance(node.op, ast.Or), NOTHING
    for operand in node.values[:-1]:
        answer = w.decide(value := guess(w, operand))
        if answer is stops_at:
            return join(result, value)
        if answer is None:
            result = join(result, value)
    last = guess(w, node.values[-1])
    # `unknown and False` is false, whichever of the two it gives.
    return last if last is FALSE and not stops_at else join(result, last)


def _conditional(w: Walk, node: ast.IfExp) -> Guess:
    if (answer := w.decide(guess(w, node.test))) is not None:
        return guess(w, node.body if answer else node.orelse)
    before = w.needed
    body = guess(w, node.body)
    w.needed, after = before, w.needed
    other = guess(w, node.orelse)
    w.needed |= after
    return join(body, other)


def _named(w: Walk, node: ast.NamedExpr) -> Guess:
    w.bind(node.target.id, value := guess(w, node.value))
    return value


def _yield(w: Walk, node: ast.Yield | ast.YieldFrom) -> Guess:
    if node.value:
        value = guess(w, node.value)
        w.returned = join(w.returned, container([], value.flat()))
        w.save(value.memory)  # the consumer runs now
    return UNKNOWN


HANDLERS: dict[type[ast.expr], Callable[[Walk, Any], Guess]] = {
    ast.Attribute: _attribute,
    ast.Subscript: _subscript,
    ast.Call: _call,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.Compare: _compare,
    ast.BoolOp: _short_circuit,
    ast.IfExp: _conditional,
    ast.List: lambda w, node: _sequence(w, node.elts),
    ast.Tuple: lambda w, node: _sequence(w, node.elts),
    ast.Set: lambda w, node: _sequence(w, node.elts),
    ast.Dict: _dictionary,
    ast.ListComp: _comprehension,
    ast.SetComp: _comprehension,
    ast.GeneratorExp: _comprehension,
    ast.DictComp: _comprehension,
    ast.NamedExpr: _named,
    ast.Lambda: function,
    ast.Yield: _yield,
    ast.YieldFrom: _yield,
}
