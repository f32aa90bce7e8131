"""Runs the jobs in parallel, each in a process that can be stopped when its time is up."""

from __future__ import annotations

import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace

from autofix.migrate.records import MigrationError, Orders, Outcome, Status
from autofix.migrate.repositories import store_of
from autofix.migrate.targets import Target
from autofix.migrate.worker import stop_family

# multiprocessing would start Python with the current folder on its path, and so import a
# repository's own `random.py`.
_START = "import sys; sys.path[:] = sys.argv[1:]; from autofix.migrate.worker import main; main()"
_SECONDS_TO_STOP = 2


def run_all(
    targets: Sequence[Target],
    orders: Orders,
    jobs: int,
    timeout: float,
    progress: Callable[[int], None],
) -> list[Outcome]:
    """The outcomes, in the order of the targets. `progress` gets how many are done."""
    rivals = _rivals(targets) if orders.apply else {}
    workers = [_Worker(orders, timeout) for _ in range(min(jobs, len(targets)))]
    idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def work(target: Target) -> Outcome:
        if target.problem:
            return Outcome(target.name, error=target.problem)
        if target in rivals:
            error = f"is a worktree of the same repository as {rivals[target].name}; list only one"
            return Outcome(target.name, error=error)
        worker = idle.get()
        try:
            return worker.run(target)
        finally:
            idle.put(worker)

    with ThreadPoolExecutor(len(workers)) as threads:
        try:
            futures = [threads.submit(work, target) for target in targets]
            # On Windows, Ctrl-C does not reach a wait without a time limit.
            while pending := wait(futures, timeout=0.2).not_done:
                progress(len(futures) - len(pending))
            return [future.result() for future in futures]
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            closing = [threading.Thread(target=worker.close) for worker in workers]
            for thread in closing:
                thread.start()
            for thread in closing:
                thread.join()


def _rivals(targets: Sequence[Target]) -> dict[Target, Target]:
    """Worktrees share their branches, and would take turns at rewriting ours."""
    first: dict[str, Target] = {}
    rivals = {}
    for target in (each for each in targets if not each.problem):
        store = os.path.join(target.location, ".git")
        if os.path.isfile(store):
            with suppress(MigrationError, OSError):
                store = store_of(target.location)
        elif not os.path.isdir(store):
            store = target.location
        if first.setdefault(store, target) != target:
            rivals[target] = first[store]
    return rivals


class _Worker:
    """Our end of a worker process, which is started again after a crash or a time-out."""

    def __init__(self, orders: Orders, timeout: float) -> None:
        self._orders, self._timeout = orders, timeout
        self._process: subprocess.Popen[bytes] | None = None
        self._closed = False
        self._lock = threading.Lock()

    def run(self, target: Target) -> Outcome:
        stage, outcome = "starting", Outcome(target.name)
        with self._lock:
            if self._closed:
                return outcome
            process = self._process = self._process or self._start()
        assert process.stdin and process.stdout
        expired = threading.Event()

        def expire() -> None:
            expired.set()
            self._stop()

        timer = threading.Timer(self._timeout, expire)
        timer.start()
        try:
            pickle.dump((target, self._orders), process.stdin)
            process.stdin.flush()
            while stage:
                stage, outcome = pickle.load(process.stdout)
            return outcome
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            self._stop()
        finally:
            timer.cancel()
            timer.join()
        error = f"its process ended with code {process.returncode} while {stage}"
        if expired.is_set():
            error = f"timed out after {self._timeout:g} s while {stage}; see --timeout"
        return replace(outcome, status=Status.FAILED, error=error)

    def close(self) -> None:
        self._closed = True
        self._stop()

    def _start(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [sys.executable, "-P", "-c", _START, *map(os.path.abspath, sys.path)],
            cwd=self._orders.state,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # Its own group can be stopped as one, and has no terminal to ask for a password on.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )

    def _stop(self) -> None:
        with self._lock:
            process, self._process = self._process, None
            if process is None:
                return
            stop_family(process.pid)
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_TO_STOP)
            stop_family(process.pid, at_once=True)
            with suppress(OSError), process:
                pass  # closes the pipes, and waits
