"""Works out where a state holds tensors, so that a codemod can detach them all."""

from __future__ import annotations

from collections.abc import Iterable

from autofix.analysis.containers import Dict, List
from autofix.analysis.objects import Instance
from autofix.analysis.values import Const, Value, flatten
from codemods import detach
from codemods.detach import Shape
from codemods.document import CannotRewriteError


def rebinding(
    name: str, value: Value | None = None, may_be_none: bool = False, either: bool = False
) -> str:
    """A statement that detaches `value`, or one tensor. With `either`, a tensor or a tuple."""
    shape = _shape(value, 0) if value else Shape("tensor")
    return detach.rebinding(name, Shape("either") if either else shape, may_be_none)


def _shape(value: Value, depth: int) -> Shape:
    if value.is_tensor:
        return Shape("either" if getattr(value, "opaque", False) and not depth else "tensor")
    if not any(part.is_tensor for part in flatten(value)):
        return Shape("none")
    if depth == len(detach.LOOP_NAMES):
        raise CannotRewriteError("the state is nested too deeply")
    if isinstance(value, Instance) and value.kind.fields is not None:
        return Shape("record", _parts(((e, value.attributes[e]) for e in value.kind.fields), depth))
    if isinstance(value, List) and value.fields:
        return Shape("record", _parts(zip(value.fields, value.parts(), strict=True), depth))
    if isinstance(value, List | Dict) and value.is_builtin and not getattr(value, "factory", None):
        return _collection(value, depth)
    raise CannotRewriteError("the state is not a plain collection of tensors")


def _parts(parts: Iterable[tuple[object, Value]], depth: int) -> tuple[tuple[object, Shape], ...]:
    return tuple((key, _shape(part, depth + 1)) for key, part in parts)


def _collection(value: List | Dict, depth: int) -> Shape:
    parts = _parts(enumerate(value.parts()), depth)
    each = parts[0][1] if all(shape == parts[0][1] for _, shape in parts) else None
    if isinstance(value, Dict):
        known = ((k.value, part) for k, part in value.entries.values() if isinstance(k, Const))
        parts = tuple(part for part in _parts(known, depth) if part[1].kind != "none")
        return Shape("dict", () if each else parts, each)
    if not (each or value.exact):
        raise CannotRewriteError("the list's items differ, and its length is not known")
    return Shape("tuple" if value.kind == "tuple" else "list", () if each else parts, each)
