"""Does the pieces of a check in order, or ahead of time in other processes."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from autofix import collector
from autofix.inspection import Inspector
from autofix.outcomes import Outcome

if TYPE_CHECKING:
    from concurrent.futures import Future

Item = TypeVar("Item")
Piece = Callable[..., Outcome]  # a method of Inspector
Arguments = tuple[Any, ...] | None  # None when there is nothing to do

# Neighbours import alike, so a process takes several at once.
MAX_BATCH = 24
BATCHES_EACH = 16


class Crew:
    """One process."""

    def __init__(self, make_inspector: Callable[[], Inspector]) -> None:
        self.inspector = make_inspector()

    def start(
        self,
        piece: Piece,
        items: Sequence[Item],
        arguments: Callable[[Item], Arguments],
        batch: int = MAX_BATCH,
    ) -> Iterator[Outcome]:
        """Each outcome is for the arguments as they are when it is taken."""
        return (_do(self.inspector, piece, arguments(item)) for item in items)

    def dismiss(self) -> None:
        pass


class ParallelCrew(Crew):
    """Works ahead with the arguments as they are at the start, and again where they change.

    So the outcomes are those of one process, however many there are.
    """

    def __init__(self, make_inspector: Callable[[], Inspector], jobs: int) -> None:
        from concurrent.futures import ProcessPoolExecutor

        super().__init__(make_inspector)
        self.jobs = jobs
        self.has_failed = False
        self.pool = ProcessPoolExecutor(jobs, initializer=_join, initargs=(make_inspector,))

    def start(
        self,
        piece: Piece,
        items: Sequence[Item],
        arguments: Callable[[Item], Arguments],
        batch: int = MAX_BATCH,
    ) -> Iterator[Outcome]:
        size = max(1, min(batch, len(items) // (self.jobs * BATCHES_EACH)))
        expected = [arguments(item) for item in items]
        futures = [
            self._submit(piece, expected[at : at + size]) for at in range(0, len(items), size)
        ]

        def outcomes() -> Iterator[Outcome]:
            for index, item in enumerate(items):
                now, future = arguments(item), futures[index // size]
                if future and now == expected[index] and not future.exception():
                    outcome = future.result()[index % size]
                    if all(map(self.inspector.sees_the_same, outcome.found)):
                        yield outcome
                        continue
                yield _do(self.inspector, piece, now)

        return outcomes()

    def _submit(self, piece: Piece, batch: list[Arguments]) -> Future[list[Outcome]] | None:
        """Without processes, as in some sandboxes or after one was killed, we do the work."""
        try:
            return None if self.has_failed else self.pool.submit(_do_batch, piece, batch)
        except (OSError, RuntimeError):
            self.has_failed = True  # a later piece might be taken, and never done
            return None

    def dismiss(self) -> None:
        import multiprocessing

        # Waiting would cost the time that they take to end a piece, and to free their trees.
        ours = set(self.pool._processes or ())
        for process in multiprocessing.active_children():
            if process.pid in ours:
                process.kill()
        if results := getattr(self.pool, "_result_queue", None):
            results._writer.close()  # or the pool would wait for the rest of a result
        self.pool.shutdown(wait=not self.has_failed, cancel_futures=True)


def hire(make_inspector: Callable[[], Inspector], jobs: int) -> Crew:
    if jobs > 1:
        with suppress(OSError, NotImplementedError):  # some sandboxes have no semaphores
            return ParallelCrew(make_inspector, jobs)
    return Crew(make_inspector)


def _do(inspector: Inspector, piece: Piece, arguments: Arguments) -> Outcome:
    return Outcome() if arguments is None else piece(inspector, *arguments)


_inspector: Inspector  # of a process that has joined


def _join(make_inspector: Callable[[], Inspector]) -> None:
    import signal
    from threading import Thread

    global _inspector
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the first process ends the others
    Thread(target=_leave_with_parent, daemon=True).start()
    collector.restrain()
    _inspector = make_inspector()


def _leave_with_parent() -> None:
    """A first process that is killed cannot end the others."""
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)


def _do_batch(piece: Piece, batch: list[Arguments]) -> list[Outcome]:
    return [_do(_inspector, piece, each) for each in batch]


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
