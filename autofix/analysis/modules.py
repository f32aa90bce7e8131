"""Modules. An imported one runs only the statements behind the names that are asked for."""

from __future__ import annotations

import ast
import os
from collections.abc import Callable, Iterator
from functools import partial

from autofix.analysis import definitions, statements
from autofix.analysis.machine import Frame, Machine
from autofix.analysis.values import ABSENT, Const, Value, external, narrow
from autofix.source.filesystem import UnreadableError
from autofix.source.imports import (
    BUILTINS,
    MAX_STARS,
    STAR,
    bound_name,
    decorates_by_hand,
    exports,
    for_type_checkers,
    statements_by_name,
    top_level,
)
from autofix.source.parsing import Source
from autofix.tape.numbering import word
from autofix.tape.path_conditions import ALL, Worlds

MAX_EFFECT_MODULES = 400
MAX_EFFECT_TEXT = 5_000_000  # characters; a run holds all their trees at once
MAX_EFFECT_WORK = 60_000


class Deferred(Value):
    """An import that has not been followed yet."""

    def __init__(self, resolve: Callable[[], Value]) -> None:
        self.resolve = resolve


class Module(Value):
    frame: Frame

    def __init__(
        self, m: Machine, stem: str, source: Source | None, is_script: bool = False
    ) -> None:
        self.stem = stem
        self.source = source
        self.number = word(os.path.basename(stem))
        self.names: dict[str, Value] = {}
        self.stars: list[ast.ImportFrom] = []
        self.is_script = is_script
        self._done: set[int] = set()
        self._running: list[int] = []
        if source:
            self.frame = Frame(self, None, None, m.worlds)
            self.frame.names = self.names
            self.names["__name__"] = Const("__main__" if is_script else os.path.basename(stem))

    def lookup(self, m: Machine, name: str) -> Value | None:
        if name in BUILTINS:
            return self._own(m, name)
        return self._own(m, name) or self._from_stars(m, name, set())

    def _own(self, m: Machine, name: str) -> Value | None:
        if self.source and not self.is_script:
            self._define(m, name)
        value = self.names.get(name)
        if isinstance(value, Deferred):
            del self.names[name]  # so that an import cycle ends
            value = self.names[name] = value.resolve()
        if value is not None and (value := narrow(value, m.live)) is not ABSENT:
            return value
        return None

    def _define(self, m: Machine, name: str) -> None:
        assert self.source
        for index in statements_by_name(self.source).get(name, ()):
            if index not in self._done:
                if self._running and m.frame is self.frame and index > self._running[-1]:
                    break
                self.run_statement(m, index)

    def run_statement(self, m: Machine, index: int) -> None:
        assert self.source
        if index in self._done:
            return
        self._done.add(index)
        self._running.append(index)
        m.importing += 1
        try:
            with m.at_import_time(self.frame, self.source):
                statement = self.source.tree.body[index]
                decorator = decorates_by_hand(self.source, statement)
                if not decorator or definitions.matters(m, decorator):
                    statements.execute(m, statement)
        finally:
            m.importing -= 1
            self._running.pop()

    def _from_stars(self, m: Machine, name: str, seen: set[Module]) -> Value | None:
        if self in seen or not self.source or len(seen) > MAX_STARS:
            return None
        seen.add(self)
        if not self.is_script:
            self._define(m, STAR)
        if len(self.stars) > MAX_STARS:
            return None
        for node in reversed(self.stars):
            star = import_module(m, self.source, node.module or "", node.level)
            if isinstance(star, Module):
                found = star._own(m, name) or star._from_stars(m, name, seen)
            else:
                found = m.library.lookup(f"{getattr(star, 'name', '')}.{name}")
            if found:
                return found
        return None

    def redefined_by_star(self, m: Machine, name: str, line: int) -> Value | None:
        """The function or class that an `import *` below the line binds to the name instead."""
        assert self.source
        body = self.source.tree.body
        for index in reversed(statements_by_name(self.source).get(STAR, [])[:MAX_STARS]):
            if isinstance(node := body[index], ast.ImportFrom) and node.lineno > line:
                star = import_module(m, self.source, node.module or "", node.level)
                if isinstance(star, Module) and star.source and exports(star.source, name):
                    return star._own(m, name)
        return None

    def _find(self, m: Machine, name: str) -> Value | None:
        if found := self._own(m, name):
            return found
        submodule = os.path.join(self.stem, name)
        return (
            load(m, submodule) if m.project.locate(submodule) else self._from_stars(m, name, set())
        )

    def attribute(self, m: Machine, name: str) -> Value:
        if name == "__dict__":
            return self
        m.variables_read.append((self.names, name))
        return self._find(m, name) or external(m, f"{os.path.basename(self.stem)}?.{name}")

    def has_attribute(self, m: Machine, name: str) -> Worlds:
        return ALL if self._find(m, name) else 0

    def set_attribute(self, m: Machine, name: str, value: Value) -> None:
        m.change(self)
        self.names[name] = m.merge(self.lookup(m, name), value, m.worlds)

    def item(self, m: Machine, key: Value) -> Value:
        """Its `__dict__`, or `globals()`, by a name."""
        from autofix.analysis.reflection import named_attribute

        return named_attribute(m, self, key, None)


