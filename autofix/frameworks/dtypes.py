"""Follows where each tensor's dtype comes from, to prove that a rewrite cannot widen it.

A check does not need this, so it is done in traced runs alone.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from autofix.analysis.machine import Machine
from autofix.analysis.trace import Trace
from autofix.analysis.values import Args, Const, Unknown, Value, flatten, options_of
from autofix.frameworks.aliasing import CASTS, WIDTHS, named_dtype
from autofix.frameworks.tensors import Tensor, tensors_in
from autofix.tape.graph import WEIGHTS, Dtypes, Storage
from autofix.tape.path_conditions import ALL

if TYPE_CHECKING:
    from autofix.frameworks.operations import Call

DEFAULT: Dtypes = frozenset({"float32"})
NO_FLOAT: Dtypes = frozenset()  # booleans and integers never widen a tensor with a gradient
FLOATS = WIDTHS[WIDTHS.index("float16") :]
CONVERSIONS = ("to", "type", "astype", "cast", "type_as")
# These refuse operands of different dtypes.
PRODUCTS = frozenset({
    "matmul", "mm", "bmm", "addmm", "linear", "conv1d", "conv2d", "conv3d", "einsum",
})  # fmt: skip
WHOLE_NUMBERS = frozenset({
    "eq", "ne", "lt", "le", "gt", "ge", "invert", "isnan", "isinf", "isfinite", "logical_and",
    "logical_or", "logical_not", "any", "all", "argmax", "argmin", "argsort", "one_hot", "randint",
    "and", "or", "xor",
})  # fmt: skip


class Either(NamedTuple):
    """For memory that stands for a tensor before and after a conversion that may do nothing."""

    bound: Dtypes


def of(storage: Storage) -> Dtypes:
    return frozenset([storage]) if storage.dtypes is None else storage.dtypes


def of_values(values: Iterable[Value]) -> Dtypes:
    """A Python number widens nothing. An array may be of any dtype."""
    parts = [part for value in values for part in flatten(value)]
    arrays = (each for each in parts if isinstance(each, Unknown) and each.kind == "array")
    held = (tensor for part in parts for tensor, _ in tensors_in(part, ALL, depth=0))
    return frozenset(arrays).union(*(of(tensor.storage) for tensor in held))


def of_operands(call: Call, without: Tensor | None = None) -> Dtypes:
    """Masks and indices take no part in the result's dtype."""
    values = (
        each.value
        for slot, each in call.operands.items()
        if (slot in call.form.flows or not each.tensors) and each.value is not without
    )
    return of_values(values)


def named(value: Value | None) -> Dtypes | None:
    """What an argument such as `torch.half` or `x.dtype` asks for. None if it is no dtype."""
    found = [_named(option) for option, _ in options_of(value, ALL)] if value else []
    if all(each is None for each in found):
        return None
    return found[0] if len(set(found)) == 1 else frozenset([value])


def _named(value: Value) -> Dtypes | None:
    if isinstance(tensor := value if value.is_tensor else value.state, Tensor):
        return of(tensor.storage)
    return _by_name(name) if (name := named_dtype(value)) else None


def _by_name(name: str) -> Dtypes:
    return frozenset([name]) if name in FLOATS or name not in WIDTHS else NO_FLOAT


def asked_for(method: str, args: Args) -> Dtypes | None:
    """The dtype that a call converts to, or is told to make."""
    if method in CASTS:
        return _by_name(CASTS[method])
    given = args.keywords.get("dtype")
    if given and not (isinstance(given, Const) and given.value is None):
        return found if (found := named(given)) is not None else frozenset([given])
    for each in args.positional:
        is_dtype = method in CONVERSIONS or (isinstance(each, Unknown) and each.name)
        if is_dtype and (found := named(each)) is not None:
            return found
    is_in_doubt = method in CONVERSIONS and len(args.positional) > (method == "to")
    return frozenset([args.positional[-1]]) if is_in_doubt else None


def of_copy(args: Args, trace: Trace) -> Dtypes | None:
    """For `torch.tensor(data)` and its kin."""
    if (asked := asked_for("", args)) is not None:
        return asked
    data = args.first("data")
    if any(type(part) is Unknown and part.kind != "number" for part in flatten(data)):
        return None
    return of_values([data]) or trace.default_dtype or DEFAULT


