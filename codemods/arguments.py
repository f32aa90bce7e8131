"""Sets and removes a call's arguments, as in `inplace=True` and `retain_graph=True`."""

from __future__ import annotations

import ast

from codemods import cst, lexemes, snippets
from codemods.document import CannotRewriteError, Change, Document
from codemods.guards import require_editable
from codemods.snippets import Snippet


def find(call: ast.Call, name: str, position: int | None = None) -> ast.expr | None:
    """The argument, if it is plainly given by this name or at this position."""
    for keyword in call.keywords:
        if keyword.arg == name:
            return keyword.value
    if position is None or any(isinstance(each, ast.Starred) for each in call.args):
        return None
    return call.args[position] if position < len(call.args) else None


def assign(
    document: Document,
    call: ast.Call,
    name: str,
    value: bool | cst.BaseExpression,
    position: int | None = None,
) -> list[Change]:
    """`f(x)` becomes `f(x, name=value)`, and an argument that is there gets the new value."""
    require_editable(document, call)
    if any(document.end(each) == document.end(call) for each in call.args):
        raise CannotRewriteError("a bare generator must stand alone")
    node = snippets.literal(value) if isinstance(value, bool) else value
    if old := find(call, name, position):
        if lexemes.comments(document.code(old)):
            raise CannotRewriteError("a comment would be lost")
        return [document.replace(old, snippets.printed(document, old, node))]
    if any(keyword.arg is None for keyword in call.keywords):
        raise CannotRewriteError("`**` may pass it too")
    if position is not None and any(isinstance(each, ast.Starred) for each in call.args):
        raise CannotRewriteError("`*` may pass it too")
    snippet = Snippet(document.code(call))
    parsed = cst.ensure_type(snippet.expression, cst.Call)
    tight = cst.SimpleWhitespace("")
    added = snippets.keyword(name, node)
    args = list(parsed.args)
    if args:
        last = args[-1]
        added = added.with_changes(comma=last.comma, whitespace_after_arg=last.whitespace_after_arg)
        args[-1] = last.with_changes(comma=cst.MaybeSentinel.DEFAULT, whitespace_after_arg=tight)
    return [document.replace(call, snippet.code(parsed.with_changes(args=[*args, added])))]


def switch_off(
    document: Document, call: ast.Call, name: str, position: int | None = None
) -> list[Change]:
    """`f(x, name=True)` becomes `f(x)`, or else `f(x, name=False)`. The default must be off."""
    require_editable(document, call)
    old = find(call, name, position)
    every = [*call.args, *(keyword.value for keyword in call.keywords)]
    shifts_others = old in call.args[:-1]
    if not isinstance(old, ast.Constant) or shifts_others or lexemes.comments(document.code(call)):
        return assign(document, call, name, False, position)
    snippet = Snippet(document.code(call))
    parsed = cst.ensure_type(snippet.expression, cst.Call)
    index = sorted(every, key=document.start).index(old)
    args = list(parsed.args)
    gone = args.pop(index)
    if args and index == len(args):
        args[-1] = args[-1].with_changes(
            comma=gone.comma, whitespace_after_arg=gone.whitespace_after_arg
        )
    new = parsed.with_changes(args=args)
    if not args:
        new = new.with_changes(whitespace_before_args=cst.SimpleWhitespace(""))
    return [document.replace(call, snippet.code(new))]
