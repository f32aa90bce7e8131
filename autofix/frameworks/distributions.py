"""Probability distributions: which of their methods pass gradients, and which draw."""

from __future__ import annotations

from autofix.analysis.containers import new_list
from autofix.analysis.machine import Machine
from autofix.analysis.natives import native
from autofix.analysis.objects import Instance, NativeClass
from autofix.analysis.values import NONE, Args, Value, flatten, known
from autofix.frameworks.operations import derive
from autofix.frameworks.tensors import Tensor
from autofix.tape.numbering import mix, word

DISTRIBUTION = NativeClass("torch.distributions.Distribution")
PARAMETERS = "distribution parameters"
DESCRIPTIONS = ("batch_shape", "event_shape", "param_shape", "has_rsample", "has_enumerate_support")


def _parameters(values: list[Value]) -> list[Value]:
    found: list[Value] = []
    for value in values:
        held = (each.attributes for each in flatten(value) if isinstance(each, Instance))
        inner = [attributes[PARAMETERS] for attributes in held if PARAMETERS in attributes]
        found += inner or [value]
    return found


def _computed(m: Machine, name: str, values: list[Value], number: int = 0) -> Tensor:
    result = derive(m, name, _parameters(values), number)
    for node, worlds, _ in result.links:
        node.frees = worlds
    return result


@DISTRIBUTION.method("__init__")
def _initialise(m: Machine, this: Instance, args: Args) -> Value:
    this.attributes[PARAMETERS] = new_list(m, _parameters(args.values()))
    return NONE


@DISTRIBUTION.method("sample")
def _sample(m: Machine, this: Instance, args: Args) -> Value:
    return Tensor(m, m.fresh(word("sample"), _parameters([this])[0].fingerprint()))


@DISTRIBUTION.method("rsample")
def _rsample(m: Machine, this: Instance, args: Args) -> Value:
    return _computed(m, "rsample", [this], _sample(m, this, args).number)


@DISTRIBUTION.method("log_prob", "cdf", "icdf", "kl_divergence", "prob")
def _log_prob(m: Machine, this: Instance, args: Args) -> Value:
    return _computed(m, "log_prob", [this, *args.values()])


DISTRIBUTION.method("entropy")(lambda m, this, args: _computed(m, "entropy", [this]))


@DISTRIBUTION.method("__getattr__")
def _statistic(m: Machine, this: Instance, args: Args) -> Value:
    name = known(args.first(), str) or ""
    if name in DESCRIPTIONS or name.startswith("_"):
        return m.unknown(name)
    if name == "base_dist":
        return this
    number = mix(word(name), _parameters([this])[0].fingerprint())
    return derive(m, name, _parameters([this]), number)


@native(
    "torch.distributions.kl_divergence",
    "torch.distributions.kl.kl_divergence",
    "paddle.distribution.kl_divergence",
)
def _kl_divergence(m: Machine, args: Args) -> Value:
    return _computed(m, "kl_divergence", args.values())


def distribution_class(name: str) -> Value | None:
    last = name.rpartition(".")[2]
    inside = name.startswith(("torch.distributions.", "paddle.distribution."))
    return (
        DISTRIBUTION if inside and last[:1].isupper() and not last.endswith("Transform") else None
    )
