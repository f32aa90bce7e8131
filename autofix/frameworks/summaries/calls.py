"""Within a run, a costly call to a layer is recorded once, and copied for later calls like it.

Only a pure call is recorded: one that makes new tensors from its arguments and weights, and changes
nothing that was there before. The copy has the same graph, so rules find the same faults on it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sized
from itertools import takewhile

from autofix.analysis.containers import Dict, List
from autofix.analysis.machine import Machine
from autofix.analysis.objects import Instance
from autofix.analysis.values import ABSENT, TRUE, Args, Choice, Const, Unknown, Value, flatten
from autofix.frameworks.summaries.inputs import Inputs
from autofix.frameworks.summaries.replay import Recording, Replay
from autofix.frameworks.tensors import Tensor
from autofix.tape.graph import Node, upstream
from autofix.tape.numbering import mix, word

WORTH_RECORDING = 60  # expressions; a cheaper call is as quick to run again
MAX_RECORDINGS = 4  # for one key, in different worlds or states of the layer
REUSE = True  # tests switch it off, to compare

Body = Callable[[Machine, Instance, Args], Value]


def call(m: Machine, layer: Instance, args: Args, body: Body) -> Value:
    kind, tape = (layer.kind.path, layer.kind.name), m.tape
    is_recording = bool(m.live & tape.recording)
    if m.conditions.summarised.get(kind) is False or (is_recording and m.live & ~tape.recording):
        return body(m, layer, args)
    given, training = Inputs(m, args), layer.attributes.get("training", TRUE)
    number = mix(layer.number, training.number, args.fingerprint())
    saving = tape.saving.autocast, tape.saving.copies, bool(tape.saving.inference)
    key: Hashable = layer, given.key, is_recording, bool(tape.pause), saving, m.trainable, m.on_gpu
    recordings: list[Recording] = m.recordings.setdefault(key, [])
    if REUSE and given.is_plain and (known := next((e for e in recordings if e.fits(m)), None)):
        replay = Replay(m, known, given)
        _renumber(
            m, replay.nodes, replay.result, m.fresh(number) if known.draws else number, replay.began
        )
        return replay.result
    recording, budget, counts = Recording(m, given), m.budget, _counts(m)
    outer, m.oldest_changed = m.oldest_changed, recording.began
    result = body(m, layer, args)
    is_pure = m.oldest_changed >= recording.began and counts == _counts(m)
    m.oldest_changed = min(outer, m.oldest_changed)
    if not m.conditions.summarised.setdefault(kind, budget - m.budget >= WORTH_RECORDING):
        return result
    parts = list(flatten(result))
    roots = [edge for part in parts if isinstance(part, Tensor) for edge in part.edges()]
    nodes = [*takewhile(lambda node: node.time > recording.began, upstream(roots))][::-1]
    sources = {edge.node for edges in given.edges for edge in edges}
    older = {e.node for node in nodes for e in node.inputs if e.node.time < recording.began}
    if not is_pure or any(map(_is_spoilt, nodes)) or not all(e.leaf for e in older - sources):
        # A repair may change whether it is pure, and must not change how its values are numbered.
        m.conditions.summarised[kind] = False
        return result
    recording.finish(m, result, nodes)
    _renumber(m, nodes, result, m.fresh(number) if recording.draws else number, recording.began)
    can_copy = given.is_plain and all(map(_can_copy, parts)) and recording.is_self_contained(m)
    if can_copy and len(recordings) < MAX_RECORDINGS:
        recordings.append(recording.frozen())
    return result


def _counts(m: Machine) -> tuple[int, ...]:
    tape = m.tape
    logs: list[Sized] = [tape.events, tape.refusals, tape.adjustments, tape.rebindings]
    logs += tape.refills, tape.leaves
    return (*map(len, logs), m.trainable, id(tape.pause), tape.recording)


def _is_spoilt(node: Node) -> bool:
    return any(e.storage.writes and e.storage.writes[-1].time > e.time for e in node.saved)


def _can_copy(value: Value) -> bool:
    if type(value) is Unknown:
        return not (value.members or value.weights or value.name or value.surely_tensor)
    return value is ABSENT or isinstance(value, Tensor | Const | Choice | List | Dict)


def _renumber(m: Machine, nodes: list[Node], result: Value, number: int, began: int) -> None:
    """Numbers that depend on the arguments alone, so that a call and a copy of it agree."""
    # Counted from the end, since it is the earliest nodes that go when an argument is detached.
    later: Counter[int] = Counter()
    for node in reversed(nodes):
        kind = mix(word(node.operation), node.site.node.col_offset)
        later[kind] += 1
        node.number = mix(number, kind, later[kind])
    for index, part in enumerate(flatten(result)):
        if isinstance(part, Tensor) and part.storage.time >= began:
            part.links = part.edges()
            part.number, part.stamp = mix(number, -1 - index), m.tape.tick()
