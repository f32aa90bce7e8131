"""Orders the tasks of a check, those that know real callers first, and gathers their findings."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence

from autofix.driver.pool import Pool
from autofix.driver.results import Exercised, Found, Identity, Position, Result
from autofix.driver.tasks import networks, programs, repairs
from autofix.execution.entry_points import MAX_OTHER_USERS, Entry
from autofix.findings import Coverage, FileError, Finding, Report


class Scheduler:
    def __init__(self, pool: Pool, fixes: bool) -> None:
        self.pool = pool
        self.fixes = fixes
        self.findings: dict[Identity, Finding] = {}
        self.unrepaired: list[tuple[Found, set[Identity]]] = []  # with what each found first
        self.retry: set[Identity] = set()  # findings that a run cut short could not repair
        self.errors: set[FileError] = set()
        self.users: dict[str, list[Entry]] = {}  # the programs that run each file's functions
        self.covered: dict[str, set[Position]] = defaultdict(set)
        self.reached: dict[str, set[Position]] = defaultdict(set)
        self.followed: set[tuple[str, Position]] = set()
        self.backwards: set[tuple[str, Position]] = set()
        self.entries = self.out_of_budget = 0
        self.cut_short: set[FileError] = set()
        self.gaps: set[FileError] = set()

    def check(self, paths: Sequence[str], progress: Callable[[str], None]) -> Report:
        training = []
        scripts = self.pool.start(programs.run_script, paths, lambda path: (path,))
        for path, result in zip(paths, scripts, strict=True):
            self._take(result)
            training += [path] if result.may_train and not result.errors else []
        trainers = self.pool.start(programs.run_trainers, training, self._with_exercised)
        sound = self._sound(paths)
        unused = self.pool.start(networks.run_networks, sound, self._with_exercised)
        for result in trainers:
            self._take(result)
        self._repair()
        for path, result in zip(sound, unused, strict=True):
            self._take(result)
            progress(path)
        self._repair()
        return self._report(paths)

    def _sound(self, paths: Sequence[str]) -> list[str]:
        failed = {error.path for error in self.errors}
        return [path for path in paths if path not in failed]

    def _with_exercised(self, path: str) -> tuple[str, Exercised]:
        return path, Exercised(frozenset(self.covered[path]), frozenset(self.reached[path]))

    def _take(self, result: Result) -> None:
        self.errors.update(result.errors)
        self.entries += result.entries
        self.out_of_budget += result.out_of_budget
        self.cut_short |= result.cut_short
        self.gaps |= result.gaps
        self.followed |= result.followed
        self.backwards |= result.backwards
        for path, position in result.covered:
            self.covered[path].add(position)
        for path, position in result.reached:
            self.reached[path].add(position)
        for path, entry in result.uses:
            if len(users := self.users.setdefault(path, [])) <= MAX_OTHER_USERS:
                users.append(entry)
        for found in result.found:
            new = {key: each for key, each in found.findings.items() if key not in self.findings}
            self.unrepaired.append((found, set(new)))
            self.findings |= new

    def _repair(self) -> None:
        waiting, self.unrepaired = self.unrepaired if self.fixes else [], []
        for result in self.pool.start(repairs.search_repairs, waiting, self._wanted, batch=1):
            self._take(result)
            for identity, (finding, retry_in) in result.repairs.items():
                if finding.fix or identity not in self.retry:
                    self.findings[identity] = finding
                self.retry.discard(identity)
                if retry_in:
                    self.retry.add(identity)
                    self.covered[retry_in[0]].discard(retry_in[1])

    def _wanted(self, faulty: tuple[Found, set[Identity]]) -> tuple[object, ...] | None:
        found, first = faulty
        wanted = first | (self.retry & found.findings.keys())
        users = {path: self.users[path] for path in found.checksums if path in self.users}
        return (found, wanted, users) if wanted else None

    def _report(self, paths: Sequence[str]) -> Report:
        followed = len(self.backwards & self.followed)
        missed = len(self.backwards) - followed
        coverage = Coverage(len(paths), followed, missed, self.entries, self.out_of_budget)
        findings = sorted(
            self.findings.values(), key=lambda each: (each.span, each.rule, each.message)
        )
        failed = {error.path for error in self.errors}
        gaps = sorted(gap for gap in self.gaps if gap.path not in failed)
        errors = sorted(self.errors | self.cut_short)
        return Report(tuple(findings), tuple(errors), coverage, tuple(gaps))
