"""A check in several processes gives the report of one."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import threading

import pytest

from autofix import engine
from autofix.driver import pool
from autofix.source import project
from autofix.source.filesystem import Overlay
from autofix.workspace.disk import Disk
from tests.support.programs import FIXTURES, ORIGINAL

BLOCK = """\
from torch import nn

class Block(nn.Module):
    def forward(self, x):
        h = x.relu()
        h += x
        return h
"""
# It reaches the backward of `step.py`, and shows that `block.py` is only used for inference.
TRAINER = """\
import torch
from block import Block
from step import step

def train():
    weight = torch.ones(2, requires_grad=True)
    with torch.no_grad():
        Block()(weight)
    weight.sum().backward()
    step(weight)
"""
STEP = "def step(weight):\n    (weight * 2).sum().backward()\n"


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    for case in [each.folder / "input" for each in ORIGINAL.values()][::6]:
        shutil.copytree(case, folder / case.parent.name)
    for case in sorted((FIXTURES / "uncalled").glob("*/"))[::6]:
        shutil.copytree(case, folder / case.name)
    files = {"block": BLOCK, "a_trainer": TRAINER, "step": STEP, "broken": "def f(:\n"}
    for name, text in files.items():
        (folder / f"{name}.py").write_text(text, encoding="utf-8")
    return sorted(map(str, folder.rglob("*.py")))


@pytest.fixture(scope="module")
def alone(paths):
    report = engine.check(Disk(), paths)
    assert sum(bool(finding.fix) for finding in report.findings) > 10
    assert len(report.errors) == 1
    assert not any(finding.span.path.endswith(f"{os.sep}block.py") for finding in report.findings)
    return report


def in_parallel(files, paths):
    assert len(paths) >= 3 * engine.FILES_PER_JOB
    return engine.check(files, paths, engine.Options(jobs=3))


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_the_report_is_the_same_however_processes_are_started(paths, alone, method):
    before = multiprocessing.get_start_method()
    multiprocessing.set_start_method(method, force=True)
    try:
        assert in_parallel(Disk(), paths) == alone
    finally:
        multiprocessing.set_start_method(before, force=True)
    assert multiprocessing.active_children() == []


class Fatal(Disk):
    """Ends each process but the first, as the system does when memory runs out."""

    def read(self, path):
        if multiprocessing.parent_process():
            os._exit(9)
        return super().read(path)


class Changing(Disk):
    """The files are saved again between the reading by one process and by the others."""

    def read(self, path):
        return ("# longer\n" if multiprocessing.parent_process() else "") + super().read(path)


def test_the_work_of_a_killed_process_is_done_again(paths, alone):
    assert in_parallel(Fatal(), paths) == alone


def test_no_edit_is_taken_from_another_version_of_a_file(paths, alone):
    report = in_parallel(Changing(), paths)
    assert report.findings
    assert {finding.fix for finding in report.findings} <= {None, *(f.fix for f in alone.findings)}


def test_a_system_without_processes_gets_the_same_report(paths, alone, monkeypatch):
    def refuse(process):
        raise PermissionError

    monkeypatch.setattr(multiprocessing.process.BaseProcess, "start", refuse)
    assert in_parallel(Disk(), paths) == alone


def test_freeing_trees_between_files_changes_nothing(paths, alone, monkeypatch):
    freed = []
    make_room = project.Project.make_room
    monkeypatch.setattr(
        project.Project, "make_room", lambda p: freed.append(make_room(p)) or freed[-1]
    )
    monkeypatch.setattr(engine, "TREE_ROOM", 3000)
    assert engine.check(Overlay({}, Disk()), paths) == alone
    assert sum(freed) > 5


def test_a_pool_that_cannot_start_its_thread_gets_no_more_work(paths, alone, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert in_parallel(Disk(), paths) == alone


def test_under_a_cap_on_memory_one_process_keeps_fewer_trees(paths, alone, monkeypatch):
    monkeypatch.setattr(engine, "memory_cap", lambda: 3000 * engine.BYTES_PER_CHARACTER)
    monkeypatch.setattr(pool, "ParallelPool", None)
    assert in_parallel(Disk(), paths) == alone


def in_a_new_python(script, *arguments, **options):
    return subprocess.Popen([sys.executable, "-P", "-c", script, *arguments], **options)


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_no_process_imports_a_module_from_the_current_folder(put, project, paths, method):
    for name in ("random", "pickle", "signal"):
        put(f"{name}.py", f"open({str(project / 'ran')!r}, 'w')\n")
    script = f"""if True:
        import multiprocessing, sys
        from autofix import engine
        from autofix.workspace.disk import Disk
        multiprocessing.set_start_method({method!r})
        engine.check(Disk(), sys.argv[1:], engine.Options(jobs=2, fixes=False))
    """
    assert in_a_new_python(script, *paths).wait() == 0
    assert not (project / "ran").exists()


def test_one_job_imports_no_pool(example):
    script = """if True:
        import os, sys
        from autofix import engine
        from autofix.workspace.disk import Disk
        assert engine.check(Disk(), [os.path.abspath("train.py")]).findings
        assert "multiprocessing" not in sys.modules
    """
    assert in_a_new_python(script).wait() == 0


@pytest.mark.parametrize("isolated", [False, True])
def test_the_processes_end_with_a_parent_that_is_killed(isolated):
    script = f"""if True:
        import functools, time
        from autofix.driver.processes import Processes
        Processes(2, functools.partial(time.sleep, 600), {isolated})
        print(flush=True)
        time.sleep(600)
    """
    with in_a_new_python(script, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        parent.kill()
        # They share the parent's output, which therefore ends only when they all have.
        assert parent.communicate(timeout=120)[0] == b""
