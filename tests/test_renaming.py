"""No outcome rests on what anything is called."""

import ast
import re

import pytest

from tests.support.programs import ORIGINAL, files_in, repair
from tests.support.renaming import Renamer


def verdicts(outcome):
    return sorted(
        (each.rule, bool(each.fix), each.fix and each.fix.safe) for each in outcome.findings
    )


def with_invented_names_numbered(program):
    """A repair derives the names that it adds from the ones that it found."""
    result = {}
    for path, text in program.items():
        nodes = list(ast.walk(tree := ast.parse(text)))
        names = [node for node in nodes if isinstance(node, ast.Name)]
        bound = dict.fromkeys(name.id for name in names if isinstance(name.ctx, ast.Store))
        invented = [name for name in bound if not re.fullmatch(r"n\d{3}", name)]
        for name in names:
            if name.id in invented:
                name.id = f"invented{invented.index(name.id)}"
        result[path] = ast.unparse(tree)
    return result


@pytest.mark.parametrize("name", ORIGINAL)
def test_renaming_everything_changes_no_outcome(name):
    case = ORIGINAL[name]
    renamer = Renamer(case.program)
    outcome = repair(renamer.rename(case.program))
    assert verdicts(outcome) == verdicts(case.outcome)
    expected = with_invented_names_numbered(renamer.rename(case.outcome.repaired))
    assert with_invented_names_numbered(outcome.repaired) == expected


def test_the_renamer_keeps_only_the_names_of_the_framework():
    program = files_in("""
        from nets import Critic
        critic = Critic(width=2)
        critic.head.weight.sum(dim=0).backward()
        # file: nets.py
        from torch import nn
        class Critic(nn.Module):
            def __init__(self, width, dim=1):
                self.head = nn.Linear(width, dim)
            def forward(self, weight):
                return self.head(weight)
    """)
    renamed = Renamer(program).rename(program)
    words = set(re.findall(r"\b[A-Za-z_]+\b", " ".join([*renamed, *renamed.values()])))
    assert words - {"class", "def", "from", "import", "return"} == {
        *("main", "py", "torch", "nn", "Module", "Linear", "__init__", "forward"),
        *("weight", "sum", "dim", "backward"),
    }
