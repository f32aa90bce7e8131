"""Which open files are checked together, and for how long their repairs are kept."""

from pygls.workspace import PositionCodec

from autofix.lsp.buffers import Buffer
from autofix.lsp.groups import Groups
from autofix.lsp.host import EditorHost
from autofix.lsp.snapshot import Snapshot
from autofix.lsp.views import ScriptView
from tests.support.founding import LOOP, MODEL


def opened(*paths):
    codec = PositionCodec()
    views = [ScriptView(str(p), Buffer(p.as_uri(), 1, p.read_text(), codec)) for p in paths]
    return Snapshot(views, codec)


def test_a_search_for_repairs_joins_no_files_and_is_redone_when_one_that_it_read_changes(tmp_path):
    one, other = tmp_path / "one.py", tmp_path / "other.py"
    for path in (one, other):
        path.write_text(MODEL + LOOP)
    groups = Groups(EditorHost())
    groups.update(opened(one, other))
    group = groups.of(str(one))
    repairs = group.with_fixes
    assert repairs[0].fix

    assert groups.update(opened(one, other)) == []
    assert group.with_fixes is repairs

    other.write_text("import one\n")
    assert groups.update(opened(one)) == []
    assert group.with_fixes is not repairs
