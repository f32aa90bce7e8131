"""Mends a hand-written update that replaces the tensor which it is meant to train."""

from __future__ import annotations

import ast

from codemods import reorder
from codemods.document import CannotRewriteError, Change, Document
from codemods.guards import is_repeatable, require_editable
from codemods.snippets import call_method


def in_place(
    document: Document, statement: ast.stmt, framework: str
) -> tuple[ast.expr, list[Change]]:
    """`w = w - step` becomes `w.sub_(step)`. With the target."""
    require_editable(document, statement)
    match statement:
        case ast.AugAssign(target=target, op=op, value=amount):
            pass
        case ast.Assign(targets=[target], value=ast.BinOp(left, op, amount)) if ast.unparse(
            left
        ) == ast.unparse(target):
            pass
        case _:
            raise CannotRewriteError("the update is more than one sum")
    subtraction = "subtract_" if framework == "paddle" else "sub_"
    method = subtraction if isinstance(op, ast.Sub) else "add_"
    code = f"{document.code(target)}.{method}({document.code(amount)})"
    return target, [document.replace(statement, code)]


def to_new_leaf(document: Document, statement: ast.stmt, framework: str) -> list[Change]:
    """`w = w - step` becomes `w = (w - step).detach().requires_grad_()`."""
    match statement:
        case ast.Assign(targets=[target], value=value) if is_repeatable(target):
            [detached] = call_method(document, value, "detach")
        case _:
            raise CannotRewriteError("the update is no plain assignment")
    if framework == "torch":
        return [detached._replace(text=f"{detached.text}.requires_grad_()")]
    flag = f"{document.code_on_one_line(target)}.stop_gradient = False"
    return [detached, *reorder.insert_after(document, statement, flag)]
