"""Why a survey without findings may not call its repository clean."""

from __future__ import annotations

import re
from collections.abc import Sequence

from autofix.findings import FileError, Report
from autofix.migrate.snapshot import is_mark
from autofix.output.summary import count
from autofix.source.filesystem import UnreadableError
from autofix.workspace.disk import Disk
from autofix.workspace.places import Places

# The file may not parse, so its words are all there is to go by.
_SIGNS = re.compile(rb"(?i)torch|paddle|lightning|backward|forward|train|\bnn\.|\.fit\(")


def unseen(
    report: Report, hidden: Sequence[str], left_out: Sequence[FileError], places: Places
) -> list[str]:
    """A sentence for each kind of code that may train, and that the check did not see whole."""
    disk, coverage = places.disk, report.coverage
    failed = {each.path for each in (*report.errors, *report.gaps) if not is_mark(each.path)}
    names = [places.name(path) for path in failed if _may_train(path, disk)]
    names += [each.path for each in left_out if not is_mark(each.path)]
    sentences = []
    if names:
        sentences.append(f"Not checked in full, and may train: {_some(names)}.")
    if ignored := [places.name(path) for path in hidden if _may_train(path, disk)]:
        sentences.append(f"Kept out by .gitignore, and may train: {_some(ignored)}.")
    if coverage.entries_out_of_budget:
        sentences.append(f"A limit cut short {count(coverage.entries_out_of_budget, 'run')}.")
    if missed := coverage.backwards_not_followed:
        sentences.append(f"{count(missed, 'backward call')} could not be followed to a model.")
    return sentences


def _may_train(path: str, disk: Disk) -> bool:
    try:
        data = disk.document(path).data
    except UnreadableError:
        return True
    return bool(_SIGNS.search(data.replace(b"\0", b"")))  # UTF-16 pads each letter


def _some(names: Sequence[str]) -> str:
    first, *rest = sorted(names)
    return f"{first} and {len(rest):,} more" if rest else first
