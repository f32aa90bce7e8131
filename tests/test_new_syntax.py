"""A fault is repaired amid syntax that is newer than Python 3.11, on a Python that reads it."""

import sys
from pathlib import Path

import pytest

from tests.support.programs import check, repair

EXAMPLE = (Path(__file__).parents[1] / "examples/residual_block.py").read_text("utf-8")
RETURN, BACKWARD = "        return h\n", "    loss.backward()\n"


def require_python(minor):
    if sys.version_info < (3, minor):
        pytest.skip(f"needs Python 3.{minor}")


def before_return(line):
    return RETURN, f"        {line}\n{RETURN}"


# The minor version of Python, a piece of the example, and what takes its place.
FORMS = {
    "except*": (11, BACKWARD, f"    try:\n    {BACKWARD}    except* OSError:\n        raise\n"),
    "generic class": (12, "class Block(", "class Block[T: int, *Shape, **P]("),
    "generic method": (12, "forward(self, x)", "forward[T](self, x: T)"),
    "type statement": (12, *before_return("type Pair[T] = tuple[T, T]")),
    "nested quotes": (12, *before_return('print(f"{"训练" + f"{h.shape!r:>{9}}"}")')),
    "comment in an f-string": (12, *before_return('print(f"{h.shape  # rows\n}")')),
    "type default": (13, "class Block(", "class Block[T = int]("),
    "t-string": (14, *before_return('note = t"{h.shape!r:>{9}} and {x = }"')),
    "except without brackets": (
        14,
        BACKWARD,
        f"    try:\n    {BACKWARD}    except OSError, KeyError:\n        raise\n",
    ),
    "lazy import": (15, "import torch\nfrom torch", "lazy import torch\nlazy from torch"),
    "unpacking in a list": (15, *before_return("sizes = [*each.shape for each in (h, x)]")),
    "unpacking in a dict": (15, *before_return("named = {**each for each in [{'h': h}]}")),
    "unpacked layers": (
        15,
        "Block(8), Block(8),",
        "*[*pair for pair in [(Block(8), Block(8))]],",
    ),
}


@pytest.mark.parametrize(("minor", "old", "new"), FORMS.values(), ids=FORMS)
def test_only_the_fault_is_changed(minor, old, new):
    require_python(minor)
    assert old in EXAMPLE
    faulty = EXAMPLE.replace(old, new)
    outcome = repair({"main.py": faulty}, unsafe=False)
    assert outcome.repaired == {"main.py": faulty.replace("h += x", "h = h + x")}
    assert outcome.remaining == ()


@pytest.mark.parametrize(
    ("minor", "again"),
    [
        (11, 'note = f"{loss.backward()}"'),
        (14, 'note = t"{loss.backward()}"'),
        (15, "[*each for each in [[0, loss]]][1].backward()"),
        (15, "{**each for each in [{0: loss}]}[0].backward()"),
    ],
)
def test_a_second_backward_is_seen(minor, again):
    require_python(minor)
    right = EXAMPLE.replace("h += x", "h = h + x")
    report = check({"main.py": right.replace(BACKWARD, f"{BACKWARD}    {again}\n")})
    assert [finding.rule for finding in report.findings] == ["graph-freed"]
