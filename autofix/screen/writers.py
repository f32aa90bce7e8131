"""Tells which definitions have anything to do with writes, so that the rest are never walked."""

from __future__ import annotations

import ast
import re
from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING

from autofix.screen import functions, lineage, members, objects, scopes
from autofix.screen.guesses import Arguments, Keyed, Row
from autofix.screen.signs import (
    CALLED_ON_SELF,
    Definition,
    changes_state,
    has_write,
    sets_flag,
    surely_writes,
)
from autofix.screen.things import Class, Function, Instance, Layer, Module, Partial
from autofix.source.imports import STAR, statements_by_name
from autofix.source.parsing import Source, statements_in

if TYPE_CHECKING:
    from autofix.screen.screen import Screen

OWN_MEMBER = re.compile(r"self\.(\w+)")
CHANGES_OBJECTS = re.compile(
    r"\.\w+ *(?::.*)?=[^=]|\] *=[^=]|self\.\w+\(|super\("
    r"|setattr|append|extend|insert|update|setdefault|register_|add_"
)
KEPT = re.compile(r"self\.(\w+) = ([^(\n]*)")


def only_fills(screen: Screen, function: Function, args: Arguments) -> bool:
    """Whether a constructor's call can do no more than set weights in the permitted ways."""
    given = (each for each in args.together().things if type(each) is Function)
    return all(_is_inert(screen, each) for each in (function, *given))


def _is_inert(screen: Screen, function: Function) -> bool:
    def find() -> bool:
        node, source = function.node, function.source
        code = source.code(node)
        if has_write(node, code) or CHANGES_OBJECTS.search(code):
            return False
        called = _mentioned(screen, source, node, code)
        return all(_is_inert(screen, e) or _pauses(e) for e in called if type(e) is Function)

    return screen.remember(("inert", function.node), find, True)


def _pauses(function: Function) -> bool:
    return "no_grad" in function.source.code(function.node)


def is_involved(screen: Screen, source: Source, node: Definition) -> bool:
    """Whether it writes, or uses something that may write on its account."""

    def find() -> bool:
        code = source.code(node)
        if has_write(node, code):
            return True
        for thing in _mentioned(screen, source, node, code):
            if type(thing) is Class and not _is_called(screen, thing):
                is_own = thing.source is source and is_involved(screen, source, thing.node)
                if is_own or is_writing_helper(screen, thing):
                    return True
            elif _endangers(screen, thing) or _calls_writing_method(screen, code, thing):
                return True
        return isinstance(node, ast.ClassDef) and _inherits_writes(screen, Class(source, node))

    return screen.remember(("involved", node), find, False)


def _calls_writing_method(screen: Screen, code: str, thing: Hashable) -> bool:
    """Of a layer, beside its forward pass, as in `self.queue.push(keys)`."""
    if type(thing) is not Class or not is_involved(screen, thing.source, thing.node):
        return False
    return any(
        f".{name}(" in code and is_involved(screen, thing.source, method)
        for name, method in lineage.of(screen, thing).members[0].items()
        if type(method) is ast.FunctionDef and name not in ("__init__", "forward")
    )


def is_writing_helper(screen: Screen, kind: Class) -> bool:
    """Of a class whose methods are called by name."""

    def find() -> bool:
        return surely_writes(kind.node) or "mark_dirty" in kind.source.code(kind.node)

    return screen.remember(("writes", kind.node), find, False)


def _mentioned(screen: Screen, source: Source, node: Definition, code: str) -> Iterator[Hashable]:
    index = statements_by_name(source)
    if " import " in code:
        yield from _imported_inside(screen, source, node)
    own = {getattr(node, "name", ""), *(getattr(e, "id", "") for e in getattr(node, "bases", ()))}
    words = _free_names(node) if STAR in index else filter(code.__contains__, index)
    for word in words:
        if word not in own and _uses(code, word):
            things = scopes.global_name(screen, source, word).things
            for thing in things:
                # What a large table of functions gives is not followed either.
                if (
                    len(things) <= members.MAX_CHOICES
                    or type(getattr(thing, "thing", 0)) is not Function
                ):
                    yield from _reached(screen, thing, word, code)


def _free_names(node: Definition) -> list[str]:
    nodes = list(ast.walk(node))
    names = [each for each in nodes if isinstance(each, ast.Name)]
    bound = {each.id for each in names if not isinstance(each.ctx, ast.Load)}
    bound |= {each.arg for each in nodes if isinstance(each, ast.arg)}
    return sorted({each.id for each in names} - bound)


