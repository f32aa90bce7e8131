"""Global names and imports."""

from __future__ import annotations

import ast
import os
from typing import TYPE_CHECKING

from autofix.frameworks.names import MODELLED
from autofix.screen import expressions, statements
from autofix.screen.guesses import LOST, NOTHING, UNKNOWN, Guess, join, just
from autofix.screen.things import Module, Outside, outside
from autofix.screen.walk import Walk
from autofix.source.filesystem import UnreadableError
from autofix.source.imports import (
    BUILTINS,
    STAR,
    decorates_by_hand,
    search_path,
    statements_by_name,
    top_level,
)
from autofix.source.parsing import Source

if TYPE_CHECKING:
    from autofix.screen.screen import Screen

MAX_STARS = 64  # as far as the interpreter looks


def global_name(screen: Screen, source: Source, name: str) -> Guess:
    if found := screen.known.get((source, name)):
        return found  # type: ignore[no-any-return]

    def find() -> Guess:
        found = _defined(screen, source, name)
        return outside(f"builtins.{name}") if found is NOTHING else found

    return screen.remember((source, name), find, LOST)


def at_top_level(screen: Screen, source: Source, node: ast.expr) -> Guess:
    """For defaults, bases and the members of a class."""
    if type(node) is ast.Constant:
        return expressions.constant(node.value)
    return screen.remember(
        node, lambda: expressions.guess(Walk(screen, source, building=True), node).kept(), LOST
    )


def _defined(screen: Screen, source: Source, name: str) -> Guess:
    index = statements_by_name(source)
    w = Walk(screen, source, building=True)
    w.wanted = name
    for position in index.get(name, ()):
        if not decorates_by_hand(source, statement := source.tree.body[position]):
            statements.walk_block(w, [statement])
    if name in w.names:
        value = w.names[name].kept()
        # A function may declare it global and set it.
        return UNKNOWN if value.is_plain and f"global {name}" in source.text else value
    is_starred = STAR in index and name not in BUILTINS
    return _from_stars(screen, source, name) if is_starred else NOTHING


def _from_stars(screen: Screen, source: Source, name: str) -> Guess:
    blocks = top_level(
        [source.tree.body[position] for position in statements_by_name(source)[STAR]]
    )
    stars = [n for n in blocks if isinstance(n, ast.ImportFrom) and n.names[0].name == STAR]
    outsiders = NOTHING
    for node in reversed(stars if len(stars) <= MAX_STARS else []):
        star = _module(screen, source, node.module or "", node.level)
        if isinstance(star, Outside):
            outsiders = join(outsiders, outside(f"{star.name}.{name}"))
        elif (found := in_module(screen, star, name)) is not NOTHING:
            return found
    return outsiders


def in_module(screen: Screen, module: Module, name: str) -> Guess:
    def find() -> Guess:
        project = screen.project
        path, found = project.locate(module.stem), NOTHING
        if project.locate(submodule := os.path.join(module.stem, name)):
            found = just(Module(submodule))
        if not path or path == module.stem:
            return found
        try:
            source = project.imported(path)
        except UnreadableError:
            return found
        if found.things and name not in statements_by_name(source):
            return found
        return join(found, _defined(screen, source, name))

    return screen.remember((module, name), find, NOTHING)


def _module(screen: Screen, source: Source, name: str, level: int = 0) -> Module | Outside:
    if level:
        folder = source.path
        for _ in range(level):
            folder = os.path.dirname(folder)
        return Module(os.path.join(folder, *name.split(".")) if name else folder)
    if name.partition(".")[0] in MODELLED:
        return Outside(name)
    project = screen.project
    folders = screen.remember(source, lambda: list(search_path(project, source)), list[str]())
    stem = project.find(name, source.path, folders)
    return Module(stem) if stem else Outside(name)


def imported(
    screen: Screen, source: Source, node: ast.Import | ast.ImportFrom, alias: ast.alias
) -> Guess:
    if isinstance(node, ast.Import):
        return just(
            _module(screen, source, alias.name if alias.asname else alias.name.partition(".")[0])
        )
    module = _module(screen, source, node.module or "", node.level)
    if isinstance(module, Module):
        found = in_module(screen, module, alias.name)
        return UNKNOWN if found is NOTHING else found
    return outside(f"{module.name}.{alias.name}")
