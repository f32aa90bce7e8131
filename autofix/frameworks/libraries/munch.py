"""Dictionaries whose keys are attributes too."""

from __future__ import annotations

from autofix.analysis.containers import Dict
from autofix.analysis.machine import Machine
from autofix.analysis.objects import Instance, NativeClass
from autofix.analysis.values import NONE, Args, Value

MUNCH = NativeClass("munch.Munch", "easydict.EasyDict", "addict.Dict", "attrdict.AttrDict")
MUNCH.outside_bases = {"dict"}


@MUNCH.method("__init__")
def _fill(m: Machine, this: Instance, args: Args) -> Value:
    this.fill(m, args)
    return NONE


@MUNCH.method("__setattr__")
def _store(m: Machine, this: Instance, args: Args) -> Value:
    if isinstance(this.contents, Dict):
        this.contents.set_item(m, args.first(), args.get(1) or NONE)
    return NONE
