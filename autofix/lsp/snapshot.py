"""The project at one moment: what the editor has open, in front of the disk."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from pygls.workspace import PositionCodec

from autofix.lsp.buffers import Buffer
from autofix.lsp.views import ScriptView, View
from autofix.source.filesystem import UnreadableError
from autofix.workspace.disk import Disk


class Snapshot:
    """The core's `Files`."""

    def __init__(self, views: Iterable[View], codec: PositionCodec) -> None:
        self._codec = codec
        self._disk = Disk()
        # An import may reach an open file through a link, or in other letter case.
        self._identity = cache(_identity)
        self._open = {self._identity(view.path): view for view in views}
        self._closed: dict[str, View] = {}
        self.views = list(self._open.values())

    def open_view(self, path: str) -> View | None:
        return self._open.get(self._identity(path))

    def view(self, path: str) -> View:
        """Raises UnreadableError."""
        view = self.open_view(path) or self._closed.get(path)
        if view is None:
            buffer = Buffer(Path(path).as_uri(), None, self._disk.read(path), self._codec)
            view = self._closed[path] = ScriptView(path, buffer)
        return view

    def read(self, path: str) -> str:
        view = self.open_view(path)
        return view.text if view else self._disk.read(path)

    def exists(self, path: str) -> bool:
        return self._disk.exists(path) or (path.endswith(".py") and bool(self.open_view(path)))

    def names_in(self, folder: str) -> list[str]:
        return self._disk.names_in(folder)

    def text_or_none(self, path: str) -> str | None:
        try:
            return self.read(path)
        except UnreadableError:
            return None


class Recording:
    """Files that note what a check saw of them, so that its result can be kept while that holds."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.texts: dict[str, str | None] = {}
        self._existing: dict[str, bool] = {}
        self._listed: dict[str, list[str]] = {}

    def note(self, path: str) -> None:
        self.texts[path] = self._snapshot.text_or_none(path)

    def read(self, path: str) -> str:
        self.note(path)
        return self._snapshot.read(path)

    def exists(self, path: str) -> bool:
        return self._existing.setdefault(path, self._snapshot.exists(path))

    def names_in(self, folder: str) -> list[str]:
        return self._listed.setdefault(folder, self._snapshot.names_in(folder))

    def holds_in(self, snapshot: Snapshot) -> bool:
        """Whether all that was read is the same in the snapshot. If so, later reads use that."""
        same = all(snapshot.text_or_none(path) == text for path, text in self.texts.items())
        same = same and all(snapshot.names_in(each) == was for each, was in self._listed.items())
        if same and all(snapshot.exists(path) == was for path, was in self._existing.items()):
            self._snapshot = snapshot
            return True
        return False


def _identity(path: str) -> str:
    return os.path.normcase(os.path.realpath(path))
