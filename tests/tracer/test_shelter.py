"""A rerun changes none of the user's files, ends when autofix does, and leaves nothing behind."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from autofix.tracer import launch
from autofix.tracer.reruns import Rerun, RerunError, Reruns, Shelter
from tests.support.frameworks import require

MAIN = [sys.executable, "main.py"]
ROOT = Path(__file__).parents[2]
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def test_every_file_stays_as_it_was(put, project, snapshot, rerun, shelter, monkeypatch):
    require("torch")
    monkeypatch.setenv("HF_HOME", str(project.parent))
    monkeypatch.setenv("TORCH_HOME", str(project))
    files = "last.pt best.pt old/1.pt log.txt ../beside.pt model.pt2 a.bz2 raw shared child mapped"
    for name in files.split():
        put(name, "precious")
    put(
        "main.py",
        """
        import bz2, io, logging, mmap, os, shutil, sqlite3, subprocess, sys, tempfile, torch
        assert os.environ["WANDB_MODE"] == "disabled"
        torch.save(1, "last.pt")
        torch.save(2, "../beside.pt")
        torch.save(3, "best.tmp")
        os.replace("best.tmp", "best.pt")
        assert [torch.load(name) for name in ("last.pt", "../beside.pt", "best.pt")] == [1, 2, 3]
        with tempfile.TemporaryDirectory() as folder:
            torch.save(4, folder + "/4.pt")
            shutil.move(folder + "/4.pt", "best.pt")
        torch.export.save(torch.export.export(torch.nn.ReLU(), (torch.ones(1),)), "model.pt2")
        torch.from_file("shared", shared=True, size=2).fill_(1)
        bz2.open("a.bz2", "wt").close()
        io.FileIO("raw", "w").close()
        sqlite3.connect("runs.db").execute("create table runs(loss)")
        with open("mapped", "r+b") as file:
            mmap.mmap(file.fileno(), 0)[:1] = b"!"
        subprocess.run("echo new > child", shell=True, check=True)
        shutil.rmtree("old")
        os.makedirs("old/new")
        assert os.listdir("old") == ["new"]
        logging.basicConfig(filename="log.txt", format="%(message)s")
        logging.error("!")
        assert open("log.txt").read() == "precious!\\n"
        """,
    )
    before = snapshot()
    trace = rerun(MAIN)
    assert trace.finished, trace.error
    assert snapshot() == before


def test_absolute_paths_into_the_project_are_safe(
    put, project, snapshot, rerun, shelter, monkeypatch
):
    names = ("argument", "option", "variable", "setting", "literal", "library/own", "after_cd")
    for name in names:
        put(name, "precious")
    put("library/installed.py", "")
    put("../site/site.pth", str(project / "library"))
    put("settings.yaml", f"out: {project / 'setting'}")
    monkeypatch.setenv("OUT", str(project / "variable"))
    text = f"""
        import os, site, sys
        site.addsitedir({str(project.parent / "site")!r})
        import installed
        own = os.path.join(os.path.dirname(installed.__file__), "own")
        setting = open("settings.yaml").read()[5:]
        os.chdir({str(project)!r})
        given = sys.argv[1], sys.argv[2][6:], os.environ["OUT"]
        for path in (*given, setting, own, {str(project / "literal")!r}, "after_cd"):
            os.remove(path)
        """
    script = put("main.py", text)
    before = snapshot()
    command = [sys.executable, str(script), str(project / "argument"), f"--out={project}/option"]
    for texts in ({}, {str(script): script.read_text()}):
        trace = rerun(command, Rerun(1, 1, texts=texts))
        assert trace.finished, trace.error
    assert snapshot() == before


def test_only_a_bare_copy_lets_a_write_out(put, project, rerun, shelter):
    far = put("../disk/best.pt", "precious").resolve()
    put("main.py", f"open({str(far)!r}, 'w').close()")
    assert rerun(MAIN).finished is (shelter is not Shelter.LANDLOCK)
    assert far.read_text() == ("" if shelter is Shelter.COPY else "precious")


def test_links_are_read_and_not_written_through(put, project, snapshot, rerun, shelter):
    put("saves/3.pt", "precious")
    os.link(put("../disk/hard.pt", "precious"), "hard.pt")
    os.symlink(put("../disk/far.pt", "precious"), "far.pt")
    os.symlink(project / "saves/3.pt", "latest.pt")
    os.symlink(project / "saves", "current")
    os.symlink(project.parent / "disk", "data")
    os.symlink("nowhere", "broken")
    put(".venv/pyvenv.cfg", "x" * 10_000)
    put(
        "main.py",
        """
        assert open("data/far.pt").read() == "precious" and open(".venv/pyvenv.cfg").read()
        for name in ("hard.pt", "far.pt", "latest.pt", "current/3.pt"):
            open(name, "a").write("!")
        assert open("saves/3.pt").read() == "precious!!"
        """,
    )
    before = snapshot()
    with Reruns(MAIN) as reruns:
        assert reruns.run(Rerun(1, 1)).finished
        if reruns.copy:
            assert sorted(reruns.copy.ways_out) == [str(project / ".venv"), str(project / "data")]
            assert reruns.copy.size < 10_000
    assert snapshot() == before


def test_each_rerun_starts_afresh(put, project, shelter, monkeypatch):
    for name in ("changed", "gone/file", "swapped/file", "tmp/file"):
        put(name, "old")
    monkeypatch.setenv("TMPDIR", str(project / "tmp"))
    put("helper.py", "")
    put(
        "main.py",
        """
        import os, shutil, helper
        assert {open(name).read() for name in ("changed", "gone/file", "swapped/file")} == {"old"}
        open("changed", "w").write("new")
        shutil.rmtree("gone"), shutil.rmtree("swapped")
        open("swapped", "x"), os.mkdir("made"), os.mkdir(os.path.join(os.pardir, "above"))
        open("made/locked", "x").close(), os.chmod("made/locked", 0o400), os.chmod("made", 0o500)
        """,
    )
    with Reruns(MAIN) as reruns:
        assert [reruns.run(Rerun(1, 1)).error for _ in range(2)] == [None, None]
    assert os.listdir("tmp") == ["file"]


def test_a_download_of_the_first_run_is_not_hidden(python, put, rerun, shelter):
    put(
        "main.py",
        """
        import os, torch
        steps = 2 if os.path.isdir("data") else 1
        os.makedirs("data", exist_ok=True)
        for _ in range(steps):
            torch.ones(1, requires_grad=True).backward()
        """,
    )
    first = launch.run([python, "main.py"], repairing=True)
    assert os.path.realpath("data") in first.new_folders
    assert len(rerun([python, "main.py"], first=first).gradients[0, -1]) == 2


def test_an_error_names_the_users_own_path(put, project, rerun, shelter):
    put("main.py", "1 / 0")
    os.symlink(project, alias := project.parent / "alias")
    command = [sys.executable, str(alias / "main.py")]
    first = launch.run(command)
    first.files.add(command[1])
    assert rerun(command, first=first).error == first.error


@linux_only
def test_a_local_service_answers_and_shared_memory_works(put, rerun, shelter):
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as service:
        service.bind(f"{folder}/socket")
        service.listen()
        put(
            "main.py",
            f"""
            import multiprocessing, socket
            socket.socket(socket.AF_UNIX).connect({service.getsockname()!r})
            with multiprocessing.get_context("fork").Pool(1) as pool:
                assert pool.map(abs, [-1]) == [1]
            """,
        )
        assert rerun(MAIN).finished


FAMILY = """
    import os, signal, subprocess, sys, time
    if len(sys.argv) < 3:
        subprocess.Popen([sys.executable, *sys.argv, "child"], env={}, start_new_session=True)
    else:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        import socket
        link = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
        link.sendall(b"%d %d" % (os.getpid(), os.getppid()))
    time.sleep(600)
    """
DRIVER = """
import sys
from autofix.tracer import reruns
reruns.SHELTERS = [reruns.Shelter[sys.argv[1]]]
with reruns.Reruns([sys.executable, "main.py", sys.argv[2]]) as again:
    again.run(reruns.Rerun(1, 1))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_a_rerun_and_its_children_end_with_autofix(put, shelter, name):
    put("main.py", FAMILY)
    temporary, number = put("../tmp/other", "").parent, getattr(signal, name)
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        autofix = subprocess.Popen(
            [sys.executable, "-c", DRIVER, shelter.name, str(server.getsockname()[1])],
            env=os.environ | {"TMPDIR": str(temporary), "PYTHONPATH": str(ROOT)},
            stderr=subprocess.PIPE,
            start_new_session=True,
            preexec_fn=lambda: [signal.signal(n, signal.SIG_DFL) for n in (1, 2)],
        )
        with server.accept()[0] as link:
            family = [psutil.Process(int(pid)) for pid in link.recv(99).split()]
    os.killpg(autofix.pid, number)
    autofix.communicate(timeout=60)  # the keeper holds standard error until it is done
    assert autofix.returncode == -number
    assert [process.is_running() for process in family] == [False, False]
    assert os.listdir(temporary) == ["other"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_a_scheduler_may_signal_the_keeper_too(put, shelter, monkeypatch, capfd):
    put("main.py", "import os, time; os.kill(os.getppid(), 15); time.sleep(600)")
    monkeypatch.setenv("TMPDIR", str(temporary := put("../tmp/other", "").parent))
    with pytest.raises(RerunError, match="has ended"), Reruns(MAIN) as reruns:
        reruns.run(Rerun(1, 1))
    assert os.listdir(temporary) == ["other"] and not capfd.readouterr().err


def test_a_child_does_not_outlive_its_rerun(put, rerun, shelter):
    put(
        "main.py",
        """
        import subprocess, sys, time
        nap = [sys.executable, "-c", "import time; time.sleep(600)"]
        child = subprocess.Popen(nap, start_new_session=True)
        time.sleep(0 if sys.platform == "linux" else 1)
        raise ValueError(child.pid)
        """,
    )
    assert not psutil.pid_exists(int(rerun(MAIN).error.error.split()[-1]))


AS_NOBODY = """
import os, subprocess, sys
from autofix.tracer.shelter import libc, mounts
top = sys.argv[1]
os.setgroups([]), os.setgid(65534), os.setuid(65534)
libc.call("prctl", 4, 1, 0, 0, 0)  # as after an exec, /proc/self is the user's own
try:
    mounts.enter(top + "/scratch", [top + "/roots/mine"])
except PermissionError:
    sys.exit(77)
os.chdir(top + "/roots/mine")
os.execv("/bin/sh", ["sh", "-ec", "echo new > best.pt; rm -r old; mkdir old; id -u; cat best.pt"])
"""


@linux_only
def test_the_overlay_needs_no_privilege():
    if os.geteuid():
        pytest.skip("the other tests show it, since this user has none")
    with tempfile.TemporaryDirectory() as top:
        os.chmod(top, 0o755)
        for name in ("scratch", "roots/mine", "roots/mine/old", "roots/mine/old/inner"):
            os.makedirs(f"{top}/{name}")
            shutil.chown(f"{top}/{name}", 65534, 65534)
        (best := Path(top, "roots/mine/best.pt")).write_text("precious")
        shutil.chown(best, 65534, 65534)
        command = [sys.executable, "-c", AS_NOBODY, top]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        if done.returncode == 77:
            pytest.skip("this system has no namespaces for users")
        assert (done.stderr, done.stdout.split()) == ("", ["65534", "new"])
        assert best.read_text() == "precious" and os.path.isdir(f"{top}/roots/mine/old/inner")
