"""Switches that a framework's functions take, read so that doubt yields no finding."""

from __future__ import annotations

from autofix.analysis.machine import Machine
from autofix.analysis.values import Const, Value, options_of, union
from autofix.tape.path_conditions import Worlds


def may_be_on(flag: Value | None, m: Machine) -> Worlds:
    """Where a flag is not known to be off."""
    options = options_of(flag, m.live) if flag else []
    return union(at for each, at in options if not isinstance(each, Const) or each.value)
