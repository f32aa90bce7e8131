"""Checks that a repair hands each step the gradients that were meant for it.

A gradient is numbered as the sum, over all paths from the loss to a leaf, of the product of
numbers for the edges. Two programs that give equal numbers compute the same gradient, up to which
side of a step the weights were read on.
"""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from autofix.analysis.values import union
from autofix.repair.candidates import Keeps
from autofix.tape.events import Backward
from autofix.tape.graph import Leaf
from autofix.tape.numbering import mix
from autofix.tape.path_conditions import ALL, Worlds
from autofix.tape.recorder import Tape
from autofix.tape.training import rounds

PRIME = (1 << 61) - 1
TRANSPARENT = ("clone", "contiguous")


class Delivery(NamedTuple):
    """One leaf's gradient at one step."""

    meant: int = 0
    actual: int = 0


def gradients(backward: Backward, since: int = 0) -> dict[Leaf, int]:
    """Paths through nodes older than `since` are left out."""
    weights = Counter(edge.node for edge in backward.roots)
    for node in backward.reached:
        if weight := weights[node] % PRIME:
            for edge in node.inputs:
                if edge.node.leaf or edge.node.time > since:
                    factor = 1 if node.operation in TRANSPARENT else mix(node.number, edge.slot)
                    weights[edge.node] += weight * factor
    return {leaf: weights[leaf.node] % PRIME for leaf in backward.contributions}


def deliveries(tape: Tape, world: Worlds, recent: bool) -> dict[tuple[int, int], Delivery]:
    """The gradient of each leaf at each step, keyed by leaf number and count of earlier steps."""
    computed: dict[Backward, dict[Leaf, int]] = {}
    last: dict[object, int] = {}
    for backward in tape.backwards:
        since = last.get(backward.site.node, 0) if recent else 0
        computed[backward], last[backward.site.node] = gradients(backward, since), backward.time
    found: dict[tuple[int, int], Delivery] = {}
    counts: Counter[int] = Counter()

    def deliver(leaf: Leaf, meant: list[Backward], actual: list[Backward]) -> None:
        sums = (
            sum(computed[each].get(leaf, 0) for each in group) % PRIME for group in (meant, actual)
        )
        found[leaf.node.number, counts[leaf.node.number]] = Delivery(*sums)
        counts[leaf.node.number] += 1

    for each in rounds(tape, world):
        meant = {backward: each.meant(backward) for backward in each.backwards}
        for leaf, arrived in (pair for step in each.steps for pair in step.arrived.items()):
            actual = [contribution.backward for contribution, _ in arrived]
            deliver(leaf, [b for b in actual if leaf in meant.get(b, ())], actual)
        if not each.leaves:  # with no step to go by, every gradient counts
            for leaf in dict.fromkeys(leaf for b in each.backwards for leaf in b.contributions):
                deliver(leaf, each.backwards, each.backwards)
        for backward in each.backwards if each.leaves else ():
            for leaf, share in backward.contributions.items():
                if share.read and not (share.steps or leaf.parameter):  # as an attack's input
                    deliver(leaf, [backward], [backward])
    return found


def holds(before: Tape, after: Tape, world: Worlds, promise: Keeps, may_leak: bool) -> bool:
    """Whether the promise is kept. `may_leak` allows extra gradients, left to a later repair."""
    if promise is Keeps.UNCHECKED:
        return True
    old, new = (deliveries(tape, world, promise is Keeps.RECENT) for tape in (before, after))
    for key in old.keys() | new.keys():
        was, now = old.get(key, Delivery()), new.get(key, Delivery())
        if promise is Keeps.REACH:
            if was.meant and not now.actual:
                return False
        elif now.actual != was.meant:
            leaked_already = was.actual != was.meant
            if now.meant != was.meant or not (may_leak or leaked_already):
                return False
    return True


def starves(before: Tape, after: Tape, by_any_reader: bool) -> bool:
    """Whether, in any world at all, a leaf no longer gets a gradient that a step took.

    With `by_any_reader`, it is enough that some code read it, or that unread code may have.
    """
    old, new = (_fed(tape, by_any_reader) for tape in (before, after))
    is_comparable = before.complete and after.complete
    return is_comparable and any(worlds & ~new.get(leaf, 0) for leaf, worlds in old.items())


def _fed(tape: Tape, by_any_reader: bool) -> dict[int, Worlds]:
    found: dict[int, Worlds] = {}
    for backward in tape.backwards:
        for leaf, each in backward.contributions.items():
            readers = ALL if by_any_reader else union(step.worlds for step in each.steps)
            found[leaf.node.number] = found.get(leaf.node.number, 0) | each.read & readers
    return found
