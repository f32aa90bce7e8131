import os
import shutil
import signal
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest

from tests.migrate import lab
from tests.migrate.lab import BRANCH, git

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and scripts")


def test_a_lab_gets_what_apply_gives_and_ends_the_same_after_kills(top, state, tmp_path):
    flags, size = ("--apply", "--unsafe", "--jobs", "2"), len(lab.KINDS)
    members = lab.build(top, size)
    shutil.copytree(top, tmp_path / "pristine")
    files = lab.user_files(top)

    unbroken = lab.finish(top, state, *flags)
    assert unbroken["version"] == 1
    assert sum(record["status"] == "repaired" for record in unbroken["repositories"]) >= 5
    assert lab.departures(members, unbroken, tmp_path / "applied", "--unsafe") == []
    assert lab.user_files(top) == files
    end = lab.end_state(top, state)

    shutil.rmtree(state)
    for member in top.iterdir():
        member.rename(tmp_path / member.name)
    shutil.copytree(tmp_path / "pristine", top, dirs_exist_ok=True)
    assert lab.kill_repeatedly(top, state, size, 2, 0, *flags) > 0
    assert lab.finish(top, state, *flags) == unbroken
    assert lab.end_state(top, state) == end


@pytest.fixture
def locked_url():
    class AsksForPassword(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="lab"')
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), AsksForPassword) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/private.git"
        server.shutdown()


def test_each_failure_is_recorded_with_its_cause_and_the_rest_go_on(
    top, repository, migrate, locked_url
):
    lab.create(top / "unborn", {})
    lab.create(top / "settings", {"pyproject.toml": "[tool.autofix]\nselct = []\n", "a.py": ""})
    (repository / "damaged/.git").mkdir(parents=True)
    causes = {
        "absent": "no such folder",
        "repo/train.py": "not a folder",
        "unborn": "has no commits",
        (top / "unborn").as_uri(): "has no commits",
        (top / "absent").as_uri(): "does not appear to be a git repository",
        "settings": "pyproject.toml: [tool.autofix]: unknown key `selct`",
        "repo/damaged": "not a git repository",
        locked_url: "needs a password",
    }
    run = migrate(*causes, "repo", "--apply")
    *failed, last = run.all
    for record, (name, cause) in zip(failed, causes.items(), strict=True):
        assert (record["repository"], record["status"]) == (name, "failed")
        assert cause in record["error"]
    assert (last["status"], run.code) == ("repaired", 2)


def test_a_password_in_a_url_is_neither_shown_nor_stored(top, state, migrate, locked_url):
    run = migrate(locked_url.replace("//", "//me:hunter2@"), "--report", "page.html")
    assert (run.repository, run.status) == (locked_url, "failed")
    stored = b"".join(file.read_bytes() for file in top.parent.rglob("*") if file.is_file())
    assert "hunter2" not in run.out + run.err + stored.decode()


@pytest.mark.parametrize("form", ["http://hunter2@{}", "http://{}?private_token=hunter2"])
def test_a_token_is_not_shown_though_git_repeats_it(migrate, locked_url, form):
    run = migrate(form.format(locked_url.removeprefix("http://")))
    assert (run.repository, run.status) == (locked_url, "failed")
    assert "needs a password" in run.error
    assert "hunter2" not in run.out + run.err


def sleeper(top):
    """A command that notes its process id, and hangs where there is a file named `hang`."""
    script = top / "sleeper.py"
    script.write_text(
        "import os, time\n"
        "if os.path.exists('hang'):\n"
        f"    open({str(top / 'pid')!r}, 'w').write(str(os.getpid()))\n"
        "    time.sleep(300)\n"
    )
    return f'"{sys.executable}" "{script}"'


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def has_ended(pid_file):
    try:
        return psutil.Process(int(pid_file.read_text())).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_repository_that_hangs_times_out(top, faulty, migrate):
    lab.create(top / "slow", {"train.py": faulty, "hang": ""})
    run = migrate("slow", "--apply", "--verify", sleeper(top), "--timeout", 1, workers=True)
    assert (run.code, run.status) == (2, "failed")
    assert run.error.startswith("timed out after 1 s while ")


