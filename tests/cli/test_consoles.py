"""The real process, on consoles and pipes that misbehave."""

import os
import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX pipes and signals")

AUTOFIX = [sys.executable, "-m", "autofix"]


def run(*arguments, stdout=subprocess.PIPE, **environment):
    done = subprocess.run(
        [*AUTOFIX, *arguments], stdout=stdout, stderr=subprocess.PIPE, env=os.environ | environment
    )
    assert b"Traceback" not in done.stderr and b"Exception" not in done.stderr
    return done


@pytest.mark.parametrize(
    ("encoding", "shown"), [("ascii", rb"\u8bad\U0001f600"), ("gbk", b"\xd1\xb5\\U0001f600")]
)
def test_a_narrow_console_gets_escapes(example, put, encoding, shown):
    put("train.py", example.read_text().replace("h += x", "h += x  # 训😀"))
    done = run(".", PYTHONIOENCODING=encoding)
    assert done.returncode == 1
    assert shown in done.stdout


def test_an_ascii_locale_still_finds_the_paths_that_files_name(example, put):
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    example.rename(put("旧代码/train.py"))
    put("list.txt", "旧代码\n")
    assert run("migrate", "--from", "list.txt", "--state", "state", **ascii_only).returncode == 1
    put("pyproject.toml", "[tool.autofix]\nexclude = ['旧代码']\n")
    assert run(".", **ascii_only).returncode == 0


def test_a_file_named_like_a_module_of_ours_is_not_run(example, put):
    for name in ("dataclasses", "difflib", "libcst", "codemods"):
        put(f"{name}.py", "raise SystemExit(9)\n")
    assert run("--diff").returncode == 1


def test_a_reader_that_left_changes_no_exit_code(example):
    reader, writer = os.pipe()
    os.close(reader)
    done = run("--apply", stdout=writer)
    os.close(writer)
    assert done.returncode == 0
    assert "h = h + x" in example.read_text()


def test_help_for_a_reader_that_left_is_no_finding():
    reader, writer = os.pipe()
    os.close(reader)
    assert run("--help", stdout=writer).returncode == 0
    os.close(writer)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_patch_that_does_not_fit_on_the_disk_is_an_error(example):
    with open("/dev/full", "wb") as full:
        done = run("--diff", stdout=full)
    assert done.returncode == 2
    assert b"cannot write the output" in done.stderr


def test_ctrl_c_at_a_question_writes_nothing(example):
    before = example.read_bytes()
    with subprocess.Popen(
        [*AUTOFIX, "--apply", "--interactive"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        # A shell starts background jobs with this signal ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert any(line.startswith(b"+ ") for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.stderr.read()
    assert (process.returncode, example.read_bytes()) == (130, before)


def test_a_terminal_gets_colour_and_source_text_stays_text(example, put):
    put("train.py", example.read_text().replace("h += x", "h += x  # x[i] [red] :smile:"))
    ours, theirs = os.openpty()
    run("--diff", stdout=theirs, TERM="xterm", NO_COLOR="")
    shown = os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)
    assert b"\x1b[32m+        h = h + x  # x[i] [red] :smile:" in shown
