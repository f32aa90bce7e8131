"""A lab's worth of git repositories, made from the cases, and the checks on what became of them.

The tests use one repository of each kind, and `benchmarks.migration` uses hundreds.
"""

import contextlib
import io
import json
import os
import random
import shutil
import subprocess
import sys
import tarfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support.programs import ORIGINAL

CHECKOUT = Path(__file__).parents[2]
CASES = [case.folder for case in ORIGINAL.values()]
BRANCH = "autofix/repairs"
KINDS = ("plain", "dirty", "detached", "submodule", "bare", "empty", "url", "worktree", "windows")
NAMES = ("repo{}", "with space {}", "实验室{}", "-dash{}")
# With fixed dates, equal commits have equal ids.
ENVIRONMENT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{
        f"GIT_{role}_{key}": value
        for role in ("AUTHOR", "COMMITTER")
        for key, value in {"NAME": "test", "EMAIL": "t@example.invalid", "DATE": "@1 +0000"}.items()
    },
}


@dataclass(frozen=True)
class Member:
    kind: str
    folder: Path

    @property
    def name(self):
        return self.folder.as_uri() if self.kind == "url" else self.folder.name


def git(folder, *arguments, **options):
    done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode().strip()


def commit(folder, files=(), message="Work"):
    for name, content in dict(files).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--allow-empty", "--message", message)


def create(folder, files):
    folder.mkdir(parents=True)
    git(folder, "init", "--quiet", "--initial-branch=main")
    if files:
        commit(folder, files)
    return folder


def sources(case, below=""):
    files = (CHECKOUT / "fixtures/cases" / case / "input").rglob("*.py")
    return {f"{below}{file.name}": file.read_bytes() for file in files}


def build(top, size):
    """Every second repository holds two cases, so that many branches have several commits."""
    members = []
    for number in range(size):
        kind = KINDS[number % len(KINDS)]
        files = sources(CASES[number % len(CASES)].name)
        if number % 2:
            files |= sources(CASES[number * 7 % len(CASES)].name, "second/")
        members.append(Member(kind, top / NAMES[number % len(NAMES)].format(number)))
        _build_member(kind, members[-1].folder, files)
    (top / "list.txt").write_text("".join(f"{each.name}\n" for each in members), "utf-8")
    return members


def _build_member(kind, folder, files):
    aside = folder.with_name(f"aside {folder.name}")
    if kind == "windows":
        files = {n: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n") for n, data in files.items()}
        files["old.py"] = "# 训练\r\nprint 'two'\r\n".encode("gbk")
    create(aside if kind in ("bare", "worktree") else folder, {} if kind == "empty" else files)
    if kind == "bare":
        git(aside, "clone", "--quiet", "--bare", ".", folder)
    elif kind == "worktree":
        git(aside, "worktree", "add", "--quiet", "-b", "side", folder)
    elif kind == "detached":
        commit(folder, {"later.py": "x = 1\n"})
        git(folder, "checkout", "--quiet", "--detach", "HEAD~")
    elif kind == "submodule":
        create(aside, sources("relu-output-added-in-place"))
        url = f"../{aside.name}"
        git(folder, "-c", "protocol.file.allow=always", "submodule", "add", url, "vendored")
        commit(folder)
    elif kind == "dirty":
        (folder / "main.py").write_bytes(b"# staged\n" + files["main.py"])
        git(folder, "add", "main.py")
        (folder / "main.py").write_bytes(b"# not staged\n" + files["main.py"])
        (folder / "untracked.py").write_bytes(files["main.py"])


def user_files(top):
    """Every file's bytes and time, the index and HEAD included: all but objects and our branch."""
    paths = (path for path in top.rglob("*") if path.is_file())
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns)
        for path in paths
        if "objects" not in path.parts[-3:] and not path.as_posix().endswith(BRANCH)
    }


def tree(folder, revision):
    command = ["git", "archive", revision]
    archive = subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        return {each.name: tar.extractfile(each).read() for each in tar if each.isfile()}


def after_apply(folder, scratch, *flags):
    """The files of a fresh clone, once `autofix --apply` has run in it."""
    from autofix.cli import invoke

    git(folder, "clone", "--quiet", ".", scratch)
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        invoke(["check", "--apply", *flags, str(scratch)])
    files = {name: (scratch / name).read_bytes() for name in tree(folder, "HEAD")}
    shutil.rmtree(scratch, ignore_errors=True)
    return files


def departures(members, result, scratch, *flags):
    """The names of the repositories whose branch is not what --apply gives."""
    wrong = []
    for number, (member, record) in enumerate(zip(members, result["repositories"], strict=True)):
        if member.kind == "empty":
            right = (record["status"], record["error"]) == ("failed", "has no commits")
        else:
            home = record["clone"] or member.folder
            got = tree(home, record["branch"] or "HEAD")
            expected = after_apply(member.folder, scratch / str(number), *flags)
            right = record["error"] is None and got == expected
        wrong += [] if right else [member.name]
    return wrong


def end_state(top, state):
    """The refs and locks of every repository and clone."""
    stores = [objects.parent for home in (top, state) for objects in home.rglob("objects")]
    return {
        store: (git(store, "for-each-ref"), sorted(store.rglob("*.lock")))
        for store in stores
        if (store / "HEAD").exists()
    }


def start(top, state, *flags):
    arguments = ["--from", "list.txt", "--state", state, "--format", "json", *flags]
    return subprocess.Popen(
        [sys.executable, "-m", "autofix", "migrate", *arguments],
        cwd=top,
        env=os.environ | {"PYTHONPATH": str(CHECKOUT)},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )


def finish(top, state, *flags):
    return json.loads(start(top, state, *flags).communicate()[0])


def kill_repeatedly(top, state, size, kills, seed, *flags):
    """Kill a run at moments spread over its work. Returns how many kills met a running process.

    Every second kill takes the workers and their git processes too, as a power cut would.
    """
    chance = random.Random(seed)
    landed = 0
    for turn, pages in enumerate(sorted(chance.sample(range(size * 3 // 4), kills))):
        with start(top, state, *flags) as run:
            while run.poll() is None and len(list(state.glob("ledger/*.json"))) <= pages:
                time.sleep(0.002)
            time.sleep(chance.uniform(0, 0.08))
            if run.poll() is not None:
                continue
            family = _frozen(psutil.Process(run.pid)) if turn % 2 else [run]
            for process in family:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            landed += 1
    return landed


def _frozen(process):
    """The process and all below it, stopped so that none can react to the death of another."""
    try:
        process.suspend()
        return [process, *(each for child in process.children() for each in _frozen(child))]
    except psutil.NoSuchProcess:
        return []
