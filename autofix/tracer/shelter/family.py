"""The processes that this one starts from now on, and all that they start."""

from __future__ import annotations

import contextlib

import psutil

_SECONDS_TO_END = 2


class Family:
    def __init__(self) -> None:
        self._head = psutil.Process()
        self._spared = {self._head, *self._head.children()}  # on Windows, its console is a child
        self._members: set[psutil.Process] = set()

    def look(self) -> None:
        """Call this often: an orphan is still followed if it was once seen."""
        found: set[psutil.Process] = set()
        for process in (self._head, *self._members):
            if process not in found and process.is_running():
                with contextlib.suppress(psutil.Error):
                    found |= {process, *process.children(recursive=True)}
        self._members = found - self._spared

    def end(self) -> None:
        # SIGTERM comes first, so that multiprocessing's tracker can free shared memory.
        for stop in (psutil.Process.terminate, psutil.Process.kill, psutil.Process.kill):
            self.look()
            for process in self._members:
                with contextlib.suppress(psutil.Error):
                    stop(process)
            psutil.wait_procs(self._members, _SECONDS_TO_END)