def load(m: Machine, stem: str) -> Module:
    if stem not in m.modules:
        path = m.project.locate(stem)
        try:
            source = m.project.imported(path) if path and path != stem else None
        except UnreadableError as error:
            source, m.unreadable[path or stem] = None, str(error)
        m.modules[stem] = Module(m, stem, source)
    return m.modules[stem]


def module_of(m: Machine, source: Source, is_script: bool = False) -> Module:
    """The module of a file that is being checked, whatever its suffix."""
    stem = os.path.splitext(source.path)[0].removesuffix(os.sep + "__init__")
    module = Module(m, stem, source, is_script)
    if not is_script:
        m.modules[stem] = module
    return module


def import_module(m: Machine, source: Source, name: str, level: int = 0) -> Value:
    if level:
        folder = source.path
        for _ in range(level):
            folder = os.path.dirname(folder)
        return load(m, os.path.join(folder, *name.split(".")) if name else folder)
    package = name.partition(".")[0]
    if not m.library.models(package) and (stem := m.project.find(name, source.path, m.search_path)):
        return load(m, stem)
    return external(m, name)


def _package_of(m: Machine, source: Source, name: str) -> Value:
    """What `import a.b.c` binds to `a`."""
    module = import_module(m, source, name)
    if not isinstance(module, Module):
        return external(m, name.partition(".")[0])
    stem = module.stem
    for _ in range(name.count(".")):
        stem = os.path.dirname(stem)
    return load(m, stem)


def _resolve(
    m: Machine, source: Source, node: ast.Import | ast.ImportFrom, alias: ast.alias
) -> Value:
    if isinstance(node, ast.ImportFrom):
        return import_module(m, source, node.module or "", node.level).attribute(m, alias.name)
    return (import_module if alias.asname else _package_of)(m, source, alias.name)


def _resolve_global(
    m: Machine, module: Module, node: ast.Import | ast.ImportFrom, alias: ast.alias
) -> Value:
    return module.redefined_by_star(m, bound_name(alias), node.lineno) or _resolve(
        m, module.frame.source, node, alias
    )


def execute_import(m: Machine, node: ast.Import | ast.ImportFrom) -> None:
    frame, source = m.frame, m.frame.source
    for alias in node.names:
        name = bound_name(alias)
        if name == STAR and isinstance(node, ast.ImportFrom):
            frame.module.stars.append(node)
        elif frame is frame.module.frame and name not in frame.names:
            frame.names[name] = Deferred(partial(_resolve_global, m, frame.module, node, alias))
        else:
            statements.bind_name(m, name, _resolve(m, source, node, alias))


def run_import_effects(m: Machine) -> None:
    """Run what importing would have run for its effects, such as filling a registry."""
    if m.script is None or m.importing:
        return
    m.import_effects_ran = True
    found = [m.script]
    for module in found:
        found += [each for each in dict.fromkeys(_imported(m, module)) if each not in found]
        size = sum(len(each.source.text) for each in found if each.source)
        if len(found) > MAX_EFFECT_MODULES or size > MAX_EFFECT_TEXT:
            break
    limit = m.budget - MAX_EFFECT_WORK
    for module in found[1:]:
        for index, statement in enumerate(module.source.tree.body if module.source else ()):
            if _has_effects(statement) and m.budget > limit:
                module.run_statement(m, index)


def define_classes(m: Machine, module: Module) -> None:
    """Run the class statements that importing would have, in this module and in the others."""
    if module.source and not module.is_script:
        for index, statement in enumerate(module.source.tree.body):
            if isinstance(statement, ast.ClassDef):
                module.run_statement(m, index)
    if not m.import_effects_ran:
        run_import_effects(m)


def _imported(m: Machine, module: Module) -> Iterator[Module]:
    source = module.source
    if source is None:
        return
    for node in top_level([each for each in source.tree.body if not _is_catalogue(each)]):
        targets: list[Value] = []
        if isinstance(node, ast.Import):
            targets = [import_module(m, source, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            targets = [package := import_module(m, source, node.module or "", node.level)]
            if isinstance(package, Module):
                stems = (os.path.join(package.stem, alias.name) for alias in node.names)
                targets += [load(m, stem) for stem in stems if m.project.locate(stem)]
        for target in targets:
            if isinstance(target, Module) and not (target.source and target.source.library):
                yield target
                parent = os.path.dirname(target.stem)
                if m.project.locate(parent) not in (None, parent):
                    yield load(m, parent)


def _is_catalogue(statement: ast.stmt) -> bool:
    """A lazy package lists a whole library for type checkers, and imports none of it."""
    listed = top_level([statement]) if for_type_checkers(statement) else ()
    stars = [e for e in listed if isinstance(e, ast.ImportFrom) and e.names[0].name == STAR]
    return len(stars) > MAX_STARS


def _has_effects(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Assign):
        return isinstance(statement.targets[0], ast.Subscript)
    if isinstance(statement, ast.Expr):
        return isinstance(statement.value, ast.Call)
    return bool(getattr(statement, "decorator_list", None) or getattr(statement, "bases", None))
