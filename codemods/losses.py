"""Joins two backward passes into one."""

from __future__ import annotations

import ast

from codemods import cst, reorder
from codemods.document import CannotRewriteError, Change, Document
from codemods.guards import require_editable
from codemods.snippets import Atom, Snippet, bracketed


def add_up(document: Document, first: ast.stmt, second: ast.stmt) -> list[Change]:
    """`a.backward()` goes, and `b.backward()` becomes `(a + b).backward()`."""
    losses = [_loss(document, each) for each in (first, second)]
    snippets = [Snippet(document.code(each)) for each in losses]
    left, right = (
        snippet.expression if isinstance(loss, Atom) else bracketed(snippet.expression)
        for snippet, loss in zip(snippets, losses, strict=True)
    )
    total = bracketed(cst.BinaryOperation(left, cst.Add(), right))
    changes = [document.replace(losses[1], snippets[1].code(total))]
    return reorder.delete(document, first) + changes


def _loss(document: Document, statement: ast.stmt) -> ast.expr:
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(loss, "backward"), [], [])):
            require_editable(document, loss)
            return loss
    raise CannotRewriteError("the backward call is not a plain statement")
