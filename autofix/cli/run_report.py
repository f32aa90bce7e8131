"""What `autofix run` says and writes once the program has ended."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from autofix.cli import terminal
from autofix.cli.exits import CLEAN, FAILED, FINDINGS, CommandError
from autofix.cli.logged import advice_lines
from autofix.cli.repairing import recover_journal, undo_hint
from autofix.cli.rerun_notice import notice
from autofix.findings import FileError
from autofix.output import patch, text
from autofix.output.styled import Line
from autofix.tracer.mending import Entry, Mended, Mender, Stage
from autofix.tracer.proof import Prover
from autofix.tracer.reruns import RerunError, Reruns
from autofix.tracer.trace import Trace
from autofix.workspace.changes import Batch, Change, plan_batches
from autofix.workspace.disk import Disk
from autofix.workspace.journal import Journal, Outcome
from autofix.workspace.paths import common_folder
from autofix.workspace.places import Places
from autofix.workspace.projects import Overrides, Projects
from autofix.workspace.settings import SettingsError
from autofix.workspace.writing import WriteError

if TYPE_CHECKING:
    from autofix.cli.running import RunRequest

_NOT_ASKED = "Nothing was repaired. The proof has to run the program again: --rerun allows that."
_HELD_BACK = "Nothing was repaired, since the program would still fail."


def conclude(request: RunRequest, command: Sequence[str], trace: Trace, began: float) -> int | None:
    """The exit code, or None to end as the program did."""
    scripts = (os.path.abspath(word) for word in command if word.lower().endswith(".py"))
    paths = sorted(filter(os.path.isfile, trace.files.union(scripts, trace.files_at_fault)))
    traced = filter(trace.files_at_fault.__contains__, paths)
    if changed := [path for path in traced if began < os.path.getmtime(path) <= time.time()]:
        terminal.say(f"autofix: {changed[0]} changed during the run, so its lines cannot be named.")
        return FAILED if request.repairs else None
    for found in trace.frameworks[:1]:
        if trace.faults and found["name"] == "torch" and not found["traced"]:
            terminal.say(
                f"autofix: torch {found['version']} is too old to trace; used anomaly mode."
            )
    try:
        projects = Projects(paths, Overrides(unsafe=request.unsafe))
        stage = Stage(trace, Disk(), projects, request.static)
        repairable = next(stage.attempts(), None) is not None
        can_ask = sys.stdin and sys.stdin.isatty()
        if not (request.repairs and repairable and (request.rerun or can_ask)):
            return _only_report(request, stage, repairable)
        with Reruns(command, trace) as reruns:
            if request.rerun:
                terminal.show(notice(reruns), sys.stderr)
            elif not _agrees(stage, reruns):
                return _only_report(request, stage, repairable)
            terminal.say("autofix: running the program again, to try and prove repairs ...", "dim")
            mended = Mender(Prover(reruns, trace), projects, request.static).mend(stage)
    except RerunError as error:
        terminal.show([[], *_stories(stage.as_it_is().left)], sys.stderr)
        raise CommandError(f"the program cannot be run again: {error}") from None
    except SettingsError as error:
        raise CommandError(str(error)) from None
    return _deliver(request, mended, stage.disk, common_folder(paths))


def _agrees(stage: Stage, reruns: Reruns) -> bool:
    terminal.show([[], *_stories(stage.as_it_is().left), *notice(reruns)], sys.stderr)
    return terminal.ask("Go ahead? [y/N] ") in ("y", "yes")


def _only_report(request: RunRequest, stage: Stage, repairable: bool) -> int | None:
    found = stage.as_it_is()
    crash = found.unplaced or (None if found.left else stage.trace.error)
    lines = _stories(found.left) + (advice_lines(crash) if crash else [])
    if repairable:
        hint = "`autofix run --diff` looks for a repair and proves it."
        lines.append([(_NOT_ASKED if request.repairs else hint, "yellow")])
    elif not lines:
        lines = [[("autofix: found nothing to repair.", "")]]
    terminal.show([[], *lines], sys.stderr)
    return FINDINGS if request.repairs and (found.left or found.still_fails) else None


def _deliver(request: RunRequest, mended: Mended, disk: Disk, scope: str) -> int:
    lines = [[], *_stories(mended.repairs), *_stories(mended.left), *_rejections(mended.rejected)]
    lines += advice_lines(mended.unplaced) if mended.unplaced else []
    errors: list[FileError] = []
    if mended.still_fails or not mended.repairs:
        lines.append([(_HELD_BACK if mended.repairs else "Nothing was repaired.", "yellow")])
    else:
        batches, errors = plan_batches(
            disk, mended.texts, [each.finding for each in mended.repairs]
        )
        changes = sorted((c for batch in batches for c in batch.changes), key=lambda c: c.path)
        # The repairs were proven together, so they are written as one batch.
        whole = [] if errors else [Batch(tuple(changes), tuple(r.finding for r in mended.repairs))]
        if request.diff and whole:
            terminal.show(lines, sys.stderr)
            lines = []
            _print_patch(changes, scope)
        elif whole:
            journal = Journal.for_folder(scope)
            errors += recover_journal(journal)
            try:
                outcome = journal.apply(whole, scope)
            except WriteError as failure:
                outcome = Outcome(errors=[failure.error])
            errors += outcome.errors
            lines += undo_hint(outcome.landed, journal, scope)
    if any(entry.finding.fix and not entry.finding.fix.safe for entry in mended.left):
        lines += [] if request.unsafe else [[("--unsafe takes unsafe repairs too.", "")]]
    terminal.show(lines + text.errors(errors, Places(disk)), sys.stderr)
    if errors:
        return FAILED
    return FINDINGS if request.diff or mended.left or mended.still_fails else CLEAN


def _print_patch(changes: Sequence[Change], scope: str) -> None:
    folder = patch.patch_folder(changes, scope)
    if sys.stdout.isatty():
        terminal.show(patch.readable_patch(changes, folder), sys.stdout)
    else:
        terminal.write(patch.patch(changes, folder))


def _stories(entries: Sequence[Entry]) -> list[Line]:
    lines: list[Line] = []
    for entry in entries:
        lines += text.story(entry.finding, Places(entry.disk))
        lines += [[("  proof:", "green"), (f" {entry.proof}", "")], []] if entry.proof else [[]]
    return lines


def _rejections(entries: Sequence[Entry]) -> list[Line]:
    return [
        [("Rejected", "yellow"), (f" `{entry.finding.fix.title}`: {entry.proof.detail}.", "")]
        for entry in entries
        if entry.finding.fix and entry.proof
    ]
