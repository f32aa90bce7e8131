"""Arithmetic and comparison."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable
from typing import Any

from autofix.analysis import concrete, iteration
from autofix.analysis.containers import Dict, List, new_list
from autofix.analysis.containers.base import ITEMS_PER_EXPRESSION
from autofix.analysis.containers.lists import MAX_ITEMS
from autofix.analysis.counts import ABRIDGED_TURNS, Count, Remainder
from autofix.analysis.machine import Machine
from autofix.analysis.objects import Instance
from autofix.analysis.values import (
    NONE,
    Args,
    Choice,
    Const,
    Kind,
    Unknown,
    Value,
    boolean,
    choose,
    known,
    union,
)
from autofix.tape.numbering import mix, word
from autofix.tape.path_conditions import ALL, AS_SHIPPED, Worlds, coin

NAMES: dict[type[ast.AST], str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul", ast.BitAnd: "and", ast.BitOr: "or",
    ast.BitXor: "xor", ast.LShift: "lshift", ast.RShift: "rshift",
    ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert",
    ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge",
}  # fmt: skip
MAX_REPEAT = 16
MAX_EXPONENT = 64
PADDED_FORMAT = re.compile(r"%[^a-z%]*[0-9]{3}")  # could ask for a string of any size


def acts_as_tensor(value: Value) -> bool:
    return value.is_tensor or (type(value) is Unknown and value.surely_tensor)


def _python(name: str) -> Callable[..., Any]:
    function: Callable[..., Any] = getattr(operator, f"__{name}__")
    return function


def unary(m: Machine, name: str, operand: Value) -> Value:
    if acts_as_tensor(operand):
        return m.library.tensor_method(m, operand, f"__{name}__", Args())
    if isinstance(operand, Choice):
        return m.fork(operand.pooled(), lambda option: unary(m, name, option))
    if isinstance(operand, Const):
        return concrete.attempt(_python(name), Args([operand]))
    return Unknown(mix(word(name), operand.fingerprint()), _kind(operand), operand.cuts)


def binary(m: Machine, name: str, left: Value, right: Value) -> Value:
    if type(left) is Choice and not left.is_tensor:
        return m.fork(left.pooled(), lambda option: binary(m, name, option, right))
    if acts_as_tensor(left):
        return m.library.tensor_method(m, left, f"__{name}__", Args([right]))
    if type(right) is Choice and not right.is_tensor:
        return m.fork(right.pooled(), lambda option: binary(m, name, left, option))
    if isinstance(left, Instance) and (method := left.method(m, f"__{name}__")):
        return method.call(m, Args([right]))
    if acts_as_tensor(right) and _kind(left) != "text" and not isinstance(left, List):
        if type(left) is Unknown and left.kind == "any":
            return m.library.tensor_method(m, left, f"__{name}__", Args([right]))
        return m.library.tensor_method(m, right, f"__r{name}__", Args([left]))
    if name == "mod" and known(left, str) is not None:
        right = concrete.as_constant(right)
    if type(left) is Const and type(right) is Const and _affordable(name, left, right):
        return concrete.attempt(_python(name), Args([left, right]))
    result = _counted(m, name, left, right) or _joined(m, name, left, right)
    return result or _unknown(name, left, right)


def augmented(m: Machine, name: str, target: Value, operand: Value) -> Value:
    """`target += operand` and its kin. Returns what the target is bound to afterwards."""
    if type(target) is Choice and not target.is_tensor:
        return m.fork(target.pooled(), lambda option: augmented(m, name, option, operand))
    if acts_as_tensor(target):
        return m.library.tensor_method(m, target, f"__i{name}__", Args([operand]))
    if name == "add" and isinstance(target, List) and target.kind != "tuple":
        target.extend(m, operand)
        return target
    if isinstance(target, Instance):
        if method := target.method(m, f"__i{name}__"):
            return method.call(m, Args([operand]))
        if isinstance(target.contents, List):
            target.contents.extend(m, operand)
            return target
    return binary(m, name, target, operand)


def _affordable(name: str, left: Const, right: Const) -> bool:
    if isinstance(left.value, str | bytes) or isinstance(right.value, str | bytes):
        return name == "add" or (name == "mod" and not PADDED_FORMAT.search(str(left.value)))
    return name not in ("pow", "lshift") or abs(known(right, (int, float)) or 0) <= MAX_EXPONENT


def _counted(m: Machine, name: str, left: Value, right: Value) -> Value | None:
    if isinstance(right, Count) and not isinstance(left, Count) and name in ("add", "mul"):
        left, right = right, left
    if not isinstance(left, Count):
        return left if name == "mod" and known(left, int) == 0 else None
    amount = known(right, int)
    if name == "mod":
        # Nobody writes `% 1`: that period is an option, which others will raise.
        always = m.live & AS_SHIPPED if amount == 1 else 0
        return choose([(Const(0), always), (Remainder(left), m.live & ~always)])
    if amount is not None and name in ("add", "sub"):
        return left.plus(amount if name == "add" else -amount)
    if left.exact and amount is not None and _affordable(name, Const(0), Const(amount)):
        return concrete.attempt(_python(name), Args([Const(left.index), right]))
    return None


def _joined(m: Machine, name: str, left: Value, right: Value) -> Value | None:
    if name == "mul" and isinstance(right, List):
        left, right = right, left
    if isinstance(left, List) and name == "mul":
        times = known(right, int)
        fits = times is not None and times <= MAX_REPEAT and times * len(left.entries) <= MAX_ITEMS
        entries = (left.entries * (max(times, 0) if fits else ABRIDGED_TURNS))[:MAX_ITEMS]
        return List(entries, left.kind, left.exact and fits).made_by(m)
    if name == "add" and (isinstance(left, List) or isinstance(right, List)):
        if _kind(left) == "number" or _kind(right) == "number":
            return None  # a shape
        joined = new_list(m, [], getattr(left, "kind", "") if isinstance(left, List) else "list")
        joined.extend(m, left)
        joined.extend(m, right)
        return joined
    if name == "or" and isinstance(left, Dict):
        merged = Dict(m)
        for part in (left, right):
            merged.update(m, Args([part]))
        return merged
    return None


def _kind(value: Value) -> Kind:
    if isinstance(value, Const):
        return "text" if isinstance(value.value, str) else "number"
    return value.kind if isinstance(value, Unknown) else "any"


def _unknown(name: str, left: Value, right: Value) -> Unknown:
    kinds = {_kind(left), _kind(right)}
    ranking: tuple[Kind, ...] = ("text", "array", "any", "number")
    kind = next(kind for kind in ranking if kind in kinds)
    number = mix(word(name), left.fingerprint(), right.fingerprint())
    result = Unknown(number, kind, left.cuts | right.cuts)
    amount = known(right, int)
    if isinstance(left, Unknown) and amount is not None and name in ("add", "sub"):
        base, offset = left.shifted or (left.number, 0)
        result.shifted = base, offset + (amount if name == "add" else -amount)
        result.kind = "number" if kind == "any" and not left.tensor else kind
    return result


def compare(m: Machine, op: ast.cmpop, left: Value, right: Value) -> Value:
    name = NAMES.get(type(op))
    if name and (left.is_tensor or right.is_tensor):
        tensor, other = (left, right) if left.is_tensor else (right, left)
        return m.library.tensor_method(m, tensor, f"__{name}__", Args([other]))
    if name and "array" in (_kind(left), _kind(right)):
        return Unknown(mix(word(name), left.fingerprint(), right.fingerprint()), "array")
    return boolean(m, _holds(m, op, left, right))


def _holds(m: Machine, op: ast.cmpop, left: Value, right: Value) -> Worlds:
    if isinstance(left, Choice):
        return left.where(lambda option: _holds(m, op, option, right))
    if isinstance(right, Choice):
        return right.where(lambda option: _holds(m, op, left, option))
    match op:
        case ast.Is() | ast.Eq():
            return equal(m, left, right)
        case ast.IsNot() | ast.NotEq():
            return ALL & ~equal(m, left, right)
        case ast.In():
            return _contains(m, right, left)
        case ast.NotIn():
            return ALL & ~_contains(m, right, left)
        case ast.Lt() | ast.LtE():
            return _below(m, left, right, isinstance(op, ast.LtE))
    return _below(m, right, left, isinstance(op, ast.GtE))


def equal(m: Machine, left: Value, right: Value) -> Worlds:
    if left is right:
        return ALL
    if isinstance(left, Choice):
        return left.where(lambda option: equal(m, option, right))
    if isinstance(right, Choice):
        return equal(m, right, left)
    if isinstance(left, Const) and isinstance(right, Const):
        return ALL if left.value == right.value else 0
    for one, other in ((left, right), (right, left)):
        if isinstance(one, Count | Remainder):
            return 0 if other.number == NONE.number else one.equals(other)
    if isinstance(left, List) and isinstance(right, List):
        m.spend(1 + len(left.entries) // ITEMS_PER_EXPRESSION)
        worlds = ALL if len(left.entries) == len(right.entries) else 0
        for one, other in zip(left.parts(), right.parts(), strict=False):
            worlds &= equal(m, one, other)
        return worlds
    if not isinstance(left, Unknown) or (left.name and isinstance(right, Unknown)):
        left, right = right, left
    if not isinstance(left, Unknown):
        return ALL if getattr(left, "name", 0) == getattr(right, "name", 1) else 0
    if left.number == right.number:
        return ALL
    if isinstance(right, Const):
        if right.value is None:
            absent = left.kind == "any" and not left.made_from
            return m.conditions.equal(left.number, NONE.number) if absent else 0
        if isinstance(right.value, bool) or right.value == 0:
            return left.truth(m) if right.value else ALL & ~left.truth(m)
    return m.conditions.equal(left.number, right.number)


def _below(m: Machine, left: Value, right: Value, or_equal: bool) -> Worlds:
    low, high = known(left, (int, float)), known(right, (int, float))
    if low is not None and high is not None:
        return ALL if low < high or (or_equal and low == high) else 0
    if isinstance(left, Count):
        return left.below(right, or_equal)
    if isinstance(right, Count) or low is not None:
        return ALL & ~_below(m, right, left, not or_equal)
    if high is None:
        if or_equal:
            return ALL & ~_below(m, right, left, False)
        return coin(left.fingerprint(), right.fingerprint())
    if (high == 0 and or_equal) or (high == 1 and not or_equal and isinstance(high, int)):
        return ALL & ~left.truth(m)  # `rate > 0` and `if rate` are one test
    return m.conditions.below(left.fingerprint(), high + (1e-9 if or_equal else 0))


def _contains(m: Machine, container: Value, member: Value) -> Worlds:
    if isinstance(container, Instance):
        if method := container.method(m, "__contains__"):
            return method.call(m, Args([member])).truth(m)
        container = container.contents or container
    if isinstance(container, Dict):
        return container.holds(m, member)
    text, part = known(container, str), known(member, str)
    if text is not None and part is not None:
        return ALL if part in text else 0
    if isinstance(container, List | iteration.Stream):
        items = iteration.collect(m, container)
        found = union(equal(m, member, item) & worlds for item, worlds in items.entries)
        if items.exact or found:
            return found
    return coin(container.fingerprint(), member.fingerprint())
