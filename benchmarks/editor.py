"""How quickly the language server answers in timm's model files of about 1,000 lines.

    python benchmarks/editor.py PATH/TO/timm [--only latency|fixes|burst|memory]

The folder above timm is taken for the project, so it should hold nothing else. A fault is
typed into each `forward`, and the clock stops when its diagnostic arrives.
"""

import argparse
import ast
import asyncio
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import psutil
from lsprotocol import types
from pytest_lsp import LanguageClient

from autofix.lsp.session import DEBOUNCE_SECONDS

LINES = range(950, 1051)
FAULT = "typed = torch.ones(1, requires_grad=True).exp(); typed += {}; return typed"
NOWHERE = types.Range(types.Position(0, 0), types.Position(0, 0))
KINDS = types.ClientCodeActionLiteralOptions(types.ClientCodeActionKindOptions(["quickfix"]))
WITH_ACTIONS = types.ClientCapabilities(
    text_document=types.TextDocumentClientCapabilities(
        code_action=types.CodeActionClientCapabilities(code_action_literal_support=KINDS)
    )
)


class Clock(NamedTuple):
    wall: float
    cpu: float

    def __sub__(self, earlier):
        return Clock(self.wall - earlier.wall, self.cpu - earlier.cpu)

    def __str__(self):
        return f"{self.wall * 1000:.0f} ms ({self.cpu * 1000:.0f} of CPU)"


class Editor:
    """One open file, and the times at which its diagnostics came."""

    async def open(self, file):
        self.uri, self.version, self.arrivals = file.as_uri(), 0, []
        self.client = LanguageClient()
        self.client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(
            lambda params: self.arrivals.append((self.clock(), params))
        )
        known = set(psutil.Process().children())
        await self.client.start_io(sys.executable, "-m", "autofix", "lsp")
        [self.server] = set(psutil.Process().children()) - known
        await self.client.initialize_session(types.InitializeParams(WITH_ACTIONS))
        item = types.TextDocumentItem(self.uri, "python", 0, file.read_text("utf-8"))
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        await self.settled()
        return self

    def clock(self):
        """The time, and the server's CPU time, which a busy machine distorts far less."""
        return Clock(time.perf_counter(), sum(self.server.cpu_times()[:2]))

    def change(self, text):
        """Returns when the check will start."""
        self.version += 1
        name = types.VersionedTextDocumentIdentifier(self.version, self.uri)
        changes = [types.TextDocumentContentChangeWholeDocument(text)]
        sent = self.clock()
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(name, changes))
        return Clock(sent.wall + DEBOUNCE_SECONDS, sent.cpu)

    async def settled(self):
        """The server answers this request once its whole check is done."""
        context = types.CodeActionContext([], ["refactor"])
        name = types.TextDocumentIdentifier(self.uri)
        await self.client.text_document_code_action_async(
            types.CodeActionParams(name, NOWHERE, context)
        )
        return self.clock()

    async def fixed(self, line):
        """When the quick fixes of this line have come, or None if it has none."""
        name, place = types.TextDocumentIdentifier(self.uri), types.Position(line, 0)
        whole = types.Range(place, types.Position(line + 1, 0))
        actions = await self.client.text_document_code_action_async(
            types.CodeActionParams(name, whole, types.CodeActionContext([], ["quickfix"]))
        )
        return self.clock() if any(each.is_preferred for each in actions or ()) else None

    def shown_at(self, line):
        """When the present version first had a diagnostic on this line."""
        for when, params in self.arrivals:
            is_present = (params.uri, params.version) == (self.uri, self.version)
            if is_present and any(each.range.start.line == line for each in params.diagnostics):
                return when
        return None

    async def close(self):
        await self.client.shutdown_session()
        await self.client.stop()


def typed_faults(file, count=1):
    """For each `forward`, the file with a fault before its last statement, and that line."""
    lines = file.read_text("utf-8").splitlines(keepends=True)
    for outer in ast.parse("".join(lines)).body:
        for method in outer.body if isinstance(outer, ast.ClassDef) else ():
            if getattr(method, "name", "") == "forward":
                last = method.body[-1]
                at, new = last.lineno - 1, f"{' ' * last.col_offset}{FAULT.format(count)}\n"
                yield "".join([*lines[:at], new, *lines[at:]]), at


