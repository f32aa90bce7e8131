"""The pieces of a check. Each depends on its arguments alone, so any process may do it."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import TYPE_CHECKING

from autofix import collector, entries, headings, reporting
from autofix.entries import Entry
from autofix.faults import Fault, Rule
from autofix.files import UnreadableError
from autofix.findings import FileError, Finding
from autofix.outcomes import Found, Identity, Outcome, Position, Repair, Shown, checksum, position
from autofix.project import Project
from autofix.runs import Run, allow_recursion, run
from autofix.safety import callers
from autofix.sources import Site, Source
from autofix.worlds import AS_SHIPPED

if TYPE_CHECKING:
    from autofix.screen.screen import Screen

MAX_OTHER_USERS = 3
UNCOLLECTED_WORK = 400_000  # most checks end before their runs are worth freeing
KEPT_RUNS = 8  # for the repairs that follow; others are run again


class Inspector:
    def __init__(self, project: Project, rules: Sequence[Rule]) -> None:
        allow_recursion()
        self.project = project
        self.rules = rules
        self.detect = partial(reporting.detect, rules=rules)
        self._screens: dict[tuple[str, bool], Screen] = {}
        self._every_write: dict[tuple[str, str], bool] = {}
        self._work = 0
        self._faulty: dict[Entry, Run] = {}

    def script(self, path: str) -> Outcome:
        """Runs the file as a program, if it is one."""
        with self._working_on(path) as outcome:
            outcome.may_train = entries.may_train(self.project.files.read(path))
            if outcome.may_train:
                source = self.project.source(path)
                calls = entries.backward_calls(source)
                outcome.backwards = {(path, position(call)) for call in calls}
                if entries.is_script(source, self.project.is_package(os.path.dirname(path))):
                    self._run_program(Entry("script", path), outcome)
        return outcome

    def trainers(self, path: str, shown: Shown) -> Outcome:
        """Runs the functions that lead to a backward which no program has reached."""
        with self._working_on(path) as outcome:
            source = self.project.source(path)
            for entry, function in entries.networks(source):
                place = path, position(function)
                if entry.kind == "lightning" and not (
                    place[1] in shown.settled or place in outcome.settled
                ):
                    self._run_program(entry, outcome)
                    outcome.settled.add(place)
            for entry, calls in entries.trainers(source):
                if not _all_reached(path, calls, shown, outcome):
                    self._run_program(entry, outcome)
        return outcome

    def networks(self, path: str, shown: Shown) -> Outcome:
        """Runs the modules that no program has used, and that the screen suspects."""
        with self._working_on(path) as outcome:
            text = self.project.files.read(path)
            if entries.may_hold_networks(text):
                self._run_networks(self.project.source(path), shown, outcome)
            else:
                self.project.check_syntax(path)
            outcome.errors += (FileError(path, each) for each in headings.problems(text))
        return outcome

    def _run_networks(self, source: Source, shown: Shown, outcome: Outcome) -> None:
        unused = {
            entry: function
            for entry, function in entries.networks(source)
            if entry.kind == "module"
            and not (
                position(function) in shown.settled
                and _all_reached(
                    source.path, entries.backward_calls(source, function), shown, outcome
                )
            )
        }
        runs = {
            entry: self._run(entry, outcome)
            for entry, function in unused.items()
            if self._may_fail(source, entry, function, outcome)
        }
        faulty = {entry.owner for entry, result in runs.items() if self.detect(result)}
        parents = entries.users_of(source, faulty)
        # Parents come last in a file and know most, so they overrule our guesses.
        ran: set[ast.AST] = set()
        written: set[object] = set()
        for entry, function in reversed(unused.items()) if faulty else ():
            is_told = function in ran and written.issuperset(entries.writes(function))
            if is_told or not (entry in runs or entry.owner in parents):
                continue
            result = runs.get(entry) or self._run(entry, outcome)
            settled = position(function) in shown.settled
            faults = [
                fault
                for fault in self.detect(result)
                if not (function in ran and fault.site.node in written)
                and not (fault.local and (settled or not fault.worlds & AS_SHIPPED))
            ]
            self._note(result, faults, outcome)
            if result.tape.complete:
                ran.update(result.executed, result.built)
                written.update(result.tape.writes_at)

    def _may_fail(self, source: Source, entry: Entry, function: ast.AST, outcome: Outcome) -> bool:
        if type(function) is ast.FunctionDef and entries.backward_calls(source, function):
            return True
        screen = self._screen(source)
        if not (suspicion := screen.suspicion(source, entry)).hazards:
            return False
        if screen.every_write or not suspicion.is_localised:
            return True
        from autofix.sketches import sketch

        self._before_a_run(outcome)
        result = sketch(self.project, entry, suspicion.hazards, suspicion.leading)
        if result is None or self.detect(result):
            return True
        outcome.count(result)
        return False

    def repairs(
        self,
        found: Found,
        wanted: set[Identity],
        users: Mapping[str, Sequence[Entry]],
        checked: frozenset[str],
    ) -> Outcome:
        with self._working_on(next(iter(found.findings.values())).span.path) as outcome:
            if self.sees_the_same(found):  # or a file was saved meanwhile
                self._search_repairs(found, wanted, users, checked, outcome)
        return outcome

    def _search_repairs(
        self,
        found: Found,
        wanted: set[Identity],
        users: Mapping[str, Sequence[Entry]],
        checked: frozenset[str],
        outcome: Outcome,
    ) -> None:
        from autofix.repair.plans import HELD_BACK, Plan

        @cache
        def users_of(path: str) -> list[Entry]:
            return [*users.get(path, ()), *callers.scripts_using(self.project, path, checked)]

        def other_users(paths: Iterable[str]) -> list[Entry]:
            programs = dict.fromkeys(each for path in paths for each in users_of(path))
            return [each for each in programs if each != found.entry][:MAX_OTHER_USERS]

        is_kept = found.entry in self._faulty
        result = self._faulty.pop(found.entry) if is_kept else run(self.project, found.entry)
        faults = [each for each in self.detect(result) if _identity(each) in found.findings]
        plan = Plan(result, faults, self.detect, other_users)
        outcome.work += plan.search.work
        cut_short = not result.tape.complete or plan.search.is_exhausted
        for index, fault in enumerate(faults):
            if (identity := _identity(fault)) in wanted and identity not in outcome.repairs:
                fix, advice = plan.fix(index), HELD_BACK if plan.held_back(index) else ""
                if not fix and not advice and (limit := plan.search.limit_hit):
                    advice = f"{fault.story().advice} No repair is offered: {limit}.".strip()
                retry = not fix and cut_short and fault.local and found.entry.kind != "module"
                outcome.repairs[identity] = Repair(
                    reporting.finding(fault, fix, advice),
                    _function_of(fault.site) if retry else None,
                )

    def sees_the_same(self, found: Found) -> bool:
        """Whether the files are as they were for another process, whose edits would fit them."""
        try:
            read = self.project.files.read
            return all(checksum(read(path)) == theirs for path, theirs in found.checksums.items())
        except UnreadableError:
            return False

    def glance(self, path: str, lines: range) -> list[Finding] | None:
        try:
            source = self.project.source(path)
        except UnreadableError:
            return None
        edited = [
            getattr(each, "name", "")
            for each in source.tree.body
            if each.lineno < lines.stop and lines.start <= (each.end_lineno or 0)
        ]
        own = [e for e, method in entries.networks(source) if type(method) is ast.FunctionDef]
        runs = [run(self.project, entry) for entry in own if entry.owner in edited]
        faults = [fault for result in runs for fault in self.detect(result)]
        return [reporting.finding(fault, None) for fault in faults] if runs else None

    @contextmanager
    def _working_on(self, path: str) -> Iterator[Outcome]:
        """A failure of ours costs that file alone.

        A run that the caller still holds at the end is never freed, so callers hold none.
        """
        if self.project.make_room():
            self._let_go_of_trees()
        collector.keep_all()
        outcome = Outcome()
        try:
            yield outcome
        except UnreadableError as error:
            outcome.errors.append(FileError(path, str(error)))
        except MemoryError:
            self.project.forget_all()
            self._let_go_of_trees()
            outcome.errors.append(FileError(path, "is not checked: the memory ran out"))
        except Exception as error:
            import logging

            logging.getLogger(__name__).debug("failed on %s", path, exc_info=True)
            cause = f"{type(error).__name__}: {error}"
            outcome.errors.append(
                FileError(path, f"autofix failed on this file ({cause}); please report it")
            )
        self._work += outcome.work
        if self._work > UNCOLLECTED_WORK and outcome.work:
            collector.collect()

    def _let_go_of_trees(self) -> None:
        self._faulty.clear()
        while self._screens:
            self._screens.popitem()[1].close()

    def _screen(self, source: Source) -> Screen:
        from autofix.screen.screen import Screen

        folder = os.path.dirname(source.path), source.framework
        if folder not in self._every_write:
            files = self.project.files
            self._every_write[folder] = any(rule.every_write(files, *folder) for rule in self.rules)
        key = source.framework, self._every_write[folder]
        if key not in self._screens:
            self._screens[key] = Screen(self.project, *key)
        return self._screens[key]

    def _before_a_run(self, outcome: Outcome) -> None:
        if not outcome.entries:
            collector.keep_all()

    def _run(self, entry: Entry, outcome: Outcome) -> Run:
        self._before_a_run(outcome)
        outcome.count(result := run(self.project, entry))
        for backward in result.tape.backwards:
            calls = {(site.source.path, position(site.node)) for site in backward.site.stack()}
            outcome.reached |= calls
            if backward.contributions or (backward.of_tensor and backward.cuts):
                outcome.followed |= calls
        return result

    def _run_program(self, entry: Entry, outcome: Outcome) -> None:
        result = self._run(entry, outcome)
        trains = any(each.contributions for each in result.tape.backwards)
        sites = {n.site.activation: n.site for each in result.tape.backwards for n in each.reached}
        differentiated = {e.activation.function for site in sites.values() for e in site.stack()}
        writes = [write for each in result.tape.writes_at.values() for write in each]
        frozen = {write.site.activation.function for write in writes if trains} - {
            write.site.activation.function for write in result.tape.graph_writes
        }
        for function, recording in result.executed.items():
            is_idle = function in frozen or (not recording and (trains or entry.kind == "script"))
            if function in differentiated or is_idle:
                outcome.settled.add((result.files[function], position(function)))
        outcome.settled |= {(path, position(kind)) for kind, path in result.built.items()}
        outcome.uses += ((path, entry) for path in dict.fromkeys(result.files.values()))
        self._note(result, self.detect(result), outcome)

    def _note(self, result: Run, faults: list[Fault], outcome: Outcome) -> None:
        if not faults:
            return
        findings: dict[Identity, Finding] = {}
        for fault in faults:
            if (identity := _identity(fault)) not in findings:
                findings[identity] = reporting.finding(fault, None)
        read = [self.project.source(result.entry.path), *result.imported]
        checksums = {each.path: checksum(each.text) for each in read if not each.library}
        outcome.found.append(Found(result.entry, findings, checksums))
        self._faulty.pop(result.entry, None)
        if len(self._faulty) < KEPT_RUNS:
            self._faulty[result.entry] = result


def _function_of(site: Site) -> tuple[str, Position]:
    return site.source.path, position(site.activation.function or site.node)


def _all_reached(path: str, calls: Iterable[ast.Call], shown: Shown, outcome: Outcome) -> bool:
    return all(at in shown.reached or (path, at) in outcome.reached for at in map(position, calls))


def _identity(fault: Fault) -> Identity:
    return fault.rule, fault.site.span, *(site.span for site in fault.identity())
