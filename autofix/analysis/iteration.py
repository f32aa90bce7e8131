"""Iterables, and the ways to take them apart."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from autofix.analysis.containers import MAX_ALIGNED, List, Slice, new_list
from autofix.analysis.counts import ABRIDGED_TURNS, Count
from autofix.analysis.machine import Machine
from autofix.analysis.values import (
    Choice,
    Const,
    Elements,
    Option,
    Unknown,
    Value,
    choose,
    known,
    union,
)
from autofix.tape.numbering import mix, word
from autofix.tape.path_conditions import ALL


class Stream(Value):
    """An iterator, such as zip() returns."""

    def __init__(self, elements: Elements, number: int = 0) -> None:
        self.source = elements
        self.number = mix(word("stream"), number)
        self.taken = 0

    def fingerprint(self, depth: int = 0) -> int:
        return mix(self.number, List(list(self.source.listed)).fingerprint(depth))

    def parts(self) -> Iterable[Value]:
        return (value for value, _ in self.source.listed)

    def elements(self, m: Machine) -> Elements:
        return self.source

    def length(self, m: Machine) -> Value:
        if self.source.make:
            return self.source.length or super().length(m)
        return collect(m, self).length(m)

    def instance_of(self, m: Machine, kind: Value) -> int:
        return List([], "tuple").instance_of(m, kind)

    def item(self, m: Machine, key: Value) -> Value:
        if not self.source.make:
            return collect(m, self).item(m, key)
        if isinstance(key, Slice):
            return self
        index = key.index if isinstance(key, Count) else known(key, int)
        return self.source.make(key.number if index is None else index)

    def take(self, m: Machine) -> Value:
        self.taken += 1
        if self.source.make:
            return self.source.make(self.taken - 1)
        return collect(m, self).item(m, Const((self.taken - 1) % (len(self.source.listed) or 1)))


def listed(elements: Elements, count: int = ABRIDGED_TURNS) -> Sequence[Option]:
    if elements.make:
        return [(elements.make(index), ALL) for index in range(count)]
    return elements.listed


def collect(m: Machine, iterable: Value, kind: str = "list") -> List:
    elements = iterable.elements(m)
    exact = elements.exact and not elements.make
    return List(list(listed(elements)), kind, exact).made_by(m)


def by_position(m: Machine, elements: Elements, count: int = ABRIDGED_TURNS) -> Sequence[Option]:
    """The items such that each is at the same index in every world."""
    entries = listed(elements, count)
    if len(entries) > MAX_ALIGNED or not any(m.live & ~worlds for _, worlds in entries):
        return entries
    holder = List(list(entries))
    found = (holder.entries_at(m, index) for index in range(len(entries)))
    places = [[(entries[at][0], worlds) for at, worlds in each] for each in found if each]
    return [(choose(place), union(worlds for _, worlds in place)) for place in places]


def of_choice(m: Machine, choice: Choice) -> Elements:
    columns: list[list[Option]] = []
    exact = True

    def add(option: Value) -> None:
        nonlocal exact
        elements = option.elements(m)
        exact &= elements.exact and not elements.make
        for index, (value, worlds) in enumerate(by_position(m, elements)):
            if index == len(columns):
                columns.append([])
            columns[index].append((value, worlds & m.live))

    m.fork(choice.options, add)
    return Elements([(choose(each), union(at for _, at in each)) for each in columns], exact)


def zipped(m: Machine, sources: list[Elements], join: Callable[[list[Value]], Value]) -> Elements:
    def row_at(makers: list[Callable[[int], Value]], index: int) -> Value:
        m.spend()
        return join([make(index) for make in makers])

    makers = [source.make for source in sources if source.make]
    if sources and len(makers) == len(sources):
        return Elements(make=partial(row_at, makers), length=sources[-1].length)
    count = min((len(source.listed) for source in sources if not source.make), default=0)
    rows: list[Option] = []
    for row in zip(*(by_position(m, source, count) for source in sources), strict=False):
        worlds = ALL
        for _, held in row:
            worlds &= held
        rows.append((join([value for value, _ in row]), worlds))
    elements = Elements(rows, all(source.exact for source in sources))
    later = [make for source in sources if (make := source.make or source.again)]
    if len(later) == len(sources):
        elements.again = partial(row_at, later)
    return elements


def unpack(m: Machine, value: Value, count: int, star: int | None = None) -> list[Value]:
    """The values for `count` targets, one of which may be starred."""
    if isinstance(value, Choice):
        columns: list[list[Option]] = [[] for _ in range(count)]

        has_tuple = any(isinstance(option, List) for option, _ in value.options)

        def add(option: Value) -> None:
            # A function that gives a tuple or one tensor is not unpacked where it gives the tensor.
            option = m.unknown("unpacked") if has_tuple and option.is_tensor else option
            for column, part in zip(columns, unpack(m, option, count, star), strict=True):
                column.append((part, m.live))

        m.fork(value.options, add)
        return [choose(column) for column in columns]
    if type(value) is Unknown and not value.surely_tensor:
        return [value.item(m, Const(index)) for index in range(count)]
    elements = value.elements(m)
    items = [item for item, _ in by_position(m, elements, count)]
    exact = elements.exact and not elements.make
    if star is not None and len(items) >= count - 1:
        end = len(items) - (count - 1 - star)
        return [*items[:star], new_list(m, items[star:end], exact=exact), *items[end:]]
    if len(items) == count or (exact and len(items) > count):
        return items[:count]
    if items and not exact:  # an abridged list: its items stand for the rest
        return [items[min(index, len(items) - 1)] for index in range(count)]
    return [m.unknown("unpacked") for _ in range(count)]
