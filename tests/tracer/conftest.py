import sys
import textwrap

import pytest

from autofix.tracer import reruns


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
    """Write a program of the project, without the indentation that it has in the test."""

    def put(name, text):
        path = project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    return put


@pytest.fixture
def snapshot(project):
    return lambda: {
        path: path.is_file() and path.read_bytes() for path in project.parent.rglob("*")
    }
