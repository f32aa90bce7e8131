"""What each statement does to weights, gradients and tensors, in all that it calls."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from autofix.analysis.functions import Function
from autofix.analysis.natives import Bound
from autofix.analysis.objects import Instance
from autofix.analysis.trace import UnreadCall
from autofix.analysis.values import Unknown, Value, flatten
from autofix.execution.harness import Run
from autofix.frameworks.tensors import Tensor
from autofix.safety import flow
from autofix.source.parsing import Source
from autofix.source.sites import Site
from autofix.tape.events import Backward, Step
from autofix.tape.graph import Leaf, Storage


@dataclass(eq=False)
class Effects:
    reads: set[Storage] = field(default_factory=set)
    writes: set[Storage] = field(default_factory=set)  # to tensors that were there before
    steps: set[Storage] = field(default_factory=set)  # of the weights that it updates
    trains: set[Leaf] = field(default_factory=set)  # it adds to, uses or clears their gradients
    adjusts: set[Leaf] = field(default_factory=set)  # it looks at or alters their gradients
    stores: list[Site] = field(default_factory=list)  # to attributes and lists, in what it calls
    draws: bool = False
    unknown: Site | None = None  # a call that may do any of this


def effects_of(run: Run, source: Source, statements: Iterable[ast.stmt]) -> dict[ast.stmt, Effects]:
    """The effects of each statement. For a compound one, only those of its header."""
    found = {each: Effects() for each in statements}
    owners = {node: found[each] for each in found for node in flow.header(each)}

    def around(site: Site) -> Iterator[Effects]:
        return (owners[each.node] for each in site.stack() if each.node in owners)

    for operation in run.trace.operations:
        for effects in around(operation.site):
            effects.reads.update(operation.operands)
            effects.draws |= operation.draws
    for write in (each for writes in run.tape.writes_at.values() for each in writes):
        for effects in around(write.site):
            if effects not in around(write.storage.made):
                (effects.steps if write.step else effects.writes).add(write.storage)
    for event in run.tape.events:
        for effects in around(event.site):
            if isinstance(event, Backward):
                effects.trains.update(leaf for leaf, e in event.contributions.items() if e.read)
            elif isinstance(event, Step):
                effects.trains.update(event.arrived)
                effects.steps.update(leaf.storage for leaf in event.arrived)
            else:
                effects.trains.update(event.leaves)
    for adjustment in run.tape.adjustments:
        for effects in around(adjustment.site):
            effects.adjusts.update(adjustment.leaves)
    for call in run.trace.unread_calls:
        for effects in around(call.site):
            effects.draws |= "rand" in getattr(call.callee, "name", "")
            if may_reach_training(call):
                effects.unknown = effects.unknown or call.site
    for site in _stores(run):
        for effects in around(site):
            effects.stores.append(site)
    return found


def _stores(run: Run) -> Iterator[Site]:
    for each in run.trace.bindings:
        target = each.site.node
        is_updated = isinstance(each.site.source.parents[target], ast.AugAssign)
        if is_updated and isinstance(target, ast.Attribute):
            yield each.site
    for each in run.trace.reads:
        method = getattr(each.site.source.parents[each.site.node], "attr", "")
        if method in ("append", "extend", "pop", "popleft") and isinstance(
            each.site.node, ast.Attribute
        ):
            yield each.site


def may_reach_training(call: UnreadCall) -> bool:
    """Whether an unread call could touch weights, gradients or an optimizer.

    A library's code reaches only what it is handed, now or when its object was built. A network
    whose source we lack is followed as a network.
    """
    given = list(call.args.values())
    current: Value | None = call.callee
    while isinstance(current, Unknown) and not current.name:
        if current.weights:
            return False
        if current.kind != "any":
            return False
        given += current.made_from.values() if current.made_from else []
        current = current.callee or current.parent
    if not isinstance(current, Unknown) or current.name.startswith(("importlib", "builtins.__")):
        return True
    return any(_is_of_training(part) for value in given for part in flatten(value))


def _is_of_training(value: Value) -> bool:
    if isinstance(value, Tensor):
        return bool(value.gradient_of or (value.leaf and value.leaf.parameter))
    if isinstance(value, Unknown):
        return bool(value.weights or (value.state and not isinstance(value.state, Tensor)))
    return isinstance(value, Instance | Function | Bound)
