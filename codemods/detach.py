"""Cuts a value from its graph: at one use, or with all the tensors that it holds."""

from __future__ import annotations

import ast
from typing import Literal, NamedTuple

from codemods import cst, snippets
from codemods.document import Change, Document
from codemods.snippets import attribute, call_of, item, literal, method_call

LOOP_NAMES = ("part", "inner", "piece")


class Shape(NamedTuple):
    """Where a value holds tensors. `either` is a tensor or a tuple of them."""

    kind: Literal["none", "tensor", "either", "record", "tuple", "list", "dict"]
    parts: tuple[tuple[object, Shape], ...] = ()  # by field, index or key
    each: Shape | None = None  # instead, if all items are alike


def at_use(document: Document, expression: ast.expr) -> list[Change]:
    """`f(x)` becomes `f(x.detach())`."""
    return snippets.call_method(document, expression, "detach")


def rebinding(place: str, shape: Shape, may_be_none: bool = False) -> str:
    """`h = h.detach()`, or the like for a container, as in `h = [part.detach() for part in h]`."""

    def statement(node: cst.BaseExpression) -> cst.Assign:
        is_none = cst.Comparison(node, [cst.ComparisonTarget(cst.Is(), literal(None))])
        new = _detached(node, shape, 0)
        new = cst.IfExp(is_none, literal(None), new) if may_be_none else new
        return snippets.assignment(node, new)

    return snippets.built_on(place, statement)


def _detached(node: cst.BaseExpression, shape: Shape, depth: int) -> cst.BaseExpression:
    if shape.kind in ("none", "tensor"):
        return method_call(node, "detach") if shape.kind == "tensor" else node
    if shape.kind == "either":
        parts = _detached(node, Shape("tuple", each=Shape("tensor")), depth)
        is_tuple = call_of("isinstance", node, cst.Name("tuple"))
        return cst.IfExp(is_tuple, parts, method_call(node, "detach"))
    if shape.kind == "record":
        fields = [
            snippets.keyword(str(name), _detached(attribute(node, str(name)), part, depth + 1))
            for name, part in shape.parts
        ]
        return cst.Call(call_of("type", node), fields)
    if shape.each:
        name, key = cst.Name(LOOP_NAMES[depth]), cst.Name("key")
        new, loop = _detached(name, shape.each, depth + 1), cst.CompFor(name, node)
        if shape.kind == "dict":
            pair = cst.Tuple([cst.Element(key), cst.Element(name)], [], [])
            return cst.DictComp(key, new, cst.CompFor(pair, method_call(node, "items")))
        generator = cst.GeneratorExp(new, loop, [], [])
        return call_of("tuple", generator) if shape.kind == "tuple" else cst.ListComp(new, loop)
    keys = {literal(key, in_ascii=True): part for key, part in shape.parts}
    items = {key: _detached(item(node, key), part, depth + 1) for key, part in keys.items()}
    if shape.kind == "dict":
        return cst.Dict(
            [cst.StarredDictElement(node), *map(cst.DictElement, items, items.values())]
        )
    elements = [cst.Element(each) for each in items.values()]
    return cst.Tuple(elements) if shape.kind == "tuple" else cst.List(elements)
