"""Runs whole programs: scripts, and the functions that train though no script calls them."""

from __future__ import annotations

import os

from autofix.driver.results import Exercised, Place, Result, position
from autofix.driver.worker import Worker
from autofix.execution import entry_points, harness
from autofix.execution.entry_points import Entry
from autofix.execution.harness import Run
from autofix.frameworks.summaries.stand_ins import TrainingError


def run_script(worker: Worker, path: str) -> Result:
    """Runs the file as a program, if it is one."""
    project = worker.project
    with worker.working_on(path) as result:
        result.may_train = entry_points.may_train(project.files.read(path))
        if result.may_train:
            source = project.source(path)
            result.backwards = {(path, position(call)) for call in source.backward_calls}
            if entry_points.is_script(source, project.is_package(os.path.dirname(path))):
                _run_program(worker, Entry("script", path), result)
    return result


def run_trainers(worker: Worker, path: str, exercised: Exercised) -> Result:
    """Runs the functions that lead to a backward which no program has reached."""
    with worker.working_on(path) as result:
        source = worker.project.source(path)
        for entry, step in entry_points.networks(source):
            is_covered = position(step) in exercised.including(path, result).covered
            if entry.kind == "lightning" and not is_covered:
                _run_program(worker, entry, result)
                result.covered.add((path, position(step)))
        for entry, calls in entry_points.trainers(source):
            if not exercised.including(path, result).reaches_all(calls):
                _run_program(worker, entry, result)
    return result


def _run_program(worker: Worker, entry: Entry, result: Result) -> None:
    if run := _without_training(worker, entry):
        result.count(run)
    else:
        run = worker.run(entry, result)
    result.covered |= covered_by(run)
    result.uses += ((path, entry) for path in dict.fromkeys(run.files.values()))
    worker.report(run, worker.detect(run), result)


def _without_training(worker: Worker, entry: Entry) -> Run | None:
    """A script that neither trains nor shows a fault is cleared with stand-ins for its layers."""
    source = worker.project.source(entry.path)
    if entry.kind != "script" or source.backward_calls or worker.wants_every_write(source):
        return None
    try:
        run = harness.run(worker.project, entry, stand_ins=worker.stand_ins)
    except TrainingError:
        return None
    return None if run.tape.trains or worker.detect(run) else run


def covered_by(run: Run) -> set[Place]:
    """The classes that a program builds, and the functions that it differentiates or freezes."""
    tape = run.tape
    trains = any(each.contributions for each in tape.backwards)
    sites = {node.site.activation: node.site for each in tape.backwards for node in each.reached}
    differentiated = {each.activation.function for site in sites.values() for each in site.stack()}
    writes = [write for each in tape.writes_at.values() for write in each]
    frozen = {write.site.activation.function for write in writes if trains} - {
        write.site.activation.function for write in tape.graph_writes
    }
    covered = {(path, position(kind)) for kind, path in run.built.items()}
    for function, recording in run.executed.items():
        is_idle = function in frozen or (not recording and (trains or run.entry.kind == "script"))
        if function in differentiated or is_idle:
            covered.add((run.files[function], position(function)))
    return covered