def pyflakes_seconds(file):
    def clock():
        return Clock(time.perf_counter(), sum(psutil.Process().cpu_times()[2:4]))

    began = clock()
    subprocess.run([sys.executable, "-m", "pyflakes", file], capture_output=True)
    return clock() - began


def median(clocks):
    return Clock(*map(statistics.median, zip(*clocks, strict=True)))


def report(name, rows, unmarked):
    pyflakes, marked, settled = map(median, zip(*rows, strict=True))
    by_wall, by_cpu = (sum(row[1][n] <= row[0][n] + 1e-6 for row in rows) for n in range(2))
    print(f"{name}: medians: pyflakes {pyflakes}, marked {marked}, settled {settled}")
    print(f"  in time: {by_wall} ({by_cpu} by CPU) of {len(rows)}; never marked: {unmarked}")


async def latency(files):
    everything, all_unmarked = [], 0
    for file in files:
        editor, rows, unmarked = await Editor().open(file), [], 0
        for text, line in typed_faults(file):
            yardstick = pyflakes_seconds(file)  # beside each edit, so that both meet the same load
            began = editor.change(text)
            settled, shown = await editor.settled(), editor.shown_at(line)
            if shown:
                rows.append((yardstick, shown - began, settled - began))
            unmarked += not shown
            editor.change(file.read_text("utf-8"))
            await editor.settled()
        await editor.close()
        if rows:
            report(file.name, rows, unmarked)
        everything += rows
        all_unmarked += unmarked
    report("all", everything, all_unmarked)


async def fixes(files):
    """From the change to the answer with its quick fix, which the editor asks for at once."""
    rows, unrepaired = [], 0
    for file in files:
        editor = await Editor().open(file)
        for text, line in typed_faults(file):
            yardstick, began = pyflakes_seconds(file), editor.change(text)
            if fixed := await editor.fixed(line):
                rows.append((yardstick, fixed - began))
            unrepaired += not fixed
            editor.change(file.read_text("utf-8"))
            await editor.settled()
        await editor.close()
    ratios = [fixed.cpu / yardstick.cpu for yardstick, fixed in rows]
    print(f"quick fix: median {median(fixed for _, fixed in rows)}; without one: {unrepaired}")
    print(f"  of pyflakes: median {statistics.median(ratios):.1f}, worst {max(ratios):.0f}")
    print(f"  within ten times: {sum(each <= 10 for each in ratios)} of {len(rows)}")


async def burst(files):
    editor = await Editor().open(files[0])
    versions = [next(typed_faults(files[0], count)) for count in range(50)]
    for changes, pause in ((1, 0), (50, 0), (50, 0.05), (50, 0.3)):
        for text, _ in versions[-changes:]:
            await asyncio.sleep(pause)
            began = editor.change(text)
        settled = await editor.settled() - began
        marked = editor.shown_at(versions[-1][1]) - began
        print(f"{changes} changes, {pause} s apart: marked {marked}, settled {settled}")
        editor.change(files[0].read_text("utf-8"))
        await editor.settled()
    await editor.close()


async def memory(files):
    """As in typing, most edits end the check before them; every tenth is checked to the end."""
    editor = await Editor().open(files[0])
    text, _ = next(typed_faults(files[0], "COUNT"))
    for count in range(1, 1001):
        editor.change(text.replace("COUNT", str(count)))
        await (asyncio.sleep(DEBOUNCE_SECONDS + 0.08) if count % 10 else editor.settled())
        editor.arrivals.clear()
        if count % 100 == 0:
            print(f"{count} edits: {editor.server.memory_info().rss / 2**20:.0f} MiB", flush=True)
    await editor.close()


def main():
    parts = {part.__name__: part for part in (latency, fixes, burst, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("timm", type=Path)
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    models = sorted(options.timm.resolve().glob("models/[a-z]*.py"))
    files = [file for file in models if file.read_bytes().count(b"\n") in LINES]
    if not files:
        parser.error(f"{options.timm} has no model file of about 1,000 lines")
    for name in [options.only] if options.only else parts:
        asyncio.run(parts[name](files))


if __name__ == "__main__":
    main()
