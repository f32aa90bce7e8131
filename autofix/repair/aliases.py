"""Decides whether other code is meant to see an in-place write, so that a repair must keep it."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.analysis.objects import Class
from autofix.analysis.trace import Sighting
from autofix.execution.harness import Run
from autofix.repair import places
from autofix.safety import order
from autofix.source.sites import Activation, Site
from autofix.tape.graph import Write


def _read_of(run: Run, write: Write, node: ast.expr) -> Sighting | None:
    reads = (each for each in reversed(run.trace.reads) if each.time < write.time)
    return next((each for each in reads if each.site.node is node), None)


def is_temporary_view(run: Run, write: Write, target: ast.expr) -> bool:
    """Whether rebinding the target cannot avoid the write: `x[0] = x[0] + y` still writes `x`."""
    if not isinstance(target, ast.Subscript):
        return False
    holder = _read_of(run, write, target.value)
    if not holder or places.storage_of(holder) is write.storage:
        return isinstance(
            write.site.node, ast.AugAssign
        ) or write.site.statement is write.site.source.parents.get(write.site.node)
    return getattr(holder.value, "kind", "") == "tuple"


def holder_of(run: Run, write: Write, target: ast.expr) -> ast.expr:
    """The variable, attribute or item that holds the tensor which `target` is part of."""
    holder = target
    while True:
        inner = getattr(holder.func if isinstance(holder, ast.Call) else holder, "value", None)
        read = _read_of(run, write, inner) if isinstance(inner, ast.expr) else None
        if (
            not read
            or not isinstance(inner, ast.expr)
            or places.storage_of(read) is not write.storage
        ):
            return holder
        holder = inner


def outermost_loop_after(write: Write, name: str) -> ast.stmt | None:
    """A loop around the write that began after the tensor was made, so that one copy serves it."""
    loops = [
        turn.loop.node
        for turn in write.site.turns()
        if turn.loop.activation is write.site.activation
        and turn.first_began > write.storage.time
        and name not in order.places(_assigned(turn.loop.node), ast.Store)
    ]
    return loops[-1] if loops and isinstance(loops[-1], ast.stmt) else None


def _assigned(block: ast.AST) -> Iterator[ast.AST]:
    targets = (each for node in ast.walk(block) for each in getattr(node, "targets", ()))
    return (node for each in targets for node in ast.walk(each))


def builds_layer_directly(run: Run, built: Site) -> bool:
    """Whether the call is of the class itself. A `partial` may set `inplace` out of sight."""
    callee = getattr(built.node, "func", None)
    reads = [each.value for each in run.trace.reads if each.site.node is callee]
    return not reads or isinstance(reads[0], Class)


def _is_from_outside(write: Write, activation: Activation) -> bool:
    return activation.caller is not None and not write.storage.made.within(activation)


def is_procedure(activation: Activation) -> bool:
    caller = activation.caller
    return caller is not None and isinstance(caller.source.parents.get(caller.node), ast.Expr)


def is_relied_on(run: Run, write: Write, through_pieces: bool = False) -> bool:
    """Whether the write is made for others to see."""
    activation = write.site.in_project().activation
    from_outside = _is_from_outside(write, activation)
    if (from_outside and is_procedure(activation)) or is_state(run, write):
        return True
    if write.through_view and not write.layer and not from_outside:
        return not through_pieces or not _is_read_later(run, write)
    # A blank tensor to which this function alone adds ever new terms is an accumulator.
    writes = write.storage.writes
    only_here = all(each.site.activation.function is activation.function for each in writes)
    varies = len({each.operand for each in writes if each.site.node is write.site.node}) > 1
    return from_outside and write.storage.blank and only_here and varies


def is_state(run: Run, write: Write) -> bool:
    """Whether the tensor is kept on an object, and was there before the current pass."""
    storage = write.storage
    if write.layer:
        return False
    for read in run.trace.attribute_reads:
        node = read.site.node
        if (
            read.time < write.time
            and places.storage_of(read) is storage
            and isinstance(node, ast.Attribute)
            and node.attr not in ("data", "T")
        ):
            return (
                storage.blank
                or not write.recorded
                or not places.nodes_of(read)
                or len(storage.writes) > 1
            )
    return False


def _is_read_later(run: Run, write: Write) -> bool:
    """Whether a later statement of this function reads the written part through the same name."""
    written = {n.id for n in ast.walk(write.site.statement) if isinstance(n, ast.Name)}
    return any(
        each.time > write.time
        and each.site.activation is write.site.activation
        and each.site.statement is not write.site.statement
        and getattr(each.site.node, "id", "") in written
        and any(
            tensor.part == write.part and tensor.storage is write.storage
            for tensor in places.tensors_of(each)
        )
        for each in run.trace.reads
    )


def is_passed_again(write: Write) -> bool:
    """Whether a function writes into its argument, and is later called with that tensor again."""
    site = write.site.in_project()
    repeats = (each.site.in_project() for each in write.storage.writes)
    return _is_from_outside(write, site.activation) and any(
        each.node is site.node and each.activation is not site.activation for each in repeats
    )


def spoils_an_argument(run: Run, write: Write) -> bool:
    """Whether a function writes into a tensor whose caller seems to want it as it was.

    The caller either takes the result for another tensor, and uses both, or it hands the tensor to
    several functions in turn, at one call.
    """
    activation, storage = write.site.in_project().activation, write.storage
    backward = next((each for each in run.tape.backwards if each.time > write.time), None)
    if not backward or not _is_from_outside(write, activation) or is_relied_on(run, write):
        return False
    if any(turn.began > storage.time for turn in backward.site.turns()):
        return False
    calls = {
        site.activation: site for site in write.site.stack() if site.activation is not activation
    }
    rebound = {
        (each.site.activation, ast.unparse(each.site.node))
        for each in run.trace.bindings
        if write.time < each.time < backward.time
    }
    later = [
        each.site
        for each in run.trace.reads
        if write.time < each.time < backward.time
        and each.site.activation in calls
        and places.storage_of(each) is storage
    ]
    old_names = [
        each
        for each in later
        if isinstance(each.node, ast.Name) and (each.activation, each.node.id) not in rebound
    ]
    is_returned = any(each.node is calls[each.activation].node for each in later)
    in_turn = all(
        each.source.contains(calls[each.activation].node, each.node) for each in old_names
    )
    return bool(old_names) and (is_returned or in_turn)
