"""Lightning's training loop, with automatic and with manual optimization."""

from __future__ import annotations

from collections.abc import Callable

from autofix.analysis import loops
from autofix.analysis.containers import Dict, new_list
from autofix.analysis.counts import Count
from autofix.analysis.functions import Function
from autofix.analysis.iteration import Stream
from autofix.analysis.machine import Machine
from autofix.analysis.objects import Instance, NativeClass
from autofix.analysis.values import FALSE, NONE, TRUE, Args, Const, Elements, Value, flatten
from autofix.frameworks import autograd, networks, optimizers
from autofix.frameworks.tensors import set_trainable
from autofix.tape.graph import Leaf

PACKAGES = ("pytorch_lightning", "lightning", "lightning.pytorch")
OPTIMIZERS = "configured optimizers"

LIGHTNING_MODULE = NativeClass(
    *(f"{package}.{path}LightningModule" for package in PACKAGES for path in ("", "core.")),
    base=networks.MODULE,
)
LIGHTNING_MODULE.members["automatic_optimization"] = TRUE
TRAINER = NativeClass(*(f"{package}.Trainer" for package in PACKAGES))


@LIGHTNING_MODULE.method("log", "log_dict", "save_hyperparameters", "clip_gradients")
def _log(m: Machine, this: Instance, args: Args) -> Value:
    m.observe(args.values())
    return NONE


@LIGHTNING_MODULE.method("optimizers")
def _optimizers(m: Machine, this: Instance, args: Args) -> Value:
    configured = this.attribute(m, OPTIMIZERS)
    listed = list(configured.parts())
    return listed[0] if len(listed) == 1 else configured if listed else m.unknown("optimizers")


LIGHTNING_MODULE.method("backward")(lambda m, this, args: autograd.backward(m, args))
LIGHTNING_MODULE.method("optimizer_zero_grad")(
    lambda m, this, args: (args.get(2, "optimizer") or NONE).invoke(m, "zero_grad", Args())
)


@LIGHTNING_MODULE.method("manual_backward")
def _manual_backward(m: Machine, this: Instance, args: Args) -> Value:
    _hook(m, this, "on_before_backward", args.first("loss"))
    this.invoke(m, "backward", args)
    return _hook(m, this, "on_after_backward")


def _hook(m: Machine, module: Instance, name: str, *args: Value) -> Value:
    node, method = m.node, module.method(m, name)
    result = method.call(m, Args(list(args))) if method else NONE
    m.node = node
    return result


@LIGHTNING_MODULE.method("freeze")
def _freeze(m: Machine, this: Instance, args: Args) -> Value:
    return this.invoke(m, "requires_grad_", Args([FALSE])).invoke(m, "eval", Args())


@LIGHTNING_MODULE.method("unfreeze")
def _unfreeze(m: Machine, this: Instance, args: Args) -> Value:
    return this.invoke(m, "requires_grad_", Args([TRUE])).invoke(m, "train", Args())


class Toggled(Value):
    """`optimizer.toggle_model()`: inside it, only that optimizer's parameters take gradients."""

    def __init__(self, module: Instance, optimizer: Value) -> None:
        self.module, self.optimizer = module, optimizer

    def call(self, m: Machine, args: Args) -> Value:
        return self

    def within(self, m: Machine, body: Callable[[Value], None]) -> None:
        _toggle(m, self.module, Args([self.optimizer]))
        body(NONE)
        _untoggle(m, self.module, Args())


@LIGHTNING_MODULE.method("toggle_optimizer")
def _toggle(m: Machine, this: Instance, args: Args) -> Value:
    """Freeze the parameters of the other optimizers."""
    optimizer = optimizers.optimizer_of(args.first("optimizer"))
    frozen = [
        (tensor, tensor.leaf.trainable)
        for _, tensor, _ in (networks.parameters(m, this) if optimizer else [])
        if tensor.leaf and _owned_by_others(tensor.leaf, optimizer)
    ]
    for tensor, _ in frozen:
        set_trainable(m, tensor, 0)
    this.state = frozen
    return NONE


def _owned_by_others(leaf: Leaf, optimizer: object) -> bool:
    return bool(leaf.owners) and optimizer not in leaf.owners


@LIGHTNING_MODULE.method("untoggle_optimizer")
def _untoggle(m: Machine, this: Instance, args: Args) -> Value:
    for tensor, trainable in this.state if isinstance(this.state, list) else []:
        set_trainable(m, tensor, trainable)
    return NONE


@TRAINER.method("fit")
def _fit(m: Machine, this: Instance, args: Args) -> Value:
    if isinstance(module := args.first("model"), Instance):
        fit(m, module)
    return NONE


def fit(m: Machine, module: Instance) -> None:
    node = m.node

    def hook(name: str, *args: Value) -> Value:
        m.node = node
        return _hook(m, module, name, *args)

    hook("setup", Const("fit"))
    found = [
        part for part in flatten(hook("configure_optimizers")) if optimizers.optimizer_of(part)
    ]
    module.attributes[OPTIMIZERS] = new_list(m, dict.fromkeys(found))
    for optimizer in found:
        optimizer.set_attribute(m, "toggle_model", Toggled(module, optimizer))
    for name in ("on_fit_start", "on_train_start", "on_train_epoch_start"):
        hook(name)

    def train(index: Value) -> None:
        batch = m.unknown("batch")
        hook("on_train_batch_start", batch, index)
        if not module.attribute(m, "automatic_optimization").truth(m):
            hook("training_step", batch, index)
        else:
            for number, optimizer in enumerate(found or [m.unknown("optimizer")]):
                _toggle(m, module, Args([optimizer]))
                _update(m, module, optimizer, hook("training_step", batch, index, Const(number)))
                _untoggle(m, module, Args())
        hook("on_train_batch_end", m.unknown("outputs"), batch, index)

    loops.iterate(m, node, Stream(Elements(make=lambda index: Count(index, index == 0))), train)


def _update(m: Machine, module: Instance, optimizer: Value, result: Value) -> None:
    """Lightning's own backward and step, placed at the user's `training_step`."""
    step, frame, node = module.kind.find("training_step"), m.frame, m.node
    if isinstance(step, Function):
        m.frame, m.node = step.home, step.node
    loss = result.item(m, Const("loss")) if isinstance(result, Dict) else result
    _hook(m, module, "on_before_zero_grad", optimizer)
    _hook(m, module, "optimizer_zero_grad", m.unknown("epoch"), m.unknown("index"), optimizer)
    _manual_backward(m, module, Args([loss]))
    _hook(m, module, "on_before_optimizer_step", optimizer)
    optimizer.invoke(m, "step", Args())
    m.frame, m.node = frame, node
