"""What a file's top level binds, and where it sends its imports."""

from __future__ import annotations

import ast
import builtins
import os
from collections.abc import Iterator

from autofix.source.parsing import Source
from autofix.source.project import Project

STAR = "*"
MAX_STARS = 64  # to look further for one name would mean reading a whole library
BUILTINS = frozenset(dir(builtins))


def bound_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def search_path(project: Project, source: Source) -> list[str]:
    """The folders that the file adds to `sys.path`, going by the names that it mentions."""
    if source.search_path is None:
        source.search_path = (
            list(_added_folders(project, source)) if "sys.path" in source.text else []
        )
    return source.search_path


def _added_folders(project: Project, source: Source) -> Iterator[str]:
    outer = [each for each in source.tree.body if not hasattr(each, "name")]
    values = {
        target.id: each.value
        for each in outer
        if isinstance(each, ast.Assign)
        for target in each.targets
        if isinstance(target, ast.Name)
    }
    for call in (node for each in outer for node in ast.walk(each)):
        if isinstance(call, ast.Call) and ast.unparse(call.func).startswith("sys.path."):
            named = [
                values[n.id] for n in ast.walk(call) if isinstance(n, ast.Name) and n.id in values
            ]
            parts = [part for tree in (*named, call) for part in _folder_names(tree)]
            for root in project.roots(os.path.dirname(source.path)):
                if parts and project.files.exists(folder := os.path.join(root, *parts)):
                    yield folder


def _folder_names(tree: ast.AST) -> Iterator[str]:
    texts = [node for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    for text in sorted(texts, key=lambda node: (node.lineno, node.col_offset)):
        if isinstance(text.value, str) and "\0" not in text.value:
            parts = text.value.replace("\\", "/").split("/")
            yield from (part for part in parts if part.strip("."))


def top_level(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Statements, and those of their blocks, short of functions and classes."""
    for statement in body:
        yield statement
        if isinstance(statement, ast.If | ast.Try | ast.For | ast.With | ast.While):
            for block in ("body", "orelse", "finalbody"):
                yield from top_level(getattr(statement, block, []))


def for_type_checkers(statement: ast.stmt) -> bool:
    match statement:
        case ast.If(test=ast.Name(id="TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING")):
            return True
    return False


def statements_by_name(source: Source) -> dict[str, list[int]]:
    """For each global name, the top-level statements that set or change it."""
    if source.definitions is None:
        source.definitions = {}
        for index, outer in enumerate(source.tree.body):
            for name in dict.fromkeys(n for each in top_level([outer]) for n in _touched(each)):
                source.definitions.setdefault(name, []).append(index)
    return source.definitions


def exports(source: Source, name: str) -> bool:
    """Whether the file defines a function or a class of this name, which `import *` takes."""
    body, index = source.tree.body, statements_by_name(source)
    if not any(getattr(body[at], "name", "") == name for at in index.get(name, ())):
        return False
    listed = [node for at in index.get("__all__", ()) for node in ast.walk(body[at])]
    return any(getattr(e, "value", "") == name for e in listed) if listed else name[0] != "_"


def decorates_by_hand(source: Source, statement: ast.stmt) -> ast.expr | None:
    """The decorator, where `name = decorator(name)` follows the definition of a class."""
    match statement:
        case ast.Assign(
            targets=[ast.Name(id=name)], value=ast.Call(args=[ast.Name(id=given)]) as call
        ):
            first = source.tree.body[statements_by_name(source)[name][0]]
            return call.func if given == name and isinstance(first, ast.ClassDef) else None
    return None


def _touched(statement: ast.stmt) -> Iterator[str]:
    match statement:
        case ast.FunctionDef() | ast.ClassDef() | ast.AsyncFunctionDef():
            yield statement.name
        case ast.Import() | ast.ImportFrom():
            yield from map(bound_name, statement.names)
        case ast.Assign():
            for target in statement.targets:
                yield from _roots(target)
        case ast.AnnAssign() | ast.AugAssign() | ast.For():
            yield from _roots(statement.target)
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=name)))):
            yield name


def _roots(target: ast.expr) -> Iterator[str]:
    while isinstance(target, ast.Attribute | ast.Subscript | ast.Starred):
        target = target.value
    if isinstance(target, ast.Name):
        yield target.id
    elif isinstance(target, ast.Tuple | ast.List):
        for element in target.elts:
            yield from _roots(element)
