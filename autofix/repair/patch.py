"""Joins the edits of successive repairs into edits of the original text."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from autofix.findings import Edit


class Hunk(NamedTuple):
    edit: Edit
    owners: frozenset[int]  # the repairs that made it

    @property
    def growth(self) -> int:
        return len(self.edit.text) - (self.edit.end - self.edit.start)


def overlap(edits: Iterable[Edit]) -> bool:
    ordered = sorted(edits, key=lambda edit: (edit.path, edit.start, edit.end))
    pairs = itertools.pairwise(ordered)
    return any(a.path == b.path and b.start < a.end for a, b in pairs)


def extend(hunks: list[Hunk], edits: dict[Edit, int], current: dict[str, str]) -> list[Hunk]:
    """Merge edits into the hunks. Their offsets are in `current`, the text after the hunks."""
    texts = dict(current)
    ordered = sorted(edits, key=lambda edit: (edit.path, edit.start, edit.end))
    for edit in reversed(ordered):
        text = texts[edit.path]
        hunks = _add(hunks, edit, edits[edit], text)
        texts[edit.path] = text[: edit.start] + edit.text + text[edit.end :]
    return hunks


def _add(hunks: list[Hunk], edit: Edit, owner: int, text: str) -> list[Hunk]:
    kept = [hunk for hunk in hunks if hunk.edit.path != edit.path]
    start, end, owners = edit.start, edit.end, {owner}
    shift = before = absorbed = 0
    for hunk in sorted((h for h in hunks if h.edit.path == edit.path), key=lambda h: h.edit.start):
        low = hunk.edit.start + shift
        high = low + len(hunk.edit.text)
        shift += hunk.growth
        if high < edit.start or low > edit.end:
            kept.append(hunk)
            before += hunk.growth if high < edit.start else 0
        else:
            start, end, absorbed = min(start, low), max(end, high), absorbed + hunk.growth
            owners |= hunk.owners
    new_text = text[start : edit.start] + edit.text + text[edit.end : end]
    merged = Edit(edit.path, start - before, end - before - absorbed, new_text)
    return [*kept, Hunk(merged, frozenset(owners))]


def original_offset(hunks: list[Hunk], path: str, offset: int) -> int:
    """Where a place in the edited text was. New text counts as the start of what it replaced."""
    for hunk in sorted(each for each in hunks if each.edit.path == path):
        if offset < hunk.edit.start + len(hunk.edit.text):
            return min(offset, hunk.edit.start)
        offset -= hunk.growth
    return offset


def trimmed(edit: Edit, original: str) -> Edit:
    """The edit without what it leaves unchanged at either end. It never splits a CRLF."""
    old, new = original[edit.start : edit.end], edit.text
    limit = min(len(old), len(new))
    head = next((i for i in range(limit) if old[i] != new[i] or old[i] == "\r"), limit)
    tail = next(
        (i for i in range(limit - head) if old[~i] != new[~i] or old[~i] == "\n"), limit - head
    )
    return replace(
        edit, start=edit.start + head, end=edit.end - tail, text=new[head : len(new) - tail]
    )
