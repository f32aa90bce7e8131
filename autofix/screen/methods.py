"""Method calls: on tensors, on containers, and on modules."""

from __future__ import annotations

import ast
from collections.abc import Hashable

from autofix.screen import (
    calls,
    functions,
    library,
    lineage,
    members,
    objects,
    operations,
    statements,
)
from autofix.screen.guesses import (
    LEAF,
    LOST,
    NEEDED,
    NONE,
    NOTHING,
    UNKNOWN,
    Arguments,
    Guess,
    Row,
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
from autofix.screen.things import Class, Instance, Layer, Super
from autofix.screen.walk import Walk
from autofix.source.parsing import BACKWARD_CALLS

ADDERS = frozenset({"append", "extend", "insert", "add", "update", "setdefault", "appendleft"})
REGISTRARS = frozenset(
    {
        "add_module",
        "register_module",
        "add_sublayer",
        "register_buffer",
        "register_parameter",
        "add_parameter",
    }
)
MAX_ROWS = 8
GETTERS = frozenset({"get", "pop", "setdefault", "popleft"})
KEEP_THE_MODULE = frozenset(
    {"to", "cuda", "cpu", "train", "eval", "float", "half", "requires_grad_"}
)
LISTINGS = frozenset({"children", "modules", "sublayers", "values"})
PLAIN_RESULTS = frozenset({"item", "tolist", "numpy", "keys", "format", "split_text"})


def invoke(w: Walk, receiver: Guess, head: ast.Attribute, args: Arguments) -> Guess:
    name = head.attr
    if name in BACKWARD_CALLS or name in ("mark_dirty", "register_full_backward_hook"):
        w.lose_track()
    if receiver.items is not None or (name in ADDERS and not (receiver.things or receiver.memory)):
        return _on_list(w, receiver, head, args)
    if not receiver.things:
        return _on_tensor(w, receiver, name, args)
    if is_dictionary(receiver):
        return _on_dictionary(w, receiver, head, args)
    if name in ("lower", "strip") and receiver.text is not None and not args.positional:
        return just(getattr(receiver.text, name)())
    if name in ADDERS or name in REGISTRARS:
        _grow_rows(w, receiver, head.value, args)
    callees, results = NOTHING, NOTHING
    for thing in receiver.things:
        if not isinstance(thing, Row) and (found := members.of_thing(w, thing, name)):
            callees = join(callees, found)
        else:
            results = join(results, _from_outside(w, thing, name, args))
    if callees is not NOTHING:
        results = join(results, calls.call(w, callees, args))
    if receiver.memory:
        results = join(results, _on_tensor(w, receiver, name, args))
    return UNKNOWN if results is NOTHING else results


def _on_tensor(w: Walk, receiver: Guess, name: str, args: Arguments) -> Guess:
    if name in PLAIN_RESULTS:
        return UNKNOWN
    if name == "detach":
        return Guess(receiver.memory & ~LEAF | NEEDED * bool(receiver.memory & LEAF))
    if name == "requires_grad_":
        return Guess(receiver.memory | LEAF)
    facts = w.screen.table
    operation = facts.operation(f"Tensor.{name}") or facts.operation(f"{facts.framework}.{name}")
    if operation and (receiver.memory or args.together().memory):
        return operations.apply(w, operation, args.after([receiver]))
    if name in GETTERS or name in ("items", "values", "copy"):
        return join(receiver, args.together())
    if name.startswith("new"):
        return Guess(w.new_cell())
    if not (receiver.memory or args.together().memory or args.together().things):
        return UNKNOWN
    return join(calls.call_lost(w, args), receiver)


def _on_list(w: Walk, receiver: Guess, head: ast.Attribute, args: Arguments) -> Guess:
    name, last = head.attr, args.positional[-1] if args.positional else args.together()
    if name == "append":
        statements.update(w, head.value, concatenated(receiver, container([last])))
    elif name == "extend":
        statements.update(w, head.value, concatenated(receiver, last))
    elif name in ADDERS:
        statements.update(w, head.value, container([], join(contents(receiver), last.flat())))
    elif name in ("pop", "remove", "reverse", "sort", "popleft"):
        statements.update(w, head.value, container([], contents(receiver)))
    if name == "copy" or name in KEEP_THE_MODULE:
        return receiver
    if name in GETTERS:
        return join_all([members.item(w, receiver), *args.positional[1:]])
    if name in ADDERS or name in PLAIN_RESULTS:
        return UNKNOWN
    return _listing(w, receiver, name, args)


def _on_dictionary(w: Walk, receiver: Guess, head: ast.Attribute, args: Arguments) -> Guess:
    name, key, default = head.attr, args.text(0), join_all(args.positional[1:])
    if name == "setdefault":
        added = keyed(key, default) if key else default.flat()
        statements.update(w, head.value, merged([receiver, added]))
    elif name in ADDERS:
        others = [each.flat() for each in args.positional]
        statements.update(w, head.value, merged([receiver, *others, args.named()]))
        return NONE
    if name == "copy" or name in KEEP_THE_MODULE:
        return receiver
    if name in GETTERS:
        held = members.lookup(receiver, args.first())
        return join(held, NONE if default is NOTHING else default)
    return UNKNOWN if name in PLAIN_RESULTS else _listing(w, receiver, name, args)


def _listing(w: Walk, receiver: Guess, name: str, args: Arguments) -> Guess:
    if name in ("items", "values"):
        value = members.item(w, receiver)
        return container([], container([UNKNOWN, value]) if name == "items" else value)
    field = members.attribute(w, receiver.flat(), name)
    return calls.call(w, field if field.things else LOST, args)


def _grow_rows(w: Walk, receiver: Guess, place: ast.expr, args: Arguments) -> None:
    rows = [each for each in receiver.things if isinstance(each, Row)]
    if not (rows and args.positional):
        return
    new = args.positional[-1]
    added = library.stages_of(_spread(new)) if new.items is not None else [new]
    beginnings = [row.stages for row in rows]
    if len(rows) > MAX_ROWS:
        any_stage = container([], join_all(members.children(w, row) for row in rows))
        beginnings = [functions.context_of(library.stages_of(_spread(any_stage)))]
    grown = {Row(stages + functions.context_of(added)) for stages in beginnings}
    statements.update(w, place, Guess(receiver.memory, receiver.things - set(rows) | grown))


def _spread(layers: Guess) -> Arguments:
    args = Arguments(list(layers.items or ()))
    args.more = layers.rest
    return args


def _from_outside(w: Walk, thing: Hashable, name: str, args: Arguments) -> Guess:
    """A method that no class of the project defines."""
    this = thing.receiver if isinstance(thing, Super) else thing
    if name in ("forward", "__call__"):
        if isinstance(thing, Super) and isinstance(this, Instance):
            own = members.of_thing(w, this, "forward") if name == "__call__" else None
            return objects.forward(w, this, args, own)
        return calls.call(w, just(this), args)
    if isinstance(this, Class) and name == "apply":  # a custom Function
        inside = calls.call(w, members.attribute(w, just(this), "forward"), args.after([UNKNOWN]))
        return join(inside.flat(), calls.call_lost(w, args))
    if not isinstance(this, Instance | Layer | Row):
        return calls.call_lost(w, args)
    if name == "__init__" or name in ADDERS or name in REGISTRARS:
        if isinstance(this, Instance):
            _keep_in(w, this, name, args)
        return args.together()
    if name in KEEP_THE_MODULE:
        return just(this)
    if name.removeprefix("named_") in LISTINGS or name == "items":
        found = members.children(w, this)
        return container([], found if name in LISTINGS else container([UNKNOWN, found]))
    if "parameter" in name:
        return Guess(LEAF)
    if name.startswith("register_forward"):  # a hook, which may write what a layer has saved
        _run_hook(w, args.first())
        return UNKNOWN
    if isinstance(this, Instance) and _is_set_later(w, this, name):
        w.lose_track()
    unnamed = this.attributes.get("") if isinstance(this, Instance) else None
    return calls.call(w, join(unnamed or NOTHING, LOST), args)


def _keep_in(w: Walk, this: Hashable, method: str, args: Arguments) -> None:
    if method == "__init__":
        for position, stage in enumerate(library.stages_of(args)):
            members.store(w, just(this), str(position), stage)
    elif args.positional:
        value = args.positional[-1 if method in ADDERS else min(1, len(args.positional) - 1)]
        members.store(w, just(this), args.text(0) or "", value)


def _run_hook(w: Walk, hook: Guess) -> None:
    later = Walk(w.screen, w.source, building=False)
    later.node = w.node
    calls.call(later, hook, Arguments([LOST] * 3))
    if later.hazards:
        w.lose_track()


def _is_set_later(w: Walk, instance: Instance, name: str) -> bool:
    """Whether a method other than the constructor may make this layer."""
    family = lineage.of(w.screen, instance.kind)
    return not w.building and any(
        f".{name} =" in owner.source.code(method)
        for owner, methods in zip(family.classes, family.members, strict=False)
        for title, method in methods.items()
        if title != "__init__"
    )
