"""Turns a traced fault into the record that its rule would have found on paper.

The tape that it writes holds just the fault, with the few reads that the rule's repairs look up.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from autofix.analysis.machine import Machine
from autofix.analysis.trace import Sighting, Trace
from autofix.execution.entry_points import Entry
from autofix.execution.harness import outcome
from autofix.faults import Fault
from autofix.frameworks.library import Frameworks
from autofix.frameworks.table import table
from autofix.frameworks.tensors import Tensor
from autofix.repair import overwrites, places
from autofix.repair.candidates import Candidate, Proposal
from autofix.rules import (
    gradient_cut,
    leaf_written_in_place,
    saved_tensor_overwritten,
    view_written_in_place,
)
from autofix.safety import verdict
from autofix.source.project import Project
from autofix.source.sites import Site
from autofix.tape.events import Backward, Refusal
from autofix.tape.graph import Cut, Edge, Node, Saved, Storage, Write
from autofix.tape.path_conditions import ALL, Conditions
from autofix.tracer import stale_graphs
from autofix.tracer.sites import Sites, is_module, operand
from autofix.tracer.trace import Event
from codemods.document import CannotRewriteError

Call = dict[str, Any]  # as the probe's `Call.describe` gives it
_SPELLINGS = ("torch.nn.functional.{}!", "torch.nn.functional.{}", "torch.{}")
_NAMES = {"script": "a TorchScript function", "save_for_backward": "a custom Function"}


class OutsideProjectError(Exception):
    """None of the user's code was on the stack."""


