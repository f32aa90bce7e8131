"""Within a run, a costly call to a layer is recorded once, and copied for later calls like it.

Only a pure call is recorded: one that makes new tensors from its arguments and weights, and changes
nothing that was there before. It is copied only while all that it read is as it was.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable

from autofix.analysis.machine import Machine
from autofix.analysis.objects import Instance
from autofix.analysis.values import TRUE, Args, Value, flatten
from autofix.frameworks.summaries.inputs import Inputs
from autofix.frameworks.summaries.recording import Recording
from autofix.frameworks.summaries.replay import Replay
from autofix.frameworks.tensors import Tensor
from autofix.tape.graph import Node
from autofix.tape.numbering import mix, word

WORTH_RECORDING = 60  # expressions; a cheaper call is as quick to run again
MAX_RECORDINGS = 4  # for one key, in different worlds or states of the layer
REUSE = True  # tests switch it off, to compare

Body = Callable[[Machine, Instance, Args], Value]


def call(m: Machine, layer: Instance, args: Args, body: Body) -> Value:
    is_partly_recorded = m.live & m.tape.recording and m.live & ~m.tape.recording
    if is_partly_recorded or _kind(layer) in m.conditions.run_in_full:
        return body(m, layer, args)
    given, training = Inputs(m, args), layer.attributes.get("training", TRUE)
    number = mix(layer.number, training.number, args.fingerprint())
    recordings: list[Recording] = m.recordings.setdefault((layer, given.key, _mode(m)), [])
    if (
        REUSE
        and given.is_plain
        and (known := next((e for e in recordings if e.fits(m, given)), None))
    ):
        replay = Replay(m, known, given)
        number = m.fresh(number) if known.draws else number
        _renumber(m, replay.nodes, replay.result, number, replay.began)
        return replay.result
    recording, budget = Recording(m, given), m.budget
    result = body(m, layer, args)
    recording.end(m, result)
    is_worth_it = _kind(layer) in m.conditions.summarised or budget - m.budget >= WORTH_RECORDING
    if not (is_worth_it and recording.is_pure(m)):
        # For good: a repair may make it pure, and must not change how its values are numbered.
        m.conditions.run_in_full.add(_kind(layer))
        return result
    m.conditions.summarised.add(_kind(layer))
    number = m.fresh(number) if recording.draws else number
    _renumber(m, recording.nodes, result, number, recording.began)
    if len(recordings) < MAX_RECORDINGS and recording.keep(m):
        recordings.append(recording)
    return result


def _kind(layer: Instance) -> tuple[str, str]:
    return layer.kind.path, layer.kind.name


def _mode(m: Machine) -> Hashable:
    tape, saving = m.tape, m.tape.saving
    recording = bool(m.live & tape.recording), bool(tape.pause)
    return recording, saving.autocast, saving.copies, bool(saving.inference), m.trainable, m.on_gpu


def _renumber(m: Machine, nodes: list[Node], result: Value, number: int, began: int) -> None:
    """Numbers that depend on the arguments alone, so that a call and a copy of it agree."""
    # Counted from the end, since it is the earliest nodes that go when an argument is detached.
    # Told apart by column, since a repair moves lines.
    later: Counter[int] = Counter()
    for node in reversed(nodes):
        kind = mix(word(node.operation), node.site.node.col_offset)
        later[kind] += 1
        node.number = mix(number, kind, later[kind])
    for index, part in enumerate(flatten(result)):
        if isinstance(part, Tensor) and part.storage.time >= began:
            part.links = part.edges()
            part.number, part.stamp = mix(number, -1 - index), m.tape.tick()
