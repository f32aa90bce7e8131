"""Mends a hand-written update that replaces the tensor which it is meant to train."""

from __future__ import annotations

import ast

from codemods import cst, reorder
from codemods.document import CannotRewriteError, Change, Document
from codemods.guards import is_repeatable, require_editable
from codemods.snippets import (
    assignment,
    call_method,
    method_call,
    parsed,
    parsed_on_one_line,
    printed,
)


def in_place(
    document: Document, statement: ast.stmt, framework: str
) -> tuple[ast.expr, list[Change]]:
    """`w = w - step` becomes `w.sub_(step)`. Returns `w` and the changes."""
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
    call = method_call(parsed(document, target), method, parsed(document, amount))
    return target, [document.replace(statement, printed(document, statement, call))]


def to_new_leaf(document: Document, statement: ast.stmt, framework: str) -> list[Change]:
    """`w = w - step` becomes `w = (w - step).detach().requires_grad_()`."""
    match statement:
        case ast.Assign(targets=[target], value=value) if is_repeatable(target):
            pass
        case _:
            raise CannotRewriteError("the update is no plain assignment")
    if framework == "torch":
        return call_method(document, value, "detach", "requires_grad_")
    flag = cst.Attribute(parsed_on_one_line(document, target), cst.Name("stop_gradient"))
    line = printed(document, statement, assignment(flag, cst.Name("False")))
    return call_method(document, value, "detach") + reorder.insert_after(document, statement, line)
