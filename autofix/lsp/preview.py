"""A first answer to an edit, for files whose whole check takes long enough to be felt.

It runs only the class that was edited. Findings that the edit did not touch are carried over.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from autofix import engine
from autofix.findings import Finding, Note, Span
from autofix.lsp.groups import Group
from autofix.lsp.host import Abandoned, EditorHost
from autofix.lsp.snapshot import Snapshot
from autofix.text.lines import split_lines
from autofix.workspace.projects import Overrides, Projects

# Work is counted in the core's checkpoints, which come every two or three milliseconds.
FELT_WORK = 24
MAX_WORK = 128


@dataclass(frozen=True)
class _Change:
    path: str
    old: range  # the lines that went, counted from 1
    new: range  # and those that came in their place

    def moved(self, span: Span) -> Span:
        if span.path != self.path or span.line < self.old.stop:
            return span
        shift = self.new.stop - self.old.stop
        return replace(span, line=span.line + shift, end_line=span.end_line + shift)

    def touches(self, finding: Finding, lines: range) -> bool:
        spans = [finding.span, *(note.span for note in finding.related)]
        return any(
            span.path == self.path and span.line < lines.stop and span.end_line >= lines.start
            for span in spans
        )


def preview(group: Group, snapshot: Snapshot, host: EditorHost) -> list[Finding] | None:
    """What the group's findings likely are now, or None if only the whole check can tell."""
    change = _only_change(group, snapshot) if group.work > FELT_WORK else None
    if change is None:
        return None
    options = Projects([change.path], Overrides(fixes=False, host=host)).options(change.path)
    if options is None:
        return None
    host.limit = host.work + MAX_WORK
    try:
        found = engine.check_classes(snapshot, change.path, change.new, options)
    except Abandoned:
        return None
    finally:
        host.limit = math.inf
    if found is None:
        return None
    carried = [
        replace(
            old,
            span=change.moved(old.span),
            related=tuple(Note(change.moved(note.span), note.message) for note in old.related),
        )
        for old in group.report.findings
        if not change.touches(old, change.old)
    ]
    known = {(old.rule, old.span) for old in carried}
    # Only findings at the edited lines are taken: for the rest, the last full check is better.
    fresh = (new for new in found if new.span.path == change.path)
    return carried + [
        new
        for new in fresh
        if change.touches(new, change.new) and (new.rule, new.span) not in known
    ]


def _only_change(group: Group, snapshot: Snapshot) -> _Change | None:
    before = group.files.texts
    paths = [path for path in before if snapshot.text_or_none(path) != before[path]]
    if len(paths) != 1 or paths[0] not in group.paths:
        return None
    old, new = (split_lines(text or "") for text in (before[paths[0]], snapshot.read(paths[0])))
    limit = min(len(old), len(new))
    head = next((i for i in range(limit) if old[i] != new[i]), limit)
    tail = next((i for i in range(limit - head) if old[~i] != new[~i]), limit - head)
    return _Change(paths[0], *(range(head + 1, len(lines) - tail + 1) for lines in (old, new)))
