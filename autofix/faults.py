"""What a rule finds on the tape, and the repairs that it proposes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from autofix.files import Files
from autofix.findings import Edit
from autofix.safety.doubts import Precondition
from autofix.sources import Site, Source
from autofix.worlds import Worlds
from codemods.document import Change

if TYPE_CHECKING:
    from autofix.runs import Run
    from autofix.tape.recorder import Tape

SAME_TRAINING = "The model trains as the code says; only the error goes."


class Keeps(Enum):
    """What a repair promises about gradients, which is then checked."""

    MEANT = auto()  # each step gets exactly what was meant for it
    RECENT = auto()  # the same, less what lies behind the previous backward
    REACH = auto()  # each parameter that got a gradient still gets one
    UNCHECKED = auto()  # it does not touch the graph, or to change gradients is its purpose


@dataclass
class Candidate:
    title: str
    edits: list[Edit]
    effect: str = SAME_TRAINING
    needs: tuple[Precondition, ...] = ()  # all that must be proved for it to be safe
    guess: str = ""  # what it assumes of the author's intent, which makes it unsafe
    keeps_values: bool = True
    changes_training: bool = True  # if the program ran before
    gradients: Keeps = Keeps.UNCHECKED
    holds: Callable[[Run], bool] | None = None  # a further test, of the run after the repair

    @property
    def is_plain(self) -> bool:
        """Whether equal values are all that has to be checked."""
        return self.keeps_values and not self.holds and self.gradients is Keeps.UNCHECKED


# Building a candidate may fail with CannotRewriteError, which must not end the search.
Proposal = Callable[[], Candidate | None]


def declared(propose: Proposal, **declarations: Any) -> Candidate | None:
    """The proposal's candidate, with another effect, guess or promise."""
    candidate = propose()
    return candidate and replace(candidate, **declarations)


@dataclass
class Story:
    message: str
    label: str
    notes: list[tuple[Site, str]] = field(default_factory=list)
    advice: str = ""


class Fault(ABC):
    rule = ""
    site: Site
    worlds: Worlds
    raises = True  # or else the program runs, and trains wrongly
    harmful = True  # or else it costs only memory or convenience
    local = False  # its repair stands alone, whatever happens to the training loop

    @abstractmethod
    def story(self) -> Story: ...

    @abstractmethod
    def proposals(self, run: Run) -> Iterator[Proposal]:
        """Repairs in order of preference. `run` is the traced, single-world run that found it."""

    @property
    def raised_at(self) -> Site:
        """Where the framework raises the error."""
        return self.site

    def causes(self) -> Iterable[Site]:
        """The places, beside `site`, that tell this fault from another there."""
        return ()

    def identity(self) -> Iterable[Site]:
        """The places, beside `site`, that make this a finding of its own."""
        return ()

    def retainers(self) -> Iterable[Site]:
        """The backward calls whose `retain_graph=True` may be there for this fault."""
        return ()

    @cached_property
    def key(self) -> tuple[str, ...]:
        """Identifies the fault across edits that move it."""
        function = self.site.activation.name
        quotes = (site.source.code(site.node)[:200] for site in (self.site, *self.causes()))
        return self.rule, self.site.source.path, function, str(self.raises), *quotes


class RepairStep(NamedTuple):
    owner: int  # the number of the repair that it is part of
    fault: Fault
    candidate: Candidate
    risk: str = ""

    @property
    def is_proved_write(self) -> bool:
        """Whether it is proved to keep all values, in each world and for each caller."""
        return self.fault.local and self.candidate.is_plain and not self.risk


class Rule(NamedTuple):
    name: str
    summary: str
    explanation: str
    find: Callable[[Tape], Iterable[Fault]]
    default: bool = True
    # A module without a caller is run only if it may write into memory that autograd needs.
    # Where this says yes for a folder and a framework, any write is reason enough.
    every_write: Callable[[Files, str, str], bool] = lambda files, folder, framework: False


def edits(source: Source, changes: Iterable[Change]) -> list[Edit]:
    return [Edit(source.path, *change) for change in changes]
