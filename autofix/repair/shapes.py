"""Spells the detached twin of a state, whatever holds its tensors."""

from __future__ import annotations

import json

from autofix.analysis.containers import Dict, List
from autofix.analysis.objects import Instance
from autofix.analysis.values import Const, Value, flatten
from codemods.document import CannotRewriteError

LOOP_NAMES = ("part", "inner", "piece")


def rebinding(
    name: str, value: Value | None = None, may_be_none: bool = False, either: bool = False
) -> str:
    """A statement that detaches `value`, or else a tensor, or `either` a tensor or a tuple."""
    code = _detached(name, value, 0) if value else f"{name}.detach()"
    code = _tensor_or_tuple(name) if either else code
    return f"{name} = None if {name} is None else {code}" if may_be_none else f"{name} = {code}"


def _tensor_or_tuple(code: str) -> str:
    parts = f"tuple(part.detach() for part in {code})"
    return f"{parts} if isinstance({code}, tuple) else {code}.detach()"


def _detached(code: str, value: Value, depth: int) -> str:
    if value.is_tensor:
        return (
            _tensor_or_tuple(code)
            if getattr(value, "opaque", False) and not depth
            else f"{code}.detach()"
        )
    if not any(part.is_tensor for part in flatten(value)):
        return code
    if depth == len(LOOP_NAMES):
        raise CannotRewriteError("the state is nested too deeply")
    if isinstance(value, Instance) and value.kind.fields is not None:
        fields = {name: value.attributes[name] for name in value.kind.fields}
        return _record(code, fields, depth)
    if isinstance(value, List) and value.fields:
        return _record(code, dict(zip(value.fields, value.parts(), strict=True)), depth)
    if isinstance(value, List | Dict) and value.is_builtin and not getattr(value, "factory", None):
        return _collection(code, value, depth)
    raise CannotRewriteError("the state is not a plain collection of tensors")


def _record(code: str, fields: dict[str, Value], depth: int) -> str:
    values = (
        f"{name}={_detached(f'{code}.{name}', part, depth + 1)}" for name, part in fields.items()
    )
    return f"type({code})({', '.join(values)})"


def _collection(code: str, value: List | Dict, depth: int) -> str:
    part = LOOP_NAMES[depth]
    first, *others = (_detached(part, each, depth + 1) for each in value.parts())
    alike = all(other == first for other in others)
    if isinstance(value, Dict):
        if alike:
            return f"{{key: {first} for key, {part} in {code}.items()}}"
        keys = [
            (json.dumps(key.value), each)
            for key, each in value.entries.values()
            if isinstance(key, Const)
        ]
        items = (
            f"{key}: {_detached(f'{code}[{key}]', each, depth + 1)}"
            for key, each in keys
            if any(p.is_tensor for p in flatten(each))
        )
        return f"{{**{code}, {', '.join(items)}}}"
    if alike:
        inner = f"{first} for {part} in {code}"
        return f"tuple({inner})" if value.kind == "tuple" else f"[{inner}]"
    if not value.exact:
        raise CannotRewriteError("the list's items differ, and its length is not known")
    inner = ", ".join(
        _detached(f"{code}[{i}]", each, depth + 1) for i, each in enumerate(value.parts())
    )
    return f"({inner})" if value.kind == "tuple" else f"[{inner}]"
