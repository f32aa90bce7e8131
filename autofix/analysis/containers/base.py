"""What lists and dictionaries have in common."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autofix.analysis.values import (
    Args,
    Unknown,
    Value,
    choose,
    union,
)
from autofix.tape.numbering import mix, word
from autofix.tape.path_conditions import ALL, Worlds

if TYPE_CHECKING:
    from autofix.analysis.machine import Machine

FINGERPRINT_DEPTH = 4
ITEMS_PER_EXPRESSION = 32  # going over this many counts as one expression against the work limit
ANY_COLLECTION = ("Iterable", "Sized", "Collection", "Container")


class Container(Value):
    is_builtin = True  # unlike a deque or a defaultdict, which a literal does not build

    def fingerprint(self, depth: int = 0) -> int:
        return self._fingerprint(depth, {})

    def _fingerprint(self, depth: int, done: dict[tuple[Value, int], int]) -> int:
        """Each inner container is read once, since `[[row] * n] * n` holds one row n² times."""
        if depth > FINGERPRINT_DEPTH:
            return 0
        if (self, depth) not in done:
            numbers = [
                part._fingerprint(depth + 1, done)
                if isinstance(part, Container)
                else part.fingerprint(depth + 1)
                for part in self.parts()
            ]
            done[self, depth] = mix(*numbers)
        return done[self, depth]


class Method(Value):
    """A method of a built-in kind of value, taken without being called."""

    def __init__(self, receiver: Value, name: str) -> None:
        self.receiver = receiver
        self.method = name
        self.number = mix(receiver.number, word(name))

    def call(self, m: Machine, args: Args) -> Value:
        return self.receiver.invoke(m, self.method, args)


def is_one_of(kind: Value, *names: str) -> Worlds:
    return ALL if getattr(kind, "name", "").rpartition(".")[2] in names else 0


def picked(m: Machine, key: Value, keys: list[Value]) -> list[Worlds]:
    """Where an unknown key equals each of these. It is always one of them."""
    others = [m.conditions.equal(key.number, own.number) & m.live for own in keys[1:]]
    return [m.live & ~union(others), *others]


def any_of(m: Machine, key: Value, entries: list[tuple[Value, Value]]) -> Value:
    places = picked(m, key, [own for own, _ in entries])
    return choose([(value, worlds) for (_, value), worlds in zip(entries, places, strict=True)])


def lost_item(m: Machine, container: Value, key: Value) -> Value:
    m.tape.lost_track |= any(part.is_tensor for part in container.parts())
    return Unknown(mix(container.fingerprint(), key.fingerprint()))
