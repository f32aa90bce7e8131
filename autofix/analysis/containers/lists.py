"""Lists, tuples and sets."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from autofix.analysis.containers.base import (
    ANY_COLLECTION,
    ITEMS_PER_EXPRESSION,
    Container,
    Method,
    any_of,
    is_one_of,
    lost_item,
    picked,
)
from autofix.analysis.counts import Count
from autofix.analysis.values import (
    MAX_OPTIONS,
    NONE,
    Args,
    Choice,
    Const,
    Elements,
    Option,
    Unknown,
    Value,
    choose,
    flatten,
    known,
    narrow,
    union,
)
from autofix.tape.numbering import mix, word
from autofix.tape.path_conditions import ALL, Worlds

if TYPE_CHECKING:
    from autofix.analysis.machine import Machine

MAX_ITEMS = 512
MAX_ALIGNED = 24  # in a longer list, items that are missing in some worlds shift no others


def _is_data(value: Value) -> bool:
    return not value.has_graph and (
        value.is_tensor or isinstance(value, Container | Const | Unknown)
    )


class Slice(Value):
    def __init__(self, lower: Value, upper: Value, step: Value) -> None:
        self.bounds = lower, upper, step
        self.number = mix(word("slice"), *(bound.fingerprint() for bound in self.bounds))

    def parts(self) -> Iterable[Value]:
        return self.bounds


class List(Container):
    """A list, tuple or set. Each item is there in its own worlds."""

    fields: tuple[str, ...] = ()  # of a named tuple
    worlds = ALL
    born = 0

    def __init__(self, entries: list[Option], kind: str = "list", exact: bool = True) -> None:
        self.entries = entries
        self.kind = kind
        self.exact = exact
        self.number = word(kind)

    @property
    def uniform(self) -> bool:
        return all(worlds is ALL or not self.worlds & ~worlds for _, worlds in self.entries)

    def parts(self) -> Iterable[Value]:
        return (value for value, _ in self.entries)

    def present(self, m: Machine) -> list[Option]:
        m.spend(len(self.entries) // ITEMS_PER_EXPRESSION)
        live = m.live
        return [(narrow(value, live), held & live) for value, held in self.entries if held & live]

    def elements(self, m: Machine) -> Elements:
        items = self.present(m)
        elements = Elements(items, self.exact)
        # Batches can stand for later ones. What has a graph or weights would be used twice.
        if items and not self.exact and all(map(_is_data, flatten(self, 3))):
            elements.again = lambda index: items[index % len(items)][0]
        return elements

    def truth(self, m: Machine) -> Worlds:
        return union(worlds for _, worlds in self.entries)

    def instance_of(self, m: Machine, kind: Value) -> Worlds:
        if kind is self.state:
            return ALL
        return is_one_of(kind, self.kind, self.kind.title(), "Sequence", *ANY_COLLECTION)

    def has_attribute(self, m: Machine, name: str) -> Worlds:
        kind = {"tuple": tuple, "set": set}.get(self.kind, list)
        return ALL if name in self.fields or hasattr(kind, name) else 0

    def length(self, m: Machine) -> Value:
        if len(self.entries) > MAX_ALIGNED and not self.uniform:
            return Unknown(self.fingerprint(), "number")
        counts = {0: m.live}
        for _, held in self.present(m):
            grown: dict[int, Worlds] = {}
            for count, worlds in counts.items():
                for size, where in ((count, worlds & ~held), (count + 1, worlds & held)):
                    if where:
                        grown[size] = grown.get(size, 0) | where
            counts = grown
        return choose([(Const(n) if self.exact else Count(n), at) for n, at in counts.items()])

    def entries_at(self, m: Machine, index: int) -> list[tuple[int, Worlds]]:
        """Which entry an index means, in which worlds."""
        if len(self.entries) > MAX_ALIGNED or self.uniform:
            size = len(self.entries)
            return [(index % size, m.live)] if -size <= index < size else []
        order = range(len(self.entries)) if index >= 0 else range(len(self.entries) - 1, -1, -1)
        to_skip = {index if index >= 0 else -index - 1: m.live}
        found = []
        for position in order:
            held = self.entries[position][1]
            if hit := to_skip.get(0, 0) & held:
                found.append((position, hit))
            left: dict[int, Worlds] = {}
            for count, worlds in to_skip.items():
                for remaining, where in ((count, worlds & ~held), (count - 1, worlds & held)):
                    if where and remaining >= 0:
                        left[remaining] = left.get(remaining, 0) | where
            if not (to_skip := left):
                break
        return found

    def _index(self, key: Value) -> int | None:
        if isinstance(key, Count):
            # A later turn of an abridged loop could be at any item of a full list.
            is_known = key.exact or not self.exact or len(self.entries) <= 2
            return key.index if is_known else None
        index: int | None = known(key, int)
        return index

    def item(self, m: Machine, key: Value) -> Value:
        if isinstance(key, Choice):
            return m.fork(key.options, lambda option: self.item(m, option))
        if isinstance(key, Slice):
            return self._slice(m, key)
        index = self._index(key)
        if index is not None and (found := self.entries_at(m, index)):
            return choose([(self.entries[at][0], worlds) for at, worlds in found])
        entries = self.present(m)
        if entries and not self.exact and index is not None:
            return entries[-1 if index >= 0 else 0][0]
        if entries and all(known(value, int) is not None for value, _ in entries):
            return Unknown(mix(self.fingerprint(), key.fingerprint()), "number")
        if index is None and not isinstance(key, Count) and 0 < len(entries) <= MAX_OPTIONS:
            return any_of(m, key, [(Const(i), value) for i, (value, _) in enumerate(entries)])
        return lost_item(m, self, key)

    def _slice(self, m: Machine, key: Slice) -> Value:
        entries = self.present(m)
        bounds = [
            bound.index if isinstance(bound, Count) else known(bound, int) for bound in key.bounds
        ]
        open_ended = [isinstance(bound, Const) and bound.value is None for bound in key.bounds]
        clear = all(at is not None or end for at, end in zip(bounds, open_ended, strict=True))
        if not (clear or self.exact) and open_ended == [True, False, True]:
            return List(entries, self.kind, exact=False).made_by(m)  # its few items are the first
        if not clear or bounds[2] == 0 or any(m.live & ~held for _, held in entries):
            return lost_item(m, self, key)
        return new_list(m, [value for value, _ in entries[slice(*bounds)]], self.kind, self.exact)

    def set_item(self, m: Machine, key: Value, value: Value) -> None:
        m.change(self)
        size = len(self.entries)
        if (index := self._index(key)) is not None:
            places = self.entries_at(m, index)
        elif type(key) is Unknown and 0 < size <= MAX_OPTIONS:
            places = list(enumerate(picked(m, key, [Const(each) for each in range(size)])))
        else:  # any item may have been replaced
            m.tape.lost_track |= value.is_tensor
            self.entries = [(m.merge(old, m.unknown(), held), held) for old, held in self.entries]
            return
        for position, worlds in places:
            old, held = self.entries[position]
            stored = choose([(old, held & self.worlds & ~worlds), (value, worlds)])
            self.entries[position] = stored, held

    def attribute(self, m: Machine, name: str) -> Value:
        if name in self.fields:
            return self.item(m, Const(self.fields.index(name)))
        if name == "_fields" and self.fields:
            return new_tuple(m, *map(Const, self.fields))
        member = getattr(self.state, "find", lambda _: None)(name)  # a named tuple's class has it
        return member.bind(m, self) if member else Method(self, name)

    def append(self, m: Machine, value: Value, worlds: Worlds = ALL) -> None:
        m.change(self)
        if len(self.entries) < MAX_ITEMS:
            self.entries.append((value, worlds & m.live))
        if m.repeats_unseen(self.born) or len(self.entries) >= MAX_ITEMS:
            self.exact = False

    def extend(self, m: Machine, other: Value) -> None:
        from autofix.analysis import iteration

        added = iteration.collect(m, other)
        for value, worlds in added.entries:
            self.append(m, value, worlds)
        self.exact &= added.exact

    def remove_at(self, m: Machine, index: int) -> None:
        m.change(self)
        for position, worlds in self.entries_at(m, index):
            value, held = self.entries[position]
            self.entries[position] = value, held & ~worlds
        self.entries = [entry for entry in self.entries if entry[1] & self.worlds]

    def sort(self, m: Machine, args: Args) -> None:
        """The order stays as it is unless every key is known."""
        from autofix.analysis import concrete

        key, reverse = args.get(None, "key"), args.get(None, "reverse")
        keys = [key.call(m, Args([item])) if key else item for item in self.parts()]
        heads = [
            next(iter(each.parts()), each) if isinstance(each, List) else each for each in keys
        ]
        for candidates in (keys, heads):
            with suppress(concrete.NotConcreteError, TypeError):
                ranks = [concrete.to_python(each) for each in candidates]
                order = sorted(
                    range(len(ranks)), key=ranks.__getitem__, reverse=bool(known(reverse, bool))
                )
                self.entries = [self.entries[index] for index in order]
                return

    def clear(self, m: Machine) -> None:
        m.change(self)
        self.entries = [(v, at & ~m.live) for v, at in self.entries if at & self.worlds & ~m.live]
        self.exact |= not self.entries

    def invoke(self, m: Machine, name: str, args: Args) -> Value:
        first = args.first()
        match name:
            case "append" | "add":
                self.append(m, first)
                if first.is_tensor and m.turn and self.born < m.turn.first_began:
                    first.invoke(m, "__kept__", Args())
            case "extend" | "update":
                self.extend(m, first)
            case "appendleft":
                m.change(self)
                self.entries.insert(0, (first, m.live))
            case "insert":
                self.append(m, args.get(1) or NONE)
                index = self._index(first)
                self.entries.insert(
                    len(self.entries) if index is None else index, self.entries.pop()
                )
            case "pop" | "popleft":
                key = args.get(0) or Const(-1 if name == "pop" else 0)
                popped = self.item(m, key)
                if (index := self._index(key)) is not None:
                    self.remove_at(m, index)
                return popped
            case "clear":
                self.clear(m)
            case "reverse":
                m.change(self)
                self.entries.reverse()
            case "copy":
                return List(self.present(m), self.kind, self.exact).made_by(m)
            case "remove" | "discard":
                self.exact = False
            case "sort":
                self.sort(m, args)
            case "_asdict" if self.fields:
                from autofix.analysis.containers.dictionaries import Dict

                return Dict(m, zip(map(Const, self.fields), self.parts(), strict=True))
            case "_replace" if self.fields:
                parts = zip(self.fields, self.parts(), strict=True)
                copy = new_tuple(m, *(args.keywords.get(field, old) for field, old in parts))
                copy.fields, copy.state = self.fields, self.state
                return copy
            case _ if not isinstance(self.attribute(m, name), Method):
                return self.attribute(m, name).call(m, args)
            case _:
                m.lookup_errors |= set() if self.has_attribute(m, name) else {f"{self.kind}.{name}"}
                return Unknown(mix(self.fingerprint(), word(name), args.fingerprint()))
        return NONE

    def made_by(self, m: Machine) -> List:
        m.spend(len(self.entries) // ITEMS_PER_EXPRESSION)
        self.worlds, self.born = m.live, m.tape.tick()
        return self


def new_list(m: Machine, items: Iterable[Value], kind: str = "list", exact: bool = True) -> List:
    return List([(item, ALL) for item in items], kind, exact).made_by(m)


def new_tuple(m: Machine, *items: Value) -> List:
    return new_list(m, items, "tuple")
