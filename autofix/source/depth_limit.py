"""The limit on how deeply code may nest, so that nothing that recurses on it overflows."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

MAX_NESTING = 500
# A level inside a statement takes at least one of these bytes, or one of these words.
SIGNS = b"+-*/%@&|^~<>.([{:"
WORDS = (b"if", b"not", b"await")
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")
COMPOUND = frozenset(each for each in ast.stmt.__subclasses__() if set(_BLOCKS) & set(each._fields))
_OTHER_BYTES = bytes(sorted(set(range(256)) - set(SIGNS)))


def first_too_deep(tree: ast.Module, text: str) -> int | None:
    """A line that nests beyond the limit. Only long statements are looked into, for speed."""
    data = text.encode(errors="replace")
    starts = [0, *accumulate(map(len, data.splitlines(keepends=True)))]
    level, depth = list(tree.body), 1
    while level:
        if depth > MAX_NESTING:
            return level[0].lineno
        below: list[ast.stmt] = []
        room = (MAX_NESTING - depth) // 2  # a sign may stand for two levels, as in `f(*x)`
        for statement in level:
            first, last = statement.lineno, statement.end_lineno or 0
            if inner := inner_statements(statement):
                below += inner
                last = inner[0].lineno
            if starts[last] - starts[first - 1] > room:
                code = data[starts[first - 1] : starts[last]]
                signs = len(code.translate(None, _OTHER_BYTES)) + sum(map(code.count, WORDS))
                if signs > room and depth + _depth_inside(statement) > MAX_NESTING:
                    return first
        level, depth = below, depth + 1
    return None


def inner_statements(statement: Any) -> Sequence[ast.stmt]:
    """Those of its blocks."""
    kind = type(statement)
    if kind not in COMPOUND:
        return ()
    if kind is ast.If:
        return statement.body + statement.orelse  # type: ignore[no-any-return]
    if kind is ast.FunctionDef:
        return statement.body  # type: ignore[no-any-return]
    parts = [each for name in _BLOCKS for each in getattr(statement, name, ())]
    return [
        each for part in parts for each in ([part] if isinstance(part, ast.stmt) else part.body)
    ]


def _depth_inside(statement: ast.stmt) -> int:
    level: list[ast.AST] = [statement]
    depth = -1
    while level:
        children = (child for node in level for child in ast.iter_child_nodes(node))
        level = [child for child in children if child._fields and not isinstance(child, ast.stmt)]
        depth += 1
    return depth
