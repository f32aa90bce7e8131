"""Tells whether a module may write into memory that autograd needs.

The interpreter follows every layer of a network, world by world. The screen takes every branch,
walks each function once for all its callers, and assumes the worst where it loses track. It only
decides what is run: findings come from the tape alone.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from autofix.execution.entry_points import ENTRY_METHODS, Entry
from autofix.frameworks.table import table
from autofix.screen import functions, lineage, members, objects, operations, writers
from autofix.screen.bindings import Bindings
from autofix.screen.guesses import UNKNOWN, Arguments, Guess, Memory, just
from autofix.screen.things import Class, Function, Instance
from autofix.screen.walk import ANYWHERE, Effect, Hazards, Walk
from autofix.source.imports import statements_by_name
from autofix.source.parsing import FunctionNode, Source
from autofix.source.project import Project

Result = TypeVar("Result")

MAX_WALKS = 2_000  # of functions and loop bodies, for one module
MAX_DEPTH = 150  # a call takes up to three, and the interpreter follows 48
HARMLESS = Effect(0, 0, 0, UNKNOWN, frozenset())
UNTOLD = HARMLESS._replace(hazards=frozenset([ANYWHERE]), leading=frozenset([ANYWHERE]))


class _TooMuchWorkError(Exception):
    pass


class Screen:
    """For the files of one framework. With `every_write`, harmless writes count too."""

    def __init__(self, project: Project, framework: str, every_write: bool) -> None:
        self.project = project
        self.table = table(framework)
        self.every_write = every_write
        self.known: dict[Hashable, Any] = {}
        self.signatures: dict[FunctionNode, functions.Signature] = {}
        self.instances: list[Instance] = []
        self.attributes = Bindings()  # of the innermost instance that is being built
        self._pending: dict[Hashable, int] = {}  # what is being worked out, with its depth
        self._cycle = sys.maxsize  # the least depth that was asked for while it was pending
        self._walks_left = 0

    def suspicion(self, source: Source, entry: Entry) -> Effect:
        """Its hazards are empty for a module that need not be run."""
        self._walks_left, self._cycle = MAX_WALKS, sys.maxsize
        node = source.tree.body[statements_by_name(source)[entry.owner][-1]]
        if not isinstance(node, ast.ClassDef):
            return UNTOLD
        kind = Class(source, node)
        try:
            if not (
                _records(kind, lineage.of(self, kind), entry.function)
                and writers.is_involved(self, source, node)
            ):
                return HARMLESS
            return self.alone(kind, entry.function)
        except (_TooMuchWorkError, RecursionError):
            return UNTOLD

    def alone(self, kind: Class, name: str, by_default: bool = True) -> Effect:
        """Of building a module with its defaults, and calling it."""

        def find() -> Effect:
            w = Walk(self, kind.source, building=True)
            w.node, writes = kind.node, 0
            for instance in objects.instantiate(w, kind, Arguments([])).things:
                if isinstance(instance, Instance) and instance.hazards:
                    w.hazards |= instance.hazards
                    w.leading.add(ANYWHERE)
                for method in members.attribute(w, just(instance), name).things:
                    if isinstance(method, Function):
                        effect = functions.effect_alone(self, method, by_default)
                        w.hazards |= effect.hazards
                        w.leading |= effect.leading
                        writes |= effect.writes
                if isinstance(instance, Instance) and not lineage.of(self, kind).find(name):
                    writes |= self._through_outside_base(w, instance)
            return w.effect(0)._replace(writes=writes)

        return self.remember((kind, name, by_default), find, HARMLESS)

    def _through_outside_base(self, outer: Walk, instance: Instance) -> Memory:
        """Calls an instance whose forward pass is that of a Sequential, say."""
        w = Walk(self, outer.source, building=False)
        w.node = outer.node
        objects.call(w, instance, Arguments([Guess(w.new_cell())]))
        if w.hazards:
            outer.lose_track()
        return w.written

    def new_hazards(self, function: Function, hazards: Hazards) -> Hazards:
        """Those that a caller answers for: a module is run for the ones that it has by itself."""
        owner, name = function.owner, getattr(function.node, "name", "")
        if not (owner and name in ENTRY_METHODS and owner.node in owner.source.tree.body):
            return hazards
        is_run = lineage.of(self, owner).is_network
        return hazards - self.alone(owner, name).hazards if is_run else hazards

    def close(self) -> None:
        """Break the cycles that would keep trees alive."""
        for instance in self.instances:
            instance.attributes.clear()

    def spend(self) -> None:
        self._walks_left -= 1
        if self._walks_left < 0:
            raise _TooMuchWorkError
        self.project.host.checkpoint()

    def remember(
        self, key: Hashable, work_out: Callable[[], Result], meanwhile: Result, keep: bool = True
    ) -> Result:
        """Work something out once. What rests on a `meanwhile` of another is not kept."""
        if key in self.known:
            found: Result = self.known[key]
            return found
        if key in self._pending:
            self._cycle = min(self._cycle, self._pending[key])
            return meanwhile
        if len(self._pending) > MAX_DEPTH:
            self._cycle = 0
            return meanwhile
        depth = self._pending[key] = len(self._pending)
        outer, self._cycle = self._cycle, sys.maxsize
        try:
            found = work_out()
        finally:
            del self._pending[key]
        if self._cycle < depth:
            outer = min(outer, self._cycle)
        elif keep:
            self.known[key] = found
        self._cycle = outer
        return found


def _records(kind: Class, family: lineage.Lineage, name: str) -> bool:
    """Whether it has a forward pass at all, and one that may record gradients."""
    if not family.is_network:
        return False
    owner, method = family.find(name) or (kind, None)
    if method is None:
        return family.holds_layers or any(operations.layer_named(e, None) for e in family.outside)
    marks = (owner.source.code(each) for each in getattr(method, "decorator_list", ()))
    is_inference = any(each.endswith("inference_mode()") for each in marks)
    return not is_inference or "enable_grad" in owner.source.code(method)
