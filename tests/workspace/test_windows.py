"""What Windows and Anaconda do differently, imitated on any system."""

import ntpath
import os
import shutil
import sys

import pytest

from autofix.tracer import launch
from autofix.tracer.interpreters import python_at
from autofix.workspace.patterns import Patterns
from autofix.workspace.writing import WriteError, write_file


def test_a_conda_environments_folder_names_its_python(put, project):
    python = put("envs/torch/python.exe")
    python.chmod(0o755)
    assert python_at(str(project / "envs/torch")) == str(python)


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in is a link")
def test_a_conda_python_finds_its_dlls_without_being_activated(put, project, capfd):
    put("torch/conda-meta/history")
    (python := project / "torch/python.exe").symlink_to(shutil.which("sh"))
    launch.run([str(python), "-c", "echo $PATH"])
    folders = capfd.readouterr().out.strip().split(os.pathsep)
    assert str(project / "torch/Library/bin") in folders
    assert folders[-len(os.get_exec_path()) :] == os.get_exec_path()


def test_patterns_ignore_case_where_the_system_does(project, monkeypatch):
    monkeypatch.setattr(os.path, "normcase", ntpath.normcase)
    patterns = Patterns(str(project), ["Third_Party/*.PY"])
    assert patterns.cover(str(project / "third_party" / "Net.py"), is_folder=False)


def test_patterns_match_accents_however_they_are_stored(project):
    assert Patterns(str(project), ["caf\xe9"]).cover(str(project / "cafe\u0301"), is_folder=True)


def test_a_gitignore_that_powershell_appended_to_still_counts(autofix, example, put):
    put(".gitignore", b"train.py\r\n" + "data\r\n".encode("utf-16-le"))
    assert autofix(".").code == 0


@pytest.mark.parametrize(("refusals", "content"), [(2, b"new"), (9, b"old")])
def test_a_file_in_use_is_waited_for_briefly(put, monkeypatch, refusals, content):
    file, replace, pauses = put("a.py", "old"), os.replace, []

    def in_use(source, target):
        if len(pauses) < refusals:
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    with monkeypatch.context() as windows:
        windows.setattr(sys, "platform", "win32")
        windows.setattr(os, "replace", in_use)
        windows.setattr("time.sleep", pauses.append)
        try:
            write_file(str(file), b"new")
        except WriteError as error:
            assert "a.py: cannot be written: access is denied" in str(error)
    assert file.read_bytes() == content
    assert os.listdir(file.parent) == ["a.py"]
