"""The base classes of mmcv and mmengine, and the blocks that they build from settings."""

from __future__ import annotations

from autofix.analysis.containers import Dict, new_tuple
from autofix.analysis.machine import Machine
from autofix.analysis.natives import NATIVES, native
from autofix.analysis.objects import Instance, NativeClass
from autofix.analysis.values import (
    NONE,
    TRUE,
    Args,
    Const,
    Value,
    external,
    known,
    options_of,
)
from autofix.frameworks.network_containers import MODULE_DICT, MODULE_LIST, SEQUENTIAL
from autofix.frameworks.networks import MODULE

BASES = {
    "BaseModule": MODULE,
    "ModuleList": MODULE_LIST,
    "ModuleDict": MODULE_DICT,
    "Sequential": SEQUENTIAL,
}
NORMS = {
    "BN": "BatchNorm2d", "BN1d": "BatchNorm1d", "BN2d": "BatchNorm2d", "BN3d": "BatchNorm3d",
    "SyncBN": "SyncBatchNorm", "GN": "GroupNorm", "LN": "LayerNorm", "IN": "InstanceNorm2d",
}  # fmt: skip

for _home in ("mmcv.runner", "mmcv.runner.base_module", "mmengine.model"):
    NATIVES.update({f"{_home}.{name}": kind for name, kind in BASES.items()})


def _layer(m: Machine, settings: Value, names: dict[str, str], **defaults: Value) -> Value:
    """The torch layer that a dictionary such as `dict(type="ReLU")` asks for, or None."""

    def build(option: Value) -> Value:
        if isinstance(option, Const):
            return NONE
        name = known(option.item(m, Const("type")), str) if isinstance(option, Dict) else None
        if name is None or not isinstance(option, Dict):
            return m.unknown("layer").call(m, Args())
        given = {known(key, str): value for key, value in option.entries.values()}
        return external(m, f"torch.nn.{names.get(name, name)}").call(m, Args([], defaults | given))

    return m.fork(options_of(settings, m.live), build)


@native("mmcv.cnn.build_norm_layer")
def _build_norm_layer(m: Machine, args: Args) -> Value:
    return new_tuple(m, m.unknown("name"), _layer(m, args.first("cfg"), NORMS))


native("mmcv.cnn.build_activation_layer")(lambda m, args: _layer(m, args.first("cfg"), {}))

CONV_MODULE = NativeClass("mmcv.cnn.ConvModule", "mmcv.cnn.bricks.ConvModule", base=MODULE)


@CONV_MODULE.method("__init__")
def _build(m: Machine, this: Instance, args: Args) -> Value:
    # Keywords that we cannot see may switch the activation off.
    relu = m.unknown() if args.open else Dict(m, [(Const("type"), Const("ReLU"))])
    activation = args.get(10, "act_cfg") or relu
    layers = {
        "conv": external(m, "torch.nn.Conv2d").call(m, Args()),
        "norm": _layer(m, args.get(9, "norm_cfg") or NONE, NORMS),
        "activate": _layer(m, activation, {}, inplace=args.get(11, "inplace") or TRUE),
        "order": args.get(14, "order") or new_tuple(m, *map(Const, ("conv", "norm", "act"))),
    }
    for name, value in layers.items():
        this.set_attribute(m, name, value)
    this.open = True
    return NONE


@CONV_MODULE.method("forward")
def _forward(m: Machine, this: Instance, args: Args) -> Value:
    value = args.first("x")
    switches = {"act": args.get(1, "activate") or TRUE, "norm": args.get(2, "norm") or TRUE}
    steps = [known(each, str) for each in this.attribute(m, "order").parts()]
    if not steps or None in steps:
        return m.unknown("layer").call(m, args)
    for step in steps:
        if switches.get(step, TRUE).truth(m) & m.live:
            layer = this.attribute(m, "activate" if step == "act" else step)
            value = _through(m, layer, value)
    return value


def _through(m: Machine, layer: Value, given: Value) -> Value:
    options = options_of(layer, m.live)
    return m.fork(options, lambda each: given if each is NONE else each.call(m, Args([given])))
