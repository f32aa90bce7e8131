"""What one call to a layer did, and all that it depended on."""

from __future__ import annotations

from copy import copy
from itertools import takewhile
from typing import NamedTuple

from autofix.analysis.containers import Dict, List
from autofix.analysis.machine import Machine
from autofix.analysis.objects import Instance
from autofix.analysis.trace import Trace
from autofix.analysis.values import ABSENT, Choice, Const, Unknown, Value, flatten
from autofix.frameworks.summaries.inputs import Inputs
from autofix.frameworks.tensors import Tensor, tensors_in
from autofix.tape.graph import Node, upstream
from autofix.tape.path_conditions import ALL


class Marks(NamedTuple):
    """How far the run's counters and logs had got."""

    draws: int
    tests: int
    looked_at: int
    variables_read: int
    paused: int
    operations: int
    unread_calls: int
    exposures: int
    may_save: int
    training: tuple[object, ...]  # what a pure call leaves as it is

    @classmethod
    def of(cls, m: Machine) -> Marks:
        tape, trace = m.tape, m.trace or _NO_TRACE
        logs = tape.events, tape.refusals, tape.adjustments, tape.rebindings, tape.refills
        return cls(
            m.draws,
            m.tests,
            len(m.looked_at),
            len(m.variables_read),
            len(tape.pause.sources) if tape.pause else 0,
            len(trace.operations),
            len(trace.unread_calls),
            len(trace.exposures),
            len(trace.may_save),
            (
                *(len(each) for each in logs),
                len(tape.leaves),
                m.trainable,
                tape.pause,
                tape.recording,
            ),
        )


_NO_TRACE = Trace()


