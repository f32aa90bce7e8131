"""Counters of loops that are run for fewer turns than they really take."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autofix.analysis.values import Const, Unknown, Value, known
from autofix.tape.numbering import mix, word
from autofix.tape.path_conditions import ALL, Worlds, coin

if TYPE_CHECKING:
    from autofix.analysis.machine import Machine

ABRIDGED_TURNS = 2


class Count(Unknown):
    """An int that is `index` in the abridged run, and may be larger in a real one.

    The abridged run is kept consistent with itself: its last turn is the loop's last, and every
    period, as in `step % 100`, is taken to be two.
    """

    def __init__(self, index: int, exact: bool = False, limit: Value | None = None) -> None:
        super().__init__(mix(word("count"), index), "number")
        self.index = index
        self.exact = exact  # the first turn is the real first
        self.limit = limit  # the length of the real loop

    def plus(self, amount: int) -> Count:
        return Count(self.index + amount, self.exact, self.limit)

    def truth(self, m: Machine) -> Worlds:
        return ALL if self.index else 0

    def instance_of(self, m: Machine, kind: Value) -> Worlds:
        return Const(self.index).instance_of(m, kind)

    def abridged_value(self, other: Value) -> int | None:
        """What `other` is in the abridged run, if it is a counter or lies at the loop's end."""
        if isinstance(other, Count):
            return other.index
        limit, constant = known(self.limit, int), known(other, int)
        if limit is not None and constant is not None and constant >= max(limit - 1, 4):
            return ABRIDGED_TURNS + int(constant - limit)
        if isinstance(other, Unknown) and isinstance(self.limit, Unknown):
            base, offset = other.shifted or (other.number, 0)
            limit_base, limit_offset = self.limit.shifted or (self.limit.number, 0)
            if base == limit_base:
                return ABRIDGED_TURNS + offset - limit_offset
        return None

    def equals(self, other: Value) -> Worlds:
        if (value := self.abridged_value(other)) is not None:
            return ALL if self.index == value else 0
        constant = known(other, (int, float))
        if constant is not None and (self.exact or constant <= self.index):
            return ALL if constant == self.index else 0
        return 0 if self.exact else coin(self.number, other.number)

    def below(self, other: Value, or_equal: bool) -> Worlds:
        value = self.abridged_value(other)
        constant = known(other, (int, float))
        if value is None and constant is not None and (self.exact or constant < self.index + 1):
            value = constant
        if value is not None:
            return ALL if self.index < value or (or_equal and self.index == value) else 0
        # One answer for all later turns, so that a warm-up that has ended stays ended.
        return ALL if self.exact else coin(word("count"), other.number)


class Remainder(Unknown):
    """A counter modulo some period."""

    def __init__(self, count: Count) -> None:
        super().__init__(mix(word("remainder"), count.index % 2), "number")
        self.odd = count.index % 2 == 1

    def truth(self, m: Machine) -> Worlds:
        return ALL if self.odd else 0

    def equals(self, other: Value) -> Worlds:
        return ALL if self.odd != (known(other, int) == 0) else 0
