"""A call is copied only while all that it read is as it was."""

import pytest

from autofix.frameworks.summaries import calls, replay
from tests.support.programs import FIXTURES, check

PROGRAMS = {path.stem: path for path in sorted((FIXTURES / "summaries").glob("*.py"))}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_stale_copy_neither_hides_a_fault_nor_invents_one(name, monkeypatch):
    program = {"main.py": PROGRAMS[name].read_text("utf-8")}
    monkeypatch.setattr(calls, "WORTH_RECORDING", 0)
    reused = check(program).findings
    monkeypatch.setattr(calls, "REUSE", False)
    assert check(program).findings == reused
    assert not (reused and name.endswith("_invents"))


def test_the_calls_of_a_training_loop_are_copied(monkeypatch):
    copies, make = [], replay.Replay
    monkeypatch.setattr(calls, "Replay", lambda *given: copies.append(given) or make(*given))
    script = (FIXTURES.parent / "benchmarks/speed/right_script.txt").read_text("utf-8")
    assert check({"main.py": script}).coverage.backwards_followed == 1
    assert copies
