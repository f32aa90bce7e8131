"""Writes that fail, are interrupted or are killed never leave a repair half done for good."""

import errno
import itertools
import json
import os
import signal
import sys

import pytest

from autofix.findings import Edit, Finding, Fix, Note, Span
from autofix.workspace.changes import Batch, Change, plan_batches
from autofix.workspace.disk import Disk
from autofix.workspace.journal import Journal, last_entry
from autofix.workspace.writing import WriteError

OLD = {"a.py": b"old", "b.py": b"old", "c.py": b"old"}
NEW = dict.fromkeys(OLD, b"new")


@pytest.fixture
def apply(project, put):
    """Repairs a.py and b.py together, and c.py by itself."""
    for name, content in OLD.items():
        put(name, content)

    def apply(before=b"old", after=b"new"):
        a, b, c = (Change(str(project / name), before, after) for name in OLD)
        return Journal(str(project)).apply([Batch((a, b)), Batch((c,))], str(project))

    return apply


def undo(folder="."):
    journal, entry = last_entry(folder)
    return journal.undo(entry)


def state(project):
    return {path.name: path.read_bytes() for path in project.iterdir() if path.is_file()}


def causes(outcome):
    return [(os.path.basename(error.path), error.message) for error in outcome.errors]


def test_undo_goes_back_one_repair_at_a_time(apply, project):
    apply()
    apply(b"new", b"newer")
    undo()
    assert state(project) == NEW
    undo()
    assert state(project) == OLD
    assert last_entry(".") is None


def test_the_journal_stays_out_of_commits(apply, git):
    git("init")
    apply()
    git("add", "-A")
    assert git("ls-files").decode().split() == list(OLD)


def test_undo_works_from_a_subfolder_of_a_project_that_was_moved(apply, project, monkeypatch):
    apply()
    monkeypatch.chdir(project.parent)
    moved = project.rename(project.with_name("moved"))
    (moved / "sub").mkdir()
    undo(str(moved / "sub"))
    assert state(moved) == OLD


def test_undo_leaves_the_project_next_door_alone(project, put):
    path = put("one/a.py", "old")
    put("two/a.py")
    batch = Batch((Change(str(path), b"old", b"new"),))
    Journal.for_folder(str(path.parent)).apply([batch], str(path.parent))
    assert last_entry("two") is None
    assert last_entry("one") is not None
    assert last_entry(".") is not None


def test_undo_refuses_an_edited_file_and_can_be_tried_again(apply, project, put):
    apply()
    put("b.py", "mine")
    assert causes(undo()) == [("b.py", "was edited after the repair, so it is not restored")]
    assert state(project) == {"a.py": b"new", "b.py": b"mine", "c.py": b"old"}
    put("b.py", "new")
    assert not undo().errors
    assert state(project) == OLD


def test_a_file_that_changed_meanwhile_holds_back_its_batch_alone(apply, project, put):
    put("b.py", "mine")
    assert causes(apply()) == [("b.py", "changed while autofix was running")]
    assert state(project) == {"a.py": b"old", "b.py": b"mine", "c.py": b"new"}
    assert not undo().errors


def test_a_read_only_file_holds_back_its_batch_alone(apply, project):
    (project / "b.py").chmod(0o444)
    assert causes(apply()) == [("b.py", "is read-only")]
    assert state(project) == {**OLD, "c.py": b"new"}


def test_repairs_that_share_a_story_land_together(put):
    def finding(edited, related):
        notes = tuple(Note(Span(str(put(name, "x")), 1, 1, 1, 2), "") for name in related)
        path = str(put(edited, "x"))
        fix = Fix("", (Edit(path, 0, 1, "y"),), "")
        return Finding("rule", Span(path, 1, 1, 1, 2), "", related=notes, fix=fix)

    applied = [finding("a.py", ["train.py"]), finding("c.py", []), finding("b.py", ["train.py"])]
    batches, _ = plan_batches(Disk(), {found.span.path: "y" for found in applied}, applied)
    names = [[os.path.basename(change.path) for change in batch.changes] for batch in batches]
    assert sorted(names) == [["a.py", "b.py"], ["c.py"]]


@pytest.mark.parametrize(
    ("change", "cause"), [({"version": 2}, "version"), ({"time": []}, "damaged")]
)
def test_a_record_that_cannot_be_trusted_restores_nothing(apply, project, change, cause):
    apply()
    record = project / ".autofix/undo/1.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | change))
    with pytest.raises(WriteError, match=cause):
        undo()
    assert state(project) == NEW


def sabotage(patch, step, mishap):
    """Let a mishap strike at the given one of the calls that change the disk."""
    calls = itertools.count()
    struck = []

    def wrap(function):
        def call(*arguments, **options):
            if next(calls) == step:
                struck.append(step)
                mishap()
            return function(*arguments, **options)

        return call

    for name in ("fsync", "replace"):
        patch(os, name, wrap(getattr(os, name)))
    return struck


@pytest.mark.parametrize("mishap", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failure_at_any_step_leaves_whole_batches(apply, project, monkeypatch, mishap):
    def fail():
        raise mishap

    for step in itertools.count():
        with monkeypatch.context() as patcher:
            struck = sabotage(patcher.setattr, step, fail)
            try:
                complained = bool(apply().errors)
            except (WriteError, KeyboardInterrupt):
                complained = True
        files = state(project)
        assert files.keys() == OLD.keys()
        assert files["a.py"] == files["b.py"]
        assert complained or files == NEW
        if last_entry("."):
            undo()
        assert state(project) == OLD
        if not struck:
            break
    assert step > 8


def killed_at(step, action):
    if (child := os.fork()) == 0:
        try:
            sabotage(setattr, step, lambda: os.kill(os.getpid(), signal.SIGKILL))
            action()
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
@pytest.mark.parametrize("victim", ["apply", "undo"])
@pytest.mark.parametrize("cure", ["undo", "recover"])
def test_a_kill_at_any_step_is_recovered(apply, project, victim, cure):
    half_written = 0
    for step in itertools.count():
        if victim == "undo":
            apply()
        if not killed_at(step, apply if victim == "apply" else undo):
            break
        files = state(project)
        assert {files[name] for name in OLD} <= {b"old", b"new"}
        half_written += files["a.py"] != files["b.py"]
        if cure == "recover":
            assert not Journal(str(project)).recover().errors
            assert state(project) in (OLD, NEW)
        if last_entry("."):
            assert not undo().errors
        assert state(project) == OLD
        assert last_entry(".") is None
    assert half_written
