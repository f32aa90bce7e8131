"""The table of short programs in snippets.md. They are only analysed, never run."""

import re
from pathlib import Path

import pytest

from autofix.rules import all_rules
from tests.support.programs import check, files_in, repair

PRELUDE = """\
import accelerate, lightning, torch
from torch import nn
from torch.optim import SGD
from data import batches
model = nn.Linear(2, 2)
optimizer = SGD(model.parameters())
"""
TABLE = Path(__file__).with_name("snippets.md").read_text("utf-8")
SNIPPETS = [
    re.fullmatch(r"(\S+): (.+?)\n```diff\n(.*)```\s*", section, re.DOTALL).groups()
    for section in TABLE.split("\n## ")[1:]
]
DEFAULT_RULES = {name for name, rule in all_rules().items() if rule.default}


def side(diff, sign):
    lines = (line[1:] for line in diff.splitlines(keepends=True) if line[0] in (" ", sign))
    return {"main.py": PRELUDE + "".join(lines)}


@pytest.mark.parametrize(
    ("rule", "diff"), [pytest.param(rule, diff, id=title) for rule, title, diff in SNIPPETS]
)
def test_snippet(rule, diff):
    before, after = side(diff, "-"), side(diff, "+")
    outcome = repair(before, DEFAULT_RULES | {rule})
    assert outcome.rules == ({rule} if before != after else set())
    assert outcome.repaired == after
    assert outcome.remaining == ()
    if rule not in DEFAULT_RULES:
        assert check(before).findings == ()


@pytest.mark.parametrize(("version", "is_reported"), [("2.2.1", True), ("2.2.2", False)])
def test_paddles_own_bug_is_reported_only_where_that_version_is_pinned(version, is_reported):
    program = files_in(f"""
        import paddle
        cell, states = paddle.nn.Linear(2, 2), paddle.zeros([3, 2])
        for step in range(3):
            states[step] = cell(paddle.ones([2]))
        states.sum().backward()
        # file: requirements.txt
        paddlepaddle-gpu=={version}
    """)
    outcome = repair(program)
    assert outcome.rules == ({"paddle-slice-assignment-bug"} if is_reported else set())
    assert outcome.repaired == program
