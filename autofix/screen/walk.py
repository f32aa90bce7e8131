"""The books of one pass through one function."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from autofix.screen.bindings import Bindings
from autofix.screen.conditions import truth
from autofix.screen.guesses import FRESH, LEAF, NEEDED, NOTHING, Guess, Memory, join
from autofix.screen.things import Function
from autofix.source.parsing import Source

if TYPE_CHECKING:
    from autofix.screen.screen import Screen

# Code that may write into memory that autograd needs.
Hazards = frozenset[ast.AST]
ANYWHERE = ast.Pass()


class Effect(NamedTuple):
    """What a call does to the memory of its arguments."""

    saves: Memory
    writes: Memory
    tracked_writes: Memory
    result: Guess
    hazards: Hazards
    leading: frozenset[ast.AST] = frozenset()  # the calls on the way to them

    @property
    def is_localised(self) -> bool:
        return ANYWHERE not in self.leading


class Walk(Bindings):
    node: ast.AST  # what is being done
    discarded: ast.AST | None = None  # the last call that was a statement of its own
    wanted: str | None = None  # at a module's top level, the one name that is asked for

    def __init__(
        self, screen: Screen, source: Source, building: bool, function: Function | None = None
    ) -> None:
        super().__init__()
        self.screen = screen
        self.source = source
        self.function = function
        self.building = building  # in a constructor or an import, which no backward will reach
        self.recording = True
        self.loop_exits: list[dict[str, Guess]] = []
        self.next_cell: Memory = FRESH << 1
        self.needed: Memory = NEEDED | LEAF
        self.ever_needed: Memory = 0  # in branches that have returned
        self.written: Memory = 0
        self.tracked: Memory = 0
        self.carried = 0  # writes and kept tensors, which make the second turn of a loop differ
        self.decisions = 0  # tests that were settled
        self.returned = NOTHING
        self.hazards: set[ast.AST] = set()
        self.leading: set[ast.AST] = set()

    def new_cell(self) -> Memory:
        cell = self.next_cell
        self.next_cell = cell << 1
        return cell

    def save(self, memory: Memory) -> None:
        if self.recording and not self.building:
            self.needed |= memory

    def write(self, memory: Memory, tracked: bool = True) -> None:
        self.carried += 1
        self.written |= memory
        tracked &= self.recording
        if tracked:
            self.tracked |= memory
        if self.building:
            harmed = memory & LEAF if tracked else 0
        else:
            harmed = memory if self.screen.every_write else memory & self.needed
        if harmed:
            self.hazards.add(self.node)

    def lose_track(self) -> None:
        """A hazard in which any part of the module may have a hand."""
        self.hazards.add(self.node)
        self.leading.add(ANYWHERE)

    def decide(self, test: Guess) -> bool | None:
        answer = truth(test)
        self.decisions += answer is not None
        return answer

    def branch(self, *ways: Callable[[], bool]) -> bool:
        """Take each way from here. A way, and this, tells whether it can reach its end."""
        attributes, needed, after = self.screen.attributes, self.needed, 0
        outer, self.replaced = self.replaced, {}
        outer_attributes, attributes.replaced = attributes.replaced, {}
        ends, attribute_ends = [], []
        for way in ways:
            self.needed = needed
            reaches_end = way()
            bound = self.undo()
            if reaches_end:
                ends.append(bound)
                after |= self.needed
            self.ever_needed |= self.needed
            # Attributes outlast a `return`.
            attribute_ends.append(attributes.undo() if attributes.replaced else {})
        self.needed = after | needed
        self.merge(outer, ends)
        attributes.merge(outer_attributes, attribute_ends)
        return bool(ends)

    def loop(self, turn: Callable[[], object]) -> None:
        """A second turn matters where a write meets what the first saved, or a test may change."""
        carried, decisions, changes_options = self.carried, self.decisions, False

        def one_turn() -> bool:
            nonlocal changes_options
            self.screen.spend()
            outer, self.loop_exits = self.loop_exits, []
            turn()
            for names in self.loop_exits:
                for name in self.replaced.keys() & names:
                    self.names[name] = join(self.names[name], names[name])
            self.loop_exits = outer
            olds = [*self.replaced.values(), *self.screen.attributes.replaced.values()]
            changes_options = any(old and old.is_exact and old.is_plain for old in olds)
            self.needed |= self.ever_needed
            return True

        self.branch(one_turn, lambda: True)
        carries = self.carried > carried and not self.building
        if carries or (self.decisions > decisions and changes_options):
            self.branch(one_turn, lambda: True)

    def effect(self, arguments: Memory) -> Effect:
        """What the callers need to know, given the cells that stood for the arguments."""
        needed = self.needed | self.ever_needed

        def outside(memory: Memory) -> Memory:
            own = memory & ~(arguments | LEAF)
            return memory & ~own | (NEEDED if own & needed else 0) | (FRESH if own & ~needed else 0)

        return Effect(
            needed & arguments,
            self.written & arguments,
            self.tracked & arguments,
            self.returned.with_memory(outside),
            frozenset(self.hazards),
            frozenset(self.leading),
        )
