"""The command line, from arguments to files and exit codes."""

import codecs
import io
import json
import subprocess
import sys

import pytest

RULE = "saved-tensor-overwritten"
FOUNDING_CASES = [
    "dcgan-reuses-fake-output",
    "relu-output-added-in-place",
    "both-losses-then-both-updates",
    "detached-fake-but-critic-steps-first",
    "adjacency-argument-mutated",
]
FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "gbk": lambda text: text.replace(":\n", ":  # 训练\n").encode("gbk"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
}


def sources(project):
    return {path: path.read_bytes() for path in project.rglob("*.py")}


def restore(files):
    for path, content in files.items():
        path.write_bytes(content)


def paths_of_findings(run):
    return [finding["path"] for finding in json.loads(run.out)["findings"]]


def test_the_example_crashes_is_repaired_and_then_trains(autofix, example):
    pytest.importorskip("torch")
    with pytest.raises(RuntimeError, match="inplace operation"):
        exec(example.read_text(), {})
    report = autofix(".")
    assert report.code == 1
    assert report.out.startswith(f"train.py:15:9  {RULE}")
    assert "fix (safe)" in report.out
    assert autofix("--apply", ".").code == 0
    exec(example.read_text(), {})


@pytest.mark.parametrize("name", FOUNDING_CASES)
def test_the_patch_apply_and_undo_agree(autofix, case, git, project, name):
    case(name)
    original = sources(project)
    preview = autofix("--diff", ".")
    assert (preview.code, sources(project)) == (1, original)
    git("apply", input=preview.raw)
    patched = sources(project)
    restore(original)

    for _ in range(2):
        assert autofix("--apply", ".").code == 0
        assert sources(project) == patched
    assert autofix("undo").code == 0
    assert sources(project) == original
    assert autofix("undo").code == 2


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("name", ["relu-output-added-in-place", "both-losses-then-both-updates"])
def test_a_file_saved_another_way_gets_the_same_repair(autofix, case, git, project, name, form):
    case(name)
    saved = {path: form(content.decode()) for path, content in sources(project).items()}
    assert autofix("--apply").code == 0
    expected = {path: form(content.decode()) for path, content in sources(project).items()}

    restore(saved)
    assert autofix("--diff", "--output", "fix.patch").raw == b""
    git("apply", "fix.patch")
    assert sources(project) == expected
    restore(saved)
    autofix("--apply")
    assert sources(project) == expected


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX file system")
def test_a_link_is_repaired_through_and_a_script_stays_executable(autofix, example, project):
    example.chmod(0o755)
    (project / "link.py").symlink_to("train.py")
    assert autofix("--apply", "link.py").code == 0
    assert (project / "link.py").is_symlink()
    assert "h = h + x" in example.read_text()
    assert example.stat().st_mode & 0o777 == 0o755


def test_the_edits_in_json_are_those_of_apply(autofix, example):
    (finding,) = json.loads(autofix("--format", "json").out)["findings"]
    lines = example.read_text().splitlines(keepends=True)
    text = "".join(lines)
    for edit in sorted(finding["fix"]["edits"], key=lambda e: (-e["line"], -e["column"])):
        start = len("".join(lines[: edit["line"] - 1])) + edit["column"] - 1
        end = len("".join(lines[: edit["end_line"] - 1])) + edit["end_column"] - 1
        text = text[:start] + edit["text"] + text[end:]
    after = json.loads(autofix("--apply", "--format", "json").out)
    assert (after["findings"], after["summary"]["repaired"]) == ([], 1)
    assert example.read_text() == text


@pytest.mark.parametrize(
    "switches", [[], ["--diff"], ["--diff", "--unsafe"], ["--diff", "--apply"]]
)
def test_calls_that_bypass_the_parser_mean_the_same(autofix, example, switches):
    assert autofix("train.py", *switches) == autofix("check", *switches, "--", "train.py")


def test_bad_files_get_a_line_each_and_the_rest_is_repaired(autofix, example, put):
    put("old.py", "import torch\nprint 'hello'\n")
    put("weights.py", b"\x80\x02\0\0")
    run = autofix("--apply", ".", "gone.py")
    named = [line.split(": ")[1] for line in run.err.splitlines() if line.startswith("error: ")]
    assert (run.code, named) == (2, ["old.py", "weights.py", "gone.py"])
    assert run.err.endswith("Not complete: see the errors above, in 3 files.\n")
    assert "h = h + x" in example.read_text()


