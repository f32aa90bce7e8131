"""The outcomes of a run as a table, a summary and JSON."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from autofix.migrate.records import BRANCH, Outcome, Status, Survey
from autofix.output.styled import Line, width
from autofix.output.summary import count

JSON_VERSION = 1
HEADINGS = ("Repository", "Status", "Findings", "Repairs", "Files", "Followed")

_STYLES = {
    Status.FAILED: "bold red",
    Status.WITHHELD: "red",
    Status.KEPT: "yellow",
    Status.FAULTY: "yellow",
    Status.INCOMPLETE: "yellow",
    Status.REPAIRED: "green",
    Status.PUSHED: "green",
    Status.CLEAN: "dim",
}
_WIDEST_COLUMN = 60  # a longer name pushes only its own row to the right
_SKIPPED_FILES_SHOWN = 5


def cells(outcome: Outcome) -> list[str]:
    """A repository's row under HEADINGS."""
    survey, seen = outcome.survey, outcome.survey.coverage
    if outcome.error and not seen.files:
        return [outcome.repository, outcome.status, "-", "-", "-", "-"]
    counts = len(survey.faults), _repairs(survey), seen.files
    followed = f"{seen.backwards_followed}/{seen.backwards_followed + seen.backwards_not_followed}"
    return [outcome.repository, outcome.status, *map(str, counts), followed]


def remarks(outcome: Outcome) -> list[str]:
    where = [f"Its branch is in the clone {outcome.clone}"] if outcome.clone else []
    return [*outcome.notes, *(where if outcome.status is not Status.PUSHED else [])]


def table(outcomes: Sequence[Outcome]) -> list[Line]:
    rows = [HEADINGS, *map(cells, outcomes)]
    widths = [min(max(map(width, column)), _WIDEST_COLUMN) for column in zip(*rows, strict=True)]

    def aligned(row: Sequence[str], styles: Sequence[str]) -> Line:
        gaps = [" " * (room - width(cell)) for cell, room in zip(row, widths, strict=True)]
        words = [(f"{row[column]}{gaps[column]}  ", styles[column]) for column in (0, 1)]
        numbers = "  ".join(gap + cell for gap, cell in zip(gaps[2:], row[2:], strict=True))
        return [*words, (numbers, styles[0])]

    lines = [aligned(HEADINGS, ("bold", "bold"))]
    lines += [aligned(cells(outcome), ("", _STYLES[outcome.status])) for outcome in outcomes]
    for outcome in outcomes:
        if details := _details(outcome):
            lines += [[], [(outcome.repository, "bold")], *details]
    return lines


def summary(outcomes: Sequence[Outcome], *, applied: bool, has_page: bool) -> list[Line]:
    lines: list[Line] = [[], [(headline(outcomes), "bold")]]
    faults = [fault for outcome in outcomes for fault in outcome.survey.faults]
    hints = []
    if not applied and (ready := sum(bool(o.commit and _repairs(o.survey)) for o in outcomes)):
        hints.append(f"--apply gives {_repositories(ready)} the branch {BRANCH}.")
    if any(outcome.delivered for outcome in outcomes):
        hints.append(f"To review a branch: git log --patch HEAD..{BRANCH}")
    if unsafe := sum(fault.is_unsafe and not fault.cured for fault in faults):
        hints.append(f"--unsafe would also take the repairs of {count(unsafe, 'finding')}.")
    if any(outcome.status is Status.INCOMPLETE for outcome in outcomes):
        hints.append("`incomplete`: no findings, but not all that may train was checked.")
    if faults and not has_page:
        hints.append("--report FILE writes a page with each finding beside its repair.")
    return [*lines, *([(hint, "")] for hint in hints), [(coverage(outcomes), "dim")]]


def headline(outcomes: Sequence[Outcome]) -> str:
    statuses = Counter(outcome.status for outcome in outcomes)
    shares = ", ".join(f"{statuses[status]} {status}" for status in Status if statuses[status])
    findings = count(sum(len(outcome.survey.faults) for outcome in outcomes), "finding")
    return f"{findings} in {_repositories(len(outcomes))}: {shares}."


def coverage(outcomes: Sequence[Outcome]) -> str:
    """How much the analysis followed, so that "no findings" is not taken for "no faults"."""
    seen = [outcome.survey.coverage for outcome in outcomes]
    followed = sum(each.backwards_followed for each in seen)
    missed = sum(each.backwards_not_followed for each in seen)
    words = f"Followed {followed:,} of {count(followed + missed, 'backward call')} to their models."
    if missed or any(each.entries_out_of_budget for each in seen):
        words += " Faults may hide in the rest: where training still fails, use `autofix run`."
    return words


def as_json(outcomes: Sequence[Outcome]) -> str:
    """The report for programs. Its fields are a promise: add to them, but never change one."""
    result = {"version": JSON_VERSION, "repositories": list(map(_record, outcomes))}
    return json.dumps(result, indent=2) + "\n"


def _record(outcome: Outcome) -> dict[str, Any]:
    survey = outcome.survey
    return {
        "repository": outcome.repository,
        "status": outcome.status,
        "commit": outcome.commit,
        "branch": outcome.branch,
        "clone": outcome.clone,
        "findings": [fault.record for fault in survey.faults],
        "error": outcome.error,
        "skipped": list(map(asdict, survey.skipped)),
        "notes": outcome.notes,
        "summary": {
            "findings": len(survey.faults),
            "repairs": _repairs(survey),
            "left": outcome.open_findings,
            **asdict(survey.coverage),
        },
    }


def _details(outcome: Outcome) -> list[Line]:
    lines: list[Line] = []
    if outcome.error:
        first, *rest = outcome.error.split("\n")
        lines += [[("  error: ", "bold red"), (first, "")], *([(f"    {r}", "")] for r in rest)]
    lines += [[(f"  {remark}", "")] for remark in remarks(outcome)]
    skipped = outcome.survey.skipped
    for file in skipped[:_SKIPPED_FILES_SHOWN]:
        lines.append([("  skipped ", "yellow"), (f"{file.path}: {file.message}", "")])
    if more := len(skipped[_SKIPPED_FILES_SHOWN:]):
        lines.append([("  skipped ", "yellow"), (f"{more} more; the page and JSON list all", "")])
    return lines


def _repairs(survey: Survey) -> int:
    return sum(fault.cured for fault in survey.faults)


def _repositories(number: int) -> str:
    return count(number, "repository", "repositories")
