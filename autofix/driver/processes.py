"""The pool of processes behind `--jobs`, for a check and for a migration.

ProcessPoolExecutor cannot stop a call, and fails every call when one process dies. So here each
process has a pipe of its own, at which a thread of a ThreadPoolExecutor waits.
"""

from __future__ import annotations

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import chdir, suppress
from multiprocessing.connection import wait
from queue import SimpleQueue
from typing import Any, TypeVar

Result = TypeVar("Result")
Tell = Callable[[Any], None]  # reports how far a call has come

_SECONDS_TO_STOP = 2
_SECONDS_TO_UNLOCK = 0.1  # for git to remove its lock files
_starting = threading.Lock()


class ProcessEnded(Exception):
    """A call's process died, or was stopped."""

    def __init__(self, code: int | None, timed_out: bool, last_told: Any) -> None:
        self.code, self.timed_out, self.last_told = code, timed_out, last_told


class Processes:
    """Each runs `prepare`, and then one call after another. Raises OSError if one cannot start.

    An `isolated` process is a fresh Python without a terminal, which is stopped together with all
    that it has started, and then replaced.
    """

    def __init__(self, size: int, prepare: Callable[[], None], isolated: bool = False) -> None:
        self._prepare, self._isolated = prepare, isolated
        self._context: Any = multiprocessing.get_context("spawn" if isolated else None)
        self._threads = ThreadPoolExecutor(size)
        self._running: set[Any] = set()
        self._idle: SimpleQueue[tuple[Any, Any]] = SimpleQueue()
        self._closed = False
        try:
            for _ in range(size):
                self._idle.put(self._start())
        except BaseException:
            self.close()
            raise

    def submit(
        self, call: Callable[[Tell], Result], timeout: float | None = None
    ) -> Future[Result]:
        """The future raises ProcessEnded. The time counts from when a process takes the call."""
        return self._threads.submit(self._run, call, timeout)

    def close(self) -> None:
        """Stops the calls that are running, too."""
        with _starting:
            self._closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._stop(*self._running)
        self._threads.shutdown()
        for process in self._running:
            process.join()

    def _start(self) -> tuple[Any, Any]:
        ours, theirs = self._context.Pipe()
        with _starting, theirs:
            if self._closed:
                raise ProcessEnded(None, False, None)
            arguments = theirs, os.getcwd(), self._prepare, self._isolated
            process = self._context.Process(target=_serve, args=arguments)
            # A new Python imports from its current folder, where a user's `random.py` may lie.
            with chdir(os.path.dirname(__file__)):
                process.start()
            self._running.add(process)
        return process, ours

    def _run(self, call: Callable[[Tell], Any], timeout: float | None) -> Any:
        process, pipe = self._idle.get()
        told, expired = None, threading.Event()

        def expire() -> None:
            expired.set()
            self._stop(process)

        timer = threading.Timer(timeout or 0, expire)
        try:
            if self._isolated and pipe.closed:
                process, pipe = self._start()
            if timeout:
                timer.start()
            pipe.send(call)
            while True:
                is_result, told = pipe.recv()
                if is_result:
                    return told
        except (EOFError, OSError):
            pipe.close()
            if process in self._running:  # once it is joined, its number may be another's
                self._stop(process)
                self._running.discard(process)
                process.join()
            raise ProcessEnded(process.exitcode, expired.is_set(), told) from None
        finally:
            timer.cancel()
            if timer.is_alive():
                timer.join()
            if expired.is_set():  # the result may have come just before the process was stopped
                pipe.close()
            self._idle.put((process, pipe))

    def _stop(self, *processes: Any) -> None:
        if self._isolated:
            for process in processes:
                _signal_family(process.pid)
                process.terminate()  # one that is still starting leads no family yet
            for process in processes:
                wait([process.sentinel], _SECONDS_TO_STOP)
                _signal_family(process.pid, at_once=True)
        for process in processes:
            process.kill()


def _serve(pipe: Any, folder: str, prepare: Callable[[], None], isolated: bool) -> None:
    """The life of a process in the pool. Each reply says whether it is the call's result."""
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the parent, which closes the pool
    if isolated and sys.platform != "win32":
        os.setsid()
        signal.signal(signal.SIGTERM, _end_family)
    threading.Thread(target=_end_with_parent, args=(isolated,), daemon=True).start()
    with suppress(Exception):  # the parent sees the pipe close, and reports it or does the work
        os.chdir(folder)
        prepare()
        while True:
            call = pipe.recv()
            pipe.send((True, call(lambda told: pipe.send((False, told)))))


def _end_with_parent(isolated: bool) -> None:
    """A parent that is killed cannot close the pool."""
    if parent := multiprocessing.parent_process():
        parent.join()
        if isolated:
            _signal_family(os.getpid())
            _end_family()
        os._exit(1)


def _end_family(*_: object) -> None:
    time.sleep(_SECONDS_TO_UNLOCK)
    _signal_family(os.getpid(), at_once=True)


def _signal_family(leader: int, *, at_once: bool = False) -> None:
    """Tells an isolated process, and all that it has started, to end."""
    with suppress(OSError):
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/T", "/F", "/PID", str(leader)], capture_output=True)
        else:
            os.killpg(leader, signal.SIGKILL if at_once else signal.SIGTERM)
