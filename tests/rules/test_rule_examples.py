"""What a rule's explanation shows is true, and the manual says the same."""

import re

import pytest

from autofix import rules
from autofix.cli import invoke
from autofix.rules import all_rules
from tests.support.programs import check, repair
from tools import rule_docs

# Its finding rests on a requirements file, and has no repair.
WITHOUT_EXAMPLE = {"paddle-slice-assignment-bug"}
ADVICE_ONLY = set()


@pytest.mark.parametrize("name", sorted(all_rules().keys() - WITHOUT_EXAMPLE))
def test_the_example_is_found_and_its_repair_runs(name, run):
    explanation = all_rules()[name].explanation
    examples = re.findall(r"```python\n(# faulty\n.*?)```", explanation, re.DOTALL)
    assert examples
    select = {name} | {rule.name for rule in all_rules().values() if rule.default}
    for example in examples:
        outcome = repair({"main.py": example}, select)
        assert name in outcome.rules
        if name not in ADVICE_ONLY:
            assert check(outcome.repaired, select).findings == ()
            run(outcome.repaired)


def test_the_page_of_rules_says_what_explain_says():
    """A new rule needs no edit to pass. `.ci/run` sees that the page has them all."""
    page = rule_docs.PAGE.read_text("utf-8")
    listed = [rule for name, rule in all_rules().items() if f"\n## {name}\n" in page]
    assert page == rule_docs.render(listed), "python -m tools.rule_docs"


def test_a_rule_is_one_module_and_no_other_edit(tmp_path, monkeypatch, capsys):
    page = (rule_docs.PAGE.parent / "architecture.md").read_text("utf-8")
    (module,) = re.findall(r"````python\n(.*?)````", page, re.DOTALL)
    (tmp_path / "rules").mkdir()
    (tmp_path / "rules" / "from_the_manual.py").write_text(module, "utf-8")
    (tmp_path / "main.py").write_text(re.findall(r"# faulty\n(.*?)```", module, re.DOTALL)[0])
    monkeypatch.setattr(rules, "__path__", [*rules.__path__, str(tmp_path / "rules")])
    all_rules.cache_clear()
    try:
        assert invoke([str(tmp_path / "main.py")]) == 1
        assert "fix (safe): free the graph" in capsys.readouterr().out
        assert invoke(["explain", "graph-retained"]) == 0
        assert "retain_graph" in capsys.readouterr().out
    finally:
        all_rules.cache_clear()
