"""Read the graph of a backward that failed, and tell each fault in it as plain data."""

from __future__ import annotations

import re
from typing import Any, Iterator

from .tape import VISITOR, Call, Value, nodes_behind, storage_of, torch

_EXPECTED = re.compile(r"expected version (\d+)")
FREED = "second time"
_MOST_LINKS = 50
Graph = Any  # what `nodes_behind` returns


class Visit:
    """A backward that went through a node."""

    def __init__(self, call: Call, frees: bool, steps: int) -> None:
        self.call = call
        self.steps = steps  # that had been made before it
        self.frees = frees


def overwrites(graph: Graph, message: str) -> list[dict[str, Any]]:
    """Every stale tensor in the graph, latest first, as the engine meets them."""
    stale = []
    for node, maker in graph.items():
        for name, complaint in _refusals(node):
            expected = _EXPECTED.search(complaint)
            if expected and maker:
                stale.append((node, maker, *_culprit(node, name, maker, int(expected.group(1)))))
    expected = _EXPECTED.search(message)
    if expected and not stale:
        # CopySlices hides what it saved, so go by the version that the error expects.
        for node, maker in graph.items():
            if maker and type(node).__name__ == "CopySlices":
                role, value = _culprit(node, "", maker, int(expected.group(1)))
                if value:
                    stale.append((node, maker, role, value))
        stale = sorted(stale, key=lambda entry: entry[1].time)[-1:]
    stale.sort(key=lambda entry: -entry[1].time)
    return [_overwrite(*entry) for entry in stale]


def unnoticed_steps(graph: Graph) -> list[dict[str, Any]]:
    """Saved weights that a fused optimizer changed. It leaves their versions, so torch goes on."""
    found = []
    for node, maker in graph.items():
        for role, value in maker.inputs if maker else ():
            if value.writer and value.writer.name == "step":
                saved = (_saved_storage(node, name) for name in _saved_names(node))
                if value.storage in saved:
                    found.append(_overwrite(node, maker, role, value))
    return found


def links(graph: Graph, roots: list[Any], must_be_freed: bool) -> list[dict[str, Any]]:
    """The places where this backward crosses into the graph of an earlier one."""
    visits = _visits(graph, must_be_freed)
    edges = [(None, root) for root in roots if root is not None]
    for node in graph:
        if node not in visits:
            edges += [(node, earlier) for earlier, _ in node.next_functions if earlier is not None]
    calls = {call for call in graph.values() if call}
    times = {call.time for call in calls}
    found: list[dict[str, Any]] = []
    for later, node in edges:
        visit, maker, user = visits.get(node), graph[node], graph.get(later)
        if not visit or not maker or len(found) == _MOST_LINKS:
            continue
        if must_be_freed and not any(map(_is_freed, nodes_behind([node]))):
            continue
        roles = [role for role, value in user.inputs if value in maker.outputs] if user else []
        found.append(
            {
                "maker": maker.describe(),
                "user": user.describe() if user else None,
                "role": roles[0] if roles else None,
                "earlier_backward": visit.call.describe(),
                "earlier_uses": _earlier_uses(maker, visit, times),
                "is_state": any(c.stack == maker.stack and c.time > visit.call.time for c in calls),
                "made_repeatedly": _made_repeatedly(maker, calls, visit),
                "steps": visit.steps,
                "time": user.time if user else 0,
            }
        )
    return sorted(found, key=lambda link: link["time"])


def _earlier_uses(maker: Call, visit: Visit, in_this_graph: set[int]) -> list[Any]:
    uses = (use for value in maker.outputs for use in value.uses or ())
    return [
        (call.describe(), role)
        for call, role in uses
        if maker.time < call.time < visit.call.time and call.time not in in_this_graph
    ]


def _made_repeatedly(maker: Call, calls: set[Call], visit: Visit) -> bool:
    """Whether the maker's code has run more than once since that backward."""
    again = (call for call in calls if call.time > visit.call.time)
    place = (maker.stack, maker.name, maker.layer)
    return sum((call.stack, call.name, call.layer) == place for call in again) > 1


def _visits(graph: Graph, only_freeing: bool) -> dict[Any, Visit]:
    """The earlier backward through each node, or through another result of the same call."""
    marked = {node: node.metadata[VISITOR] for node in graph if VISITOR in node.metadata}
    marked = {node: visit for node, visit in marked.items() if visit.frees or not only_freeing}
    by_call = {graph[node]: visit for node, visit in marked.items() if graph[node]}
    for node, maker in graph.items():
        if maker in by_call and maker.time < by_call[maker].call.time and node.next_functions:
            marked.setdefault(node, by_call[maker])
    return marked


def mark(graph: Graph, visit: Visit, whole: bool) -> None:
    """Note on each node which backward went through it.

    One with `inputs` (not `whole`) runs only some of the nodes, so it replaces no earlier note.
    """
    for node in graph if whole or visit.frees else ():
        if node.next_functions and (whole or VISITOR not in node.metadata):
            node.metadata[VISITOR] = visit


def enters_freed_graph(graph: Graph) -> bool:
    return any(VISITOR in node.metadata and node.metadata[VISITOR].frees for node in graph)


def _overwrite(node: Any, maker: Call, role: Any, value: Value | None) -> dict[str, Any]:
    return {
        "saver": maker.describe(),
        "node": type(node).__name__,
        "role": role,
        "writer": value.writer.describe() if value and value.writer else None,
    }


def _saved_names(node: Any) -> list[str]:
    if isinstance(node, torch.autograd.function.FunctionCtx):
        return ["saved_tensors"]
    return [name[4:] for name in dir(node) if name.startswith("_raw_saved_")]


def _refusals(node: Any) -> Iterator[tuple[str, str]]:
    for name in _saved_names(node):
        try:
            getattr(node, name)
        except RuntimeError as error:
            yield name, str(error)


def _is_freed(node: Any) -> bool:
    visit = node.metadata.get(VISITOR)
    if not visit or not visit.frees:
        return False
    hides_its_saves = type(node).__name__ == "CopySlices"
    return hides_its_saves or any(FREED in complaint for _, complaint in _refusals(node))


def _saved_storage(node: Any, name: str) -> int | None:
    """The storage of a saved tensor. Only a recent torch gives it after an overwrite."""
    try:
        raw = getattr(node, f"_raw{name}", None)
        tensor = raw.data if raw is not None and hasattr(raw, "data") else getattr(node, name)
    except RuntimeError:
        return None
    return storage_of(tensor) if isinstance(tensor, torch.Tensor) else None


def _culprit(node: Any, name: str, maker: Call, version: int) -> tuple[Any, Value | None]:
    """Which of the maker's operands or results the stale tensor is."""
    outputs: list[tuple[Any, Value]] = [("output", value) for value in maker.outputs]
    is_output = "result" in name or "output" in name
    storage = _saved_storage(node, name) if name else None
    suspects = [
        (role, value)
        for role, value in (outputs + maker.inputs if is_output else maker.inputs + outputs)
        if value.version == version and storage in (None, value.storage) and value.writer
    ]
    # A write to a slice is itself the first writer of its target, which it need not have saved.
    suspects.sort(key=lambda pair: bool(pair[1].writer and pair[1].writer.time == maker.time))
    return suspects[0] if suspects else ("output" if is_output else None, None)
