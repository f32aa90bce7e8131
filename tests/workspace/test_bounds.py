"""--apply edits the project's own files, whatever else links and imports lead the check to."""

import json
import os
import sys

import pytest

from autofix.text import limits

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links")

NETWORK = "def run(w):\n    h = w.exp()\n    h += 1\n    return h\n"
CALLER = (
    "import torch\nfrom {} import run\nrun(torch.ones(2, requires_grad=True)).sum().backward()\n"
)
PROGRAM = CALLER.replace("from {} import run\n", NETWORK)


def advice(run):
    (finding,) = json.loads(run.out)["findings"]
    assert (run.code, finding["fix"]) == (1, None)
    return finding["advice"]


@posix
@pytest.mark.parametrize("marked", [False, True])
def test_a_link_out_of_the_project_is_repaired_only_when_named(autofix, put, project, marked):
    outside = put("../shared/train.py", PROGRAM)
    if marked:
        put("pyproject.toml")
    (project / "train.py").symlink_to(outside)
    assert "outside the project" in advice(autofix("--apply", "--format", "json", "."))
    assert (autofix("--diff", ".").out, outside.read_text()) == ("", PROGRAM)
    assert autofix("--apply", "train.py").code == 0
    assert outside.read_text() != PROGRAM


@posix
@pytest.mark.parametrize("named", [".", "train.py"])
def test_an_import_through_a_linked_folder_is_not_edited(autofix, put, project, named):
    outside = put("../shared/net.py", NETWORK)
    (project / "nets").symlink_to(outside.parent)
    put("train.py", CALLER.format("nets.net"))
    assert "outside the project" in advice(autofix("--apply", "--format", "json", named))
    assert outside.read_text() == NETWORK


@posix
def test_links_to_and_within_the_project_are_repaired_through(autofix, put, project):
    put("pyproject.toml")
    inside = put("real/train.py", PROGRAM)
    put("src/README")
    (project / "src/train.py").symlink_to(inside)
    (alias := project.with_name("alias")).symlink_to(project)
    assert autofix("--apply", str(alias / "src")).code == 0
    assert inside.read_text() != PROGRAM


@posix
@pytest.mark.parametrize(
    ("name", "rule", "why"),
    [
        (".gitignore", "vendor/", "ignored by git"),
        ("pyproject.toml", "[tool.autofix]\nexclude = ['vendor']", "excluded"),
    ],
)
def test_a_link_does_not_get_round_a_rule(autofix, put, project, name, rule, why):
    put(name, rule)
    (project / "train.py").symlink_to(hidden := put("vendor/train.py", PROGRAM))
    assert why in advice(autofix("--apply", "--format", "json", "."))
    assert hidden.read_text() == PROGRAM


@pytest.mark.parametrize("has_git", [False, True])
@pytest.mark.parametrize("named", [".", "train.py"])
def test_an_ignored_import_is_reported_and_not_edited(autofix, put, git, has_git, named):
    if has_git:
        git("init")
    put(".gitignore", "vendor/\n")
    put("train.py", CALLER.format("vendor.net"))
    network = put("vendor/net.py", NETWORK)
    assert "ignored by git" in advice(autofix("--apply", "--format", "json", named))
    assert network.read_text() == NETWORK
    assert autofix("--apply", named, "vendor").code == 0
    assert network.read_text() != NETWORK


def test_a_tracked_import_is_repaired_though_a_rule_names_it(autofix, put, git):
    git("init")
    put(".gitignore", "models/\n")
    put("train.py", CALLER.format("models.net"))
    git("add", "--force", network := put("models/net.py", NETWORK))
    assert autofix("--apply", "train.py").code == 0
    assert network.read_text() != NETWORK


def test_a_script_named_in_an_ignored_folder_has_its_imports_repaired(autofix, put, git):
    git("init")
    put(".gitignore", "runs/\n")
    put("runs/1/train.py", CALLER.format("net"))
    network = put("runs/1/net.py", NETWORK)
    assert autofix("--apply", "runs/1/train.py").code == 0
    assert network.read_text() != NETWORK


def test_a_download_follows_the_rules_at_its_top(autofix, put):
    put("setup.py")
    put(".gitignore", "*_old.py\n")
    old = put("src/train_old.py", PROGRAM)
    autofix("--apply", "src")
    assert old.read_text() == PROGRAM


def test_a_gitignore_that_lists_a_data_set_is_followed(autofix, put, git):
    git("init")
    put(".gitignore", "vendor/\n" + "".join(f"data/{n:0100}.jpg\n" for n in range(90_000)))
    theirs, ours = put("vendor/train.py", PROGRAM), put("train.py", PROGRAM)
    assert autofix("--apply", ".").code == 0
    assert theirs.read_text() == PROGRAM != ours.read_text()


def test_a_gitignore_past_its_limit_protects_all_that_is_not_tracked(autofix, put, git):
    git("init")
    os.truncate(put(".gitignore"), limits.MAX_IGNORES_BYTES + 1)
    theirs, ours = put("vendor/train.py", PROGRAM), put("train.py", PROGRAM)
    git("add", ours)
    run = autofix("--apply", ".")
    assert (run.code, ".gitignore: larger than the limit" in run.err) == (2, True)
    assert theirs.read_text() == PROGRAM != ours.read_text()
