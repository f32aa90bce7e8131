"""Each form of a report, from findings built by hand."""

import json
import os
import shutil
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pytest

from autofix.findings import Coverage, Edit, FileError, Finding, Fix, Note, Report, Span
from autofix.output import as_json, github, sarif, summary, text
from autofix.output.patch import patch
from autofix.output.styled import plain
from autofix.workspace.baseline import Baseline
from autofix.workspace.changes import Change
from autofix.workspace.disk import Disk
from autofix.workspace.places import Places

MODEL = "def forward(x):\r\n\f\r\n\th = act(x)\r\n\ts = '训😀'; h += x[i]\r\n"


@pytest.fixture
def finding(put):
    model, train = str(put("my model.py", MODEL)), str(put("train.py", "loss.backward()\n"))
    start = MODEL.index("h += x[i]")
    return Finding(
        "saved-tensor-overwritten",
        Span(model, 4, 12, 4, 21),
        "`h += x[i]` overwrites a value",
        "overwritten here",
        (
            Note(Span(model, 3, 6, 3, 12), "ReLU keeps this"),
            Note(Span(train, 1, 1, 1, 16), "needed by `loss.backward()`"),
        ),
        Fix("h = h + x[i]", (Edit(model, start, start + 4, "h = h +"),), "trains as meant"),
    )


def story(finding):
    return plain(text.story(finding, Places(Disk())))


def test_a_story_underlines_the_right_columns(finding):
    assert story(finding).splitlines() == [
        "my model.py:4:12  saved-tensor-overwritten  `h += x[i]` overwrites a value",
        "  3 | h = act(x)",
        "    |     ------ ReLU keeps this",
        "  4 | s = '训😀'; h += x[i]",
        "    |             ^^^^^^^^^ overwritten here",
        "  needed by `loss.backward()` at train.py:1",
        "  fix (safe): h = h + x[i]",
        "  effect: trains as meant",
    ]


def test_a_story_ends_with_the_risk_or_the_advice(finding):
    unsafe = replace(finding, fix=replace(finding.fix, risk="a caller may see it"))
    assert "  fix (unsafe): h = h + x[i]\n  risk: a caller may see it\n" in story(unsafe)
    assert story(replace(finding, fix=None, advice="clone it")).endswith("  advice: clone it\n")


def test_source_text_cannot_steer_the_terminal(finding, put):
    put("my model.py", MODEL.replace("act(x)", "act(x)  # \x1b[2J\u202e"))
    shown = story(replace(finding, message="a\n::error::b\x9b"))
    assert "# \\x1b[2J\\u202e" in shown
    assert "a\\n::error::b\\x9b" in shown


def test_the_summary_points_on_only_when_something_was_not_seen():
    seen = plain(summary.coverage_summary(Coverage(files=1, backwards_followed=2)))
    assert seen == "Followed 2 of 2 backward calls to their models.\n"
    partly = plain(summary.coverage_summary(Coverage(1, 2, backwards_not_followed=1)))
    assert "2 of 3" in partly and "--log" in partly and "autofix run" in partly


def test_json_gives_places_in_code_points_from_one(finding, project):
    report = Report((finding,), (FileError(str(project / "old.py"), "does not parse"),))
    record = json.loads(as_json.render(report, Places(Disk())))
    (found,) = record["findings"]
    assert record["version"] == 1
    assert record["errors"] == [{"path": "old.py", "message": "does not parse"}]
    place = {"path": "my model.py", "line": 4, "column": 12}
    assert found.items() >= place.items()
    assert found["related"][1]["path"] == "train.py"
    assert found["fix"]["safe"] is True
    assert found["fix"]["edits"] == [{**place, "end_line": 4, "end_column": 16, "text": "h = h +"}]


def test_sarif_has_the_fix_the_story_and_distinct_fingerprints(finding):
    rule = SimpleNamespace(name=finding.rule, summary="s", explanation="e", default=True)
    report = Report((finding, replace(finding, message="`f[0](1)` {0}")))
    (run,) = json.loads(sarif.render(report, Places(Disk()), {rule.name: rule}))["runs"]
    first, second = run["results"]
    (change,) = first["fixes"][0]["artifactChanges"]
    assert change["artifactLocation"]["uri"] == "my%20model.py"
    region = {"startLine": 4, "startColumn": 12, "endLine": 4, "endColumn": 16}
    assert change["replacements"] == [
        {"deletedRegion": region, "insertedContent": {"text": "h = h +"}}
    ]
    assert first["relatedLocations"][0]["message"] == {"text": "ReLU keeps this"}
    assert first["partialFingerprints"] != second["partialFingerprints"]
    assert second["message"]["text"].startswith("`f\\[0\\](1)` {{0}}")


