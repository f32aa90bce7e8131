"""What a pure call left on the tape, and how that is copied for another call."""

from __future__ import annotations

from copy import copy

from autofix.analysis.containers import Dict, List
from autofix.analysis.machine import Machine
from autofix.analysis.trace import Application, Trace, UnreadCall
from autofix.analysis.values import Choice, Option, Unknown, Value, choose, flatten
from autofix.frameworks import dtypes
from autofix.frameworks.summaries.inputs import Inputs
from autofix.frameworks.tensors import Tensor, joined
from autofix.source.sites import Activation, Site, Turn
from autofix.tape.graph import Cut, Dtypes, Edge, Node, Saved, Storage
from autofix.tape.path_conditions import Worlds

NODES_PER_EXPRESSION = 2  # copying this many counts as one expression against the work limit


class Recording:
    result: Value
    nodes: list[Node]  # oldest first

    def __init__(self, m: Machine, given: Inputs) -> None:
        self.given, self.site, self.worlds = given, m.site(), m.live
        self.cuts = [tensor.cuts for tensor in given.tensors]
        self.pause = m.tape.pause
        self.began = self.ended = m.tape.tick()
        trace = m.trace or Trace()
        self._starts = (
            len(m.looked_at),
            m.draws,
            len(self.pause.sources) if self.pause else 0,
            len(trace.operations),
            len(trace.unread_calls),
            len(trace.exposures),
            len(trace.may_save),
        )

    def finish(self, m: Machine, result: Value, nodes: list[Node]) -> None:
        looked, draws, sources, operations, unread, *_ = self._starts
        self.result, self.nodes, self.ended = result, nodes, m.tape.tick()
        self.draws = m.draws > draws
        self.states = {each: each.version for each in m.looked_at[looked:]}
        self.paused = self.pause.sources[sources:] if self.pause else []
        self.operations = m.trace.operations[operations:] if m.trace else []
        self.unread_calls = m.trace.unread_calls[unread:] if m.trace else []

    def is_self_contained(self, m: Machine) -> bool:
        """Whether it refers to nothing older than itself but its arguments and the weights."""
        given, began = self.given, self.began
        parts = list(flatten(self.result))
        made = [each for each in parts if isinstance(each, Tensor) and each not in given.tensors]
        sources = {edge.node for edges in given.edges for edge in edges}
        cuts = [each.cuts for each in parts] + [c for node in self.nodes for _, c in node.blocked]
        known_cuts = frozenset().union(*self.cuts, [self.pause])
        if (
            any(each.storage.time < began or each.restriction for each in made)
            or not all(edge.node.leaf or edge.node in sources for edge in self.paused)
            or not all(each <= known_cuts for each in cuts)
            or given.dtypes != [each.storage.dtypes for each in given.tensors]
        ):
            return False
        if m.trace is None:
            return True
        *_, exposures, may_save = self._starts
        seen = {each.storage for each in m.trace.exposures[exposures:]}
        seen.update(storage for *_, storage in m.trace.may_save[may_save:])
        outer = [each.storage for each in (*made, *given.tensors)]
        return seen.isdisjoint(outer) and not any(
            overlap.other.time < began
            for each in made
            for overlap in m.trace.may_share.get(each.storage, ())
        )

    def frozen(self) -> Recording:
        """With a result and nodes of its own, since the caller may change those that it got."""
        self.result = _snapshot(self.result, self.given)
        outputs = {e.storage for e in flatten(self.result) if isinstance(e, Tensor)}
        self.saved = [
            [copy(e) for e in node.saved if e.storage.time < self.began or e.storage in outputs]
            for node in self.nodes
        ]
        results = list(flatten(self.result))
        held = [at for e in results if isinstance(e, List | Choice) for _, at in _options(e)]
        held += [e.worlds for each in results if isinstance(each, Tensor) for e in each.links]
        for node, saved in zip(self.nodes, self.saved, strict=True):
            held += [node.certain, node.frees, *(e.worlds for e in node.inputs)]
            held += [each.worlds for each in saved]
        # No condition has told its worlds apart, so it is taken to go the same way in all others.
        self.is_straight = all(not at or at & self.worlds == self.worlds for at in held)
        self.sure = [getattr(each, "surely_tensor", False) for each in self.given.values]
        self.dtypes = {each: each.dtypes for each in outputs}
        return self

    def fits(self, m: Machine) -> bool:
        return (self.is_straight or not m.live & ~self.worlds) and all(
            each.version == version for each, version in self.states.items()
        )


def _options(value: List | Choice) -> list[Option]:
    return value.entries if isinstance(value, List) else value.options


def _snapshot(value: Value, given: Inputs) -> Value:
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


