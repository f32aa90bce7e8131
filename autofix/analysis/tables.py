"""Recognises plain data, which is not worth the work that training code needs."""

from __future__ import annotations

import ast

from autofix.analysis.containers import Dict, List
from autofix.analysis.values import Choice, Const, Unknown, Value, flatten
from autofix.source.parsing import Source

MIN_WIDTH = 16  # narrower literals are too common to be measured
MAX_CONSTANTS = 400
LITERAL_PARTS = (
    ast.Constant | ast.List | ast.Tuple | ast.Set | ast.Dict | ast.UnaryOp | ast.unaryop | ast.Load
)


def is_large_literal(source: Source, node: ast.List | ast.Tuple | ast.Set | ast.Dict) -> bool:
    if len(node.values if isinstance(node, ast.Dict) else node.elts) < MIN_WIDTH:
        return False
    if node not in source.large_literals:
        parts = list(ast.walk(node))
        is_large = sum(isinstance(part, ast.Constant) for part in parts) > MAX_CONSTANTS
        source.large_literals[node] = is_large and all(isinstance(p, LITERAL_PARTS) for p in parts)
    return source.large_literals[node]


def is_plain_data(value: Value) -> bool:
    """Whether it holds no tensor, object or function."""
    return all(
        isinstance(part, Const | List | Dict | Choice)
        or (isinstance(part, Unknown) and not part.tensor and not part.weights)
        for part in flatten(value)
    )
