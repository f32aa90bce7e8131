"""Repair a program fault by fault, and prove each repair by running it again."""

from __future__ import annotations

import difflib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from autofix.findings import Finding, Report
from autofix.logs.checking import edited
from autofix.logs.reader import Crash
from autofix.repair.candidates import SAME_TRAINING
from autofix.tracer.proof import Claim, Proof, Prover, Verdict
from autofix.tracer.suspects import Attempt, Suspect
from autofix.tracer.trace import Event, Trace, crash_of
from autofix.workspace.disk import Disk
from autofix.workspace.projects import Projects
from codemods.document import LINE_END

MOST_REPAIRS = 25
UNPROVEN = "there was no reference to compare its gradients with"
CHANGES_TRAINING = "only one run supports it, and it changes how the model trains"


@dataclass(frozen=True)
class Entry:
    """A finding, in the texts that it was found in."""

    finding: Finding
    disk: Disk
    proof: Proof | None = None


@dataclass
class Mended:
    texts: dict[str, str] = field(default_factory=dict)
    repairs: list[Entry] = field(default_factory=list)
    rejected: list[Entry] = field(default_factory=list)  # their proofs failed
    left: list[Entry] = field(default_factory=list)
    unplaced: Crash | None = None  # an autograd error that no line could be found for
    still_fails: bool = False


class Stage:
    """The program after some repairs, and what its run and the static check say of it."""

    def __init__(self, trace: Trace, disk: Disk, projects: Projects, static: bool) -> None:
        self.trace, self.disk = trace, disk
        report = projects.check(disk) if static else None
        self.fault = trace.faults[0] if trace.faults else None
        self.suspect = self.fault and Suspect(self.fault, disk, projects.files, report)
        traced = self.suspect.findings if self.suspect else []
        spans = {span for each in traced for span in (each.span, *(n.span for n in each.related))}
        fixes = {finding.fix for finding in traced if finding.fix}
        self.others = [
            finding
            for finding in (report or Report()).findings
            if finding.span not in spans and finding.fix not in fixes
        ]
        self.findings = [*traced, *self.others]

    def attempts(self) -> Iterator[Attempt]:
        if self.suspect:
            yield from self.suspect.attempts()
        for finding in self.others:
            if fix := finding.fix:
                change = fix.risk if fix.effect == SAME_TRAINING else fix.effect
                yield Attempt(finding, Claim(change=change), on_paper=True)

    def as_it_is(self) -> Mended:
        left = [Entry(finding, self.disk) for finding in self.findings]
        unplaced = self.suspect.crash if self.suspect and not self.suspect.findings else None
        return Mended(left=left, unplaced=unplaced, still_fails=bool(self.fault))


class Mender:
    def __init__(self, prover: Prover, projects: Projects, static: bool) -> None:
        self._prover, self._projects, self._static = prover, projects, static
        self._rejected: dict[object, Entry] = {}
        self._withheld: Entry | None = None  # proven, but the settings do not let it through

    def mend(self, stage: Stage) -> Mended:
        disk = stage.disk
        texts: dict[str, str] = {}
        repairs: list[Entry] = []
        while len(repairs) < MOST_REPAIRS and (found := self._first_proven(stage, texts)):
            repair, texts = found
            repairs.append(repair)
            trace = self._prover.run(texts)
            self._prover.reach(trace)
            stage = Stage(trace, disk.edited(texts), self._projects, self._static)
        mended = replace(stage.as_it_is(), texts=texts, repairs=repairs)
        mended.rejected = list(self._rejected.values())
        if self._withheld:
            mended.left[0] = self._withheld
        return mended

    def _first_proven(
        self, stage: Stage, texts: dict[str, str]
    ) -> tuple[Entry, dict[str, str]] | None:
        self._withheld = None
        for attempt in stage.attempts():
            finding, claim, fix = attempt.finding, attempt.claim, attempt.finding.fix
            assert fix
            key = (finding.span.path, finding.message, fix.title)
            if key in self._rejected:
                continue
            if attempt.on_paper and not self._projects.allows(finding):
                if claim.fault:
                    return None  # the settings refuse this fix, so try no weaker guess
                continue
            after = texts | edited(stage.disk, fix)
            if claim.fault and _is_left(claim.fault, self._prover.run(after), stage.disk, after):
                continue
            if claim.private_argument:
                claim = replace(claim, private_argument=texts | dict(claim.private_argument))
            proof = self._prover.prove(texts, after, claim)
            unproven = attempt.needs_reference and proof.verdict is Verdict.NO_REFERENCE
            if proof.verdict is Verdict.FAILED or unproven:
                self._rejected[key] = Entry(finding, stage.disk, proof)
                continue
            if not attempt.on_paper and proof.verdict is not Verdict.IDENTICAL:
                risk = UNPROVEN if proof.verdict is Verdict.NO_REFERENCE else CHANGES_TRAINING
                finding = replace(finding, fix=replace(fix, risk=fix.risk or risk))
            if not self._projects.allows(finding):
                self._withheld = Entry(finding, stage.disk, proof)
                return None
            return Entry(finding, stage.disk, proof), after
        return None


def _is_left(fault: Event, trace: Trace, disk: Disk, texts: dict[str, str]) -> bool:
    """Whether the new run fails alike, at that line or in the code that took its place."""
    if not trace.faults or trace.faults[0]["event"] != fault["event"]:
        return False
    old, new = _anchor(fault), _anchor(trace.faults[0])
    if not old or not new or old[0] != new[0]:
        return old == new
    before = LINE_END.split(disk.read(old[0]))
    after = LINE_END.split(texts[old[0]]) if old[0] in texts else before
    for change, start, end, new_start, new_end in _changes(before, after):
        if new_start < new[1] <= new_end:
            if change == "equal":
                return new[1] - new_start + start == old[1]
            return start <= old[1] <= end + 1
    return False


def _changes(before: list[str], after: list[str]) -> list[tuple[str, int, int, int, int]]:
    return list(difflib.SequenceMatcher(None, before, after, autojunk=False).get_opcodes())


def _anchor(fault: Event) -> tuple[str, int] | None:
    """The line that tells this fault from the next."""
    writer = fault["stale"][0]["writer"] if "stale" in fault else fault.get("writer")
    call = writer if writer and writer["operation"] != "step" else fault.get("backward")
    if call and (frames := call["built"] or call["frames"]):
        return frames[-1]["path"], frames[-1]["line"]
    crash = crash_of(fault)
    logged = crash and (crash.forward or crash.backward)
    return (os.path.abspath(logged[-1].path), logged[-1].line) if logged else None
