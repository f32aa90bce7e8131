"""What a variable may hold beside tensors and plain values."""

from __future__ import annotations

import ast
from functools import lru_cache
from typing import NamedTuple

from autofix.screen.guesses import Guess, Things, just
from autofix.source.parsing import FunctionNode, Source

# What tells one call of a function from another: for each parameter, its things and whether it
# has memory.
Context = tuple[tuple[Things, bool], ...]


class Outside(NamedTuple):
    """A dotted name that leads out of the project."""

    name: str


@lru_cache(maxsize=1 << 12)
def outside(name: str) -> Guess:
    return just(Outside(name))


class Module(NamedTuple):
    stem: str


class Class(NamedTuple):
    source: Source
    node: ast.ClassDef


class Instance:
    """Of a class of the project. Once built, it stands for all that are alike."""

    def __init__(self, kind: Class) -> None:
        self.kind = kind
        self.attributes: dict[str, Guess] = {}
        self.finished = False
        self.hazards: frozenset[ast.AST] = frozenset()  # of its constructor


class Super(NamedTuple):
    after: Class
    receiver: Instance | Class


class Function(NamedTuple):
    source: Source
    node: FunctionNode
    owner: Class | None = None
    receiver: Instance | Class | None = None
    captured: tuple[tuple[str, Things, bool], ...] = ()  # of a closure, as in a context


class Partial(NamedTuple):
    callee: tuple[Things, bool]
    positional: Context
    named: Things


class Layer(NamedTuple):
    """One of the framework's own."""

    name: str
    in_place: bool
    is_layer: bool = True  # tells it from a `Keyed`
