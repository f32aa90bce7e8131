"""What the models of frameworks that own the training loop share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from autofix.analysis.functions import Function
from autofix.analysis.machine import Machine
from autofix.analysis.objects import Instance


@contextmanager
def placed_at(m: Machine, owner: Instance, name: str) -> Iterator[None]:
    """Place what the framework does at the user's method, since it has no line of its own."""
    method, frame, node = owner.kind.find(name), m.frame, m.node
    if isinstance(method, Function):
        m.frame, m.node = method.home, method.node
    try:
        yield
    finally:
        m.frame, m.node = frame, node
