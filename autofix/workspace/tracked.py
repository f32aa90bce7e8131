"""What git tracks. A tracked file is checked even if a rule such as `models/` ignores it."""

from __future__ import annotations

import os
from functools import cached_property

from autofix.workspace.paths import ancestors
from autofix.workspace.patterns import comparable

# A git hook sets these for its own repository, and we may be asking about another.
_INHERITED = ("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
_SECONDS_FOR_GIT = 30


class Tracked:
    """The tracked files of a checkout, and the folders on the way. Git is asked on first use."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def __contains__(self, path: str) -> bool:
        return comparable(path) in self._paths

    @property
    def is_known(self) -> bool:
        return self._names is not None

    @cached_property
    def _names(self) -> list[str] | None:
        return _ask_git(self._folder)

    @cached_property
    def _paths(self) -> set[str]:
        paths: set[str] = set()
        for name in self._names or ():
            for path in ancestors(comparable(os.path.join(self._folder, name))):
                if path in paths:
                    break
                paths.add(path)
        return paths


def _ask_git(folder: str) -> list[str] | None:
    """None where there is no git, no repository, or one that git does not trust."""
    if not os.path.exists(os.path.join(folder, ".git")):
        return None
    import shutil
    import subprocess

    if not (git := shutil.which("git")):
        return None
    environment = {name: value for name, value in os.environ.items() if name not in _INHERITED}
    try:
        listing = subprocess.check_output(
            # core.fsmonitor may name a program, and a check runs nothing of the repository's.
            [os.path.abspath(git), "-c", "core.fsmonitor=", "ls-files", "-z"],
            cwd=folder,
            env=environment | {"GIT_NO_LAZY_FETCH": "1"},
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_SECONDS_FOR_GIT,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return os.fsdecode(listing).split("\0")[:-1]