def test_a_time_out_ends_that_repository_and_its_processes_alone(
    top, repository, faulty, migrate, monkeypatch
):
    pid = top / "pid"

    class OnceItHangs(threading.Timer):
        """A real clock would also catch the healthy repository, on a busy machine."""

        def run(self):
            if not pid.exists() and eventually(lambda: pid.exists() and pid.read_text()):
                self.function()

    monkeypatch.setattr(threading, "Timer", OnceItHangs)
    slow = lab.create(top / "slow", {"train.py": faulty, "hang": ""})
    run = migrate("slow", "repo", "--apply", "--verify", sleeper(top), workers=True)
    assert "timed out after 900 s while running the --verify command" in run.error
    assert len(run.findings) == 1
    assert git(slow, "branch", "--list", BRANCH) == ""
    assert run.all[1]["status"] == "repaired"
    assert eventually(lambda: has_ended(pid))


@posix
@pytest.mark.parametrize(("name", "code"), [("SIGINT", 130), ("SIGKILL", -9)])
def test_an_interrupted_run_leaves_no_process_behind(top, state, faulty, name, code):
    lab.create(top / "slow", {"train.py": faulty, "hang": ""})
    (top / "list.txt").write_text("slow")
    ignored = signal.signal(signal.SIGINT, signal.default_int_handler)  # as in a background job
    with lab.start(top, state, "--apply", "--verify", sleeper(top)) as run:
        signal.signal(signal.SIGINT, ignored)
        assert eventually(lambda: (top / "pid").exists() and (top / "pid").read_text())
        run.send_signal(getattr(signal, name))
    assert run.returncode == code
    assert eventually(lambda: has_ended(top / "pid"))


@posix
def test_only_a_lock_left_by_our_own_killed_git_is_removed(top, repository, migrate, monkeypatch):
    lock = repository / f".git/refs/heads/{BRANCH}.lock"
    lock.parent.mkdir()
    lock.touch()
    assert "File exists" in migrate("repo", "--apply").error
    assert "File exists" in migrate("repo", "--apply").error
    lock.unlink()

    dying = top / "bin/git"
    dying.parent.mkdir()
    dying.write_text(
        f'#!/bin/sh\ncase "$*" in *update-ref*) touch "{lock}"; kill -9 $PPID $$;; esac\n'
        f'exec "{shutil.which("git")}" "$@"\n'
    )
    dying.chmod(0o755)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(dying.parent), prepend=os.pathsep)
        killed = migrate("repo", "--apply", workers=True)
    assert killed.error == "its process ended with code -9 while writing the branch"
    assert lock.exists()
    assert migrate("repo", "--apply").status == "repaired"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_a_list_is_read_as_people_save_it(top, migrate, encoding):
    for name in ("lists/实验 一", "-dash"):
        (top / name).mkdir(parents=True)
    lines = ["# old work", "", '  "实验 一" ', "-dash", str(top / "-dash")]
    (top / "lists/all.txt").write_bytes("\r\n".join(lines).encode(encoding))
    found = [(r["repository"], r["status"]) for r in migrate("--from", "lists/all.txt").all]
    assert found == [("实验 一", "clean"), ("-dash", "clean")]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "name at least one"),
        ([""], "a path is empty"),
        (["--from", "absent.txt"], "absent.txt: cannot be read"),
        (["--from", "list", "--report", "list"], "cannot take the place of the list"),
        ([".", "--push"], "--push needs --apply"),
        ([".", "--verify", "true"], "--verify needs --apply"),
        ([".", "--apply", "--verify", " "], "is empty"),
        ([".", "--report", "train.py"], "cannot take the place of a source"),
        ([".", "--select", "graph-fred"], "did you mean `graph-freed`"),
    ],
)
def test_a_wrong_call_is_refused_before_any_work(state, migrate, arguments, cause):
    run = migrate(*arguments)
    assert run.code == 2
    assert cause in run.err
    assert not state.exists()


@pytest.mark.parametrize(("excess", "code"), [(0, 0), (1, 2)])
def test_a_list_may_be_as_large_as_its_limit(top, state, migrate, excess, code):
    (top / "empty").mkdir()
    (top / "list").write_bytes(b"empty\n".ljust(2**20 + excess, b"#"))
    run = migrate("--from", "list")
    assert run.code == code
    assert ("list: larger than the limit of 1 MiB" in run.err) == (not state.exists()) == excess


@posix
def test_a_list_without_an_end_is_refused(migrate):
    assert "/dev/zero: larger than the limit of 1 MiB" in migrate("--from", "/dev/zero").err


@posix
def test_a_list_may_come_through_a_fifo_that_something_writes_to(top, state, migrate):
    (top / "empty").mkdir()
    os.mkfifo("list")
    run = migrate("--from", "list")
    assert (run.code, state.exists()) == (2, False)
    assert "list: is a pipe that nothing writes to" in run.err

    threading.Thread(target=(top / "list").write_text, args=["empty\n"], daemon=True).start()
    assert migrate("--from", "list").status == "clean"
