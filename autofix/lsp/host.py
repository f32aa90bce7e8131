"""Keeps parsed trees between checks, and ends a check that nobody waits for."""

from __future__ import annotations

import math
from threading import Event

from autofix.source.parsing import Source
from autofix.source.project import Host

MAX_TREES = 300


class Abandoned(BaseException):
    """Not an Exception, which the core would take for a failure on one file."""


class EditorHost(Host):
    keeps_trees = True

    def __init__(self) -> None:
        self.stale = Event()  # set, from another thread, once the texts have moved on
        self.cancelled = Event()  # likewise, once the client has withdrawn its request
        self.work = 0  # in checkpoints
        self.limit = math.inf
        self._trees: dict[str, Source] = {}  # the least recently used comes first

    def parse(self, path: str, text: str, library: bool) -> Source:
        if self._is_unwanted():
            raise Abandoned
        source = self._trees.pop(path, None)
        if source is None or (source.text, source.library) != (text, library):
            source = Source(path, text, library)
        self._trees[path] = source
        if len(self._trees) > MAX_TREES:
            del self._trees[next(iter(self._trees))]
        return source

    def checkpoint(self) -> None:
        self.work += 1
        if self._is_unwanted() or self.work > self.limit:
            raise Abandoned

    def _is_unwanted(self) -> bool:
        return self.stale.is_set() or self.cancelled.is_set()
