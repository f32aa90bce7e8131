"""Finds the `retain_graph=True` that a repair may have left without a purpose."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from autofix.faults import Fault
from autofix.repair.candidates import Candidate, RepairStep, edits
from autofix.safety import graphs
from autofix.source.sites import Site
from autofix.tape.recorder import Tape
from codemods import arguments
from codemods.document import CannotRewriteError

Call = tuple[str, str, str]  # code, file and function, which stay as repairs move the call


class Flag(NamedTuple):
    call: Call
    owner: int
    fault: Fault


def flags(steps: Iterable[RepairStep], owners: Collection[int]) -> list[Flag]:
    """The `retain_graph=True` calls that only hid the faults which `owners` have repaired."""
    served = {
        (_call(site), owner): fault
        for owner, fault, *_ in steps
        if owner in owners
        for site in fault.retainers()
        if _retains(site)
    }
    return [Flag(*key, served[key]) for key in sorted(served)]


def removals(tape: Tape, unwanted: list[Flag]) -> list[RepairStep]:
    if not unwanted:
        return []
    sites = {site.node: site for each in tape.backwards for site in each.site.stack()}
    twins: dict[Call, list[Site]] = {}
    for site in filter(_retains, reversed(sites.values())):
        twins.setdefault(_call(site), []).append(site)
    steps = []
    for call, owner, fault in unwanted:
        if twins.get(call) and isinstance((site := twins[call].pop()).node, ast.Call):
            with suppress(CannotRewriteError):
                changes = arguments.switch_off(site.source, site.node, "retain_graph")
                removal = Candidate("", edits(site.source, changes), "", changes_training=False)
                removal.needs = (partial(graphs.retention_unneeded, site),)
                steps.append(RepairStep(owner, fault, removal))
    return steps


def _call(site: Site) -> Call:
    return site.source.code(site.node), site.source.path, site.activation.name


def _retains(site: Site) -> bool:
    flag = isinstance(site.node, ast.Call) and arguments.find(site.node, "retain_graph")
    return isinstance(flag, ast.Constant) and flag.value is True
