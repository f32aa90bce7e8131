"""Summaries of calls to a project's own layers, so that layers which are alike are run once.

A summary says only which later writes may be faults, and errs towards yes. So a run that uses
one can clear a network, and a fault that it shows has to be confirmed by a run without any.
"""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterator
from enum import Enum, auto
from itertools import takewhile
from typing import NamedTuple

from autofix.analysis.containers import List, new_list
from autofix.analysis.functions import Function
from autofix.analysis.machine import Machine
from autofix.analysis.modules import Module
from autofix.analysis.objects import Instance
from autofix.analysis.signatures import signature
from autofix.analysis.values import NONE, Args, Choice, Const, Unknown, Value
from autofix.frameworks.networks import descendants, is_module, members
from autofix.frameworks.operations import derive
from autofix.frameworks.tensors import Tensor, edges_of, new_parameter, tensors_in
from autofix.tape.graph import Saved, Storage, upstream

WORTH_KEEPING = 20  # expressions


class TrainingError(Exception):
    """A script has turned out to train, and stand-ins have no weights to follow."""


class Output(Enum):
    FREE = auto()  # a new tensor that nothing has saved
    NEEDED = auto()  # a tensor to which a write may be a fault
    RECORD = auto()  # anything else; all the tensors in it count as one, which is needed


Shape = Output | Const | tuple["Shape", ...]


class Summary(NamedTuple):
    result: Shape
    needs_arguments: bool


class StandIns:
    """Shared by the runs of a process. A layer is built only when no summary can stand for it."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Summary | None] = {}
        self._idle: dict[Hashable, Const | None] = {}  # what each call gave; None for an unknown

    def postpones(self, instance: Instance) -> bool:
        return instance.kind.node is not None and is_module(instance)

    def call_function(self, m: Machine, function: Function, args: Args) -> Value:
        """One that has touched no tensor and built no layer, as a logger's, is not run again."""
        if m.script:
            _stop_if_training(m)
            return function.enter(m, args)
        is_set_up = _is_set_up(m, function, args)
        if function.home.function or not (is_set_up or all(map(_is_inert, args.values()))):
            return function.enter(m, args)
        key = function.home.source.path, function.node.lineno, is_set_up or args.fingerprint()
        if key in self._idle:
            return self._idle[key] or m.unknown(function.title)
        layers, operations, budget = _count_layers(m, args.first()), m.operations, m.budget
        result = function.enter(m, args)
        if is_set_up and _count_layers(m, args.first()) == layers:
            self._idle[key] = NONE
        elif m.operations == operations and budget - m.budget > WORTH_KEEPING and _is_plain(result):
            self._idle[key] = result if isinstance(result, Const) else None
        return result

    def call_layer(self, m: Machine, layer: Instance, args: Args) -> Value:
        assert layer.postponed
        given = signature(args)
        mode = bool(m.live & m.tape.recording), m.tape.saving.autocast, m.tape.saving.copies
        key = layer.kind.path, layer.kind.name, signature(layer.postponed), given, mode, m.on_gpu
        if (summary := self._known.get(key)) and not m.tape.saving.inference:
            return _replay(m, layer, args, summary)
        layer.build(m)
        began, happenings = m.tape.tick(), _happenings(m)
        result = layer.call(m, args)
        if key not in self._known and not m.tape.saving.inference:
            is_quiet = happenings == _happenings(m) and signature(args) == given
            self._known[key] = _summarise(m, layer, args, result, began) if is_quiet else None
        return result


def _stop_if_training(m: Machine) -> None:
    if m.tape.trains:
        raise TrainingError


def _is_set_up(m: Machine, method: Function, args: Args) -> bool:
    """Whether a constructor calls a base from another file for its effect: `self.post_init()`."""
    caller = m.frame.function
    if not (isinstance(caller, ast.FunctionDef) and caller.name == "__init__" and method.owner):
        return False
    if method.home.source is m.frame.source or method.title == "__init__" or args.values()[1:]:
        return False
    return any(type(each) is ast.Expr and each.value is m.node for each in caller.body)


def _is_inert(value: Value) -> bool:
    """Whether it can hold no tensor and no layer."""
    return isinstance(value, Module) or _is_plain(value)


def _is_plain(value: Value) -> bool:
    if type(value) is Choice:
        return all(map(_is_plain, value.parts()))
    return type(value) is Const or (type(value) is Unknown and not value.tensor)


def _count_layers(m: Machine, holder: Value) -> int:
    return (
        sum(is_module(each) for _, each, _ in members(holder, m.live)) if is_module(holder) else 0
    )


def _happenings(m: Machine) -> tuple[int, int]:
    return len(m.tape.events), len(m.tape.refusals)


def _summarise(
    m: Machine, layer: Instance, args: Args, result: Value, began: int
) -> Summary | None:
    """None if the call leaves more behind than its result and what it saved."""
    given = {tensor.storage for tensor in _tensors(m, args.values())}
    returned = list(_tensors(m, [result]))
    nodes = takewhile(
        lambda node: node.time > began, upstream(edges_of(tensors_in(result, m.live)))
    )
    saved = [each for node in nodes for each in node.saved]
    kept = (part.attributes.values() for _, part, _ in descendants(layer, m.live))
    if (
        any(_is_written(each, began) for each in given)
        or any(_is_written(e.storage, e.time if e.storage.time >= began else began) for e in saved)
        or any(tensor.born > began and tensor.links for e in kept for tensor in _tensors(m, [*e]))
        or any(tensor.storage.inference for tensor in returned)
    ):
        return None
    needed = {each.storage for each in saved}
    storages = [tensor.storage for tensor in returned]
    passed_on = {each for each in storages if each.time < began}
    shared = {each for each in storages if storages.count(each) > 1} if type(result) is List else ()
    shape = _shape(result, {*needed, *passed_on, *shared})
    return Summary(shape, not given.isdisjoint(needed | passed_on))


def _tensors(m: Machine, values: list[Value]) -> Iterator[Tensor]:
    return (tensor for value in values for tensor, _ in tensors_in(value, m.live))


def _is_written(storage: Storage, since: int) -> bool:
    return bool(storage.writes) and storage.writes[-1].time > since


def _shape(value: Value, needed: set[Storage]) -> Shape:
    if isinstance(value, Const):
        return value
    if type(value) is List and value.exact and value.uniform and not value.fields:
        return tuple(_shape(part, needed) for part in value.parts())
    options = list(value.parts()) if type(value) is Choice else [value]
    tensors = [each for each in options if isinstance(each, Tensor) and not each.opaque]
    if len(tensors) < len(options):
        return Output.RECORD
    is_needed = any(each.storage in needed or each.restriction or each.leaf for each in tensors)
    return Output.NEEDED if is_needed else Output.FREE


def _replay(m: Machine, layer: Instance, args: Args, summary: Summary) -> Value:
    inputs = [*args.values(), new_parameter(m, layer.number)]

    def make(shape: Shape) -> Value:
        if isinstance(shape, Const):
            return shape
        if isinstance(shape, tuple):
            return new_list(m, map(make, shape), "tuple")
        tensor = derive(m, layer.kind.name, inputs, m.fresh(layer.number))
        tensor.opaque = tensor.storage.stands_in = shape is Output.RECORD
        needed = list(_tensors(m, args.values())) if summary.needs_arguments else []
        needed += [] if shape is Output.FREE else [tensor]
        for node, worlds, _ in tensor.links:
            node.saved += (Saved(e.storage, m.tape.tick(), worlds, e is tensor) for e in needed)
        return tensor

    return make(summary.result)
