"""What a log tells about code that the interpreter cannot read."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

from autofix.logs.matching import Place
from autofix.logs.reader import Crash
from autofix.source.filesystem import Files, UnreadableError
from autofix.source.parsing import Source
from autofix.source.project import Assumption, Saving
from autofix.source.sites import Site

_KEEP_THEIR_OUTPUT = frozenset(
    {"relu", "sigmoid", "tanh", "exp", "sqrt", "rsqrt", "softmax", "logsoftmax", "reciprocal"}
)


def operation_of(node: str) -> str:
    """`Relu` for ReluBackward0, ReluGradNode or relu_grad."""
    return re.sub(r"Backward\d*$|GradNode$|_grad$", "", node)


def assumptions(crash: Crash, forward: Sequence[Place], files: Files) -> list[Assumption]:
    """Guesses at what an unread call saved, given an in-place error. The likeliest is first."""
    operation = operation_of(crash.detected_in or crash.grad_fn)
    keeps_output = operation.lower().replace("_", "") in _KEEP_THEIR_OUTPUT
    if crash.cause != "overwritten" or not operation:
        return []
    if not forward:  # any unread call may be the one, if the node is one that keeps its output
        return [lambda site: (operation, "output")] if keeps_output else []
    calls = {call for place in forward for call in _calls_at(place, files)}

    def at_those_calls(saving: Saving) -> Assumption:
        return lambda site: saving if _callee(site.in_project()) in calls else None

    output, inputs = at_those_calls((operation, "output")), at_those_calls((operation, "inputs"))
    return [output] if keeps_output else [inputs, output]


def _callee(site: Site) -> tuple[str, str]:
    """Names a call in a way that outlasts a repair, which may move it or wrap its arguments."""
    return site.source.path, ast.unparse(getattr(site.node, "func", site.node))


def _calls_at(place: Place, files: Files) -> set[tuple[str, str]]:
    path, line = place
    try:
        tree = Source(path, files.read(path)).tree
    except UnreadableError:
        return set()
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    spanning = (call for call in calls if call.lineno <= line <= (call.end_lineno or 0))
    return {(path, ast.unparse(call.func)) for call in spanning}
