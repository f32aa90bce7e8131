"""Compares what autofix says of a generated program with what the framework does."""

import ast
import os
from dataclasses import dataclass

from autofix import engine
from autofix.source.filesystem import Overlay
from tests.generated.running import agree, run, run_out_of_place
from tests.generated.training_programs import trains_like_any

PATH = os.path.abspath(os.path.join(os.sep, "generated", "program.py"))
# The verdicts of a program on which autofix did all that it should.
AGREED = ("runs", "repaired", "repaired, no reference", "reported")
MISSED = "missed"


@dataclass(frozen=True)
class Verdict:
    kind: str
    source: str
    notes: tuple[str, ...] = ()
    repaired: str = ""


def check(source):
    """Each finding as a line of text. A file that could not be analysed is an error here."""
    report = engine.check(Overlay({PATH: source}), [PATH], engine.Options(fixes=False))
    if report.errors:
        raise RuntimeError(report.errors[0].message)
    return tuple(f"line {f.span.line}: {f.rule}: {f.message}" for f in report.findings)


def repair(source, accept):
    return engine.repair(Overlay({PATH: source}), [PATH], accept).texts.get(PATH, source)


def judge_tensor_program(source):
    outcome = run(source)
    if outcome.error and not outcome.is_fault:
        return Verdict("invalid", source)
    try:
        findings = check(source)
        repaired = repair(source, lambda finding: finding.fix.safe) if findings else source
    except Exception as error:
        return Verdict("crash", source, (repr(error),))
    if not outcome.error:
        return Verdict("false alarm" if findings else "runs", source, findings)
    notes = (f"torch: {str(outcome.error)[:200]}", *findings)
    if repaired == source:
        return Verdict("reported" if findings else MISSED, source, notes)
    after, reference = run(repaired), run_out_of_place(source)
    if after.error:
        notes = (*notes, f"repaired: {str(after.error)[:200]}")
        return Verdict("repair raises", source, notes, repaired)
    if reference.error:
        return Verdict("repaired, no reference", source, notes, repaired)
    if agree(after, reference):
        return Verdict("repaired", source, notes, repaired)
    # Putting a write to a leaf under `no_grad` takes it for an update, not for a part of the model.
    is_untracked = repaired.count("no_grad") > source.count("no_grad")
    return Verdict(
        "write untracked" if is_untracked else "wrong gradients", source, notes, repaired
    )


def shrink(verdict):
    """Drops each statement of a tensor program that the verdict does not need."""
    for statement in reversed(ast.parse(verdict.source).body):
        lines = verdict.source.splitlines(keepends=True)
        del lines[statement.lineno - 1 : statement.end_lineno]
        source = "".join(lines)
        if "loss.backward()" in source:
            smaller = judge_tensor_program(source)
            verdict = smaller if smaller.kind == verdict.kind else verdict
    return verdict


def judge_twins(twins):
    source = twins.broken
    try:
        for source in twins.sound:
            if findings := check(source):
                return Verdict("false alarm", source, (twins.fault, *findings))
        source = twins.broken
        notes = (twins.fault, *check(source))
        repaired = repair(source, lambda finding: True)
    except Exception as error:
        return Verdict("crash", source, (twins.fault, repr(error)))
    if repaired == source:
        return Verdict("not repaired" if notes[1:] else MISSED, source, notes)
    kind = "repaired" if trains_like_any(repaired, twins.sound) else "trains differently"
    return Verdict(kind, source, notes, repaired)
