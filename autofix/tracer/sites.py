"""From the probe's frames to the sites that the rules speak of."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any

from autofix.source.filesystem import UnreadableError
from autofix.source.parsing import FunctionNode, Source
from autofix.source.project import Project
from autofix.source.sites import Activation, Site
from codemods.document import Located

Frame = dict[str, Any]


class Sites:
    """Two stacks that pass through the same calls share those activations, as on the tape."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._activations: dict[object, Activation] = {}

    def of(self, frames: list[Frame]) -> Site | None:
        site = None
        for frame in frames:
            try:
                source = self._project.source(frame["path"])
            except UnreadableError:
                continue
            if (node := _node(source, frame)) is None:
                continue
            around = (each for each in source.ancestors(node) if isinstance(each, FunctionNode))
            function = next(around, None)
            if site and site.source is source and _is_inline(source, site, function, node):
                site = site.activation.caller
            key = (source.path, function, site.route if site else ())
            site = Site(node, self._activations.setdefault(key, Activation(source, function, site)))
        return site


def _is_inline(source: Source, outer: Site, function: FunctionNode | None, node: Located) -> bool:
    """A comprehension has a frame of its own, though it is part of its function."""
    return function is outer.activation.function and source.contains(outer.statement, node)


def _node(source: Source, frame: Frame) -> Located | None:
    line = frame["line"]
    nodes = [node for node in _located(source.tree) if node.lineno <= line <= _end(node)[0]]
    if exact := frame.get("range"):
        # For a method call over several lines, Python moves the start to the method's name.
        start, end = (exact[0], exact[2]), (exact[1], exact[3])
        around = [n for n in nodes if _end(n) == end and (n.lineno, n.col_offset) <= start]
        if around:
            return max(reversed(around), key=lambda node: (node.lineno, node.col_offset))
    if among := frame.get("among"):
        syntax, index, count = among
        alike = [node for node in nodes if type(node).__name__ == syntax and node.lineno == line]
        if len(alike) == count:
            return sorted(alike, key=_end)[int(index)]
    statements = [node for node in nodes if isinstance(node, ast.stmt)]
    return statements[-1] if statements else None


def _located(tree: ast.AST) -> Iterator[Located]:
    """Outer nodes come first."""
    return (node for node in ast.walk(tree) if isinstance(node, ast.expr | ast.stmt))


def _end(node: Located) -> tuple[int, int]:
    return node.end_lineno or node.lineno, node.end_col_offset or 0


def is_module(source: Source, expression: ast.expr) -> bool:
    """Whether this is `torch` or `nn.functional`, say, rather than a tensor."""
    while isinstance(expression, ast.Attribute):
        expression = expression.value
    imports = (node for node in ast.walk(source.tree) if isinstance(node, ast.alias))
    names = {alias.asname or alias.name.partition(".")[0] for alias in imports}
    return isinstance(expression, ast.Name) and expression.id in names


def operand(site: Site, role: object, through_layer: bool) -> ast.expr | None:
    """The code for the argument that an operation got at this position or under this keyword."""
    arguments: list[ast.expr] = []
    match site.node:
        case ast.Call(args=args, keywords=keywords) if isinstance(role, str):
            return next((each.value for each in keywords if each.arg == role), None)
        case ast.Call(args=args) if through_layer:
            arguments = args[:1]  # the rest are the layer's own weights
        case ast.Call(func=ast.Attribute(value=owner), args=args):
            arguments = args if is_module(site.source, owner) else [owner, *args]
        case ast.Call(args=args):
            arguments = args
        case ast.BinOp(left=left, right=right):
            arguments = [right] if isinstance(left, ast.Constant) else [left, right]
        case ast.Subscript(value=value, slice=index):
            arguments = [value, index]
        case ast.AugAssign(target=target, value=value):
            arguments = [target, value]
        case ast.UnaryOp(operand=only):
            arguments = [only]
    found = arguments[role] if isinstance(role, int) and role < len(arguments) else None
    return None if isinstance(found, ast.Starred | ast.List | ast.Tuple | ast.Constant) else found
