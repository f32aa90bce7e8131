"""Executes `def` and `class`, with their decorators."""

from __future__ import annotations

import ast
from functools import partial

from autofix.analysis import expressions, functions, modules, statements
from autofix.analysis.machine import Frame, Machine
from autofix.analysis.objects import Class, Instance
from autofix.analysis.values import Args, Const, Unknown, Value, options_of
from autofix.source.parsing import last_name


def define_function(m: Machine, node: ast.FunctionDef) -> None:
    function = functions.Function(m, node)
    if m.frame.is_class_body:
        m.frame.methods += (function,)
    statements.bind_name(m, node.name, _decorated(m, node, function))


def define_class(m: Machine, node: ast.ClassDef) -> None:
    outer = m.frame
    # Of bases that depend on what is installed, take the likeliest.
    choices = (options_of(expressions.evaluate(m, base), m.live) for base in node.bases)
    bases = [max(each, key=lambda o: o[1].bit_count())[0] for each in choices if each]
    body = Frame(outer.module, None, outer.caller, m.live, outer)
    body.is_class_body = True
    m.frame = body
    try:
        statements.execute_block(m, node.body)
    finally:
        m.frame, m.live = outer, body.worlds
    kind = Class(node.name, bases, body.names)
    if kind.has_unseen_base and (assumed := m.library.assumed_bases(body.names)):
        kind = Class(node.name, [*bases, *assumed], body.names)
    kind.node, kind.define_children = node, partial(modules.define_classes, m, outer.module)
    kind.path = outer.source.path
    for parent in kind.parents:
        if parent.node:
            parent.children.append(kind)
    kind.annotated = [
        each.target.id
        for each in node.body
        if isinstance(each, ast.AnnAssign) and isinstance(each.target, ast.Name)
    ]
    for method in body.methods:
        method.owner = kind
    for name, member in list(kind.members.items()):
        if isinstance(member, Instance) and (announce := member.method(m, "__set_name__")):
            announce.call(m, Args([kind, Const(name)]))
    if "NamedTuple" in kind.outside_bases:
        kind.declare_fields()
    if m.script and (hook := kind.find("__init_subclass__", after=kind)):
        keywords = {k.arg: expressions.evaluate(m, k.value) for k in node.keywords if k.arg}
        getattr(hook, "function", hook).call(m, Args([kind], keywords))
    statements.bind_name(m, node.name, _decorated(m, node, kind))


def _decorated(m: Machine, node: ast.FunctionDef | ast.ClassDef, value: Value) -> Value:
    for decorator in reversed(node.decorator_list):
        if matters(m, decorator):
            wrap = expressions.evaluate(m, decorator)
            m.node = decorator
            result = wrap.call(m, Args([value]))
            if not isinstance(wrap, Unknown) and not isinstance(result, Unknown):
                value = result
    return value


def matters(m: Machine, decorator: ast.expr) -> bool:
    """Outside a whole program, a project's decorator counts only if it deals in gradients."""
    if m.script and not m.frame.source.library:
        return True
    head = expressions.evaluate(m, decorator.func if isinstance(decorator, ast.Call) else decorator)
    return any(_deals_in_gradients(option) for option, _ in options_of(head, m.live))


def _deals_in_gradients(head: Value) -> bool:
    function = getattr(head, "function", head)
    if not isinstance(function, functions.Function):
        return not (isinstance(head, Unknown) or (isinstance(head, Class) and head.node))
    code = function.home.source.code(function.node)
    modes = [mode for mode in ("no_grad", "inference_mode") if mode in code]  # spares most walks
    return bool(modes) and any(last_name(node) in modes for node in ast.walk(function.node))
