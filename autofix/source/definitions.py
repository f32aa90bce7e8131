"""Follows a global name, through imports, to the statements that define it. Nothing is run."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from autofix.source.filesystem import UnreadableError
from autofix.source.imports import MAX_STARS, STAR, bound_name, statements_by_name, top_level
from autofix.source.parsing import Source
from autofix.source.project import Project

Imports = ast.Import | ast.ImportFrom


class Definition(NamedTuple):
    source: Source
    node: ast.stmt


class Resolver:
    """Of a dotted name, the first part that is not a module counts."""

    def __init__(self, project: Project, search_path: Sequence[str] = ()) -> None:
        self.project, self.search_path = project, search_path
        self._seen: set[tuple[str, ...]] = set()  # so that import cycles end

    def in_file(self, source: Source, name: Sequence[str]) -> Iterator[Definition]:
        if (key := (source.path, *name)) in self._seen:
            return
        self._seen.add(key)
        index = statements_by_name(source)
        for at in index.get(name[0]) or index.get(STAR, [])[:MAX_STARS]:
            outer = source.tree.body[at]
            inner = list(top_level([outer]))
            imports = [each for each in inner if isinstance(each, Imports)]
            for node in imports if len(imports) <= MAX_STARS or name[0] in index else ():
                yield from self.through(source, node, name)
            if name[0] in index and not isinstance(outer, Imports):
                named = [each for each in inner if getattr(each, "name", "") == name[0]]
                yield from (Definition(source, each) for each in named or [outer])

    def through(self, source: Source, node: Imports, name: Sequence[str]) -> Iterator[Definition]:
        """What the name means if this statement of the file binds it."""
        for alias in node.names:
            if bound_name(alias) not in (name[0], STAR):
                continue
            if isinstance(node, ast.ImportFrom):
                stem = self._stem(source, node.module or "", node.level)
                inside = name if alias.name == STAR else [alias.name, *name[1:]]
            else:
                stem = self._stem(source, alias.name if alias.asname else name[0], 0)
                inside = name[1:]
            yield from self._in_module(stem, inside) if stem and inside else ()

    def _stem(self, source: Source, module: str, level: int) -> str | None:
        if not level:
            return self.project.find(module, source.path, self.search_path)
        above = os.path.join(source.path, *[os.pardir] * level)
        return os.path.normpath(os.path.join(above, *module.split(".")))

    def _in_module(self, stem: str, name: Sequence[str]) -> Iterator[Definition]:
        if name[1:] and self.project.locate(submodule := os.path.join(stem, name[0])):
            yield from self._in_module(submodule, name[1:])
        elif (path := self.project.locate(stem)) and path != stem:
            try:
                source = self.project.imported(path)
            except UnreadableError:
                return
            yield from self.in_file(source, name)
