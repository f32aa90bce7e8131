"""Cheap runs of a suspect module, with stand-ins for the layers that its hazards do not touch.

A sketch can only clear a module: one in which it finds a fault is run again in full.
"""

from __future__ import annotations

import ast
from collections.abc import Set

from autofix.analysis.functions import Function
from autofix.analysis.machine import Machine
from autofix.analysis.objects import Instance
from autofix.analysis.values import Args, Value
from autofix.execution.entry_points import Entry
from autofix.execution.harness import Run, run
from autofix.frameworks.names import MAKES_LAYERS
from autofix.frameworks.networks import descendants, is_module
from autofix.frameworks.operations import derive
from autofix.frameworks.tensors import new_parameter, tensors_in
from autofix.screen.signs import CALLED_ON_SELF, SET_ON_SELF
from autofix.source.project import Project
from autofix.tape.graph import Storage
from autofix.tape.path_conditions import ALL

MAX_SKETCHES = 4


def sketch(
    project: Project, entry: Entry, hazards: Set[ast.AST], leading: Set[ast.AST]
) -> Run | None:
    """Each round follows the layers whose stand-ins met a hazard. None if that does not end."""
    followed = set(hazards)
    for _ in range(MAX_SKETCHES):
        stand_ins = _StandIns(leading, followed)
        result = run(project, entry, shortcuts=stand_ins)
        if not (touched := stand_ins.touched_by(hazards)):
            return result
        followed |= touched
    return None


class _StandIns:
    def __init__(self, leading: Set[ast.AST], followed: set[ast.AST]) -> None:
        self.leading = leading  # the calls on the way to a hazard
        self.followed = followed  # with all the layers inside them
        self.met: list[tuple[ast.AST, int, Storage]] = []  # what each took or gave, and when
        self.layers: list[tuple[ast.AST, int, Instance]] = []  # each may have saved its own tensors

    def postpones(self, m: Machine, instance: Instance) -> bool:
        return _is_own_layer(instance)

    def passes_over(self, m: Machine, function: Function, args: Args) -> bool:
        """Inherited bookkeeping that a constructor calls, as in `self.post_init()`."""
        caller, source = m.frame.function, function.home.source
        if getattr(caller, "name", "") != "__init__" or source is m.frame.source:
            return False
        if not function.owner or function.title == "__init__" or len(args.values()) > 1:
            return False
        statements = caller.body if isinstance(caller, ast.FunctionDef) else []
        is_statement = any(type(each) is ast.Expr and each.value is m.node for each in statements)
        return is_statement and not MAKES_LAYERS.search(source.code(function.node))

    def instead_of(self, m: Machine, instance: Instance, args: Args) -> Value | None:
        if not _is_own_layer(instance) or m.node in self.leading:
            return None
        if any(site.node in self.followed for site in m.site().stack()):
            return None
        if _keeps_state(instance):  # others may read what its forward pass leaves
            return None
        result = derive(m, "stand-in", [*args.values(), new_parameter(m, instance.number)])
        result.opaque = result.storage.stands_in = True
        given = (tensor for value in args.values() for tensor, _ in tensors_in(value, m.live))
        self.met += ((m.node, m.tape.clock, tensor.storage) for tensor in (result, *given))
        self.layers.append((m.node, m.tape.clock, instance))
        return result

    def touched_by(self, hazards: Set[ast.AST]) -> set[ast.AST]:
        own = [
            (call, time, tensor.storage)
            for call, time, layer in self.layers
            for _, part, _ in descendants(layer, ALL)
            for value in part.attributes.values()
            for tensor, _ in tensors_in(value, ALL)
        ]
        return {
            call
            for call, time, storage in (*self.met, *own)
            for write in storage.writes
            if write.time > time and any(site.node in hazards for site in write.site.stack())
        }


def _keeps_state(instance: Instance) -> bool:
    names = ["forward"]
    for name in names:
        if isinstance(method := instance.kind.find(name), Function):
            code = method.home.source.code(method.node)
            if SET_ON_SELF.search(code):
                return True
            names += set(CALLED_ON_SELF.findall(code)).difference(names)
    return False


def _is_own_layer(instance: Instance) -> bool:
    return instance.kind.node is not None and is_module(instance)
