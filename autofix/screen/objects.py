"""Instances of the project's classes."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterable
from copy import copy
from functools import partial
from typing import TYPE_CHECKING

from autofix.frameworks.names import MAKES_LAYERS
from autofix.screen import calls, functions, lineage, members, operations, scopes, writers
from autofix.screen.bindings import Bindings
from autofix.screen.guesses import (
    LOST,
    NEEDED,
    UNKNOWN,
    Arguments,
    Guess,
    container,
    just,
    keyed,
    merged,
)
from autofix.screen.signs import CALLED_ON_SELF, SET_ON_SELF
from autofix.screen.things import Class, Context, Function, Instance
from autofix.screen.walk import Walk
from autofix.source.parsing import FunctionNode, Source

if TYPE_CHECKING:
    from autofix.screen.screen import Screen


def is_concrete(screen: Screen, base: Class, heir: Class) -> bool:
    """Whether a base is part of the design of its heir, rather than a library's scaffolding."""
    return base.source is heir.source or bool(lineage.of(screen, base).find("forward"))


def is_bookkeeping(screen: Screen, method: Function, args: Arguments) -> bool:
    """Whether a constructor's call to inherited scaffolding can be passed over."""
    owner, receiver = method.owner, method.receiver
    if not (owner and receiver) or args.together().things:
        return False
    kind = receiver.kind if isinstance(receiver, Instance) else receiver
    if is_concrete(screen, owner, kind) or not (
        receiver is kind or lineage.of(screen, kind).is_network
    ):
        return False
    return not makes_layers(screen, owner, method.node)


def makes_layers(screen: Screen, owner: Class, method: FunctionNode) -> bool:
    def search() -> bool:
        return bool(MAKES_LAYERS.search(owner.source.code(method)))

    return screen.remember(("makes layers", method), search, True)


def instantiate(w: Walk, kind: Class, args: Arguments) -> Guess:
    screen = w.screen
    family = lineage.of(screen, kind)
    is_helper = not (w.building or family.is_network or family.find("__call__"))
    if is_helper and writers.is_writing_helper(screen, kind):
        w.lose_track()  # it keeps tensors from one call to the next
    if not family.find("forward") and _is_record(kind, family):
        return _record(w, kind, args)
    if is_helper and kind.source is not w.source:
        return calls.call_lost(w, args)
    owner, node = family.find("__init__") or (None, None)
    initialiser = None
    if owner and isinstance(node, ast.FunctionDef):
        initialiser = Function(owner.source, node, owner)
        values = functions.bound_arguments(screen, initialiser, args.after([UNKNOWN]))[1:]
    else:
        values = [args.together()]
    context = functions.context_of(values)
    made = screen.known.get((kind, context)) or screen.remember(
        (kind, context), lambda: _build(screen, kind, initialiser, context), LOST
    )
    return made if w.building else Guess(made.memory | args.together().memory, made.things)


def _build(screen: Screen, kind: Class, initialiser: Function | None, context: Context) -> Guess:
    screen.instances.append(instance := Instance(kind))
    if initialiser:
        context = ((frozenset([instance]), False), *context)
        outer, screen.attributes = screen.attributes, Bindings()
        instance.attributes = screen.attributes.names
        try:
            instance.hazards = functions.walk_function(screen, initialiser, context, True).hazards
        finally:
            screen.attributes = outer
    else:
        instance.attributes[""] = Guess(0, context[0][0])
    instance.finished = True
    family = lineage.of(screen, kind)
    plain = [name for name, value in instance.attributes.items() if value.is_plain]
    if plain and family.is_network:  # anything else, such as a cache, may change in any way
        changing = screen.remember(
            ("changing", kind), lambda: _set_in_use(screen, family), set[str]()
        )
        plain = [name for name in plain if name in changing]
    instance.attributes.update(dict.fromkeys(plain, LOST))
    likeness = (
        kind,
        instance.hazards,
        *instance.attributes,
        *map(_likeness, instance.attributes.values()),
    )
    return screen.remember(likeness, lambda: just(instance), LOST)


