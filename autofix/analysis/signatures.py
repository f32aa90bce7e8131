"""What arguments have in common when a call does the same with them, whatever the run."""

from __future__ import annotations

from collections.abc import Hashable

from autofix.analysis.containers import Dict
from autofix.analysis.functions import Function
from autofix.analysis.natives import Bound
from autofix.analysis.objects import Class, Instance
from autofix.analysis.stdlib import Partial
from autofix.analysis.values import Args, Const, Value

DEPTH = 4


def signature(args: Args) -> Hashable:
    """Of sizes, it keeps only which are 0, which are 1 and which are equal to each other."""
    numbers: dict[float, int] = {0: 0, 1: 1}

    def of_arguments(args: Args, depth: int) -> Hashable:
        return (*args.keywords, args.open, *[of(value, depth) for value in args.values()])

    def of(value: Value, depth: int) -> Hashable:
        if type(value) is Const:
            if type(plain := value.value) in (int, float):
                return "number", numbers.setdefault(plain, len(numbers))
            return value.number
        if value.is_tensor and not value.parts():
            leaf, restriction = getattr(value, "leaf", None), getattr(value, "restriction", None)
            # What is only guessed to take a gradient has less saved on its account.
            is_sure = any(each.node.certain for each in getattr(value, "links", ()))
            return "tensor", value.has_graph, is_sure, bool(leaf), bool(restriction)
        if isinstance(value, Class):
            return value.path, value.name
        if isinstance(value, Function):
            return value.home.source.path, value.node.lineno, value.node.col_offset
        if not depth:
            return None
        depth -= 1
        if isinstance(value, Partial):
            return of(value.function, depth), of_arguments(value.args, depth)
        if isinstance(value, Bound):
            return of(value.function, depth), of(value.receiver, depth)
        if isinstance(value, Instance):
            state = value.postponed or Args([*value.parts()], value.attributes)
            return value.kind.path, value.kind.name, of_arguments(state, depth)
        keys = tuple(value.entries) if isinstance(value, Dict) else getattr(value, "name", "")
        return (type(value).__name__, keys, *[of(part, depth) for part in value.parts()])

    return of_arguments(args, DEPTH)
