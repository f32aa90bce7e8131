"""Gives a write, or the operation that saves a tensor, a copy of its own."""

from __future__ import annotations

import ast

from codemods import reorder
from codemods.document import CannotRewriteError, Change, Document
from codemods.guards import is_repeatable
from codemods.snippets import assignment, call_method, method_call, parsed_on_one_line, printed


def at_use(document: Document, expression: ast.expr) -> list[Change]:
    """`f(x)` becomes `f(x.clone())`."""
    return call_method(document, expression, "clone")


def before(document: Document, statement: ast.stmt, target: ast.expr) -> list[Change]:
    """Put `x = x.clone()` on the line above."""
    return reorder.insert_before(document, statement, _rebinding(document, target))


def after(document: Document, statement: ast.stmt, target: ast.expr) -> list[Change]:
    """Put `x = x.clone()` on the line below."""
    return reorder.insert_after(document, statement, _rebinding(document, target))


def _rebinding(document: Document, target: ast.expr) -> str:
    if not is_repeatable(target):
        raise CannotRewriteError("there is no name to bind the copy to")
    name = parsed_on_one_line(document, target)
    return printed(document, target, assignment(name, method_call(name, "clone")))
