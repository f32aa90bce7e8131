"""A scratch copy of the project, for a rerun to work in where there is no overlay."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
from collections.abc import Collection
from pathlib import Path

from autofix.tracer.shelter import links
from autofix.tracer.shelter.twins import Twins
from autofix.workspace.paths import is_within

_MAY_NAME_PATHS = (".py", ".yaml", ".yml", ".json", ".toml", ".ini", ".cfg", ".sh", ".bat", ".env")
_LARGEST_SETTINGS = 2**20
_KEEP_BYTES = "surrogateescape"


class ProjectCopy:
    """Files are really copied: a write through a link of either kind would reach the original."""

    def __init__(self, twins: Twins) -> None:
        self.twins = twins
        self.size = 0
        self.ways_out: list[str] = []  # folders of the project that the copy only links to
        self._hidden: Collection[str] = ()
        self._links: list[tuple[str, str]] = []
        for part in twins.of_part:
            self._measure(part, os.lstat(part))

    def refresh(self, hidden: Collection[str]) -> None:
        """Make it like the project again. Only what differs is copied."""
        self._hidden, self._links = hidden, []
        _keep_only(self.twins.top, self.twins.of_part.values())
        for part, twin in self.twins.of_part.items():
            os.makedirs(os.path.dirname(twin), exist_ok=True)
            self._copy(part, os.lstat(part), twin)
        for path, twin in self._links:  # last, since Windows must see a target to tell its kind
            try:
                links.link(self.twins.moved(os.path.realpath(path)), twin)
            except OSError:
                if os.path.isfile(path):
                    self._copy_file(path, twin)

    def _entries(self, folder: str) -> dict[str, os.stat_result]:
        found = {}
        # What cannot be read here, the program cannot read either.
        with contextlib.suppress(PermissionError, FileNotFoundError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.path != os.path.dirname(self.twins.top):  # TMPDIR may be in the project
                    with contextlib.suppress(PermissionError, FileNotFoundError):
                        found[entry.name] = entry.stat(follow_symlinks=False)
        return found

    def _is_linked(self, path: str, found: os.stat_result) -> bool:
        if links.is_link(found):
            return os.path.isdir(path) or bool(self.twins.of(os.path.realpath(path)))
        return links.is_folder(found) and self.twins.is_left_out(path)

    def _measure(self, path: str, found: os.stat_result) -> None:
        if self._is_linked(path, found):
            real = os.path.realpath(path)
            if self.twins.moved(real) == real:
                self.ways_out.append(path)
        elif links.is_folder(found):
            for name, inner in self._entries(path).items():
                self._measure(os.path.join(path, name), inner)
        elif file := _as_file(path, found):
            self.size += file.st_size

    def _copy(self, path: str, found: os.stat_result, twin: str) -> None:
        there = os.lstat(twin) if os.path.lexists(twin) else None
        if path in self._hidden:
            links.remove(twin)
        elif self._is_linked(path, found):
            links.remove(twin)
            self._links.append((path, twin))
        elif links.is_folder(found):
            if not (there and links.is_folder(there)):
                links.remove(twin)
                os.mkdir(twin)
            os.chmod(twin, stat.S_IRWXU)
            entries = self._entries(path)
            for name in set(os.listdir(twin)).difference(entries):
                links.remove(os.path.join(twin, name))
            for name, inner in entries.items():
                self._copy(os.path.join(path, name), inner, os.path.join(twin, name))
        elif (file := _as_file(path, found)) and not (there and _alike(file, there)):
            links.remove(twin)
            self._copy_file(path, twin)

    def _copy_file(self, path: str, twin: str) -> None:
        with contextlib.suppress(PermissionError, FileNotFoundError):
            shutil.copyfile(path, twin)
            if path.lower().endswith(_MAY_NAME_PATHS) and os.path.getsize(twin) < _LARGEST_SETTINGS:
                text = self.twins.moved_text(Path(twin).read_bytes().decode(errors=_KEEP_BYTES))
                Path(twin).write_bytes(text.encode(errors=_KEEP_BYTES))
            shutil.copystat(path, twin)


def _as_file(path: str, found: os.stat_result) -> os.stat_result | None:
    """The status of the regular file that is there, or None for a pipe, socket or broken link."""
    if links.is_link(found):
        return os.stat(path) if os.path.isfile(path) else None
    return found if stat.S_ISREG(found.st_mode) else None


def _alike(one: os.stat_result, other: os.stat_result) -> bool:
    if stat.S_IFMT(one.st_mode) != stat.S_IFMT(other.st_mode):
        return False
    return (one.st_size, one.st_mtime_ns) == (other.st_size, other.st_mtime_ns)


def _keep_only(path: str, kept: Collection[str]) -> None:
    """Remove what a rerun has written beside the parts."""
    if path in kept or not os.path.lexists(path):
        return
    if links.is_folder(os.lstat(path)) and any(is_within(each, path) for each in kept):
        for name in os.listdir(path):
            _keep_only(os.path.join(path, name), kept)
    else:
        links.remove(path)
