"""Has the entries of a set of files run, best informed first, and gathers their findings."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence

from autofix.crew import Crew
from autofix.entries import Entry
from autofix.findings import Coverage, FileError, Finding, Report
from autofix.inspection import MAX_OTHER_USERS, Inspector
from autofix.outcomes import Found, Identity, Outcome, Position, Shown


class Survey:
    def __init__(self, crew: Crew, fixes: bool) -> None:
        self.crew = crew
        self.fixes = fixes
        self.checked: frozenset[str] = frozenset()
        self.findings: dict[Identity, Finding] = {}
        self.unrepaired: list[tuple[Found, set[Identity]]] = []  # with what each found first
        self.retry: set[Identity] = set()  # findings that a run cut short could not repair
        self.errors: set[FileError] = set()
        self.users: dict[str, list[Entry]] = {}  # the programs that run each file's functions
        self.settled: dict[str, set[Position]] = defaultdict(set)
        self.reached: dict[str, set[Position]] = defaultdict(set)
        self.followed: set[tuple[str, Position]] = set()
        self.backwards: set[tuple[str, Position]] = set()
        self.entries = self.out_of_budget = 0
        self.cut_short: set[FileError] = set()
        self.gaps: set[FileError] = set()

    def check(self, paths: Sequence[str], progress: Callable[[str], None]) -> Report:
        training, self.checked = [], frozenset(paths)
        scripts = self.crew.start(Inspector.script, paths, lambda path: (path,))
        for path, outcome in zip(paths, scripts, strict=True):
            self._take(outcome)
            training += [path] if outcome.may_train and not outcome.errors else []
        trainers = self.crew.start(Inspector.trainers, training, self._knowing)
        sound = self._sound(paths)
        networks = self.crew.start(Inspector.networks, sound, self._knowing)
        for outcome in trainers:
            self._take(outcome)
        self._repair()
        for path, outcome in zip(sound, networks, strict=True):
            self._take(outcome)
            progress(path)
        self._repair()
        return self._report(paths)

    def _sound(self, paths: Sequence[str]) -> list[str]:
        failed = {error.path for error in self.errors}
        return [path for path in paths if path not in failed]

    def _knowing(self, path: str) -> tuple[str, Shown]:
        return path, Shown(frozenset(self.settled[path]), frozenset(self.reached[path]))

    def _take(self, outcome: Outcome) -> None:
        self.errors.update(outcome.errors)
        self.entries += outcome.entries
        self.out_of_budget += outcome.out_of_budget
        self.cut_short |= outcome.cut_short
        self.gaps |= outcome.gaps
        self.followed |= outcome.followed
        self.backwards |= outcome.backwards
        for path, position in outcome.settled:
            self.settled[path].add(position)
        for path, position in outcome.reached:
            self.reached[path].add(position)
        for path, entry in outcome.uses:
            if len(users := self.users.setdefault(path, [])) <= MAX_OTHER_USERS:
                users.append(entry)
        for found in outcome.found:
            new = {key: each for key, each in found.findings.items() if key not in self.findings}
            self.unrepaired.append((found, set(new)))
            self.findings |= new

    def _repair(self) -> None:
        waiting, self.unrepaired = self.unrepaired if self.fixes else [], []
        for outcome in self.crew.start(Inspector.repairs, waiting, self._wanted, batch=1):
            self._take(outcome)
            for identity, (finding, retry_in) in outcome.repairs.items():
                if finding.fix or identity not in self.retry:
                    self.findings[identity] = finding
                self.retry.discard(identity)
                if retry_in:
                    self.retry.add(identity)
                    self.settled[retry_in[0]].discard(retry_in[1])

    def _wanted(self, faulty: tuple[Found, set[Identity]]) -> tuple[object, ...] | None:
        found, first = faulty
        wanted = first | (self.retry & found.findings.keys())
        users = {path: self.users[path] for path in found.checksums if path in self.users}
        return (found, wanted, users, self.checked) if wanted else None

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
