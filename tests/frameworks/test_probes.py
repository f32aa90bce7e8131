"""Small programs, each of which shows one thing that a framework does."""

import re

import pytest

from tests.support.programs import FIXTURES, check

PROBES = FIXTURES / "probes"


def names_in(folder):
    return sorted(path.stem for path in (PROBES / folder).glob("*.py"))


def found_in(text):
    return [(each.span.line, each.rule) for each in check({"main.py": text}).findings]


@pytest.mark.parametrize("name", names_in("right"))
def test_a_right_probe_has_no_finding(name):
    assert found_in((PROBES / "right" / f"{name}.py").read_text("utf-8")) == []


@pytest.mark.parametrize("name", names_in("faulty"))
def test_a_faulty_probe_has_its_finding(name):
    text = (PROBES / "faulty" / f"{name}.py").read_text("utf-8")
    marks = (re.search(r"# finding: (\S+)", line) for line in text.splitlines())
    expected = [(number, mark[1]) for number, mark in enumerate(marks, 1) if mark]
    assert expected
    assert found_in(text) == expected