class Replay:
    def __init__(self, project: Project) -> None:
        self._sites = Sites(project)
        self._reads = Trace(is_whole=False)
        self._m = Machine(project, Frameworks(), Conditions(), ALL, 0, self._reads)
        self._tape = self._m.tape
        self._unsure: set[Fault] = set()

    def faults(self, event: Event) -> list[Fault]:
        """The fault that was raised comes first. Empty if the probe could not place it."""
        try:
            match event["event"]:
                case "overwritten":
                    return self._overwrites(event)
                case "freed":
                    return [stale_graphs.freed(self._links(event), self._backward(event))]
                case "view":
                    return [self._view(event)]
                case "leaf":
                    return [self._leaf(event)]
                case "cut":
                    return [self._cut(event)]
        except OutsideProjectError:
            pass
        return []

    def repairs(self, fault: Fault) -> Iterator[tuple[Candidate, str]]:
        """Best first, each with its risk."""
        entry = Entry("script", fault.site.source.path)
        run = outcome(self._m, entry, self._reads, work=0)
        proposals = () if fault in self._unsure else fault.proposals(run)
        for candidate, doubt in verdict.ranked(_built(proposals), fault, lambda: [run]):
            yield (
                candidate,
                f"{doubt.source.place(doubt.node.lineno)}: {doubt.text}" if doubt else "",
            )

    def _site(self, call: Call) -> Site:
        if site := self._sites.of(call["frames"]):
            return site
        raise OutsideProjectError

    def _backward(self, event: Event) -> Backward:
        # A trainer that a library's own command started has no line of the user's.
        site = self._sites.of(event["backward"]["frames"])
        first = event["stale"][0]["saver"] if "stale" in event else event["backward"]
        return Backward(site or self._site(first), self._tape.tick(), ALL, [], assumed=not site)

    def _node(self, call: Call) -> Node:
        name, layer = call["layer"], self._sites.of(call["built"])
        if not table("torch").layer(f"torch.nn.{name}"):  # a container, or generated code
            name, layer = _NAMES.get(call["operation"], call["operation"].strip("_")), None
        return Node(name, self._site(call), self._tape.tick(), 0, [], layer=layer)

    def _read(self, site: Site, node: ast.AST | None, storage: Storage) -> None:
        if isinstance(node, ast.expr):
            tensor = Tensor(self._m, 0, storage)
            self._reads.reads.append(Sighting(Site(node, site.activation), tensor.born, tensor, 0))

    def _write(self, call: Call, storage: Storage) -> Write:
        site = self._site(call)
        write = Write(site, 0, ALL, storage, _operation(site, call))
        if table("torch").layer(write.operation):
            write.layer = self._sites.of(call["built"])
        target = overwrites.written_expression(write)
        root = target and places.root_of(target)
        for part in ast.walk(target) if target and root else ():
            if root and site.source.contains(part, root):
                self._read(site, part, storage)
        write.through_view = target is not root or isinstance(site.node, ast.Subscript)
        write.time = self._tape.tick()
        storage.writes.append(write)
        return write

    def _overwrites(self, event: Event) -> list[Fault]:
        faults: dict[object, Fault] = {}
        for stale in (each for each in event["stale"] if each["writer"]):
            is_step = stale["writer"]["operation"] == "step"
            fault = self._stepped(event, stale) if is_step else self._overwrite(event, stale)
            faults.setdefault((fault.site.node, *(s.node for s in fault.identity())), fault)
        return list(faults.values())

    def _overwrite(self, event: Event, stale: dict[str, Any]) -> Fault:
        site, is_output = self._site(stale["saver"]), stale["role"] == "output"
        storage = Storage(site if is_output else _outermost(site), self._tape.tick())
        if not is_output:
            self._read(site, operand(site, stale["role"], bool(stale["saver"]["layer"])), storage)
        saver = self._node(stale["saver"])
        saved = Saved(storage, self._tape.tick(), ALL, is_output)
        for caller in site.stack() if is_output else ():
            if not isinstance(caller.source.parents[caller.node], ast.Expr):
                self._read(caller, caller.node, storage)
        write = self._write(stale["writer"], storage)
        if not is_output and _is_local(write):
            storage.made = write.site
        fault = saved_tensor_overwritten.Overwrite(saver, saved, write, self._backward(event), ALL)
        fault.rule = saved_tensor_overwritten.RULE.name
        return fault

    def _stepped(self, event: Event, stale: dict[str, Any]) -> Fault:
        saver = self._node(stale["saver"])
        step = Write(self._site(stale["writer"]), 0, ALL, Storage(saver.site, 0))
        step.hidden = not event["log"]
        return stale_graphs.stepped(saver, step, self._links(event), self._backward(event))

    def _links(self, event: Event) -> list[stale_graphs.Link]:
        def use(call: Call, role: object) -> stale_graphs.Use:
            return stale_graphs.Use(self._site(call), role, bool(call["layer"]))

        return [
            stale_graphs.Link(
                self._node(link["maker"]),
                self._site(link["earlier_backward"]),
                use(link["user"], link["role"]) if link["user"] else None,
                [use(call, role) for call, role in link["earlier_uses"]],
                link["is_state"],
                link["made_repeatedly"],
                link["same_step"],
            )
            for link in event["links"]
        ]

    def _view(self, event: Event) -> Fault:
        maker = event["maker"] and self._sites.of(event["maker"]["frames"])
        site = self._site(event["writer"])
        write = self._write(event["writer"], Storage(maker or _outermost(site), self._tape.tick()))
        by_function = maker and event["maker"]["operation"] == "save_for_backward"
        refusal = Refusal(write, ALL, view=maker, reason="function" if by_function else "piece")
        fault = view_written_in_place.ViewWrite(refusal)
        fault.rule = view_written_in_place.RULE.name
        return fault

    def _leaf(self, event: Event) -> Fault:
        site = self._site(event["writer"])
        write = self._write(event["writer"], Storage(_outermost(site), self._tape.tick()))
        refusal = Refusal(write, ALL, self._tape.new_leaf(site, write.storage, 0, ALL))
        assert refusal.leaf
        refusal.leaf.parameter = event["target_is_weight"]
        refusal.leaf.marked = self._sites.of(event["origin"])
        if event["value_has_graph"]:
            refusal.operands = [Edge(self._tape.new_leaf(site, Storage(site, 0), 0, ALL).node, ALL)]
        self._tape.refusals.append(refusal)
        fault = leaf_written_in_place.LeafWrite(refusal)
        fault.rule = leaf_written_in_place.RULE.name
        # No reference run can get past this error to prove a repair. So only two plain cases get
        # one: a weight updated outside `forward`, and a value with a graph put into another leaf.
        in_forward = any(s.activation.name == "forward" for s in site.stack())
        is_update = event["target_is_weight"] and not in_forward
        if not is_update and (event["target_is_weight"] or not event["value_has_graph"]):
            self._unsure.add(fault)
        return fault

    def _cut(self, event: Event) -> Fault:
        cuts = [Cut(self._site(call), 0, call["operation"], []) for call in event["cuts"]]
        fault = gradient_cut.Severed(self._backward(event), cuts, raises=True)
        fault.rule = gradient_cut.RULE.name
        self._unsure.add(fault)  # one run cannot tell which of the cuts were meant
        return fault


def _built(proposals: Iterable[Proposal]) -> Iterator[Candidate]:
    for propose in proposals:
        with suppress(CannotRewriteError):
            yield from filter(None, [propose()])


def _outermost(site: Site) -> Site:
    """The outermost call on the stack, which stands in for an unknown maker of a tensor."""
    return list(site.stack())[-1]


def _is_local(write: Write) -> bool:
    """Whether the written tensor is, by the look of it, the writing function's own."""
    target, function = overwrites.written_expression(write), write.site.activation.function
    root = target and places.root_of(target)
    if not isinstance(root, ast.Name) or function is None:
        return False
    if any(isinstance(node, ast.arg) and node.arg == root.id for node in ast.walk(function.args)):
        return False
    values = [
        node.value
        for node in ast.walk(function)
        if isinstance(node, ast.Assign) and root.id in map(ast.unparse, node.targets)
    ]
    return bool(values) and all(isinstance(value, ast.BinOp) for value in values)


def _operation(site: Site, call: Call) -> str:
    """The table's name for a write."""
    name, facts = call["operation"], table("torch")
    if call["layer"]:
        return f"torch.nn.{call['layer']}"
    match site.node:
        case ast.Call(func=ast.Attribute(value=owner, attr=method)):
            if method == name and not is_module(site.source, owner):
                return f"Tensor.{name}"
    spellings = (spelling.format(name) for spelling in _SPELLINGS)
    return next((spelling for spelling in spellings if facts.operation(spelling)), "")
