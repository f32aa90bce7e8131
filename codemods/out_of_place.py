"""`x += y` becomes `x = x + y`, and `x.add_(y)` becomes `x = x.add(y)`."""

from __future__ import annotations

import ast

from codemods import cst
from codemods.document import CannotRewriteError, Change, Document
from codemods.guards import is_repeatable, require_editable
from codemods.snippets import (
    Atom,
    Snippet,
    around_hole,
    assignment,
    bracketed,
    hole,
    parsed_on_one_line,
)

PRECEDENCE: dict[type[ast.operator], int] = {
    ast.BitOr: 1, ast.BitXor: 2, ast.BitAnd: 3, ast.LShift: 4, ast.RShift: 4,
    ast.Add: 5, ast.Sub: 5, ast.Mult: 6, ast.Div: 6, ast.FloorDiv: 6, ast.Mod: 6, ast.MatMult: 6,
    ast.Pow: 8,
}  # fmt: skip
SIGN_PRECEDENCE = 7


def expand_operator(document: Document, statement: ast.AugAssign) -> list[Change]:
    """`x *= a + b` becomes `x = x * (a + b)`."""
    target = statement.target
    if not is_repeatable(target):
        raise CannotRewriteError("the target would be evaluated twice")
    require_editable(document, statement)
    is_tight = _binds_tighter(statement.value, statement.op)
    snippet = Snippet(document.code(statement), is_expression=False)
    old = cst.ensure_type(snippet.statement, cst.AugAssign)
    before, after = (getattr(old.operator, f"whitespace_{side}") for side in ("before", "after"))
    spaced = cst.SimpleWhitespace("" if before.empty and after.empty else " ")
    # libcst names them in pairs: `AddAssign` and `Add`.
    operator = getattr(cst, type(old.operator).__name__.removesuffix("Assign"))
    value = cst.BinaryOperation(
        parsed_on_one_line(document, target),
        operator(whitespace_before=spaced, whitespace_after=after),
        old.value if is_tight else bracketed(old.value),
    )
    new = cst.Assign([cst.AssignTarget(old.target, before, spaced)], value)
    return [document.replace(statement, snippet.code(new))]


def drop_underscore(document: Document, call: ast.Call, written: ast.expr) -> list[Change]:
    """`x.add_(y)` becomes `x = x.add(y)`. `written` is the tensor that the call changed."""
    require_editable(document, call)
    end = document.end(call.func)
    return [*keep_result(document, call, written), Change(end - 1, end, "")]


def only_writes(document: Document, call: ast.Call) -> bool:
    """Whether the call is made for its write alone."""
    statement = document.statement(call)
    return isinstance(statement, ast.Expr) and call in _chain_of_writes(statement.value)


def written_tensor(written: ast.expr) -> ast.expr:
    """`x` for `x.mul_(a).add_(b)`."""
    return _chain_of_writes(written)[-1]


def keep_result(document: Document, call: ast.Call, written: ast.expr) -> list[Change]:
    """If the call was made for its write alone, bind its result to what it wrote."""
    if not only_writes(document, call):
        return []
    statement, tensor = document.statement(call), written_tensor(written)
    if not is_repeatable(tensor):
        raise CannotRewriteError("there is no name to bind the result to")
    head, _ = around_hole(
        document, statement, assignment(parsed_on_one_line(document, tensor), hole())
    )
    start = document.start(statement)
    return [Change(start, start, head)]


def _binds_tighter(operand: ast.expr, operator: ast.operator) -> bool:
    match operand:
        case ast.BinOp(op=own):
            return PRECEDENCE[type(own)] > PRECEDENCE[type(operator)]
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() | ast.Invert()):
            return PRECEDENCE[type(operator)] < SIGN_PRECEDENCE
    return isinstance(operand, Atom | ast.Constant)


def _chain_of_writes(node: ast.expr) -> list[ast.expr]:
    """For `x.mul_(a).add_(b)`: itself, `x.mul_(a)` and `x`, which are all one tensor."""
    chain = [node]
    while isinstance(call := chain[-1], ast.Call) and isinstance(call.func, ast.Attribute):
        if not call.func.attr.endswith("_") or call.func.attr.endswith("__"):
            break
        chain.append(call.func.value)
    return chain
