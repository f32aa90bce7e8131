"""einops, which splits axes, permutes them and merges them, each only where it has to."""

from __future__ import annotations

import re

from autofix.analysis.machine import Machine
from autofix.analysis.natives import native
from autofix.analysis.values import ZERO, Args, Value, known
from autofix.frameworks.operations import Call, view_or_copy
from autofix.frameworks.table import table
from autofix.frameworks.tensors import Tensor

AXIS = re.compile(r"\.\.\.|[^\W\d]\w*")
GROUP = re.compile(r"\((.*?)\)")


@native("einops.repeat", "einops.reduce")
def _may_be_view(m: Machine, args: Args) -> Value:
    return view_or_copy(m, "rearrange", args.positional)


@native("einops.rearrange", "einops.einops.rearrange")
def _rearrange(m: Machine, args: Args) -> Value:
    source, name = args.first("tensor"), _equivalent(known(args.get(1, "pattern"), str) or "")
    operation = table("torch").operation(f"Tensor.{name}")
    is_plain = isinstance(source, Tensor) and not source.opaque and m.tape.framework == "torch"
    if not (operation and is_plain):
        return _may_be_view(m, args)
    return Call(m, operation, Args([source, ZERO]), salt=args.rest().fingerprint()).run()


def _equivalent(pattern: str) -> str | None:
    """The method that shares memory as the pattern does. None if that depends on the sizes."""
    given, arrow, wanted = pattern.partition("->")
    if not arrow:
        return None
    merges = any(len(AXIS.findall(each)) > 1 or "..." in each for each in GROUP.findall(wanted))
    if AXIS.findall(given) == AXIS.findall(wanted):
        return "reshape" if merges else "view"
    return None if merges else "permute"
