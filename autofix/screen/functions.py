"""Calls to the project's functions. Each is walked once for each context."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from autofix.execution.entry_points import takes_input
from autofix.screen import calls, expressions, objects, scopes, statements, writers
from autofix.screen.guesses import (
    EMPTY_DICTIONARY,
    FIRST_ARGUMENT,
    FRESH,
    LEAF,
    LOST,
    NEEDED,
    NO_THINGS,
    NONE,
    NOTHING,
    OTHER,
    PLAIN,
    UNKNOWN,
    Arguments,
    Guess,
    Keyed,
    Memory,
    Things,
    container,
    is_dictionary,
    join,
    just,
    keyed,
    merged,
    under,
)
from autofix.screen.signs import changes_state
from autofix.screen.things import Class, Context, Function
from autofix.screen.walk import Effect, Walk
from autofix.source.parsing import FunctionNode

if TYPE_CHECKING:
    from autofix.screen.screen import Screen

# What a call is taken to do while it is being walked, as in recursion.
UNFINISHED = Effect(-1, 0, 0, Guess(NEEDED), frozenset())


TENSOR = NO_THINGS, True


class Signature(NamedTuple):
    names: list[str]  # positional, then keyword-only, then those of `*` and `**`
    positional: int
    named: int
    defaults: dict[int, ast.expr]
    lists: list[str]  # the names that are annotated as such
    numbers: list[str]  # likewise


def _signature(node: FunctionNode) -> Signature:
    spec = node.args
    positional = [*spec.posonlyargs, *spec.args]
    named = [*positional, *spec.kwonlyargs]
    first = len(positional) - len(spec.defaults)
    defaults = enumerate([*spec.defaults, *spec.kw_defaults], first)
    return Signature(
        [each.arg for each in (*named, spec.vararg, spec.kwarg) if each],
        len(positional),
        len(named),
        {at: each for at, each in defaults if each},
        [each.arg for each in named if _is_list(each.annotation)],
        [each.arg for each in named if each.annotation and _is_number(each.annotation)],
    )


def _is_number(annotation: ast.expr) -> bool:
    """Or is made of numbers."""
    match annotation:
        case ast.Name(id="int" | "bool" | "str") | ast.Constant(value=None):
            return True
        case ast.BinOp(left=left, right=right):
            return _is_number(left) and _is_number(right)
        case ast.Subscript(slice=inside):
            return all(map(_is_number, getattr(inside, "elts", [inside])))
    return False


def _is_list(annotation: ast.expr | None) -> bool:
    head = annotation.value if type(annotation) is ast.Subscript else annotation
    return getattr(head, "id", "") in ("list", "List")


def signature(screen: Screen, node: FunctionNode) -> Signature:
    if (found := screen.signatures.get(node)) is None:
        found = screen.signatures[node] = _signature(node)
    return found


def bound_arguments(screen: Screen, function: Function, args: Arguments) -> list[Guess]:
    """In the order of the signature's names."""
    names, positional, named, defaults, *_ = signature(screen, function.node)
    if function.receiver:
        args = args.after([just(function.receiver)])
    values = args.positional[:positional]
    keywords = dict(args.keywords)
    for position in range(len(values), named):
        value = keywords.pop(names[position], None)
        if value is None:
            value = NOTHING
            if default := defaults.get(position):
                value = scopes.at_top_level(screen, function.source, default)
            if args.more and position < positional:
                value = join(value, args.more)
            if args.spread:
                value = join(value, under(names[position], args.spread))
        values.append(value)
    if function.node.args.vararg:
        values.append(container(args.positional[positional:], args.more))
    if function.node.args.kwarg:
        extra = [keyed(name, value) for name, value in keywords.items()]
        if args.spread:
            left = [e for e in args.spread.things if getattr(e, "name", None) not in names]
            extra.append(Guess(args.spread.memory, frozenset(left)))
        values.append(merged(extra))
    return values


def context_of(values: Sequence[Guess]) -> Context:
    return tuple([(value.things, bool(value.memory)) for value in values])


def guesses_of(context: Context) -> list[Guess]:
    return [Guess(NEEDED * held, things) if held or things else UNKNOWN for things, held in context]


def _forward_context(values: Sequence[Guess]) -> Context:
    """Any argument may be a tensor, so that few calls differ."""
    return tuple([_in_forward(value) if value.things else TENSOR for value in values])


