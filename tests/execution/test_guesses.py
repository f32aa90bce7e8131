"""A finding that needs a guess about unseen callers is shown on request."""

import json

from autofix.cli import invoke

NORMALISER = """\
from torch import nn

class Forecaster(nn.Module):
    def forward(self, x):
        x = x - x.mean()
        spread = x.var().sqrt()
        x /= spread
        return x
"""


def findings(capsys, *arguments):
    invoke([*map(str, arguments), "--format", "json"])
    return json.loads(capsys.readouterr().out)["findings"]


def test_it_needs_the_flag_or_the_setting_and_is_never_safe(tmp_path, capsys):
    (tmp_path / "net.py").write_text(NORMALISER)
    assert findings(capsys, tmp_path) == []
    (found,) = findings(capsys, tmp_path, "--possible")
    assert found["guess"] == "the input of `Forecaster` takes a gradient"
    assert not found["fix"]["safe"]
    (tmp_path / "pyproject.toml").write_text("[tool.autofix]\npossible = true\n")
    assert findings(capsys, tmp_path) == [found]


def test_a_network_s_own_weights_are_no_guess(tmp_path, capsys):
    build = "    def __init__(self):\n        self.dense = nn.Linear(2, 2)\n\n    def forward"
    text = NORMALISER.replace("    def forward", build).replace("x - x.mean()", "self.dense(x)")
    (tmp_path / "net.py").write_text(text)
    (found,) = findings(capsys, tmp_path, "--possible")
    assert (found["guess"], found["fix"]["safe"]) == ("", True)
