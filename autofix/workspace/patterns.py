"""Lists of patterns in the syntax of `.gitignore`."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from itertools import takewhile
from typing import TYPE_CHECKING

from autofix.workspace.paths import ancestors, as_file_name, relative

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

# pathspec lets a pattern for a folder fit all that it holds. With this last name added to both the
# pattern and the path, the pattern fits only the whole path.
_END = "/\0"
_WILDCARD = re.compile(r"[*?[\\]")
# Git knows these within brackets, and pathspec does not.
_CLASSES = {
    "[:alnum:]": "a-zA-Z0-9",
    "[:alpha:]": "a-zA-Z",
    "[:blank:]": " \t",
    "[:digit:]": "0-9",
    "[:lower:]": "a-z",
    "[:space:]": " \t-\r",
    "[:upper:]": "A-Z",
    "[:xdigit:]": "0-9a-fA-F",
}


class Patterns:
    """A list of patterns, relative to one folder."""

    def __init__(self, folder: str, lines: Iterable[str]) -> None:
        self.folder = folder
        self._lines = [_trimmed(line) for line in lines if not line.startswith("#")]
        # Some lists name each file of a data set, and pathspec is slow to compile a line. So the
        # lines are filed under their last names, and compiled only for a path that ends alike.
        self._by_ending: dict[str, list[int]] = {}
        for number, line in enumerate(self._lines):
            ending = comparable(_body(line).rpartition("/")[2])
            self._by_ending.setdefault(ending, []).append(number)
        self._wild = [ending for ending in self._by_ending if _WILDCARD.search(ending)]

    def verdict(self, path: str, is_folder: bool) -> bool | None:
        """True if the patterns name the path, False if they exempt it, None if they are silent.

        As in git, a pattern speaks of a file or a folder itself, not of what the folder holds.
        """
        name = comparable(os.path.basename(path))
        endings = [name, *(ending for ending in self._wild if _fits(ending, name))]
        numbers = {number for ending in endings for number in self._by_ending.get(ending, ())}
        for line in (self._lines[number] for number in sorted(numbers, reverse=True)):
            if (is_folder or not line.endswith("/")) and _fits(
                _comparable_names(_body(line)), _comparable_names(relative(path, self.folder))
            ):
                return not line.startswith("!")
        return None

    def cover(self, path: str, is_folder: bool) -> bool:
        """Whether the patterns name the path, or a folder on the way to it."""
        way = takewhile(lambda step: step != self.folder, ancestors(path))
        return any(self.verdict(step, is_folder or step != path) for step in way)


def comparable(name: str) -> str:
    """Windows ignores case, and macOS stores accents apart from their letters."""
    return as_file_name(unicodedata.normalize("NFC", os.path.normcase(name)))


def _comparable_names(path: str) -> str:
    return "/".join(map(comparable, path.split("/")))


def _trimmed(line: str) -> str:
    bare = line.rstrip(" ")
    return line[: len(bare) + bare.endswith("\\")]  # a backslash keeps one space


def _body(line: str) -> str:
    return line.removeprefix("!").removesuffix("/")


def _fits(pattern: str, path: str) -> bool:
    return _spec(pattern).match_file(path + _END)


@lru_cache(maxsize=4096)
def _spec(pattern: str) -> GitIgnoreSpec:
    from pathspec import GitIgnoreSpec  # slow to import, and most lists never get this far

    pattern = re.sub(r"\[:\w+:\]", lambda found: _CLASSES.get(found[0], found[0]), pattern)
    pattern = re.sub(r"\*{3,}", "**", pattern if "/" in pattern else f"**/{pattern}")
    # With _END after it, `a/**` would fit the folder `a` itself.
    pattern = f"{pattern}/*" if pattern.endswith("/**") else pattern
    try:
        return GitIgnoreSpec.from_lines([f"/{pattern.removeprefix('/')}{_END}"], backend="simple")
    except (ValueError, re.error):  # in git too, a malformed pattern fits nothing
        return GitIgnoreSpec([])
