"""The language server's messages on the wire, where a client library would smooth them over."""

import json
import ntpath
import os
import subprocess
import sys
import threading
from types import SimpleNamespace
from urllib.parse import quote

import pytest

from autofix.lsp import uris
from tests.lsp.editing import SERVER
from tests.support.founding import LOOP, MODEL, TRAIN

ACTIONS = {"codeActionLiteralSupport": {"codeActionKind": {"valueSet": ["quickfix"]}}}
CAPABLE = {
    "textDocument": {"codeAction": ACTIONS},
    "workspace": {"workspaceEdit": {"documentChanges": True}},
}
FAULTY_LINE = 12
NOT_INITIALIZED, INVALID_REQUEST, INVALID_PARAMS, CANCELLED = -32002, -32600, -32602, -32800


class Wire:
    def __init__(self, process):
        self.process, self._last_id = process, 0

    def tell(self, method, params=None, **more):
        message = {"jsonrpc": "2.0", "method": method, **more}
        body = json.dumps(message | ({} if params is None else {"params": params})).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))

    def read_until(self, wanted):
        self.process.stdin.flush()
        while True:
            headers = dict(line.split(b":") for line in iter(self._header, b""))
            message = json.loads(self.process.stdout.read(int(headers[b"Content-Length"])))
            if wanted(message):
                return message

    def _header(self):
        return self.process.stdout.readline().strip()

    def ask(self, method, params=None):
        self._last_id += 1
        self.tell(method, params, id=self._last_id)
        return self.read_until(lambda message: message.get("id") == self._last_id)

    def start(self, capabilities=CAPABLE, **more):
        return self.ask("initialize", {"capabilities": capabilities, **more})

    def open(self, uri, text):
        item = {"uri": uri, "languageId": "python", "version": 1, "text": text}
        self.tell("textDocument/didOpen", {"textDocument": item})

    def marks(self, uri):
        published = self.read_until(lambda message: message.get("params", {}).get("uri") == uri)
        return published["params"]["diagnostics"]

    def actions(self, *where, **context):
        return self.ask("textDocument/codeAction", selection(*where, **context))["result"]

    def exit(self):
        self.tell("exit")
        self.process.stdin.flush()
        return self.process.wait()


def selection(uri, start=FAULTY_LINE, end=FAULTY_LINE, **context):
    where = {"start": {"line": start, "character": 0}, "end": {"line": end, "character": 0}}
    return {"textDocument": {"uri": uri}, "range": where, "context": {"diagnostics": [], **context}}


def cursor(uri):
    return {"textDocument": {"uri": uri}, "position": {"line": FAULTY_LINE, "character": 9}}