def _uses(code: str, name: str) -> bool:
    """As a word of its own, and other than in a decorator or in backticks."""
    at = code.find(name)
    while at >= 0:
        before, after = code[at - 1], code[at + len(name) : at + len(name) + 1]
        if not (before.isalnum() or after.isalnum() or before in "_.@`" or after in ("_", "`")):
            return True
        at = code.find(name, at + 1)
    return False


def _imported_inside(screen: Screen, source: Source, node: Definition) -> Iterator[Hashable]:
    for statement in statements_in(node.body if isinstance(node.body, list) else []):
        if isinstance(statement, ast.ImportFrom):
            for alias in statement.names:
                yield from scopes.imported(screen, source, statement, alias).things


def _reached(screen: Screen, thing: Hashable, spelling: str, code: str) -> Iterator[Hashable]:
    """The thing or, of a module, the members that the code names."""
    if type(thing) is not Module:
        yield thing
        return
    for name in sorted(set(re.findall(rf"{re.escape(spelling)}\.(\w+)", code))):
        for member in scopes.in_module(screen, thing, name).things:
            yield from _reached(screen, member, f"{spelling}.{name}", code)


def _endangers(screen: Screen, thing: Hashable) -> bool:
    """Whether it may write into what its user gives it, or fail by its user's doing."""
    if type(thing) is Function or type(thing) is Class:
        return screen.remember(
            ("endangers", thing.node), lambda: _is_dangerous(screen, thing), False
        )
    if type(thing) is Keyed:
        return _endangers(screen, thing.thing)
    if type(thing) is Partial:
        flagged = any(getattr(each, "name", "") == "inplace" for each in thing.named)
        return flagged or any(_endangers(screen, each) for each in thing.callee[0] | thing.named)
    if type(thing) is Instance:
        return _endangers(screen, thing.kind)
    return type(thing) is Row or (type(thing) is Layer and thing.in_place)


def _is_dangerous(screen: Screen, thing: Function | Class) -> bool:
    if isinstance(thing, Function):
        if not is_involved(screen, thing.source, thing.node):
            return False
        effect = functions.effect_alone(screen, thing, by_default=False)
        makes_layers = any(_endangers(screen, each) for each in effect.result.things)
        flagged = sets_flag(thing.source.code(thing.node))
        return bool(effect.writes or effect.hazards) or makes_layers or flagged
    family = lineage.of(screen, thing)
    if not (_is_called(screen, thing) and is_involved(screen, thing.source, thing.node)):
        return False
    if not family.find("forward") or _takes_options(family):
        return True
    effect = screen.alone(thing, "forward", by_default=False)
    if (
        effect.writes
        or "forward" not in family.members[0]
        or any(map(changes_state, effect.hazards))
    ):
        return True
    return bool(effect.hazards and effect.hazards - screen.alone(thing, "forward").hazards)


def _is_called(screen: Screen, kind: Class) -> bool:
    family = lineage.of(screen, kind)
    return family.is_network or bool(family.find("__call__"))


def _takes_options(family: lineage.Lineage) -> bool:
    """Whether its user may choose its layers."""
    owner, node = family.find("__init__") or (None, None)
    if not (owner and isinstance(node, ast.FunctionDef)):
        return False
    code = owner.source.code(node)
    defaults = [*node.args.defaults, *filter(None, node.args.kw_defaults)]
    if sets_flag(code) or any(not isinstance(each, ast.Constant) for each in defaults):
        return True
    called = set(CALLED_ON_SELF.findall(owner.source.code(owner.node)))
    given = {word for name, value in KEPT.findall(code) if name in called for word in value.split()}
    parameters = [each.arg for each in (*node.args.args[1:], *node.args.kwonlyargs)]
    return any(f"{name}(" in code or name in given for name in parameters)


def _inherits_writes(screen: Screen, kind: Class) -> bool:
    """A base that has no `forward` counts only with the methods that its heir uses."""
    family = lineage.of(screen, kind)
    if len(family.classes) == 1:
        return False
    for base in family.classes[1:]:
        is_network = lineage.of(screen, base).find("forward")
        if is_network and is_involved(screen, base.source, base.node):
            return True
    initialiser = family.members[0].get("__init__")
    setting_up = kind.source.code(initialiser) if initialiser else ""
    for name in {"__init__", *OWN_MEMBER.findall(kind.source.code(kind.node))}:
        owner, node = family.find(name, after=kind) or (kind, None)
        if type(node) is not ast.FunctionDef:
            continue
        is_bookkeeping = (
            owner.source is not kind.source
            and (name == "__init__" or name in setting_up)
            and not objects.makes_layers(screen, owner, node)
        )
        if not is_bookkeeping and is_involved(screen, owner.source, node):
            return True
    return False