def with_attribute(holder: Guess, name: str, value: Guess) -> Guess | None:
    """A copy of finished instances with one attribute set, if the holder is nothing else."""
    copies = []
    for thing in holder.things:
        if not (isinstance(thing, Instance) and thing.finished):
            return None
        copies.append(changed := copy(thing))
        changed.attributes = thing.attributes | {name: value.kept()}
    return Guess(holder.memory, frozenset(copies)) if copies else None


def _set_in_use(screen: Screen, family: lineage.Lineage) -> set[str]:
    """The attributes that a forward pass may set."""
    names: set[str] = set()
    methods = ["forward", "__call__"]
    for method in methods:
        for owner, defined in zip(family.classes, family.members, strict=False):
            if node := defined.get(method):
                scan = partial(_on_self, owner.source, node)
                assigned, called = screen.remember(
                    ("on self", node), scan, (set[str](), set[str]())
                )
                names |= assigned
                methods += called.difference(methods)
    return names


def _on_self(source: Source, method: ast.stmt) -> tuple[set[str], set[str]]:
    """The attributes that a method sets, and those that it calls."""
    code = source.code(method)
    return set(SET_ON_SELF.findall(code)), set(CALLED_ON_SELF.findall(code))


def _likeness(value: Guess | None) -> Hashable:
    if value is None:
        return None
    inside = None if value.items is None else (*map(_likeness, value.items), _likeness(value.rest))
    return value.memory, value.things, inside


def _is_record(kind: Class, family: lineage.Lineage) -> bool:
    heads = (getattr(each, "func", each) for each in kind.node.decorator_list)
    marks = {getattr(each, "id", getattr(each, "attr", "")) for each in heads}
    return ("dataclass" in marks and not family.find("__call__")) or any(
        base.endswith("NamedTuple") for base in family.outside
    )


def _record(w: Walk, kind: Class, args: Arguments) -> Guess:
    """Its fields keep the code that they hold, and no plain value."""
    given = args.together()
    fields = [
        keyed(each.target.id, default)
        for each in kind.node.body
        if isinstance(each, ast.AnnAssign) and isinstance(each.target, ast.Name) and each.value
        if not (default := scopes.at_top_level(w.screen, kind.source, each.value)).is_plain
    ]
    if not (given.things or fields):
        return container([*args.positional, *args.keywords.values()], args.more or args.spread)
    fields += (keyed(name, value) for name, value in args.keywords.items() if not value.is_plain)
    return merged([*fields, *(each.flat() for each in args.positional), UNKNOWN])


def call(w: Walk, instance: Instance, args: Arguments) -> Guess:
    family = lineage.of(w.screen, instance.kind)
    custom = family.find("__call__")
    # One that takes `*args` only hands them on to `forward`.
    if custom and not (family.find("forward") and _takes_anything(custom[1])):
        return calls.call(w, members.of_thing(w, instance, "__call__") or LOST, args)
    return forward(w, instance, args, members.of_thing(w, instance, "forward"))


def _takes_anything(method: ast.stmt) -> bool:
    return isinstance(method, ast.FunctionDef) and method.args.vararg is not None


def forward(w: Walk, instance: Instance, args: Arguments, own: Guess | None) -> Guess:
    """Without a `forward` of its own, it has that of a base from outside the project."""
    if own:
        return calls.call(w, own, args)
    family = lineage.of(w.screen, instance.kind)
    if any(base.endswith("Sequential") for base in family.outside):
        return operations.run_stages(w, _stages(instance.attributes.values()), args)
    layers = [layer for base in family.outside if (layer := operations.layer_named(base, None))]
    return calls.call(w, Guess(0 if layers else NEEDED, frozenset(layers)), args)


def _stages(held: Iterable[Guess]) -> list[Guess]:
    return [
        stage
        for each in held
        if each.things and not each.is_plain
        for stage in each.items or [each]
    ]
