"""Find a log's frames in a project, though its paths and line numbers may be another machine's."""

from __future__ import annotations

import re
from collections.abc import Sequence

from autofix.logs.frames import Frame
from autofix.logs.messages import squeezed
from autofix.source.filesystem import Files, UnreadableError
from autofix.text.lines import split_lines
from autofix.workspace.documents import is_notebook

Place = tuple[str, int]
_MARKED_LINE = re.compile(r"(?:->|❱)\s*\d+(.*)")
_ERROR = re.compile(r"\b\w+(?:Error|Exception):|\(Triggered internally")
_SHORTEST_PROOF = 8  # shorter lines, such as `)`, occur anywhere
_DEEPEST = 200  # each frame costs a search of its file


def locate(stack: Sequence[Frame], paths: Sequence[str], files: Files) -> list[Place]:
    """The places of the frames that are in the project. Empty if the innermost one is not."""
    places = [_locate(frame, paths, files) for frame in stack[-_DEEPEST:]]
    return [place for place in places if place] if places and places[-1] else []


def _locate(frame: Frame, paths: Sequence[str], files: Files) -> Place | None:
    if frame.in_notebook:
        namesakes = list(filter(is_notebook, paths))
    else:
        namesakes = [path for path in paths if _shared_ending(frame.path, path)]
    for path in sorted(namesakes, key=lambda path: -_shared_ending(frame.path, path)):
        try:
            lines = split_lines(files.read(path))
        except UnreadableError:
            continue
        if line := _line(frame, lines):
            return path, line
    return None


def _shared_ending(logged: str, path: str) -> int:
    """How many names the two paths share at their ends."""
    ours = path.replace("\\", "/").lower().split("/")
    pairs = zip(reversed(logged.lower().split("/")), reversed(ours), strict=False)
    same = [theirs == mine for theirs, mine in pairs]
    return [*same, False].index(False)


def _line(frame: Frame, lines: list[str]) -> int | None:
    """The line that the log quotes, which edits may have moved since."""
    marked = _MARKED_LINE.search(frame.after)
    quoted = squeezed(marked[1] if marked else _ERROR.split(frame.after)[0])
    if not quoted:
        return frame.line if frame.line <= len(lines) else None
    codes = {number: squeezed(line.partition("#")[0]) for number, line in enumerate(lines, 1)}
    if codes.get(frame.line) and codes[frame.line] in quoted:
        return frame.line
    moved = [n for n, code in codes.items() if len(code) >= _SHORTEST_PROOF and code in quoted]
    return min(moved, key=lambda n: (-len(codes[n]), abs(n - frame.line)), default=None)