@pytest.fixture
def wire():
    command = [*SERVER, f"--clientProcessId={os.getpid()}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        watchdog = threading.Timer(60, process.kill)  # a missing answer must not hang the suite
        watchdog.start()
        yield Wire(process)
        watchdog.cancel()
        process.kill()


@pytest.fixture
def uri(tmp_path):
    return (tmp_path / "model.py").as_uri()


def test_each_request_is_answered_at_each_stage_of_life(wire, uri):
    wire.open(uri, MODEL)  # too early, so it is dropped
    assert wire.ask("textDocument/hover", cursor(uri))["error"]["code"] == NOT_INITIALIZED
    assert "result" in wire.start()
    assert wire.start()["error"]["code"] == INVALID_REQUEST
    assert wire.ask("textDocument/hover", cursor(uri))["result"] is None
    assert wire.ask("textDocument/hover", {})["error"]["code"] == INVALID_PARAMS
    assert wire.ask("shutdown")["result"] is None
    assert wire.ask("textDocument/hover", cursor(uri))["error"]["code"] == INVALID_REQUEST
    assert wire.exit() == 0


def test_an_exit_without_a_shutdown_is_a_failure(wire):
    wire.start()
    assert wire.exit() == 1


def test_a_cancelled_request_is_answered_and_spoils_no_other(wire, uri):
    wire.start()
    wire.open(uri, "")
    changed = {"textDocument": {"uri": uri, "version": 2}, "contentChanges": [{"text": MODEL}]}
    wire.tell("textDocument/didChange", changed)
    wire.tell("textDocument/codeAction", selection(uri), id="slow")
    wire.tell("$/cancelRequest", {"id": "slow"})
    answer = wire.read_until(lambda message: message.get("id") == "slow")
    assert answer["error"]["code"] == CANCELLED
    assert len(wire.actions(uri)) == 3


ENDLESS_FIRST_SEARCH = """
import sys
from autofix.cli import main
from autofix.repair import plans

def endless(run, *_):
    plans.Plan = real
    print("searching", file=sys.stderr, flush=True)
    while True:
        run.project.host.checkpoint()

real, plans.Plan = plans.Plan, endless
main()
"""


def test_a_cancelled_search_for_repairs_stops(uri):
    command = sys.executable, "-c", ENDLESS_FIRST_SEARCH, "lsp"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as process:
        watchdog = threading.Timer(120, process.kill)
        watchdog.start()
        try:
            wire = Wire(process)
            wire.start()
            wire.open(uri, MODEL)
            wire.tell("textDocument/codeAction", selection(uri), id="endless")
            process.stdin.flush()
            assert b"searching" in (line.strip() for line in process.stderr)
            wire.tell("$/cancelRequest", {"id": "endless"})
            assert len(wire.actions(uri)) == 3
        finally:
            watchdog.cancel()
            process.kill()


def test_a_client_that_claims_nothing_gets_the_whole_story_in_plain_text(wire, uri):
    assert not wire.start({})["result"]["capabilities"].get("codeActionProvider")
    wire.open(uri, MODEL + LOOP)
    (mark,) = wire.marks(uri)
    assert "relatedInformation" not in mark
    assert [line.split()[0] for line in mark["message"].split("\n")[1:]] == [
        "model.py:12:",
        "model.py:20:",
    ]
    assert wire.ask("textDocument/hover", cursor(uri))["result"]["contents"]["kind"] == "plaintext"


def test_ranges_kinds_and_versions_mean_what_the_protocol_says(wire, uri):
    wire.start()
    wire.open(uri, MODEL)
    assert wire.actions(uri, FAULTY_LINE - 1, FAULTY_LINE) == []
    assert wire.actions(uri, only=[""]) == wire.actions(uri) != []
    unchanged = {"textDocument": {"uri": uri, "version": 7}, "contentChanges": []}
    wire.tell("textDocument/didChange", unchanged)
    (change,) = wire.actions(uri)[0]["edit"]["documentChanges"]
    assert change["textDocument"] == {"uri": uri, "version": 7}


def test_an_untitled_text_imports_from_the_workspace_folder(wire, tmp_path, uri):
    (tmp_path / "model.py").write_text(MODEL)
    wire.start(workspaceFolders=[{"uri": tmp_path.as_uri(), "name": "project"}])
    wire.open("untitled:1", TRAIN)
    (change,) = wire.actions("untitled:1", 0, 99)[0]["edit"]["documentChanges"]
    assert change["textDocument"] == {"uri": uri, "version": None}


@pytest.mark.skipif(sys.platform != "linux", reason="needs a name that is not UTF-8")
def test_imports_are_found_however_the_uri_is_spelled(wire, tmp_path):
    folder = tmp_path / os.fsdecode("训练 #1".encode("gbk"))
    folder.mkdir()
    (folder / "model.py").write_text(MODEL)
    train = f"file://localhost{quote(os.fsencode(folder))}/train.py"
    wire.start()
    wire.open(train, TRAIN)
    assert len(wire.marks(train)) == 1


@pytest.mark.parametrize(
    ("uri", "path"),
    [
        ("file:///c%3A/my%20work/a.py", r"C:\my work\a.py"),
        ("file:///C:/my%20work/a.py", r"C:\my work\a.py"),
        ("file://localhost/C:/a.py", r"C:\a.py"),
        ("file://wsl%24/Ubuntu/a.py", r"\\wsl$\Ubuntu\a.py"),
        ("untitled:C:/a.py", None),
    ],
)
def test_uris_become_the_paths_of_windows(uri, path, monkeypatch):
    monkeypatch.setattr(uris, "os", SimpleNamespace(path=ntpath, fsdecode=os.fsdecode))
    assert uris.path_of(uri) == path