def test_an_annotation_is_one_line_whatever_the_source_says(finding, project):
    span = replace(finding.span, path=str(project / "a,b:c.py"))
    hostile = replace(finding, span=span, message="100%0A\r\n::stop-commands::x")
    (line,) = github.render(Report((hostile,)), Places(Disk())).splitlines()
    assert line.startswith("::error file=a%2Cb%3Ac.py,line=4,endLine=4,col=12,endColumn=21,title=")
    assert "100%250A\\r\\n::stop-commands::x%0A" in line


def sarif_run(*findings):
    rule = SimpleNamespace(name="rule", summary="s", explanation="`{0: 1}`", default=True)
    (run,) = json.loads(sarif.render(Report(findings), Places(Disk()), {"rule": rule}))["runs"]
    return run


def test_a_sarif_message_links_to_each_related_place(finding, put):
    note = Note(Span(str(put("a[1].py")), 1, 1, 1, 1), "kept by `f[0](x)`")
    run = sarif_run(replace(finding, related=(finding.related[0], note), fix=None))
    (result,) = run["results"]
    assert result["message"]["text"].split("\n") == [
        "`h += x[i]` overwrites a value",
        "[my model.py:3](1): ReLU keeps this",
        r"[a\[1\].py:1](2): kept by `f\[0\](x)`",
    ]
    assert [each["id"] for each in result["relatedLocations"]] == [1, 2]
    assert run["tool"]["driver"]["rules"][0]["help"]["text"] == "`{{0: 1}}`"


@pytest.mark.parametrize(
    ("codec", "charset"),
    [
        ("utf-8", "utf-8"),
        ("gbk", "gbk"),
        ("latin-1", "iso-8859-1"),
        ("cp1252", "windows-1252"),
        ("cp932", "windows-31j"),
        ("utf-16", "utf-16le"),
    ],
)
def test_sarif_names_the_encoding_of_a_file_that_it_edits(finding, put, codec, charset):
    put("my model.py", f"# coding: {codec}\n{MODEL}".encode(codec, "replace"))
    (artifact,) = sarif_run(finding)["artifacts"]
    assert (artifact["location"]["uri"], artifact["encoding"]) == ("my%20model.py", charset)


def test_github_can_tell_the_findings_of_a_notebook_apart(put):
    cell = {"cell_type": "code", "source": "h += x\ng += y"}
    path = str(put("a.ipynb", json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4})))
    run = sarif_run(*(Finding("rule", Span(path, line, 1, line, 7), "m") for line in (1, 2)))
    hashes = {each["partialFingerprints"]["primaryLocationLineHash"] for each in run["results"]}
    assert len(hashes) == 2


def test_hosts_get_the_same_report_from_any_folder_of_the_repository(
    finding, put, git, monkeypatch
):
    git("init")
    at_the_top = sarif_run(finding), github.render(Report((finding,)), Places(Disk()))
    monkeypatch.chdir(put("scripts/run.sh").parent)
    assert (sarif_run(finding), github.render(Report((finding,)), Places(Disk()))) == at_the_top


@pytest.mark.skipif(os.name == "nt" or not shutil.which("patch"), reason="needs patch, odd names")
@pytest.mark.parametrize("tool", [["git", "apply"], ["patch", "-p1", "--force"]], ids=" ".join)
@pytest.mark.parametrize("name", ["a b.py", "训练.py", 'a"b\\c\n.py', " a", "a "])
def test_patch_and_git_both_take_the_patch(put, project, tool, name):
    change = Change(str(put(name, "a\r\nh += x")), b"a\r\nh += x", b"a\r\nh = h + x")
    subprocess.run(tool, input=patch([change], str(project)), check=True)
    assert (project / name).read_bytes() == change.after


def writes(path):
    """A report with a finding at each `h += x` of a file."""
    spans = [
        Span(str(path), number, 5, number, 11)
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if "h += x" in line
    ]
    return Report(tuple(Finding("rule", span, f"at line {span.line}") for span in spans))


@pytest.mark.parametrize(
    ("later", "new_lines"),
    [
        ("import a\n\ndef f():\n    y = 1\n    h += x  # why\n", []),
        ("def renamed():\n    h += x\n", []),
        ("def g():\n    h += x\ndef f():\n    h += x\n", [2]),
        ("def f():\n    h += x\n    h += x\n", [3]),
    ],
)
def test_a_baseline_lets_only_new_findings_through(put, project, later, new_lines):
    report = writes(put("a.py", "def f():\n    h += x\n"))
    stored = Baseline.of(report, Places(Disk()), str(project / "base.json")).to_bytes()
    baseline = Baseline.read(str(put("base.json", stored)))
    new = baseline.subtract(writes(put("a.py", later)), Places(Disk()))
    assert [finding.span.line for finding in new.findings] == new_lines