class Replay:
    """A copy of a recorded call, made here and now with other arguments."""

    def __init__(self, m: Machine, old: Recording, given: Inputs) -> None:
        self.m, self.old, self.given, self.site = m, old, given, m.site()
        self.began = m.tape.tick()
        self.shift = self.began - old.began
        m.tape.clock = old.ended + self.shift
        m.spend(1 + len(old.nodes) // NODES_PER_EXPRESSION)
        m.operations += 1
        m.draws += old.draws
        m.looked_at += old.states
        pairs = zip(old.given.tensors, given.tensors, strict=True)
        self._storages = {was.storage: now.storage for was, now in pairs}
        self._values: dict[Value, Value] = dict(zip(old.given.values, given.values, strict=True))
        self._sources = {
            edge.node: now
            for edges, now in zip(old.given.edges, given.edges, strict=True)
            for edge in edges
        }
        self._activations: dict[Activation, Activation] = {old.site.activation: m.frame}
        self._turns: dict[Turn | None, Turn | None] = {old.site.turn: m.turn}
        self._nodes: dict[Node, Node] = {}
        for node, saved in zip(old.nodes, old.saved, strict=True):
            self._nodes[node] = self._node(node, saved)
        self.nodes = list(self._nodes.values())
        self.result = self._value(old.result)
        for value, is_sure in zip(given.values, old.sure, strict=True):
            if is_sure and isinstance(value, Unknown):
                value.surely_tensor = True
        if m.tape.pause:
            m.tape.pause.sources += self._edges(old.paused)
        self._trace()

    def _where(self, worlds: Worlds) -> Worlds:
        return self.m.live if worlds and self.old.is_straight else worlds & self.m.live

    def _node(self, old: Node, saved: list[Saved]) -> Node:
        shift = self.shift
        node = Node(
            old.operation,
            self._site(old.site),
            old.time + shift,
            old.number,
            self._edges(old.inputs),
            self._where(old.certain),
            self._where(old.frees),
            old.is_view,
            old.guessed,
            None,
            old.layer,
        )
        for each in saved:
            if worlds := self._where(each.worlds):
                storage, until = self._storage(each.storage), each.until + shift
                node.saved.append(Saved(storage, each.time + shift, worlds, each.is_output, until))
        if old.blocked:
            node.blocked = tuple((slot, self._cuts(cuts)) for slot, cuts in old.blocked)
        return node

    def _edges(self, edges: list[Edge] | tuple[Edge, ...]) -> list[Edge]:
        found: dict[tuple[Node, int], int] = {}
        for node, worlds, slot in edges:
            worlds = self._where(worlds)
            for new, held, _ in self._sources.get(node) or [(self._nodes.get(node, node), -1, 0)]:
                if shared := worlds & held:
                    found[new, slot] = found.get((new, slot), 0) | shared
        return [Edge(node, worlds, slot) for (node, slot), worlds in found.items()]

    def _site(self, site: Site) -> Site:
        node = self.site.node if site.activation is self.old.site.activation else site.node
        return Site(node, self._activation(site.activation), self._turn(site.turn))

    def _activation(self, old: Activation) -> Activation:
        if old not in self._activations:
            caller = old.caller and self._site(old.caller)
            self._activations[old] = Activation(old.source, old.function, caller)
        return self._activations[old]

    def _turn(self, old: Turn | None) -> Turn | None:
        if old and old not in self._turns:
            same_loop = (new for was, new in self._turns.items() if was and was.loop is old.loop)
            loop = getattr(next(same_loop, None), "loop", None) or self._site(old.loop)
            began, first = old.began + self.shift, old.first_began + self.shift
            self._turns[old] = Turn(loop, old.index, began, first)
        return self._turns.get(old)

    def _storage(self, old: Storage) -> Storage:
        if old not in self._storages and old.time >= self.old.began:
            new = self._storages[old] = Storage(self._site(old.made), old.time + self.shift)
            new.blank, new.scratch, new.from_caller = old.blank, old.scratch, old.from_caller
            new.inference = old.inference and self.m.tape.saving.inference
            new.dtypes = self._dtypes(self.old.dtypes.get(old))
        return self._storages.get(old, old)

    def _dtypes(self, old: Dtypes | None) -> Dtypes | None:
        if old is None:
            return None
        new: Dtypes = frozenset(each for each in old if isinstance(each, str))
        for was, now in zip(self.old.given.tensors, self.given.tensors, strict=True):
            if not (sources := dtypes.of(was.storage)).isdisjoint(old - new):
                old, new = old - sources, new | dtypes.of(now.storage)
        return new if old <= new else None

    def _cuts(self, old: frozenset[Cut]) -> frozenset[Cut]:
        pairs = zip(self.old.cuts, self.given.tensors, strict=True)
        inherited = [now.cuts for was, now in pairs if not was.isdisjoint(old)]
        pause = self.m.tape.pause
        return joined([*inherited, frozenset([pause] if pause and self.old.pause in old else [])])

    def _value(self, old: Value) -> Value:
        if old not in self._values:
            self._values[old] = self._copy(old)
        return self._values[old]

    def _copy(self, old: Value) -> Value:
        m = self.m
        if isinstance(old, Choice):
            return choose([(self._value(each), self._where(at)) for each, at in old.options])
        if type(old) is Unknown:
            return Unknown(old.number, old.kind, self._cuts(old.cuts))
        if not isinstance(old, Tensor | List | Dict):
            return old
        new = copy(old)
        new.born += self.shift
        if isinstance(new, Tensor):
            new.storage, new.cuts = self._storage(new.storage), self._cuts(new.cuts)
            new.links, new.root = tuple(self._edges(new.links)), new
            new.past, new.relinked = (), 0
        elif isinstance(new, List):
            new.entries, new.worlds = (
                [(self._value(e), self._where(at)) for e, at in new.entries],
                m.live,
            )
        else:
            new.entries = {n: (key, self._value(each)) for n, (key, each) in new.entries.items()}
            new.worlds = m.live
        return new

    def _trace(self) -> None:
        if (trace := self.m.trace) is None:
            return
        old = self.old
        trace.copies += self.nodes
        read = {e for each in old.operations for e in each.operands if e.time < old.began}
        operands = [self._storage(each) for each in read]
        trace.operations.append(Application(self.site, self.began, operands, old.draws))
        for site, time, callee, args in old.unread_calls:
            trace.unread_calls.append(UnreadCall(self._site(site), time + self.shift, callee, args))
        for was, now in zip(old.given.tensors, self.given.tensors, strict=True):
            taken = [
                trace.no_wider.get(e) for e in dtypes.of(was.storage) if not isinstance(e, str)
            ]
            if taken and all(taken) and (weights := taken[0]):
                unknown = (each for each in dtypes.of(now.storage) if isinstance(each, Storage))
                trace.no_wider |= dict.fromkeys(unknown, weights)
