"""A run's fault as a finding, with the repairs that are worth a try."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace

from autofix.driver import diagnostics
from autofix.faults import Fault
from autofix.findings import Edit, Finding, Fix, Report
from autofix.logs.checking import LoggedProjects, edited
from autofix.logs.culprit import RULES, Clues, mentions
from autofix.repair import aliases, overwrites, places
from autofix.repair.candidates import SAME_TRAINING
from autofix.repair.carried import TRUNCATED
from autofix.rules.leaf_written_in_place import LeafWrite
from autofix.rules.saved_tensor_overwritten import Overwrite
from autofix.rules.view_written_in_place import ViewWrite
from autofix.source.filesystem import Files
from autofix.source.project import Project
from autofix.tape.graph import Write
from autofix.tracer.proof import Claim
from autofix.tracer.replay import Replay
from autofix.tracer.trace import Event, crash_of
from autofix.workspace.projects import Overrides
from codemods import clone
from codemods.document import CannotRewriteError


@dataclass(frozen=True)
class Attempt:
    finding: Finding  # with the fix to try
    claim: Claim
    on_paper: bool  # the static check has passed it already
    needs_reference: bool = False  # only a reference run shows if others rely on the write


class Suspect:
    """`report` is the static check's, or None where that is off."""

    def __init__(self, event: Event, files: Files, paths: list[str], report: Report | None) -> None:
        self._event, self._files = event, files
        self._replay = Replay(Project(files))
        self._faults = self._replay.faults(event)
        self.crash = crash_of(event)
        traced = [_finding(fault) for fault in self._faults]
        if traced:
            twins = [_twin(finding, event, report) for finding in traced]
            self._static = twins[0]
            # The words come from the trace, and the fix from the static check.
            pairs = zip(traced, twins, strict=True)
            self.findings = [_with_fix(finding, twin) for finding, twin in pairs]
        else:
            self._static = self._from_log(paths, report)
            self.findings = [self._static] if self._static else []

    def _from_log(self, paths: list[str], report: Report | None) -> Finding | None:
        if self.crash is None:
            return None
        if report is None:
            return Clues.of(self.crash, paths, self._files).bare_finding(self._files)
        return LoggedProjects(paths, Overrides(), self.crash).culprit(self._files, report)

    @property
    def claim(self) -> Claim:
        return Claim(self._event, private_argument=self._private_argument())

    def attempts(self) -> Iterator[Attempt]:
        claim = self.claim
        if self._static and (fix := self._static.fix):
            change = "" if fix.effect == SAME_TRAINING else fix.effect
            yield Attempt(self.findings[0], replace(claim, change=change), on_paper=True)
        tried: set[tuple[Edit, ...]] = set()
        for fault in self._faults[:1]:
            write = _write_of(fault)
            for candidate, risk in self._replay.repairs(fault):
                if (changes := tuple(sorted(set(candidate.edits)))) in tried:
                    continue
                tried.add(changes)
                shared = write is not None and not _is_own(write)
                fix = Fix(candidate.title, changes, candidate.effect, risk)
                # The proof lets gradients change only for a repair that truncates the graph.
                change = fix.effect if fix.effect == TRUNCATED else ""
                finding = replace(self.findings[0], fix=fix, advice="")
                needs_reference = shared and not isinstance(fault, LeafWrite)
                yield Attempt(finding, replace(claim, change=change), False, needs_reference)

    def _private_argument(self) -> dict[str, str] | None:
        """The edited file, if the write is to an argument of a function called for its result."""
        write = _write_of(self._faults[0]) if self._faults else None
        target = write and overwrites.written_expression(write)
        if not write or not target or aliases.is_procedure(write.site.activation):
            return None
        root, function = places.root_of(target), write.site.activation.function
        if not isinstance(root, ast.Name) or not isinstance(function, ast.FunctionDef):
            return None
        returns = any(isinstance(node, ast.Return) and node.value for node in ast.walk(function))
        parameters = {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}
        if not returns or root.id not in parameters:
            return None
        source = write.site.source
        try:
            changes = clone.before(source, function.body[0], root)
        except CannotRewriteError:
            return None
        return edited(self._files, Fix("", tuple(Edit(source.path, *c) for c in changes), ""))


def _finding(fault: Fault) -> Finding:
    finding = diagnostics.finding(fault, None)
    leaf = fault.refusal.leaf if isinstance(fault, LeafWrite) else None
    # The probe does not see where a parameter is made.
    return replace(finding, related=()) if leaf and not leaf.marked else finding


def _with_fix(finding: Finding, twin: Finding | None) -> Finding:
    return replace(finding, fix=twin.fix, advice=twin.advice) if twin else finding


def _twin(traced: Finding, event: Event, report: Report | None) -> Finding | None:
    """The static check's finding for the same fault."""
    spans = [traced.span, *(note.span for note in traced.related)]
    spots = [(span.path, span.line) for span in spans]
    of_a_write = traced.rule.endswith(("overwritten", "in-place"))
    rules = (traced.rule,) if of_a_write else RULES["freed" if "links" in event else "cut"]
    twins = [
        finding
        for finding in (report.findings if report else ())
        if finding.rule in rules and mentions(finding, spots[:1] if of_a_write else spots)
    ]
    return max(twins, key=lambda twin: sum(mentions(twin, [s]) for s in spots), default=None)


def _write_of(fault: Fault) -> Write | None:
    if isinstance(fault, Overwrite):
        return fault.write
    return fault.refusal.write if isinstance(fault, ViewWrite | LeafWrite) else None


def _is_own(write: Write) -> bool:
    """Whether the function that writes has made the tensor, or called what made it."""
    return bool(write.storage.made.within(write.site.activation))
