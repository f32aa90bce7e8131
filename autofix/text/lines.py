"""Lines as Python breaks them, and the small edits that turn one text into another."""

from __future__ import annotations

import re
from difflib import SequenceMatcher
from itertools import accumulate, takewhile

from autofix.findings import Edit


def split_lines(text: str) -> list[str]:
    """The lines with their ends. The last has none, and may be empty."""
    return re.split(r"(?<=\n)|(?<=\r)(?!\n)", text)


def line_starts(text: str) -> list[int]:
    """Where each line starts. Unlike `str.splitlines`, this breaks only where Python does."""
    return [0, *(match.end() for match in re.finditer(r"\r\n?|\n", text))]


def edits_between(path: str, before: str, after: str) -> list[Edit]:
    old, new = split_lines(before), split_lines(after)
    starts = [0, *accumulate(map(len, old))]
    return [
        _trimmed(path, starts[low], "".join(old[low:high]), "".join(new[new_low:new_high]))
        for kind, low, high, new_low, new_high in SequenceMatcher(None, old, new).get_opcodes()
        if kind != "equal"
    ]


def _trimmed(path: str, start: int, before: str, after: str) -> Edit:
    # A CRLF is one unit, since no line and column can point between its halves.
    old, new = (re.findall(r"(?s)\r\n|.", text) for text in (before, after))
    head = _shared_start(old, new)
    tail = _shared_start(old[len(head) :][::-1], new[len(head) :][::-1])
    kept, kept_at_end = len("".join(head)), len("".join(tail))
    text = after[kept : len(after) - kept_at_end]
    return Edit(path, start + kept, start + len(before) - kept_at_end, text)


def _shared_start(old: list[str], new: list[str]) -> list[str]:
    pairs = takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False))
    return [piece for piece, _ in pairs]
