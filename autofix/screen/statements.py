"""Walks statements, taking every branch."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial
from typing import Any

from autofix.screen import expressions, members, objects, operations, scopes
from autofix.screen.guesses import (
    LOST,
    NEEDED,
    NONE,
    NOTHING,
    Guess,
    concatenated,
    container,
    contents,
    is_dictionary,
    join,
    just,
    keyed,
    merged,
)
from autofix.screen.things import Class, Instance
from autofix.screen.walk import Walk
from autofix.source.imports import bound_name


def walk_block(w: Walk, body: list[ast.stmt]) -> bool:
    """Whether the block can reach its end."""
    for statement in body:
        if handler := HANDLERS.get(type(statement)):
            w.node = statement
            if handler(w, statement) is False:
                return False
    return True


def pauses(w: Walk, node: ast.expr) -> bool:
    """Whether a context manager or a decorator turns gradients off."""
    head = node.func if isinstance(node, ast.Call) else node
    name = getattr(head, "attr", getattr(head, "id", ""))
    if name == "inference_mode":  # what is made in it may not even be saved
        w.node = node
        w.lose_track()
    return name in ("no_grad", "inference_mode")


def assign(w: Walk, target: ast.expr, value: Guess) -> None:
    if isinstance(target, ast.Name):
        w.bind(target.id, value)
    elif isinstance(target, ast.Attribute):
        holder = expressions.guess(w, target.value)
        if is_dictionary(holder):
            update(w, target.value, merged([holder, keyed(target.attr, value)]))
        if _is_part(w, target.value) and (
            changed := objects.with_attribute(holder, target.attr, value)
        ):
            assign(w, target.value, changed)
        else:
            members.store(w, holder, target.attr, value)
    elif isinstance(target, ast.Subscript):
        _assign_item(w, target, value)
    elif isinstance(target, ast.Starred):
        assign(w, target.value, container([], value))
    elif isinstance(target, ast.Tuple | ast.List):
        known = value.items or ()
        for position, element in enumerate(target.elts):
            if isinstance(element, ast.Starred):
                known = ()
            assign(
                w, element, known[position] if position < len(known) else members.any_of(w, value)
            )


def _is_part(w: Walk, place: ast.expr) -> bool:
    """Whether it is a path of attributes from the instance that is being built."""
    root = place
    while isinstance(root, ast.Attribute):
        root = root.value
    things = w.names.get(getattr(root, "id", ""), NOTHING).things if root is not place else ()
    return any(isinstance(each, Instance) and not each.finished for each in things)


def update(w: Walk, place: ast.expr, value: Guess) -> None:
    """Give a container that was changed in place its new guess."""
    w.carried += bool(value.memory)  # the next turn of a loop may save what it now holds
    if isinstance(place, ast.Name):
        w.bind(place.id, value)
    elif isinstance(place, ast.Attribute | ast.Subscript):
        assign(w, place, value)


def _assign_item(w: Walk, target: ast.Subscript, value: Guess) -> None:
    holder, key = expressions.guess(w, target.value), expressions.guess(w, target.slice)
    name = key.text
    if holder.items is not None:
        update(w, target.value, container([], join(contents(holder), value)))
    elif is_dictionary(holder) or name is not None:
        entry = value.flat() if name is None else keyed(name, value)
        update(w, target.value, merged([holder, entry]))
    elif holder.memory and not _notes_a_flag(target, value):
        w.node = target
        w.write(holder.memory)
        w.save(key.memory)
    elif holder.things:
        members.store(w, holder, "", value)
    elif not value.is_plain:
        update(w, target.value, container([], value))


def _notes_a_flag(target: ast.Subscript, value: Guess) -> bool:
    """As in `cache.is_filled[layer] = True`, where the holder is no tensor."""
    by_one_key = not isinstance(target.slice, ast.Slice | ast.Tuple)
    return (
        isinstance(target.value, ast.Attribute) and by_one_key and value.is_plain and value.is_exact
    )


def _for_its_effects(w: Walk, node: ast.Expr) -> None:
    w.discarded = node.value
    expressions.guess(w, node.value)


def _assign(w: Walk, node: ast.Assign) -> None:
    value = expressions.guess(w, node.value)
    w.carried += type(node.value) is ast.Name and bool(value.memory)  # as in `update`
    for target in node.targets:
        assign(w, target, value)


def _annotated_assign(w: Walk, node: ast.AnnAssign) -> None:
    if node.value:
        assign(w, node.target, expressions.guess(w, node.value))


def _augmented_assign(w: Walk, node: ast.AugAssign) -> None:
    old, operand = expressions.guess(w, node.target), expressions.guess(w, node.value)
    w.node = node
    if is_dictionary(old):
        update(w, node.target, merged([old, operand.flat()]))
        return
    if old.items is not None or operand.items is not None:
        update(w, node.target, concatenated(old, operand))
        return
    if isinstance(node.target, ast.Attribute) and node.target.attr not in members.NO_MEMORY:
        old = old if w.building else join(old, LOST)  # it may have become a tensor since
    w.carried += 1
    new = operations.binary(w, node.op, old, operand, in_place=bool(old.memory))
    update(w, node.target, new)


def _if(w: Walk, node: ast.If) -> bool:
    if (answer := w.decide(expressions.guess(w, node.test))) is not None:
        return walk_block(w, node.body if answer else node.orelse)
    return w.branch(partial(walk_block, w, node.body), partial(walk_block, w, node.orelse))


def _match(w: Walk, node: ast.Match) -> None:
    subject = expressions.guess(w, node.subject).flat()
    for pattern in (inner for case in node.cases for inner in ast.walk(case.pattern)):
        if name := getattr(pattern, "name", None):
            w.bind(name, subject)
    w.branch(*(partial(walk_block, w, case.body) for case in node.cases), lambda: True)


def _for(w: Walk, node: ast.For) -> None:
    item = members.any_of(w, expressions.guess(w, node.iter))

    def turn() -> None:
        assign(w, node.target, item)
        walk_block(w, node.body)

    w.loop(turn)
    w.branch(partial(walk_block, w, node.orelse), lambda: True)


def _while(w: Walk, node: ast.While) -> None:
    w.loop(lambda: (expressions.guess(w, node.test), walk_block(w, node.body)))
    w.branch(partial(walk_block, w, node.orelse), lambda: True)


def _leave_turn(w: Walk, node: ast.Break | ast.Continue) -> None:
    w.loop_exits.append(dict(w.names))


def _with(w: Walk, node: ast.With) -> bool:
    recording, older = w.recording, w.next_cell - 1
    for item in node.items:
        if pauses(w, item.context_expr):
            w.recording = False
            continue
        if "grad" in getattr(getattr(item.context_expr, "func", None), "attr", ""):
            w.recording = True  # as by `enable_grad`
        manager = expressions.guess(w, item.context_expr)
        if item.optional_vars:
            assign(w, item.optional_vars, manager)
    before = dict(w.names) if recording and not w.recording else None
    ends = walk_block(w, node.body)
    w.recording = recording
    for name, value in list(w.names.items()) if before else ():
        # A view that is made without gradients may not be written with them.
        if before and value is not before.get(name) and value.memory & older:
            w.bind(name, value.with_memory(lambda memory: memory | NEEDED))
    return ends


def _try(w: Walk, node: ast.Try) -> None:
    blocks = [node.body + node.orelse, *(each.body for each in node.handlers)]
    for block in blocks:
        w.branch(partial(walk_block, w, block), lambda: True)
    walk_block(w, node.finalbody)


def _return(w: Walk, node: ast.Return) -> bool:
    w.returned = join(w.returned, expressions.guess(w, node.value) if node.value else NONE)
    return False


def _import(w: Walk, node: ast.Import | ast.ImportFrom) -> None:
    for alias in node.names:
        if w.wanted in (None, name := bound_name(alias)):
            w.bind(name, scopes.imported(w.screen, w.source, node, alias))


def _declare_outer(w: Walk, node: ast.Global | ast.Nonlocal) -> None:
    for name in node.names:
        w.bind(name, join(w.names.get(name, NOTHING), LOST))


HANDLERS: dict[type[ast.stmt], Callable[[Walk, Any], object]] = {
    ast.Expr: _for_its_effects,
    ast.Assign: _assign,
    ast.AnnAssign: _annotated_assign,
    ast.AugAssign: _augmented_assign,
    ast.If: _if,
    ast.Match: _match,
    ast.For: _for,
    ast.While: _while,
    ast.Break: _leave_turn,
    ast.Continue: _leave_turn,
    ast.With: _with,
    ast.Try: _try,
    ast.Raise: lambda w, node: False,
    ast.Return: _return,
    ast.Global: _declare_outer,
    ast.Nonlocal: _declare_outer,
    ast.Import: _import,
    ast.ImportFrom: _import,
    ast.FunctionDef: lambda w, node: w.bind(node.name, expressions.function(w, node)),
    ast.ClassDef: lambda w, node: w.bind(node.name, just(Class(w.source, node))),
}
