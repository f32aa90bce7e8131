"""Conditions that codemods share. They are decided on the standard tree."""

from __future__ import annotations

import ast

from codemods import lexemes
from codemods.document import CannotRewriteError, Document, Located, TooDeepError

# libcst parses and prints by recursion. It overruns Python's default stack at a few hundred
# levels, and at a few thousand it kills the process.
MAX_DEPTH = 150
# A t-string, new in Python 3.14, keeps the text of its code.
_VERBATIM = (ast.JoinedStr, getattr(ast, "TemplateStr", ast.JoinedStr), ast.pattern)


def require_editable(document: Document, node: Located) -> None:
    # In an f-string, `{x=}` prints its own code, and Python 3.11 misplaces the nodes.
    for around in document.ancestors(document.parents[node]):
        if isinstance(around, _VERBATIM):
            raise CannotRewriteError("the code is inside an f-string or a pattern")
    require_shallow(node, document.code(node))


def require_shallow(node: ast.AST, code: str) -> None:
    if depth(node, code) > MAX_DEPTH:
        raise TooDeepError(f"the code is nested more than {MAX_DEPTH} levels deep")


def is_repeatable(target: ast.expr) -> bool:
    """Whether it can be assigned to, and evaluated twice without effects."""
    effects = ast.Call | ast.NamedExpr | ast.Await | ast.Yield | ast.YieldFrom
    assignable = isinstance(target, ast.Name | ast.Attribute | ast.Subscript)
    return assignable and not any(isinstance(node, effects) for node in ast.walk(target))


def depth(root: ast.AST, code: str) -> int:
    """The levels of the syntax tree, and one more for each string that adjoins another."""
    deepest, pending = 0, [(root, 1)]
    while pending:
        node, level = pending.pop()
        deepest = max(deepest, level)
        below = level + _levels(node)
        pending += [(child, below) for child in ast.iter_child_nodes(node) if child._fields]
    return deepest + max(lexemes.most_adjacent_strings(code) - 1, 0)


def _levels(node: ast.AST) -> int:
    """How many levels the node takes in libcst, which nests `a or b or c` and chained loops."""
    if isinstance(node, ast.BoolOp):
        return len(node.values) - 1
    return len(getattr(node, "generators", [node]))
