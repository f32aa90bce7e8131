import shutil
import sys
import textwrap
from pathlib import Path
from types import SimpleNamespace

import pytest
from warm_python import warm_python

from autofix.tracer import reruns
from tests.frameworks import require

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.fixture(scope="session")
def python():
    require("torch")
    with warm_python("torch", "torch._dynamo") as path:
        yield path


@pytest.fixture(scope="session")
def paddle_python():
    require("paddle")
    with warm_python("paddle") as path:
        yield path


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path.resolve() / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture(params=reruns.Shelter, ids=lambda shelter: shelter.name.lower())
def shelter(request, project, monkeypatch):
    """Each way to shelter a rerun in turn, as on a system that has no better one."""
    offered = [each for each in reruns.SHELTERS if each in (request.param, reruns.Shelter.COPY)]
    monkeypatch.setattr(reruns, "SHELTERS", offered)
    with reruns.Reruns([sys.executable]) as tried:
        if tried.shelter is not request.param:
            pytest.skip("this system does not offer it")
    return request.param


@pytest.fixture
def rerun(project):
    def rerun(command, plan=None, first=None):
        with reruns.Reruns(command, first) as again:
            return again.run(plan or reruns.Rerun(5, 5))

    return rerun


@pytest.fixture
def put(project):
    def put(name, text):
        path = project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    return put


@pytest.fixture
def case(project):
    """Copy a case's faulty program into the project, and return the case's folder."""

    def case(name):
        (folder,) = FIXTURES.glob(f"*/{name}")
        shutil.copytree(
            folder / "input", project, dirs_exist_ok=True, copy_function=shutil.copyfile
        )
        return folder

    return case


@pytest.fixture
def snapshot(project):
    return lambda: {
        path: path.is_file() and path.read_bytes() for path in project.parent.rglob("*")
    }


@pytest.fixture
def autofix(project, capfd):
    def autofix(*arguments):
        from autofix.cli import invoke

        capfd.readouterr()
        code = invoke(list(map(str, arguments)))
        out, err = capfd.readouterr()
        return SimpleNamespace(code=code, out=out, err=err)

    return autofix
