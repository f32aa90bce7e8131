"""Does the tasks of a check in order, or ahead of time in other processes."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from autofix.driver import garbage
from autofix.driver.results import Result
from autofix.driver.worker import Worker

if TYPE_CHECKING:
    from concurrent.futures import Future

Item = TypeVar("Item")
Task = Callable[..., Result]  # takes a Worker first
Arguments = tuple[Any, ...] | None  # None when there is nothing to do

# Neighbouring files import the same modules, so a process takes several at once.
MAX_BATCH = 24
BATCHES_EACH = 16


class Pool:
    """One process."""

    def __init__(self, make_worker: Callable[[], Worker]) -> None:
        self.worker = make_worker()

    def start(
        self,
        task: Task,
        items: Sequence[Item],
        arguments: Callable[[Item], Arguments],
        batch: int = MAX_BATCH,
    ) -> Iterator[Result]:
        """Each result is for the arguments as they are when it is taken."""
        return (_do(self.worker, task, arguments(item)) for item in items)

    def close(self) -> None:
        pass


class ParallelPool(Pool):
    """Works ahead with the arguments as they are at the start, and again where they change.

    So the results are those of one process, however many there are. The work of a process that
    has died is done in this one.
    """

    def __init__(self, make_worker: Callable[[], Worker], jobs: int) -> None:
        from autofix.driver.processes import Processes  # slow to import, and one job needs none

        super().__init__(make_worker)
        self.jobs = jobs
        self.has_failed = False
        self.processes = Processes(jobs, partial(_join, make_worker))

    def start(
        self,
        task: Task,
        items: Sequence[Item],
        arguments: Callable[[Item], Arguments],
        batch: int = MAX_BATCH,
    ) -> Iterator[Result]:
        size = max(1, min(batch, len(items) // (self.jobs * BATCHES_EACH)))
        expected = [arguments(item) for item in items]
        futures = [
            self._submit(task, expected[at : at + size]) for at in range(0, len(items), size)
        ]

        def results() -> Iterator[Result]:
            for index, item in enumerate(items):
                now, future = arguments(item), futures[index // size]
                if future and now == expected[index] and not future.exception():
                    result = future.result()[index % size]
                    if all(map(self.worker.sees_the_same, result.found)):
                        yield result
                        continue
                yield _do(self.worker, task, now)

        return results()

    def _submit(self, task: Task, batch: list[Arguments]) -> Future[list[Result]] | None:
        if not self.has_failed:
            with suppress(RuntimeError):  # the system allows no more threads
                return self.processes.submit(partial(_do_batch, task, batch))
        self.has_failed = True  # a later batch might be queued, with no thread to take it
        return None

    def close(self) -> None:
        self.processes.close()


def open_pool(make_worker: Callable[[], Worker], jobs: int) -> Pool:
    if jobs > 1:
        with suppress(OSError, NotImplementedError):  # some sandboxes allow no processes
            return ParallelPool(make_worker, jobs)
    return Pool(make_worker)


def _do(worker: Worker, task: Task, arguments: Arguments) -> Result:
    return Result() if arguments is None else task(worker, *arguments)


_worker: Worker  # set only in the pool's own processes


def _join(make_worker: Callable[[], Worker]) -> None:
    global _worker
    garbage.restrain()
    _worker = make_worker()


def _do_batch(task: Task, batch: list[Arguments], tell: object) -> list[Result]:
    return [_do(_worker, task, each) for each in batch]


def usable_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def memory_cap() -> int | None:
    """The bytes that this process may use, if `ulimit -v` sets a limit."""
    if sys.platform == "win32":
        return None
    import resource

    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return None if limit == resource.RLIM_INFINITY else limit
