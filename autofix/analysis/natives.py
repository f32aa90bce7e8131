"""Functions that are modelled here instead of being read, by their dotted names."""

from __future__ import annotations

from collections.abc import Callable

from autofix.analysis.machine import Machine
from autofix.analysis.values import Args, Value, external
from autofix.tape.numbering import word

Action = Callable[[Machine, Args], Value]

NATIVES: dict[str, Value] = {}


class Native(Value):
    def __init__(self, name: str, action: Action, is_method: bool = False) -> None:
        self.name = name
        self.action = action
        self.is_method = is_method
        self.number = word(name)

    def call(self, m: Machine, args: Args) -> Value:
        return self.action(m, args)

    def bind(self, m: Machine, receiver: Value) -> Value:
        return Bound(self, receiver) if self.is_method else self

    def attribute(self, m: Machine, name: str) -> Value:
        return external(m, f"{self.name}.{name}")


class Bound(Value):
    def __init__(self, function: Value, receiver: Value) -> None:
        self.function = function
        self.receiver = receiver
        self.number = function.number ^ receiver.number

    def call(self, m: Machine, args: Args) -> Value:
        return self.function.call(m, args.after(self.receiver))


def native(*names: str) -> Callable[[Action], Action]:
    def register(action: Action) -> Action:
        for name in names:
            NATIVES[name] = Native(name, action)
        return action

    return register