def test_a_read_only_file_keeps_its_finding(autofix, example):
    example.chmod(0o444)
    run = autofix("--apply", "--exit-zero", "--format", "json")
    assert (run.code, paths_of_findings(run)) == (2, ["train.py"])
    assert json.loads(run.out)["errors"] == [{"path": "train.py", "message": "is read-only"}]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--select", "saved-tensor-overwriten"], f"did you mean `{RULE}`?"),
        (["explain", "saved-tensor-overwriten"], f"did you mean `{RULE}`?"),
        (["--diff", "--format", "json"], "--diff prints a patch"),
        (["--interactive"], "needs --apply"),
        (["--output", "train.py"], "place of a source file"),
        (["--apply", "--output", "no/report.txt"], "folder does not exist"),
        (["--apply", "--baseline", "train.py"], "not a baseline"),
        (["--apply", ""], "a path is empty"),
        (["--aply"], "--apply"),
    ],
)
def test_a_wrong_call_says_why_and_changes_nothing(autofix, example, arguments, message):
    before = example.read_bytes()
    run = autofix(*arguments)
    assert (run.code, run.out, example.read_bytes()) == (2, "", before)
    assert message in run.err


def test_every_listed_rule_can_be_explained(autofix):
    names = [line.split()[0] for line in autofix("explain").out.splitlines()]
    assert RULE in names
    for name in names:
        assert autofix("explain", name).out.startswith(f"# {name}\n")


def test_each_project_has_its_own_settings_and_options_overrule_them(autofix, example, put):
    put("quiet/train.py", example.read_bytes())
    put("quiet/pyproject.toml", f"[tool.autofix]\nignore = ['{RULE}']\n")
    assert paths_of_findings(autofix("--format=json")) == ["train.py"]
    assert len(paths_of_findings(autofix("--format=json", "--select", RULE))) == 2
    assert autofix("--ignore", RULE).code == 0


def test_an_excluded_file_is_not_edited_through_an_import(autofix, case, project, put):
    case("relu-output-added-in-place")
    assert paths_of_findings(autofix("main.py", "--format=json")) == ["network.py"]
    put("pyproject.toml", "[tool.autofix]\nexclude = ['network.py']\n")
    original = sources(project)
    assert autofix("--apply", "--unsafe", "main.py", "network.py").code == 0
    assert sources(project) == original


def test_an_unsafe_repair_is_shown_but_taken_only_on_request(autofix, case, project, put):
    case("gradients-cleared-between-backward-and-step")
    original = sources(project)
    run = autofix("--apply")
    assert (run.code, sources(project)) == (1, original)
    assert "fix (unsafe)" in run.out and "risk:" in run.out
    patch = autofix("--diff", "--unsafe").out
    put("pyproject.toml", "[tool.autofix]\nunsafe = true\n")
    assert autofix("--diff").out == patch != ""


@pytest.mark.parametrize(
    ("answers", "repaired"),
    [("what?\nn\ny\n", [2]), ("n\na\n", [2, 3]), ("y\nq\n", [1]), ("", [])],
)
def test_interactive_takes_the_chosen_repairs(
    autofix, example, put, monkeypatch, answers, repaired
):
    files = {number: put(f"runs/{number}.py", example.read_bytes()) for number in (1, 2, 3)}
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(answers.encode())))
    run = autofix("--apply", "--interactive", "runs")
    assert [number for number in files if "h = h + x" in files[number].read_text()] == repaired
    assert "+        h = h + x" in run.err
    assert run.code == 1


def test_interactive_asks_once_about_each_of_three_equal_faults(autofix, put, monkeypatch):
    block = """
class Block{}(torch.nn.Module):
    def forward(self, x):
        h = torch.relu(torch.nn.Linear(2, 2)(x))
        {}
        return h
"""

    def program(*writes):
        return "import torch\n" + "".join(block.format(*pair) for pair in enumerate(writes))

    path = put("model.py", program("h += x", "h += x", "h += x"))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"n\ny\nn\ny\n")))
    run = autofix("--apply", "--interactive")
    assert path.read_text() == program("h += x", "h = h + x", "h += x")
    assert run.err.count("Apply this repair?") == 3


def test_a_baseline_excuses_old_findings_and_old_errors(autofix, example, put):
    put("old.py", "import torch\nprint 'hello'\n")
    assert autofix(".").code == 2
    assert autofix("--exit-zero").code == 0
    assert autofix("--write-baseline", "known.json").code == 0
    put("train.py", b"# moved\n\n" + example.read_bytes())
    assert autofix("--baseline", "known.json").code == 0
    put("new.py", example.read_bytes())
    run = autofix("--baseline", "known.json", "--format", "json")
    assert (run.code, paths_of_findings(run)) == (1, ["new.py"])


def test_a_plain_check_loads_nothing_slow(example):
    example.write_text(example.read_text().replace("h += x", "h = h + x"))
    call = "cli.invoke(['.', '--format', 'json', '--jobs', '1'])"
    script = f"import sys, autofix.cli as cli; assert {call} == 0; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert not {"rich", "libcst", "filelock", "torch", "pygls"} & set(loaded.split())
