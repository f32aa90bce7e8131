"""What a definition names, and whether any of its own code may be an in-place operation."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field

from autofix.frameworks.table import table
from autofix.source.parsing import BACKWARD_CALLS, last_name

# Calls that can set off a fault, though their names end in no underscore.
OTHER_CALLS = frozenset(
    {*BACKWARD_CALLS, "grad", "assign", "set_value", "inference_mode", "mark_dirty"}
)
IN_PLACE_OPERATORS = ("__iadd__", "__isub__", "__imul__", "__itruediv__", "__setitem__")
WRITING_KEYWORDS = ("out", "max_norm")
NO_TENSORS = ast.Tuple | ast.List | ast.ListComp | ast.JoinedStr | ast.Dict


@dataclass(slots=True)
class Outline:
    writes: bool = False
    sets_flag: bool = False  # it may tell a layer to work in place
    names: set[tuple[str, ...]] = field(default_factory=set)  # dotted, as parts
    attributes: set[str] = field(default_factory=set)
    imports: list[ast.Import | ast.ImportFrom] = field(default_factory=list)


def outline(definition: ast.stmt) -> Outline:
    """Decorators and annotations are left out, since a run without a caller ignores them."""
    found = Outline()
    waiting: list[ast.AST] = [definition]
    if isinstance(definition, ast.FunctionDef):
        spec = definition.args
        waiting = [*definition.body, *spec.defaults, *filter(None, spec.kw_defaults)]
        found.sets_flag = any(each.arg == "inplace" for each in (*spec.args, *spec.kwonlyargs))
        found.writes = any(_decorator_name(e) in OTHER_CALLS for e in definition.decorator_list)
    is_constructor = getattr(definition, "name", "") == "__init__"
    for node in waiting:
        if type(node) is ast.Name:
            found.names.add((node.id,))
            continue
        if type(node) is ast.Constant:
            found.sets_flag |= node.value == "inplace"
            continue
        if type(node) is ast.Attribute:
            found.attributes.add(node.attr)
            found.writes = found.writes or _names_a_write(node)
            if name := dotted(node):
                found.names.add(name)
                found.attributes.update(name[1:])
                continue
        elif type(node) is ast.Call:
            found.sets_flag = found.sets_flag or _passes_flag(node)
            found.writes = found.writes or _is_writing_call(node)
        elif type(node) is ast.AugAssign and not isinstance(node.value, NO_TENSORS):
            found.writes |= not (is_constructor and type(node.target) is ast.Name)
        elif type(node) is ast.Subscript and type(node.ctx) is ast.Store:
            found.writes |= not isinstance(getattr(node.slice, "value", None), str)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            found.imports.append(node)
        waiting += ast.iter_child_nodes(node)
    found.sets_flag |= "inplace" in found.attributes
    return found


def dotted(node: ast.expr) -> tuple[str, ...]:
    """`("a", "b")` for `a.b`. Empty for other code."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return (node.id, *reversed(parts)) if isinstance(node, ast.Name) else ()


def _decorator_name(decorator: ast.expr) -> str:
    return last_name(getattr(decorator, "func", decorator))


def _passes_flag(call: ast.Call) -> bool:
    flags = [each.value for each in call.keywords if each.arg == "inplace"]
    name, arguments = last_name(call.func), call.args
    if name == "partial" and arguments:
        name, arguments = last_name(arguments[0]), arguments[1:]
    position = table("torch").inplace_positions.get(name)
    flags += arguments[position : position + 1] if position is not None else []
    return any(getattr(each, "value", True) is not False for each in flags)


def _names_a_write(node: ast.expr) -> bool:
    name = last_name(node)
    if name.startswith("__"):
        return name in IN_PLACE_OPERATORS
    # Initialisers pause recording, and a write through `.data` is not seen by autograd.
    return name.endswith("_") and last_name(getattr(node, "value", None)) not in ("init", "data")


def _is_writing_call(call: ast.Call) -> bool:
    if _names_a_write(call.func) or last_name(call.func) in OTHER_CALLS:
        return True
    return any(each.arg in WRITING_KEYWORDS for each in call.keywords)
