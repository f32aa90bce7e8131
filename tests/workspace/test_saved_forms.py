"""However a file was saved, a repair changes its own span alone, and the patch agrees."""

import codecs
import os
import sys

import pytest
from hypothesis import example, given, settings
from hypothesis.strategies import binary

from autofix.findings import Edit, Finding, Fix, Span, apply_edits
from autofix.output.patch import patch, patch_folder
from autofix.source.filesystem import UnreadableError, UnwritableError
from autofix.text.limits import MAX_SOURCE_BYTES
from autofix.workspace.changes import plan_batches
from autofix.workspace.disk import Disk
from autofix.workspace.documents import Script
from autofix.workspace.writing import write_together

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX file system")

SOURCE = "# 训练\nif a:\n\th += x  # 残差\nb = 1\n"
FORMS = {
    "plain": (b"", SOURCE, "utf-8"),
    "crlf": (b"", SOURCE.replace("\n", "\r\n"), "utf-8"),
    "mixed ends": (b"", SOURCE.replace("\n", "\r\n", 2), "utf-8"),
    "cr": (b"", SOURCE.replace("\n", "\r"), "utf-8"),
    "no final newline": (b"", "a = 1\nh += x", "utf-8"),
    "form feed": (b"", "\f\n# \u2028 \x85\n" + SOURCE, "utf-8"),
    "bom": (codecs.BOM_UTF8, "h += x  # 训练\n", "utf-8"),
    "utf-16": (codecs.BOM_UTF16_LE, SOURCE, "utf-16-le"),
    "gbk": (b"", SOURCE, "gbk"),
    "gbk, declared": (b"", "#!/bin/python\n# coding=gbk\n" + SOURCE, "gbk"),
    "gbk, declared as utf-8": (b"", "# -*- coding: utf-8 -*-\n" + SOURCE, "gbk"),
    "gbk, above its coding line": (b"", "# 训练\n# coding: gbk\n" + SOURCE, "gbk"),
    "gbk, with a backslash for a second byte": (b"", "a = '錦'\nh += x\n", "gbk"),
    "utf-8, declared as ascii": (b"", "# coding: ascii\n" + SOURCE, "utf-8"),
    "utf-8, declared as utf-16": (b"", "# coding: utf-16\n" + SOURCE, "utf-8"),
    "emacs": (b"", "# -*- coding: utf-8-unix -*-\n" + SOURCE, "utf-8"),
    "cp1251, declared": (b"", "# coding: cp1251\nh += x  # сеть\n", "cp1251"),
    "cp1252": (b"", "h += x  # café\n", "cp1252"),
}


def planned(path):
    disk = Disk()
    start = disk.read(str(path)).index("h += x")
    edit = Edit(str(path), start, start + 6, "h = h + x")
    finding = Finding("rule", Span(str(path), 1, 1, 1, 2), "", fix=Fix("", (edit,), ""))
    texts = {str(path): apply_edits(disk.read(str(path)), [edit])}
    (batch,), errors = plan_batches(disk, texts, [finding])
    assert not errors
    return batch.changes


@pytest.mark.parametrize(("mark", "text", "encoding"), FORMS.values(), ids=FORMS)
def test_writing_and_patching_keep_the_form(put, git, project, mark, text, encoding):
    path = put("model.py", mark + text.encode(encoding))
    expected = mark + text.replace("h += x", "h = h + x").encode(encoding)
    assert Disk().read(str(path)) == text
    changes = planned(path)

    git("apply", input=patch(changes, str(project)))
    assert path.read_bytes() == expected

    put("model.py", mark + text.encode(encoding))
    write_together(changes)
    assert path.read_bytes() == expected


def test_a_character_with_two_spellings_keeps_its_own(put):
    head = b"# coding: cp932\n# \x87\x90\n# \x81\xe0\n"
    (change,) = planned(put("model.py", head + b"h += x\n"))
    assert change.after == head + b"h = h + x\n"


def test_a_repair_that_would_respell_a_character_is_refused(put):
    document = Disk().document(str(put("model.py", b"# coding: cp932\nh += x  # \x87\x90\n")))
    with pytest.raises(UnwritableError, match="as cp932 would change other bytes"):
        document.encode(document.text.replace("h += x", "h = h + x"))


@given(binary(max_size=60).filter(lambda data: b"\0" not in data))
@example(b"\x81\x30 \x81\x30")  # valid GB18030 only without its space
@settings(derandomize=True, database=None, deadline=None)
def test_a_repair_keeps_a_comment_in_any_encoding(comment):
    script = Script(b"h += x  # " + comment)
    assert script.encode(script.text.replace("+=", "= h +", 1)) == b"h = h + x  # " + comment


@posix_only
@pytest.mark.parametrize("name", ["my model.py", "模型/网络.py", "-m.py", 'a"b\\c.py', "a\tb\n.py"])
def test_git_takes_the_patch_in_a_subfolder_whatever_the_name(put, git, project, name):
    git("init")
    path = put(f"sub/{name}", "h += x\n")
    git("apply", input=patch(planned(path), str(project / "sub")), cwd=project / "sub")
    assert path.read_text() == "h = h + x\n"


def test_a_patch_for_files_elsewhere_starts_at_their_project(put, project, monkeypatch):
    put("setup.py")
    changes = planned(put("models/net.py", "h += x\n"))
    monkeypatch.chdir(put("scripts/train.py").parent)
    assert patch_folder(changes, os.getcwd()) == str(project)


@posix_only
def test_a_link_stays_a_link_and_the_mode_stays(put, git, project):
    target = put("real/net.py", "h += x\n")
    target.chmod(0o750)
    os.utime(target, (1000, 1000))
    link = project / "net.py"
    link.symlink_to("real/net.py")
    changes = planned(link)
    git("apply", "--check", input=patch(changes, str(project)))

    write_together(changes)

    assert link.is_symlink()
    assert target.read_text() == "h = h + x\n"
    assert target.stat().st_mode & 0o777 == 0o750
    assert target.stat().st_mtime > 1000
    assert os.listdir(target.parent) == ["net.py"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\x89PNG\r\n\x1a\n\0\0", "null bytes"),
        (b"# coding: klingon\n", "unknown encoding `klingon`"),
        (b"# coding: hex\n", "unknown encoding `hex`"),
        (codecs.BOM_UTF8 + b"\xff", "BOM of utf-8"),
        (b"#" * (MAX_SOURCE_BYTES + 1), "limit of 2 MiB"),
    ],
    ids=["binary", "unknown", "not for text", "false bom", "huge"],
)
def test_an_unusable_file_names_the_cause(put, content, cause):
    with pytest.raises(UnreadableError, match=cause):
        Disk().read(str(put("a.py", content)))


@posix_only
def test_a_fifo_and_a_loop_of_links_do_not_hang(project):
    os.mkfifo("fifo.py")
    os.symlink("loop.py", "loop.py")
    with pytest.raises(UnreadableError, match="not a regular file"):
        Disk().read(str(project / "fifo.py"))
    with pytest.raises(UnreadableError, match="symbolic links"):
        Disk().read(str(project / "loop.py"))