def note_result(call: Call, result: Value, trace: Trace) -> None:
    asked = asked_for(call.operation.short, call.args.rest())
    dtypes = _computed(call, trace) if asked is None else asked
    if asked is not None:
        trace.converted[call.site.node] = asked
    for tensor, _ in tensors_in(result, ALL):
        storage = tensor.storage
        if storage.time >= call.began or (asked is not None and _drops_its_input(call, storage)):
            storage.dtypes = dtypes
        elif asked is not None and asked != of(storage):
            storage.dtypes = frozenset([Either(asked | of(storage))])


def _drops_its_input(call: Call, storage: Storage) -> bool:
    """As in `(a > b).float()` and `x = x[0].float()`, after which only the result is used."""
    site, root = call.site, call.site.node
    while isinstance(root, ast.Call | ast.Attribute | ast.Subscript):
        root = root.func if isinstance(root, ast.Call) else root.value
    targets = [getattr(each, "id", None) for each in getattr(site.statement, "targets", ())]
    is_temporary = storage.made.turn is site.turn and any(
        each.activation is site.activation and site.source.contains(site.node, each.node)
        for each in storage.made.stack()
    )
    is_rebound = getattr(site.statement, "value", None) is site.node
    return is_temporary or (is_rebound and targets == [getattr(root, "id", "")])


def of_write(call: Call, target: Tensor, trace: Trace) -> tuple[Dtypes, Dtypes]:
    """Those of the target, and of what is combined with it."""
    node = call.site.node
    converted = trace.converted.get(node.value) if isinstance(node, ast.AugAssign) else None
    return of(target.storage), of_operands(call, target) if converted is None else converted


def _computed(call: Call, trace: Trace) -> Dtypes | None:
    name = call.operation.short
    if name in WHOLE_NUMBERS:
        return NO_FLOAT
    if name.endswith("_like") or name.startswith("new_"):
        return of_values([call.args.first("input", "x")])
    if call.form.result != "new":
        return of_values([call.args.first("input", "x")]) if call.tensors("0") else None
    if not call.form.flows:
        is_factory = not any(each.letter in "TL" for each in call.operands.values())
        return (trace.default_dtype or DEFAULT) if is_factory else None
    if call.m.tape.saving.autocast:
        if call.form.autocast:
            return frozenset(["autocast"]) if call.form.autocast == "narrows" else DEFAULT
        return of_values([call.args.first()]) if call.layer else of_operands(call)
    every = of_operands(call)
    held = (tensor for each in call.operands.values() for tensor, _ in each.tensors)
    weights = of_values(each for each in held if each.leaf and each.leaf.parameter)
    if weights and (call.layer or name in PRODUCTS):
        taken = (each for each in every - weights if not isinstance(each, str | Either))
        trace.no_wider |= dict.fromkeys(taken, weights)
        return weights
    return every or None  # whole numbers may give a float, as in `mask * 0.5`


def note_member(tensor: Tensor, data: Value) -> None:
    """A parameter or a buffer of the default dtype is converted along with its network."""
    dtypes = of_values([data]) if data.is_tensor else frozenset([data])
    tensor.storage.dtypes = WEIGHTS if dtypes == DEFAULT else dtypes


def note_network(m: Machine, method: str, args: Args, tensors: Iterable[Tensor]) -> None:
    """After `net.half()`, `net.to(...)` and their kin."""
    if m.trace is None:
        return
    if (asked := asked_for(method, args)) is not None:
        for tensor in tensors:
            if tensor.storage.dtypes != NO_FLOAT:
                tensor.storage.dtypes = asked
    elif method == "to" and not all(map(_is_device, args.positional)):
        m.trace.default_weights = False


def _is_device(value: Value) -> bool:
    return all(
        isinstance(option, Const)
        or getattr(option, "kind", "") in ("text", "number")
        or getattr(getattr(option, "callee", None), "name", "") == "torch.device"
        for option, _ in options_of(value, ALL)
    )


def cannot_widen(trace: Trace, target: Dtypes, operands: Dtypes, whole_program: bool) -> bool:
    """Only a whole program shows that nobody converts its networks."""

    def resolved(dtypes: Dtypes) -> Dtypes:
        found = frozenset().union(*(trace.no_wider.get(each, [each]) for each in dtypes))
        is_default = whole_program and trace.default_weights and found >= WEIGHTS
        return found - WEIGHTS | DEFAULT if is_default else found

    while eithers := [each for each in operands if isinstance(each, Either)]:
        operands = operands.difference(eithers).union(*(each.bound for each in eithers))
    own = resolved(target)
    covered = own | {"float16", "bfloat16", "autocast"} if own & {"float32", "float64"} else own
    return resolved(operands - target) <= (covered | DEFAULT if "float64" in own else covered)
