"""Reads the generated tables. Their format is in docs/tables.md."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

from autofix.tape.numbering import word

# A call's key has a letter for each argument, as in the tables, or one of these two.
ANYTHING = "?"
ANY_LIST = "l"
MATCHES = {ANYTHING: "TLC.", ANY_LIST: "LC"}
AMBIGUOUS = "ambiguous"  # the outputs, when the forms that could be meant disagree
# The in-place, operator and named spellings of an operation number their results alike.
SYNONYMS = {
    "truediv": "div",
    "divide": "div",
    "subtract": "sub",
    "multiply": "mul",
    "clip": "clamp",
}

Saves = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True)
class Form:
    """What an operation does when it is called with one pattern of arguments."""

    flows: tuple[str, ...] = ()
    saves: Saves = field(default_factory=dict)
    gpu_saves: Saves = field(default_factory=dict)
    may_save: frozenset[str] = frozenset()  # slots that are saved in some samples or forms only
    frees: tuple[str, ...] = ()
    result: str = "new"
    outputs: Any = None
    fields: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    hidden_writes: tuple[str, ...] = ()
    random: bool = False
    untracked: bool = False
    paired: bool = False
    autocast: str = ""
    tensor_slots: tuple[str, ...] = ()  # where only a tensor can stand


class Operation:
    def __init__(self, name: str, keywords: Mapping[str, int], forms: Mapping[str, Any]) -> None:
        self.name = name
        self.keywords = keywords
        self.short = plain_name(name)
        self.number = word(self.short)
        self.forms = forms
        self._chosen: dict[str, Form] = {}

    def form(self, key: str) -> Form:
        if key not in self._chosen:
            self._chosen[key] = self._choose(key)
        return self._chosen[key]

    def _choose(self, key: str) -> Form:
        keys = [each for each in self.forms if _fits(key, each, exactly=True)]
        keys = keys or [each for each in self.forms if _fits(key, each, exactly=False)]
        if keys:
            return _shared(key, {each: self.forms[each] for each in keys})
        # An unmeasured pattern: take the nearest, and let every tensor's gradient through.
        slots = _tensor_slots(key)
        distance = {each: len(slots ^ _tensor_slots(each)) for each in self.forms}
        nearest = min(distance.values())
        form = _shared(key, {k: self.forms[k] for k in self.forms if distance[k] == nearest})
        flows = tuple(sorted(slots | set(form.flows))) if form.flows else ()
        return replace(form, flows=flows, tensor_slots=())


def plain_name(name: str) -> str:
    short = name.rpartition(".")[2].rstrip("!")
    if short.startswith("__i") and short not in ("__invert__", "__index__", "__int__"):
        short = short[3:]
    short = short.strip("_")
    return SYNONYMS.get(short, short)


def _tensor_slots(key: str) -> set[str]:
    return {str(position) for position, letter in enumerate(key) if letter in "TL"}


def _fits(key: str, measured: str, exactly: bool) -> bool:
    filler = "C" if measured.endswith("C") else "."  # a final C stands for a run of them
    if exactly and len(measured) > len(key):
        return False
    width = max(len(key), len(measured))
    for ours, theirs in zip(key.ljust(width, "."), measured.ljust(width, filler), strict=True):
        allowed = MATCHES.get(ours, ours)
        if exactly:
            allowed = allowed.replace(".", "") or "."
        elif "C" in allowed or "." in allowed:
            allowed += "C."
        if theirs not in allowed:
            return False
    return True


def _common(lists: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(sorted(set.intersection(*map(set, lists))))


def _shared_saves(key: str, forms: Mapping[str, Any], name: str) -> Saves:
    saves = {}
    for slot in {slot for form in forms.values() for slot in form.get(name, ())}:
        voters = list(forms.values())
        if slot.isdigit() and key[int(slot) : int(slot) + 1] == ANYTHING:
            # It matters only if the argument is a tensor, so those forms alone decide.
            voters = [form for k, form in forms.items() if slot in _tensor_slots(k)]
        if triggers := _common(form.get(name, {}).get(slot, ()) for form in voters):
            saves[slot] = triggers
    return dict(sorted(saves.items()))


def _shared(key: str, forms: Mapping[str, Any]) -> Form:
    """The facts that hold whichever of the forms is meant."""

    def agreed(name: str, default: Any, otherwise: Any) -> Any:
        first, *rest = (form.get(name, default) for form in forms.values())
        return first if all(other == first for other in rest) else otherwise

    def common(name: str) -> tuple[str, ...]:
        return _common(form.get(name, ()) for form in forms.values())

    saves = _shared_saves(key, forms, "saves")
    ever_saved = (
        s for form in forms.values() for s in (*form.get("saves", ()), *form.get("may_save", ()))
    )
    return Form(
        flows=tuple(sorted({slot for form in forms.values() for slot in form.get("flows", ())})),
        saves=saves,
        may_save=frozenset(ever_saved).difference(saves),
        gpu_saves=_shared_saves(key, forms, "gpu_saves"),
        frees=common("frees"),
        result=agreed("result", "new", "new"),
        outputs=agreed("outputs", None, AMBIGUOUS),
        fields=tuple(agreed("fields", (), ())),
        writes=common("writes"),
        hidden_writes=common("hidden_writes"),
        random=any(form.get("random") for form in forms.values()),
        untracked=agreed("untracked", False, False),
        paired=agreed("paired", False, False),
        autocast=max(form.get("autocast", "") for form in forms.values()),
        tensor_slots=_common([str(i) for i, c in enumerate(k) if c == "T"] for k in forms),
    )


class LayerFacts:
    def __init__(self, name: str, entry: Mapping[str, Any]) -> None:
        self.init: Mapping[str, int] = entry.get("init", {})
        self.parameters: list[str] = entry.get("parameters", [])
        self.buffers: list[str] = entry.get("buffers", [])
        self.modes = {
            mode: Operation(name, entry.get("keywords", {}), forms)
            for mode, forms in entry["modes"].items()
            if forms
        }


class Table:
    def __init__(self, framework: str) -> None:
        self.framework = framework
        path = os.path.join(os.path.dirname(__file__), f"{framework}.json")
        with open(path, encoding="utf-8") as file:
            data = json.load(file)
        self._functions: dict[str, Any] = data["functions"]
        self._layers: dict[str, Any] = data["layers"]
        self._operations: dict[str, Operation] = {}

    def operation(self, name: str) -> Operation | None:
        if name not in self._operations:
            entry = _resolved(self._functions, name)
            if not entry or not entry["forms"]:
                return None
            self._operations[name] = Operation(name, entry.get("keywords", {}), entry["forms"])
        return self._operations[name]

    def layer(self, name: str) -> LayerFacts | None:
        entry = _resolved(self._layers, name)
        return LayerFacts(name, entry) if entry else None

    @cached_property
    def layer_names(self) -> set[str]:
        return {name.rpartition(".")[2] for name in self._layers}

    @cached_property
    def inplace_positions(self) -> dict[str, int]:
        """Where each function and layer takes its `inplace` flag, by the last part of its name."""
        signatures = {n: _resolved(self._functions, n).get("keywords", {}) for n in self._functions}
        signatures |= {n: _resolved(self._layers, n).get("init", {}) for n in self._layers}
        return {
            name.rpartition(".")[2]: positions["inplace"]
            for name, positions in signatures.items()
            if "inplace" in positions
        }


def _resolved(entries: Mapping[str, Any], name: str) -> Any:
    entry = entries.get(name)
    while isinstance(entry, str):  # an alias
        entry = entries[entry]
    return entry


@cache
def table(framework: str) -> Table:
    return Table(framework)
