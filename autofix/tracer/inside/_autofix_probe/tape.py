"""Who made each autograd node, and who wrote to the tensors that it may have saved.

Records hang on the nodes themselves, so they go when the graph goes and nothing needs pruning.
No saved-tensor hook is used: any hook would turn torch's own version check off.
"""

from __future__ import annotations

import itertools
import sys
import weakref
from typing import Any

from . import stacks

torch: Any = sys.modules["torch"]
MAKER = "autofix.maker"  # keys in a node's metadata
VISITOR = "autofix.visitor"
_clock = itertools.count()


class Call:
    """One operation of the program: a tensor function, a backward or an optimizer's step."""

    __slots__ = ("inputs", "layer", "name", "outputs", "stack", "time")

    def __init__(self, name: str) -> None:
        self.name = name
        self.time = next(_clock)
        self.stack, layer = stacks.capture()
        self.layer = None if layer is None else (type(layer).__name__, origins.get(id(layer)))
        self.inputs: list[tuple[int | str, Value]] = []  # by position or keyword
        self.outputs: list[Value] = []

    def bare(self) -> Call:
        """A copy without the operands, which would keep the whole history of a value alive."""
        bare = Call.__new__(Call)
        bare.name, bare.time, bare.stack, bare.layer = self.name, self.time, self.stack, self.layer
        return bare

    def describe(self) -> dict[str, Any]:
        name, built = self.layer or ("", None)
        return {
            "operation": self.name,
            "frames": stacks.describe(self.stack),
            "layer": name,
            "built": stacks.describe(built or []),
        }


class Value:
    """What one storage held at one version."""

    __slots__ = ("__weakref__", "storage", "uses", "version", "writer")

    def __init__(self, storage: int, version: int) -> None:
        self.storage = storage
        self.version = version
        self.writer: Call | None = None
        self.uses: list[tuple[Call, int | str]] | None = None  # the first few, of a call's result


origins: dict[int, stacks.Stack] = {}  # where each living layer or leaf was made, by its id
_values: weakref.WeakValueDictionary[tuple[int, int], Value] = weakref.WeakValueDictionary()


def _first_byte(tensor: Any) -> int:
    return int(tensor.data_ptr() - tensor.storage_offset() * tensor.element_size())


_storage_id = getattr(torch._C, "_storage_id", _first_byte)


def storage_of(tensor: Any) -> int:
    try:
        return _storage_id(tensor)
    except (RuntimeError, NotImplementedError):  # sparse tensors have no storage
        return id(tensor)


def value_of(tensor: Any, version: int) -> Value:
    key = (storage_of(tensor), version)
    value = _values.get(key)
    if value is None:
        value = _values[key] = Value(*key)
    return value


def note_write(tensor: Any, version: int, writer: Call) -> None:
    value = _values.pop((storage_of(tensor), version), None)
    if value is not None:
        value.writer = writer


def note_origin(made: Any, stack: stacks.Stack) -> None:
    if id(made) not in origins:
        weakref.finalize(made, origins.pop, id(made), None).atexit = False
    origins[id(made)] = stack


def nodes_behind(roots: list[Any]) -> dict[Any, Call | None]:
    """Each node with its maker. One without a record is an inner step of the call after it."""
    makers: dict[Any, Call | None] = {}
    waiting: list[tuple[Any, Call | None]] = [(root, None) for root in roots]
    while waiting:
        node, later = waiting.pop()
        if node is not None and node not in makers:
            maker = makers[node] = node.metadata.get(MAKER, later)
            for earlier, _ in node.next_functions:
                waiting.append((earlier, maker))
    return makers


def leaves_among(nodes: Any) -> list[Any]:
    return [node.variable for node in nodes if type(node).__name__ == "AccumulateGrad"]
