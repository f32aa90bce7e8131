"""Prove a repair: compare its gradients with those that the unrepaired forward pass defines."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum

from autofix.tracer.comparison import Comparison, compare
from autofix.tracer.reruns import Rerun, Reruns
from autofix.tracer.trace import Event, Trace

Texts = Mapping[str, str]
STEPS = 6  # past the fault, over all optimizers
_BACKWARDS = 64  # where steps are rare, or made by hand
_PATIENCE = 10  # a rerun may take this many times as long as the user's own run,
_GRACE_SECONDS = 300  # and this much more
_NOISE_MARGIN = 10


class Verdict(StrEnum):
    IDENTICAL = "gradients identical"
    BY_DESIGN = "changed by design"
    NO_REFERENCE = "no reference"
    FAILED = "failed"


@dataclass(frozen=True)
class Proof:
    verdict: Verdict
    detail: str

    def __str__(self) -> str:
        return f"{self.verdict}: {self.detail}"


@dataclass(frozen=True)
class Claim:
    """What a repair sets out to do."""

    fault: Event | None = None  # the fault that it cures, if that one raises
    change: str = ""  # how it means to change training; empty if it must not
    # The program with an argument cloned on entry, where the caller need not see the write.
    private_argument: Texts | None = None


class Prover:
    def __init__(self, reruns: Reruns, first: Trace) -> None:
        self._reruns = reruns
        self._seconds = _GRACE_SECONDS + _PATIENCE * first.seconds
        self._plan = Rerun(STEPS, _BACKWARDS, self._seconds)
        self._runs: list[tuple[Rerun, Trace]] = []
        self.reach(first)

    def reach(self, trace: Trace) -> None:
        """Make the reruns go on for a few steps past this run's fault."""
        for fault in trace.faults[:1]:
            steps = max(self._plan.steps, fault["steps"] + STEPS)
            backwards = max(self._plan.backwards, fault["backwards"] + _BACKWARDS)
            self._plan = replace(self._plan, steps=steps, backwards=backwards)

    def run(self, texts: Texts) -> Trace:
        return self._rerun(replace(self._plan, texts=texts))

    def prove(self, before: Texts, after: Texts, claim: Claim) -> Proof:
        """Compare gradients before and after a repair that is known to remove its own fault."""
        repaired = self.run(after)
        if repaired.timed_out:
            return Proof(Verdict.FAILED, "the repaired program did not get through a few steps")
        if repaired.faults:
            repaired = self._reference(after, repaired.faults[0])
        reference = self._reference(before, claim.fault)
        if repaired.error and not repaired.stopped and not _end_alike(reference, repaired):
            return Proof(Verdict.FAILED, f"the repaired program raises {repaired.error.error}")
        if not (repaired.finished or repaired.faults or _end_alike(reference, repaired)):
            return Proof(Verdict.FAILED, f"the repaired program exits with {repaired.exit_code}")
        comparison = compare(reference, repaired)
        if reference.gradients and not comparison.steps and not repaired.faults:
            return Proof(Verdict.FAILED, "the repaired program makes no step")
        if why := _why_no_reference(reference, comparison, claim):
            return Proof(Verdict.NO_REFERENCE, why)
        if comparison.same:
            return Proof(Verdict.IDENTICAL, _agreement(comparison))
        return self._account_for(comparison, before, repaired, claim)

    def _account_for(
        self, found: Comparison, before: Texts, repaired: Trace, claim: Claim
    ) -> Proof:
        if found.starved:
            return Proof(Verdict.FAILED, f"{found.starved} of the parameters lose their gradient")
        if claim.private_argument:
            private = compare(self._reference(claim.private_argument, claim.fault), repaired)
            if private.steps and private.same:
                change = "the caller no longer sees the write to the argument"
                return Proof(Verdict.BY_DESIGN, f"{change}; otherwise {_agreement(private)}")
        gap = f"gradients differ by up to {100 * found.difference:.3g}%"
        if claim.change:
            change = claim.change[0].lower() + claim.change[1:].removesuffix(".")
            return Proof(Verdict.BY_DESIGN, f"{change}; {gap}")
        plan = self._reference_plan(before, claim.fault)
        again = self._reruns.run(plan)
        noise = compare(self._rerun(plan), again)
        if not noise.same and found.difference < _NOISE_MARGIN * noise.difference:
            return Proof(Verdict.NO_REFERENCE, "two seeded runs of the same program differ")
        return Proof(Verdict.FAILED, gap)

    def _reference(self, texts: Texts, fault: Event | None) -> Trace:
        return self._rerun(self._reference_plan(texts, fault))

    def _reference_plan(self, texts: Texts, fault: Event | None) -> Rerun:
        pieces = fault is not None and fault["event"] == "view"
        return replace(self._plan, texts=texts, reference=True, writable_pieces=pieces)

    def _rerun(self, plan: Rerun) -> Trace:
        for known, trace in self._runs:
            if known == plan:
                return trace
        self._runs.append((plan, self._reruns.run(plan)))
        return self._runs[-1][1]


def _end_alike(reference: Trace, repaired: Trace) -> bool:
    """Both trained, and then met an error that the repair has no part in."""
    errors = [trace.error and trace.error.error for trace in (reference, repaired)]
    same = errors[0] == errors[1] and reference.exit_code == repaired.exit_code
    return same and bool(repaired.gradients) and not reference.faults


def _why_no_reference(reference: Trace, found: Comparison, claim: Claim) -> str:
    if claim.fault and not reference.fault_met:
        if reference.finished:
            return "the fault did not recur in a seeded run"
        return "the unrepaired program cannot be run past this fault"
    return "" if found.steps else "the unrepaired program gives no gradients to compare with"


def _agreement(comparison: Comparison) -> str:
    closeness = "equal to rounding" if comparison.difference else "equal"
    return f"{closeness} at each of {comparison.steps} steps"