class Recording:
    """Made as the call begins. `end` and then `keep` complete it."""

    def __init__(self, m: Machine, given: Inputs) -> None:
        self.given, self.site, self.worlds, self.pause = given, m.site(), m.live, m.tape.pause
        self.cuts = [tensor.cuts for tensor in given.tensors]
        self.began, self._start = m.tape.tick(), Marks.of(m)
        self._changed_before, m.oldest_changed = m.oldest_changed, self.began

    def end(self, m: Machine, result: Value) -> None:
        self.result, self.ended = result, m.tape.tick()
        self.draws, self.has_tests = m.draws > self._start.draws, m.tests > self._start.tests
        self._changes_nothing = m.oldest_changed >= self.began
        m.oldest_changed = min(self._changed_before, m.oldest_changed)

    def is_pure(self, m: Machine) -> bool:
        """Whether it only built a sound graph on its arguments and on weights."""
        if not self._changes_nothing or Marks.of(m).training != self._start.training:
            return False
        roots = [edge for each, _ in tensors_in(self.result, ALL) for edge in each.edges()]
        self.nodes = [*takewhile(lambda node: node.time > self.began, upstream(roots))][::-1]
        self._sources = {edge.node for edges in self.given.edges for edge in edges}
        older = {e.node for node in self.nodes for e in node.inputs if e.node.time < self.began}
        return all(e.leaf for e in older - self._sources) and not any(map(_is_spoilt, self.nodes))

    def keep(self, m: Machine) -> bool:
        """Take what a copy of a pure call needs. False if a copy would not be true to it."""
        start, given = self._start, self.given
        parts = list(flatten(self.result))
        made = [each for each in parts if isinstance(each, Tensor) and each not in given.tensors]
        self.paused = self.pause.sources[start.paused :] if self.pause else []
        read = {
            (id(names), name): names for names, name in m.variables_read[start.variables_read :]
        }
        self.variables = [(names, name, names.get(name)) for (_, name), names in read.items()]
        if not (given.is_plain and all(map(_can_copy, parts)) and self._stands_alone(m, made)):
            return False
        seen = (e for e in set(m.looked_at[start.looked_at :]) if type(e) is not Const)
        self.versions = {e: e.version for e in seen if getattr(e, "born", 0) < self.began}
        state = [*self.versions, *(value for *_, value in self.variables)]
        # No condition has had a say, so the call goes the same way in other worlds.
        self.holds_everywhere = not self.has_tests and not any(map(_differs_by_world, state))
        self.result = _snapshot(self.result, given)
        self.dtypes = {each.storage: each.storage.dtypes for each in made}
        # What it saved of its own temporaries is out of anyone's reach, so it is left out.
        self.saved = [
            [copy(e) for e in node.saved if e.storage.time < self.began or e.storage in self.dtypes]
            for node in self.nodes
        ]
        self.sure = [getattr(each, "surely_tensor", True) for each in given.values]
        trace = m.trace or _NO_TRACE
        self.operations = trace.operations[start.operations :]
        self.unread_calls = trace.unread_calls[start.unread_calls :]
        return True

    def _stands_alone(self, m: Machine, made: list[Tensor]) -> bool:
        """Whether its results are new and apart, and it met its arguments as arguments only."""
        given, began = self.given, self.began
        results, arguments = {e.storage for e in made}, {e.storage for e in given.tensors}
        held = (t for *_, value in self.variables if value for t, _ in tensors_in(value, ALL))
        cuts = [each.cuts for each in flatten(self.result)]
        cuts += [blocked for node in self.nodes for _, blocked in node.blocked]
        known_cuts = frozenset().union(*self.cuts, [self.pause])
        trace, start = m.trace or _NO_TRACE, self._start
        exposed = {each.storage for each in trace.exposures[start.exposures :]}
        exposed.update(storage for *_, storage in trace.may_save[start.may_save :])
        shared = (overlap.other for each in results for overlap in trace.may_share.get(each, ()))
        return (
            len(results) == len(set(made))
            and all(each.time >= began for each in (*results, *shared))
            and not any(each.restriction for each in made)
            and arguments.isdisjoint(each.storage for each in held)
            and exposed.isdisjoint(results | arguments)
            and all(edge.node.leaf or edge.node in self._sources for edge in self.paused)
            and all(each <= known_cuts for each in cuts)
            and given.dtypes == [each.storage.dtypes for each in given.tensors]
        )

    def fits(self, m: Machine, given: Inputs) -> bool:
        """Whether a call with the same key would do the same now."""
        pairs = zip(self.given.values, given.values, self.sure, strict=True)
        flags = [(was, now) for was, now, is_tensor in pairs if not is_tensor]
        flags += zip(self.given.scalars, given.scalars, strict=True)
        return (
            (self.holds_everywhere or not m.live & ~self.worlds)
            and not (self.has_tests and any(was.number != now.number for was, now in flags))
            and all(names.get(name) is value for names, name, value in self.variables)
            and all(each.version == version for each, version in self.versions.items())
        )


def _is_spoilt(node: Node) -> bool:
    return any(e.storage.writes and e.storage.writes[-1].time > e.time for e in node.saved)


def _can_copy(value: Value) -> bool:
    if type(value) is Unknown:
        return not (value.members or value.weights or value.name or value.surely_tensor)
    return value is ABSENT or isinstance(value, Tensor | Const | Choice | List | Dict)


def _differs_by_world(value: Value | None) -> bool:
    if isinstance(value, Instance):
        held = [*value.attributes.values(), value.contents]
        return any(_differs_by_world(each) for each in held if not isinstance(each, Instance))
    if isinstance(value, List | Dict):
        is_ragged = isinstance(value, List) and not value.uniform
        return is_ragged or any(type(each) is Choice for each in value.parts())
    return type(value) is Choice


def _snapshot(value: Value, given: Inputs) -> Value:
    """A result that the caller, who may change the one that it got, cannot reach."""
    if isinstance(value, Choice):
        return Choice([(_snapshot(each, given), at) for each, at in value.options])
    if value in given.values or not isinstance(value, Tensor | List | Dict):
        return value
    twin = copy(value)
    if isinstance(twin, Tensor):
        twin.links, twin.root = twin.edges(), twin
    elif isinstance(twin, List):
        twin.entries = [(_snapshot(each, given), at) for each, at in twin.entries]
    else:
        twin.entries = {n: (key, _snapshot(e, given)) for n, (key, e) in twin.entries.items()}
    return twin
