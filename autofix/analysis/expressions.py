"""Evaluates expressions."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from autofix.analysis import concrete, functions, iteration, loops, operators, statements, tables
from autofix.analysis.containers import Dict, List, Slice, new_list
from autofix.analysis.containers.lists import MAX_ITEMS
from autofix.analysis.machine import Frame, Machine
from autofix.analysis.values import (
    ABSENT,
    NONE,
    Args,
    Choice,
    Const,
    Option,
    Unknown,
    Value,
    boolean,
    choose,
    external,
    known,
    narrow,
    options_of,
    presence,
)
from autofix.source.imports import BUILTINS
from autofix.tape.numbering import mix
from autofix.tape.path_conditions import ALL, Worlds

Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp


def evaluate(m: Machine, node: ast.expr) -> Value:
    m.spend()
    if type(node) is ast.Name:
        value = lookup(m, node.id)
    elif type(node) is ast.Constant:
        return (concrete.from_python if concrete.is_large(node.value) else _constant)(node.value)
    else:
        handler = HANDLERS.get(type(node))
        value = handler(m, node) if handler else m.unknown()
    m.looked_at.append(value)
    if m.trace is not None and not isinstance(value, Const):
        m.sight(m.trace.reads, node, value)
    return value


def condition(m: Machine, node: ast.expr) -> Worlds:
    """The live worlds in which the expression is true."""
    return m.holds(evaluate(m, node).truth(m))


def evaluate_in(m: Machine, node: ast.expr, worlds: Worlds) -> Value:
    live, m.live = m.live, worlds
    try:
        return evaluate(m, node)
    finally:
        m.live = live


def lookup(m: Machine, name: str) -> Value:
    module = m.frame.module
    frame: Frame | None = m.frame
    while frame is not None and frame is not module.frame:
        if (value := frame.names.get(name)) is not None:
            if type(value) is Choice:
                if m.live & ~presence(value):
                    m.lookup_errors.add(name)
                value = narrow(value, m.live)
            if value is not ABSENT:
                if frame is not m.frame:
                    m.variables_read.append((frame.names, name))
                return value
        frame = frame.closure
    if found := module.lookup(m, name):
        m.variables_read.append((module.names, name))
        return found
    if name not in BUILTINS:
        m.lookup_errors.add(name)
    return external(m, f"builtins.{name}")


_constant = lru_cache(maxsize=1 << 12, typed=True)(Const)


def _attribute(m: Machine, node: ast.Attribute) -> Value:
    holder = evaluate(m, node.value)
    m.node = node
    return holder.attribute(m, node.attr)


def _subscript(m: Machine, node: ast.Subscript) -> Value:
    holder, key = evaluate(m, node.value), evaluate(m, node.slice)
    m.node = node
    return holder.item(m, key)


def _slice(m: Machine, node: ast.Slice) -> Value:
    bounds = node.lower, node.upper, node.step
    return Slice(*(evaluate(m, bound) if bound else NONE for bound in bounds))


def _call(m: Machine, node: ast.Call) -> Value:
    method = node.func if isinstance(node.func, ast.Attribute) else None
    head = evaluate(m, method.value if method else node.func)
    args = _arguments(m, node)
    m.node = node
    return head.invoke(m, method.attr, args) if method else head.call(m, args)


def _arguments(m: Machine, node: ast.Call) -> Args:
    args = Args()
    for argument in node.args:
        if not isinstance(argument, ast.Starred):
            args.positional.append(evaluate(m, argument))
            continue
        elements = evaluate(m, argument.value).elements(m)
        args.open |= elements.make is not None
        args.abridged |= not elements.exact or len(elements.listed) > MAX_ITEMS
        for value, worlds in iteration.by_position(m, elements, 1)[:MAX_ITEMS]:
            absent = m.live & ~worlds
            args.positional.append(choose([(value, worlds), (ABSENT, absent)]) if absent else value)
    for keyword in node.keywords:
        value = evaluate(m, keyword.value)
        if keyword.arg:
            args.keywords[keyword.arg] = value
            continue
        spread = Dict(m)
        spread.update(m, Args([value]))
        args.open |= spread.open
        for key, entry in spread.entries.values():
            if (name := known(key, str)) is not None and entry is not ABSENT:
                args.keywords[name] = entry
    return args


def _binary(m: Machine, node: ast.BinOp) -> Value:
    left, right = evaluate(m, node.left), evaluate(m, node.right)
    m.node = node
    return operators.binary(m, operators.NAMES[type(node.op)], left, right)


def _unary(m: Machine, node: ast.UnaryOp) -> Value:
    if isinstance(node.op, ast.Not):
        return boolean(m, ALL & ~condition(m, node.operand))
    operand = evaluate(m, node.operand)
    m.node = node
    return operators.unary(m, operators.NAMES[type(node.op)], operand)


def _compare(m: Machine, node: ast.Compare) -> Value:
    left, worlds = evaluate(m, node.left), ALL
    for op, operand in zip(node.ops, node.comparators, strict=True):
        right = evaluate(m, operand)
        m.node = node
        result = operators.compare(m, op, left, right)
        if len(node.ops) == 1:
            return result
        left, worlds = right, worlds & result.truth(m)
    return boolean(m, worlds)


def _short_circuit(m: Machine, node: ast.BoolOp) -> Value:
    results: list[Option] = []
    undecided = m.live
    for operand in node.values[:-1]:
        value = evaluate_in(m, operand, undecided)
        true = m.holds(value.truth(m))
        decided = undecided & (true if isinstance(node.op, ast.Or) else ~true)
        results += options_of(value, decided) if decided else []
        if not (undecided := undecided & ~decided):
            return choose(results)
    return choose([*results, (evaluate_in(m, node.values[-1], undecided), undecided)])


def _conditional(m: Machine, node: ast.IfExp) -> Value:
    true = condition(m, node.test)
    branches = (node.body, true), (node.orelse, m.live & ~true)
    return choose([(evaluate_in(m, each, worlds), worlds) for each, worlds in branches if worlds])


def _sequence(m: Machine, node: ast.List | ast.Tuple | ast.Set) -> Value:
    if tables.is_large_literal(m.frame.source, node):
        return m.unknown("table")
    result = new_list(m, [], type(node).__name__.lower())
    for element in node.elts:
        if isinstance(element, ast.Starred):
            result.extend(m, evaluate(m, element.value))
        else:
            result.entries.append((evaluate(m, element), ALL))
    return result


def _dictionary(m: Machine, node: ast.Dict) -> Value:
    if tables.is_large_literal(m.frame.source, node):
        return m.unknown("table")
    result = Dict(m)
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            result.update(m, Args([evaluate(m, value)]))
        else:
            result.set_item(m, evaluate(m, key), evaluate(m, value))
    return result


def _comprehension(m: Machine, node: Comprehension) -> Value:
    result = Dict(m) if isinstance(node, ast.DictComp) else new_list(m, [])

    def produce() -> None:
        # Since Python 3.15, `{**a for a in b}` has no value, and `[*a for a in b]` is valid.
        if isinstance(node, ast.DictComp) and node.value:
            result.set_item(m, evaluate(m, node.key), evaluate(m, node.value))
        elif isinstance(node, ast.DictComp):
            assert isinstance(result, Dict)
            result.update(m, Args([evaluate(m, node.key)]))
        elif isinstance(result, List) and isinstance(node.elt, ast.Starred):
            result.extend(m, evaluate(m, node.elt.value))
        elif isinstance(result, List):
            result.append(m, evaluate(m, node.elt))

    def run(clauses: list[ast.comprehension]) -> None:
        if not clauses:
            return produce()

        def turn(item: Value) -> None:
            entered = m.live
            statements.assign(m, clauses[0].target, item)
            for test in clauses[0].ifs:
                m.live = condition(m, test) if m.live else 0
            if m.live:
                run(clauses[1:])
            m.live = entered

        loops.iterate(m, node, evaluate(m, clauses[0].iter), turn)

    # The targets are private to the comprehension, but sites should stay in this frame.
    names = m.frame.names
    targets = [n for each in node.generators for n in ast.walk(each.target)]
    hidden = {n.id: names.get(n.id) for n in targets if isinstance(n, ast.Name)}
    run(node.generators)
    for name, value in hidden.items():
        names[name] = value or ABSENT
    return result


def _formatted(m: Machine, node: ast.JoinedStr) -> Value:
    parts = [
        concrete.as_constant(evaluate(m, part.value))
        if isinstance(part, ast.FormattedValue)
        else evaluate(m, part)
        for part in node.values
    ]
    if any(getattr(part, "format_spec", None) for part in node.values):
        return Unknown(mix(*(part.fingerprint() for part in parts)), "text")

    def join(args: Args) -> Value:
        return concrete.attempt(lambda *pieces: "".join(map(str, pieces)), args)

    return concrete.over_choices(m, Args(parts), join)


def _template(m: Machine, node: Any) -> Value:
    for part in node.values:
        if not isinstance(part, ast.Constant):
            evaluate(m, part.value)
    return m.unknown()


def _named(m: Machine, node: ast.NamedExpr) -> Value:
    statements.assign(m, node.target, value := evaluate(m, node.value))
    return value


def _yield(m: Machine, node: ast.Yield | ast.YieldFrom) -> Value:
    value = evaluate(m, node.value) if node.value else NONE
    if consumer := m.frame.on_yield:
        if isinstance(node, ast.Yield):
            consumer(value)
        else:
            loops.iterate(m, node, value, consumer)
    return NONE


HANDLERS: dict[type[ast.expr], Callable[[Machine, Any], Value]] = {
    ast.Attribute: _attribute,
    ast.Subscript: _subscript,
    ast.Slice: _slice,
    ast.Call: _call,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.Compare: _compare,
    ast.BoolOp: _short_circuit,
    ast.IfExp: _conditional,
    ast.List: _sequence,
    ast.Tuple: _sequence,
    ast.Set: _sequence,
    ast.Dict: _dictionary,
    ast.ListComp: _comprehension,
    ast.SetComp: _comprehension,
    ast.GeneratorExp: _comprehension,
    ast.DictComp: _comprehension,
    ast.JoinedStr: _formatted,
    ast.NamedExpr: _named,
    ast.Lambda: lambda m, node: functions.Function(m, node),
    ast.Yield: _yield,
    ast.YieldFrom: _yield,
    ast.Await: lambda m, node: evaluate(m, node.value),
}
if sys.version_info >= (3, 14):
    HANDLERS[ast.TemplateStr] = _template
