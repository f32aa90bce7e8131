"""Which files and folders a scratch copy must hold for the program to run in it."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from autofix.workspace.environment import is_environment
from autofix.workspace.paths import ancestors, is_within, project_root

_LEADS_UP = re.compile(r"""(?:^|["'=])((?:\.\.[/\\]+)+[^"'/\\\n{]+)""")


def parts_of_project(folder: str, command: Sequence[str], sources: Collection[str]) -> set[str]:
    """The projects of the current folder and of the sources, and what they name with `../`."""
    named = (os.path.join(folder, word) for word in command if word.lower().endswith(".py"))
    files = set(map(os.path.realpath, filter(os.path.isfile, (*sources, *named))))
    files = {file for file in files if not any(map(is_environment, ancestors(file)))}
    folders = {os.path.realpath(folder), *map(os.path.dirname, files)}
    texts = [*command, *(Path(file).read_text("utf-8", errors="replace") for file in files)]
    ways = {way for text in texts for way in _LEADS_UP.findall(text) if not way.endswith("..")}
    reached = (os.path.normpath(os.path.join(start, way)) for start in folders for way in ways)
    return {*map(_root, folders), *filter(os.path.exists, reached)}


def _root(folder: str) -> str:
    """The project around a folder, unless that is the home folder, as with dotfiles in git."""
    root = project_root(folder)
    return root if root and not is_within(os.path.expanduser("~"), root) else folder
