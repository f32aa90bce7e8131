"""--push goes by what the remote says now, and runs no hook on the way."""

import subprocess
import sys

import pytest

from tests.migrate import lab
from tests.migrate.lab import BRANCH, commit, git


def objects(store):
    return git(store, "cat-file", "--batch-all-objects", "--batch-check")


@pytest.fixture(params=["other history", "empty"])
def public(request, top):
    lab.create(top / "stranger", {"README": "public"} if request.param != "empty" else {})
    git(top, "clone", "--bare", "stranger", "public.git")
    return top / "public.git"


@pytest.mark.parametrize("how", [[], ["--push"], ["--add"]], ids=str)
def test_history_does_not_follow_a_remote_to_its_new_url(repository, remote, public, migrate, how):
    before = objects(public), objects(remote)
    git(repository, "remote", "set-url", *how, "origin", public)
    run = migrate("repo", "--apply", "--push")
    assert (run.status, objects(public), objects(remote)) == ("failed", *before)
    assert "starts from 1 commit" in run.error
    assert str(public) in run.error


@pytest.mark.parametrize("by_url", [False, True])
@pytest.mark.parametrize("has_mirror", [False, True])
def test_the_place_that_gets_the_push_is_the_one_asked(
    top, repository, remote, public, migrate, monkeypatch, by_url, has_mirror
):
    git(repository, "remote", "set-url", "origin", remote.as_uri())
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(top / "settings"))
    git(top, "config", "--global", f"url.{public.as_uri()}.pushInsteadOf", remote.as_uri())
    if has_mirror:
        git(top, "config", "--global", f"url.{remote.as_uri()}.insteadOf", public.as_uri())
    before = objects(public)
    run = migrate(remote.as_uri() if by_url else "repo", "--apply", "--push")
    assert (run.status, objects(public)) == ("failed", before)
    assert ("insteadOf" if has_mirror else "starts from 1 commit") in run.error


def test_history_that_the_remote_has_dropped_is_not_sent_again(repository, remote, migrate):
    commit(repository, {"key.txt": "pushed by mistake"})
    git(repository, "push", "origin", "main")
    git(remote, "update-ref", "refs/heads/main", "main~")
    assert "starts from 1 commit" in migrate("repo", "--apply", "--push").error
    assert git(remote, "branch", "--list", BRANCH) == ""


@pytest.mark.parametrize("depth", [[], ["--depth=1"]], ids=str)
def test_a_remote_that_has_moved_on_takes_the_branch(top, repository, remote, migrate, depth):
    commit(repository, {"README": "second"})
    git(repository, "push", "origin", "main")
    git(top, "clone", *depth, remote.as_uri(), "behind")
    commit(repository, {"README": "third"})
    git(repository, "push", "origin", "main")
    files = lab.user_files(top / "behind")
    assert migrate("behind", "--apply", "--push").status == "pushed"
    assert git(remote, "rev-parse", f"{BRANCH}~") == git(remote, "rev-parse", "main~")
    assert lab.user_files(top / "behind") == files


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
@pytest.mark.parametrize("name", ["note", "a=b.C d"])
def test_no_hook_from_the_configuration_runs(top, repository, remote, migrate, monkeypatch, name):
    ran = top / "ran"
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(top / "settings"))
    for scope, hook in (("--local", name), ("--global", "everywhere")):
        # The receiving side of a push keeps its hooks.
        command = f'case "$PWD" in *remote.git) ;; *) touch "{ran}";; esac #'
        git(repository, "config", scope, f"hook.{hook}.command", command)
        git(repository, "config", scope, f"hook.{hook}.enabled", "true")
        for event in ("reference-transaction", "pre-push"):
            git(repository, "config", scope, "--add", f"hook.{hook}.event", event)
    subprocess.run(["git", "branch", "trial"], cwd=repository, check=True)
    if not ran.exists():
        pytest.skip("needs git 2.54 or later")
    ran.unlink()
    run = migrate("repo", remote.as_uri(), "--apply", "--push")
    assert [record["status"] for record in run.all] == ["pushed"] * 2
    assert not ran.exists()


def test_settings_from_the_environment_still_hold(repository, remote, migrate, monkeypatch):
    git(repository, "config", "hook.note.event", "pre-commit")
    git(repository, "config", "hook.note.command", "true")
    for name, value in {"COUNT": "1", "KEY_0": "remote.pushDefault", "VALUE_0": "fork"}.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    assert "remote.pushDefault" in migrate("repo", "--apply", "--push").error