def _in_forward(value: Guess) -> tuple[Things, bool]:
    if value is NONE or (len(value.things) == 1 and not value.memory and OTHER not in value.things):
        return value.things, False
    things = [e for e in value.things if type(e.thing if type(e) is Keyed else e) not in PLAIN]
    if is_dictionary(value):
        return frozenset([*things, *EMPTY_DICTIONARY.things, OTHER]), True
    if len(things) == len(value.things):
        return value.things, bool(value.memory)
    return (frozenset([*things, OTHER]), bool(value.memory)) if things else TENSOR


def call(w: Walk, function: Function, args: Arguments) -> Guess:
    if w.building and objects.is_bookkeeping(w.screen, function, args):
        kind = function.receiver  # a class method may well make an instance
        return join(LOST, calls.call(w, just(kind), args)) if isinstance(kind, Class) else LOST
    if w.building and w.node is w.discarded and writers.only_fills(w.screen, function, args):
        return UNKNOWN
    values = bound_arguments(w.screen, function, args)
    context = context_of(values) if w.building else _forward_context(values)
    effect = _effect(w.screen, function, context, w.building)
    if effect.hazards:
        hazards = w.screen.new_hazards(function, effect.hazards)
        if any(map(changes_state, effect.hazards - hazards)):  # it may fail when it is called again
            hazards |= {w.node}
        if hazards:
            w.hazards |= hazards
            w.leading |= effect.leading | {w.node}
    return _apply(w, effect, [value.memory for value in values])


def effect_alone(screen: Screen, function: Function, by_default: bool) -> Effect:
    """Of a forward pass whose caller we lack, and who passes all options or none."""
    values = bound_arguments(screen, function, Arguments([]))
    context = list(_forward_context(values))
    spec, first = function.node.args, 1 if function.receiver else 0
    for position, parameter in enumerate([*spec.posonlyargs, *spec.args, *spec.kwonlyargs]):
        is_input = position == first and takes_input(parameter)
        if is_input or (not by_default and values[position].is_plain):
            context[position] = TENSOR
    return _effect(screen, function, tuple(context), building=False)


def _effect(screen: Screen, function: Function, context: Context, building: bool) -> Effect:
    key = function, context, building
    return screen.known.get(key) or screen.remember(
        key,
        lambda: walk_function(screen, function, context, building),
        UNFINISHED,
        keep=all(getattr(thing, "finished", True) for things, _ in context for thing in things),
    )


def walk_function(screen: Screen, function: Function, context: Context, building: bool) -> Effect:
    screen.spend()
    node = function.node
    names, _, named, _, lists, numbers = signature(screen, node)
    w = Walk(screen, function.source, building, function)
    w.names = {name: Guess(NEEDED * held, things) for name, things, held in function.captured}
    for name, (things, held) in zip(names, context, strict=False):
        cell = w.new_cell()
        w.names[name] = Guess(cell * held, things) if held or things else UNKNOWN
    for name in numbers:
        if not w.names.get(name, UNKNOWN).things:
            w.names[name] = UNKNOWN
    for name in lists:
        if (given := w.names.get(name, UNKNOWN)).memory:
            w.names[name] = container([], given)
    if node.args.vararg:
        w.names[names[named]] = container([], w.names.get(names[named], UNKNOWN))
    arguments = w.next_cell - (1 << FIRST_ARGUMENT)
    if isinstance(node, ast.Lambda):
        w.node = node
        w.returned = expressions.guess(w, node.body)
    else:
        w.recording = not any(statements.pauses(w, each) for each in node.decorator_list)
        if statements.walk_block(w, node.body):
            w.returned = join(w.returned, NONE)
    return w.effect(arguments)


def _outside(cells: Memory, arguments: list[Memory]) -> Memory:
    """A callee's cells, as its caller knows them."""
    total = cells & (NEEDED | LEAF)
    if cells := cells >> FIRST_ARGUMENT:
        for position, memory in enumerate(arguments):
            if cells >> position & 1:
                total |= memory
    return total


def _apply(w: Walk, effect: Effect, arguments: list[Memory]) -> Guess:
    if effect.writes:
        w.save(_outside(effect.saves & ~effect.writes, arguments))  # two may be one tensor
        w.write(_outside(effect.tracked_writes, arguments))
        w.write(_outside(effect.writes, arguments), tracked=False)
    if effect.saves:
        w.save(_outside(effect.saves, arguments))
    if effect.result is NOTHING:  # it always raises
        return UNKNOWN
    fresh = w.new_cell()
    return effect.result.with_memory(
        lambda cells: _outside(cells, arguments) | (fresh if cells & FRESH else 0)
    )
