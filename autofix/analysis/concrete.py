"""Computes with constants by asking Python itself. Only pure built-in operations get here."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from autofix.analysis.containers import Dict, List, Slice
from autofix.analysis.containers.lists import MAX_ITEMS
from autofix.analysis.values import Args, Choice, Const, Unknown, Value, known
from autofix.tape.numbering import mix, word
from autofix.tape.path_conditions import ALL

if TYPE_CHECKING:
    from autofix.analysis.machine import Machine

SIZE_LIMIT = 10_000  # in characters and items
MAX_BITS = 256
MAX_TEXT_WORK = 1_000_000
# Methods that could be asked for a string of any size, such as ljust, are left out.
TEXT_METHODS = frozenset({
    "capitalize", "count", "endswith", "find", "index", "isdigit", "join", "lower", "lstrip",
    "partition", "removeprefix", "removesuffix", "replace", "rfind", "rpartition", "rsplit",
    "isalpha", "isspace", "rstrip", "split", "splitlines",
    "startswith", "strip", "title", "upper",
})  # fmt: skip


class NotConcreteError(Exception):
    pass


def to_python(value: Value) -> Any:
    room = SIZE_LIMIT

    def convert(part: Value, depth: int) -> Any:
        nonlocal room
        room -= 1 + len(known(part, (str, bytes)) or "")
        if room < 0:
            raise NotConcreteError
        if type(part) is Const:
            return part.value
        if isinstance(part, Slice):
            return slice(*(convert(bound, depth) for bound in part.parts()))
        if isinstance(part, List) and part.exact and depth and part.uniform:
            items = [convert(item, depth - 1) for item in part.parts()]
            return tuple(items) if part.kind == "tuple" else items
        raise NotConcreteError

    return convert(value, 3)


def is_large(value: object) -> bool:
    if isinstance(value, str | bytes):
        return len(value) > SIZE_LIMIT
    return isinstance(value, int) and value.bit_length() > MAX_BITS


def from_python(value: Any) -> Value:
    if isinstance(value, list | tuple):
        items = [(from_python(item), ALL) for item in value[:MAX_ITEMS]]
        return List(items, type(value).__name__, len(items) == len(value))
    if not is_large(value):
        return Const(value)
    if isinstance(value, int):
        return Unknown(mix(value), "number")
    return Unknown(word(repr(value[:SIZE_LIMIT])) + len(value), "text")


def rounded(number: Any, ndigits: Any = None) -> Any:
    """Python's `round`, which raises ten to the power of the digits."""
    if ndigits is not None and abs(ndigits) > MAX_BITS:
        raise NotConcreteError
    return round(number, ndigits)


def attempt(function: Callable[..., Any], args: Args, salt: int = 0) -> Value:
    try:
        keywords = {name: to_python(value) for name, value in args.keywords.items()}
        return from_python(function(*map(to_python, args.positional), **keywords))
    except (NotConcreteError, ArithmeticError, LookupError, TypeError, ValueError):
        return Unknown(mix(salt, args.fingerprint()))


def over_choices(m: Machine, args: Args, action: Callable[[Args], Value]) -> Value:
    """Act once for each option of the first argument that has several."""
    for index, value in enumerate(args.positional):
        if isinstance(value, Choice):
            before, after = args.positional[:index], args.positional[index + 1 :]

            def with_option(option: Value, before: Any = before, after: Any = after) -> Value:
                return action(Args([*before, option, *after], args.keywords))

            return m.fork(value.options, with_option)
    return action(args)


def method(m: Machine, receiver: Const, name: str, args: Args) -> Value:
    salt = mix(receiver.number, word(name))
    if not hasattr(receiver.value, name):
        m.lookup_errors.add(f"constant.{name}")
    if not isinstance(receiver.value, str):
        return Unknown(salt)
    if name == "format":
        m.observe(args.values())
        if ":" in receiver.value or any(isinstance(value, Dict) for value in args.values()):
            return Unknown(mix(salt, args.fingerprint()), "text")
        if "." in receiver.value.partition("{")[2].partition("}")[0]:
            return Unknown(mix(salt, args.fingerprint()), "text")
    elif name not in TEXT_METHODS:
        return Unknown(salt)
    args = Args([as_constant(value) for value in args.positional], args.keywords)

    def compute(*given: Any, **named: Any) -> Any:
        # `replace`, `join` and `format` can repeat one text for each character of the other.
        if len(receiver.value) * len(repr((given, named))) > MAX_TEXT_WORK:
            raise NotConcreteError
        return getattr(receiver.value, name)(*given, **named)

    return over_choices(m, args, lambda each: attempt(compute, each, salt))


def as_constant(value: Value) -> Value:
    """A loop counter's present value, which names layers alike when built and when used."""
    index = getattr(value, "index", None)
    return Const(index) if isinstance(index, int) else value
