"""A check owns up to what it did not see."""

import json

import pytest

from autofix.execution import harness


@pytest.fixture
def cut_short(put, example, monkeypatch):
    """A script that uses up the work limit, beside one with a fault."""
    monkeypatch.setattr(harness, "PROGRAM_BUDGET", 5000)
    put("long.py", "print(1 + 1)\n" * 5000 + example.read_text())


@pytest.mark.parametrize("format", ["text", "json", "sarif", "github"])
def test_a_check_that_is_cut_short_is_an_error_in_every_format(autofix, cut_short, format):
    run = autofix("--format", format, "long.py")
    assert run.code == 2
    assert "long.py: the script was followed only up to the work limit" in run.err
    assert format == "text" or "followed only up to the work limit" in run.out


def test_a_baseline_can_hold_a_check_that_is_cut_short(autofix, cut_short, project):
    assert autofix("--write-baseline", "known.json", ".").code == 0
    assert json.loads((project / "known.json").read_text())["unchecked"] == ["long.py"]
    assert autofix("--baseline", "known.json", ".").code == 0


def test_bad_files_do_not_fail_the_sarif_of_the_others(autofix, cut_short, put):
    put("old.py", "print 'two'\n")
    run = autofix("--format", "sarif", "--exit-zero", ".")
    (sarif,) = json.loads(run.out)["runs"]
    (invocation,) = sarif["invocations"]
    assert (run.code, invocation["executionSuccessful"]) == (0, True)
    assert [each["level"] for each in invocation["toolExecutionNotifications"]] == ["error"] * 2
    assert sarif["results"]


def test_a_sarif_of_nothing_is_not_a_success(autofix):
    (sarif,) = json.loads(autofix("--format", "sarif", "absent").out)["runs"]
    assert sarif["invocations"][0]["executionSuccessful"] is False


@pytest.mark.parametrize("trouble", ["", "no repository", "no git", "damaged"])
def test_ignored_files_are_counted_when_git_cannot_say(autofix, put, git, monkeypatch, trouble):
    put(".gitignore", "lib/\n*_old.py\nenv/\n")
    for name in ("a.py", "a_old.py", "lib/b.py", "lib/c/d.ipynb", "lib/e.txt", "env/pyvenv.cfg"):
        put(name)
    put("env/f.py")
    if trouble != "no repository":
        git("init")
    if trouble == "no git":
        monkeypatch.setenv("PATH", "")
    if trouble == "damaged":
        put(".git/index", "damaged")
    run = autofix("--format", "json", ".")
    assert (run.code, json.loads(run.out)["summary"]["files_ignored"]) == (0, 3 if trouble else 0)
    assert (".gitignore kept out 3 Python files" in run.err) == bool(trouble)
