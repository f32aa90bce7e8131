"""Finds the nodes that a backward pass can no longer use, and why."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from autofix.tape.events import Backward
from autofix.tape.graph import Node, Saved, Write
from autofix.tape.path_conditions import Worlds
from autofix.tape.recorder import Tape


@dataclass(eq=False, repr=False)
class Stale:
    """A node whose buffers an earlier backward freed, or whose weights were updated since."""

    node: Node
    worlds: Worlds
    earlier: Backward
    update: Write | None = None

    @property
    def time(self) -> int:
        return (self.update or self.earlier).time


def overwrites(backward: Backward, node: Node) -> Iterator[tuple[Saved, Write, Worlds]]:
    """In each world, the first write to each tensor that the node saved."""
    for saved in node.saved:
        intact = saved.worlds & backward.reached[node]
        for write in saved.storage.writes:
            if (
                saved.time < write.time < min(backward.time, saved.until)
                and not write.refused
                and (worlds := intact & write.worlds)
            ):
                intact &= ~worlds
                yield saved, write, worlds


def stale_nodes(tape: Tape, backward: Backward) -> list[Stale]:
    found: list[Stale] = []
    if backward is tape.backwards[0]:
        return found
    for node, reached in backward.surely_reached.items():
        for earlier, freed in node.freed:
            if earlier.time < backward.time and freed & reached:
                found.append(Stale(node, freed & reached, earlier))
        for _, write, worlds in overwrites(backward, node):
            if write.step and (cause := _last_backward(tape, write, worlds & reached)):
                found.append(Stale(node, worlds & reached & cause.worlds, cause, write))
    return found or list(_outdated_copies(tape, backward))


def _outdated_copies(tape: Tape, backward: Backward) -> Iterator[Stale]:
    """Values made from weights without saving them, so that nothing is raised after a step."""
    last_step = next((each for each in reversed(tape.steps) if each.time < backward.time), None)
    for node, reached in backward.surely_reached.items():
        if not last_step or node.time > last_step.time or node.is_view or node.guessed:
            continue
        writes = (
            w for edge in node.inputs if edge.node.leaf for w in edge.node.leaf.storage.writes
        )
        steps = (w for w in writes if w.step and node.time < w.time < backward.time)
        write = next((each for each in steps if each.worlds & reached), None)
        cause = write and _last_backward(tape, write, reached & write.worlds)
        if write and cause:
            in_every_turn = node in cause.reached and cause.site.route == backward.site.route
            built_once = any(turn.first_began > node.time for turn in backward.site.turns())
            if node.operation == "clone" or (
                in_every_turn and built_once and node.operation != "getitem"
            ):
                yield Stale(
                    node, reached & write.worlds & cause.worlds, cause, replace(write, hidden=True)
                )


def _last_backward(tape: Tape, write: Write, worlds: Worlds) -> Backward | None:
    earlier = (each for each in reversed(tape.backwards) if each.time < write.time)
    return next((each for each in earlier if each.worlds & worlds), None)
