"""What the pieces of a check are told, and what they tell. All of it can be pickled."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, field
from typing import NamedTuple

from autofix.entries import Entry
from autofix.findings import FileError, Finding, Span
from autofix.runs import Run
from codemods.document import Located

Position = tuple[int, int, int, int]  # of a node in its file
Identity = tuple[str | Span, ...]  # of a finding


class Shown(NamedTuple):
    """What programs have shown of one file."""

    settled: frozenset[Position] = frozenset()  # functions that they use, and differentiate or not
    reached: frozenset[Position] = frozenset()  # calls that led to a backward


class Found(NamedTuple):
    entry: Entry
    findings: dict[Identity, Finding]
    checksums: dict[str, int]  # of the files that the run has read


class Repair(NamedTuple):
    finding: Finding
    # Where a run was cut short: the function whose module may be easier to repair alone.
    retry_in: tuple[str, Position] | None


@dataclass
class Outcome:
    found: list[Found] = field(default_factory=list)
    repairs: dict[Identity, Repair] = field(default_factory=dict)
    errors: list[FileError] = field(default_factory=list)
    settled: set[tuple[str, Position]] = field(default_factory=set)
    reached: set[tuple[str, Position]] = field(default_factory=set)
    followed: set[tuple[str, Position]] = field(default_factory=set)
    backwards: set[tuple[str, Position]] = field(default_factory=set)  # the file's own calls
    uses: list[tuple[str, Entry]] = field(default_factory=list)  # files, and programs that run them
    entries: int = 0
    work: int = 0
    out_of_budget: int = 0
    cut_short: set[FileError] = field(default_factory=set)  # unlike `errors`, the check goes on
    gaps: set[FileError] = field(default_factory=set)
    may_train: bool = False

    def count(self, result: Run) -> None:
        self.entries += 1
        self.work += result.work
        if limit := result.limit_hit:
            entry = result.entry
            name = ".".join(filter(None, [entry.owner, entry.function]))
            started = f"`{name}`" if name else "the script"
            self.cut_short.add(FileError(entry.path, f"{started} was followed only up to {limit}"))
            self.out_of_budget += 1
        for path, cause in result.unreadable.items():
            if not result.project.is_library(path):
                self.gaps.add(FileError(path, f"an import of it was not followed ({cause})"))


def position(node: Located) -> Position:
    return node.lineno, node.col_offset, node.end_lineno or 0, node.end_col_offset or 0


def checksum(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))
