"""What a write looks like in text and syntax."""

from __future__ import annotations

import ast
import re

from autofix.source.parsing import FunctionNode, statements_in

# Each begins with a literal, which is what makes a search quick.
UNDERSCORED_CALL = re.compile(r"_\((?<=[a-zA-Z0-9]_\()")
INITIALISER = re.compile(r"(?:\binit\.|\.data\.|[^.\w])\w+$")
POSITIONAL_FLAGS = (
    re.compile(r"True(?:(?<=\(True)|(?<=,True)|(?<=[^=] True)(?<![\"'], True))\s*[,)]"),
    re.compile(r"ropout(?:(?<=dropout)\w*\((?:[^(),=]+,){3}|(?<=Dropout)\w*\([^(),=]+,)[^(),=]+\)"),
    re.compile(r"elu6?\([^(),=]+,\s*(?:[\d.]+,\s*)?[a-z][\w.]*\)"),
    re.compile(r"LU6?\((?:[\d.]+,\s*)?[a-z][\w.]*\)"),
)
RARE_SIGNS = ("backward(", "assign(", "max_norm", "inference_mode", "mark_dirty")
SET_ON_SELF = re.compile(
    r"self\.(\w+)(?=(?:[\w., ]*|: .*|\[.*\] *)[-+*/]?=[^=]|\.(?:append|extend)\()"
)
CALLED_ON_SELF = re.compile(r"self\.(\w+)\(")
OTHER_SIGNS = re.compile(r"out=(?<!\wout=)"), re.compile(r"grad\((?<!\wgrad\()")
NO_TENSORS = (ast.Tuple, ast.List, ast.ListComp, ast.JoinedStr, ast.Dict)

Definition = ast.ClassDef | FunctionNode


def sets_flag(code: str) -> bool:
    return "inplace" in code or any(each.search(code) for each in POSITIONAL_FLAGS)


def has_write(node: Definition, code: str) -> bool:
    if sets_flag(code) or any(word in code for word in RARE_SIGNS):
        return True
    if any(sign.search(code) for sign in OTHER_SIGNS):
        return True
    for call in UNDERSCORED_CALL.finditer(code):
        if not INITIALISER.search(code, max(call.start() - 48, 0), call.start()):
            return True
    return isinstance(node.body, list) and any(map(_stores, statements_in(node.body)))


def _stores(statement: ast.stmt) -> bool:
    if type(statement) is ast.AugAssign:
        return not isinstance(statement.value, NO_TENSORS)
    return type(statement) is ast.Assign and any(map(_is_element, statement.targets))


def _is_element(target: ast.expr) -> bool:
    if type(target) is ast.Subscript:
        return not isinstance(getattr(target.slice, "value", None), str)
    return any(map(_is_element, getattr(target, "elts", ())))


def changes_state(hazard: ast.AST) -> bool:
    """Whether it writes an attribute of `self`, other than to count."""
    match hazard:
        case ast.AugAssign(value=ast.Constant()) | ast.Call(args=[ast.Constant()]):
            return False
        case ast.AugAssign(target=written) | ast.Subscript(value=written):
            pass
        case ast.Call(func=ast.Attribute(value=written, attr=name)) if name.endswith("_"):
            pass
        case _:
            return False
    while isinstance(written, ast.Subscript):
        written = written.value
    return isinstance(written, ast.Attribute) and getattr(written.value, "id", "") == "self"


def surely_writes(node: ast.ClassDef) -> bool:
    """Stricter than `has_write`: counters, look-up tables and docstrings are no signs."""
    for statement in statements_in(node.body):
        match statement:
            case ast.AugAssign(value=value) if not isinstance(value, (*NO_TENSORS, ast.Constant)):
                return True
            case ast.Assign(targets=[ast.Subscript(slice=ast.Slice() | ast.Tuple())]):
                return True
            case ast.Expr(value=call) | ast.Return(value=call) | ast.Assign(value=call):
                name = getattr(getattr(call, "func", None), "attr", "")
                if name.endswith("_") and not name.endswith("__"):
                    return True
    return False
