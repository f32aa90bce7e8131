"""What a class inherits."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from autofix.frameworks.names import FRAMEWORKS
from autofix.screen import scopes
from autofix.screen.things import Class, Outside
from autofix.source.imports import top_level

if TYPE_CHECKING:
    from autofix.screen.screen import Screen

LAYER_HOLDERS = ("Sequential", "ModuleList", "ModuleDict", "LayerList", "LayerDict")

Members = dict[str, ast.stmt]


class Lineage:
    def __init__(
        self, classes: tuple[Class, ...], outside: frozenset[str], members: Sequence[Members]
    ) -> None:
        self.classes = classes  # in the order in which members are looked for
        self.outside = outside  # the bases that are not in the project
        self.members = members  # of each class
        self._found: dict[str, tuple[Class, ast.stmt] | None] = {}

    def find(self, name: str, after: Class | None = None) -> tuple[Class, ast.stmt] | None:
        if after and after in self.classes:
            return self._search(name, self.classes.index(after) + 1)
        if name not in self._found:
            self._found[name] = self._search(name, 0)
        return self._found[name]

    def _search(self, name: str, start: int) -> tuple[Class, ast.stmt] | None:
        for position in range(start, len(self.classes)):
            if name in self.members[position]:
                return self.classes[position], self.members[position][name]
        return None

    @cached_property
    def is_network(self) -> bool:
        if any(base.endswith(("Function", "PyLayer")) for base in self.outside):
            return False
        if self.find("forward"):
            return bool(self.outside)
        return any(base.partition(".")[0] in FRAMEWORKS for base in self.outside)

    @cached_property
    def holds_layers(self) -> bool:
        return any(base.endswith(LAYER_HOLDERS) for base in self.outside)


def of(screen: Screen, kind: Class) -> Lineage:
    if found := screen.known.get(kind):
        return found  # type: ignore[no-any-return]
    return screen.remember(kind, lambda: _lineage(screen, kind), Lineage((), frozenset(), ({},)))


def _lineage(screen: Screen, kind: Class) -> Lineage:
    inherited: list[Class] = []
    outside: set[str] = set()
    for base in kind.node.bases:
        things = scopes.at_top_level(screen, kind.source, base).things
        for thing in sorted(things, key=_place) or ["?"]:
            if isinstance(thing, Class):
                inherited += (theirs := of(screen, thing)).classes
                outside |= theirs.outside
            else:
                outside.add(thing.name if isinstance(thing, Outside) else "?")
    classes = (kind, *reversed(dict.fromkeys(reversed(inherited))))
    members = [_members(kind.node), *(of(screen, each).members[0] for each in classes[1:])]
    return Lineage(classes, frozenset(outside), tuple(members))


def _place(thing: Hashable) -> tuple[str, int]:
    return (thing.source.path, thing.node.lineno) if isinstance(thing, Class) else ("", 0)


def _members(node: ast.ClassDef) -> Members:
    members: Members = {}
    for statement in top_level(node.body):
        match statement:
            case ast.FunctionDef(decorator_list=[ast.Attribute(attr="setter" | "deleter")]):
                pass
            case (
                ast.FunctionDef(name=name)
                | ast.ClassDef(name=name)
                | ast.Assign(targets=[ast.Name(id=name), *_])
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr())
            ):
                members[name] = statement
    return members
