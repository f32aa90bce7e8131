"""Traced faults of a graph that outlives its backward, and the repairs that a run can check.

The rules choose among their repairs by reading the whole tape, which a trace does not hold. So
these are the ones that need no such choice: the proof passes a detach only if it changes nothing.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from autofix.faults import Fault, Story
from autofix.repair import places, shapes
from autofix.repair.candidates import Candidate, Proposal, edits
from autofix.repair.carried import TRUNCATED
from autofix.repair.shared_graphs import DETACHED
from autofix.rules import graph_freed, stepped_before_backward
from autofix.rules._stale import StaleGraph
from autofix.safety import graphs
from autofix.source.sites import Site
from autofix.tape.events import Backward
from autofix.tape.graph import Node, Write
from autofix.tape.path_conditions import ALL
from autofix.tape.staleness import Stale
from autofix.tracer.sites import operand
from codemods import arguments, reorder


@dataclass(frozen=True)
class Use:
    site: Site
    role: object
    through_layer: bool

    def expressions(self) -> list[ast.expr]:
        """The code that may stand for the tensor, likeliest first."""
        likeliest = operand(self.site, self.role, self.through_layer)
        others = getattr(self.site.node, "args", []) if self.through_layer else []
        plain = [each for each in others if isinstance(each, ast.Name | ast.Attribute)]
        return list(dict.fromkeys([*filter(None, [likeliest]), *plain]))


@dataclass(frozen=True)
class Link:
    """A tensor through which this loss reaches the graph of an earlier backward."""

    maker: Node
    earlier: Site
    use: Use | None  # None where the tensor is the loss itself
    earlier_uses: Sequence[Use]
    is_state: bool  # the code that made it has run again since
    made_repeatedly: bool  # and several times for one loss, as in a loop over time
    same_step: bool  # both losses feed one step of the only optimizer


class _Traced(StaleGraph):
    links: Sequence[Link]

    def __init__(self, links: Sequence[Link], backward: Backward, node: Node, step: Write | None):
        self.links = links
        earlier = Backward(links[0].earlier if links else backward.site, 0, ALL, [])
        first = Stale(node, ALL, earlier, step)
        super().__init__(backward, [first], first)

    @cached_property
    def reuse(self) -> Site:
        return next((link.use.site for link in self.links if link.use), self.backward.site)

    @property
    def carried(self) -> bool:
        return any(link.earlier.route == self.backward.site.route for link in self.links)

    def with_calls(self, story: Story) -> Story:
        """Add the calls that the training loop sees, since a repair belongs there."""
        more = [(use.site, "the earlier loss takes it up here") for use in self._earlier_uses()]
        built = (self.first.node.site, "that graph is built")
        for site, what in [(self.reuse, "it is reused"), built] if self.links else [built]:
            if seen := site.beside(self.backward.site):
                more.append((seen[0], f"{what} in this call"))
        for site, note in more:
            if site.node not in (self.site.node, *(told.node for told, _ in story.notes)):
                story.notes.append((site, note))
        return story

    def _earlier_uses(self) -> list[Use]:
        return [] if self.carried else [use for link in self.links for use in link.earlier_uses]

    def proposals(self, run: object) -> Iterator[Proposal]:
        if not self.links:
            return
        uses = [link.use for link in self.links if link.use]
        if not self.carried:
            if all(link.same_step for link in self.links):
                yield partial(_retain, self.links[0].earlier)
            yield from _detaching(self._earlier_uses())
            yield from _detaching(uses)
        elif not all(link.is_state for link in self.links):
            yield from _detaching(uses)
        elif any(link.made_repeatedly for link in self.links):
            yield from _detaching_once(uses, self.backward.site)
        else:
            yield from _detaching(uses, TRUNCATED)
            yield from _detaching_once(uses, self.backward.site)


class _Freed(_Traced, graph_freed.FreedGraph):
    rule = graph_freed.RULE.name

    def story(self) -> Story:
        return self.with_calls(super().story())


class _Stepped(_Traced, stepped_before_backward.SteppedWeights):
    rule = stepped_before_backward.RULE.name

    def story(self) -> Story:
        return self.with_calls(super().story())


def freed(links: Sequence[Link], backward: Backward) -> Fault:
    return _Freed(links, backward, links[0].maker, None)


def stepped(saver: Node, step: Write, links: Sequence[Link], backward: Backward) -> Fault:
    return _Stepped(links, backward, saver, step)


def _retain(backward: Site) -> Candidate | None:
    if not isinstance(backward.node, ast.Call):
        return None
    changes = arguments.assign(backward.source, backward.node, "retain_graph", True)
    return places.rewritten(
        backward.source, backward.node, changes, partial(graphs.may_be_retained, backward)
    )


def _alternatives(uses: Sequence[Use]) -> Iterator[list[Site]]:
    """Each use's likeliest expression, then each use's next one, and so on."""
    options = [[Site(node, use.site.activation) for node in use.expressions()] for use in uses]
    for rank in range(max(map(len, options)) if options and all(options) else 0):
        chosen = (sites[min(rank, len(sites) - 1)] for sites in options)
        yield list({site.node: site for site in chosen}.values())


def _detaching(uses: Sequence[Use], effect: str = DETACHED) -> Iterator[Proposal]:
    return (partial(places.detached, sites, effect) for sites in _alternatives(uses))


def _detaching_once(uses: Sequence[Use], backward: Site) -> Iterator[Proposal]:
    """Detach state after each backward, where the code that calls it can name that state."""

    def after_backward(sites: list[Site], either: bool) -> Candidate | None:
        caller = next((s for s in backward.stack() if sites[0].within(s.activation)), None)
        if caller is None or any(site.activation is not caller.activation for site in sites):
            return None
        names = list(dict.fromkeys(site.source.code(site.node) for site in sites))
        lines = (shapes.rebinding(name, either=either) for name in names)
        changes = edits(
            caller.source, reorder.insert_after(caller.source, caller.statement, *lines)
        )
        title = f"detach {', '.join(names)} after each backward"
        return Candidate(title, changes, TRUNCATED, (partial(graphs.cut_unneeded, sites),))

    for sites in _alternatives(uses):
        if all(isinstance(site.node, ast.Name | ast.Attribute) for site in sites):
            yield from (partial(after_backward, sites, each) for each in (False, True))
