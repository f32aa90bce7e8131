"""`autofix explain LOG`, and what `--log` needs."""

from __future__ import annotations

import json
import os
import shutil
import sys
import textwrap
from collections.abc import Sequence
from contextlib import suppress

from autofix.cli import terminal
from autofix.cli.exits import CLEAN, CommandError
from autofix.logs.advice import advise
from autofix.logs.culprit import RULES, Clues
from autofix.logs.reader import Crash, NoErrorInLog, read_log
from autofix.output.styled import Line
from autofix.source.filesystem import UnreadableError, UnwritableError
from autofix.text.limits import MAX_LOG_BYTES, TooLargeError
from autofix.workspace.disk import Disk
from autofix.workspace.streams import read_stream

_WIDEST = 100


def crash_in(log: str) -> Crash:
    """Read a log from a file, or from standard input for `-`."""
    name = "standard input" if log == "-" else log
    if log == "-" and sys.stdin and sys.stdin.isatty():
        keys = "Ctrl-Z and Enter" if sys.platform == "win32" else "Ctrl-D"
        terminal.say(f"Paste the log, and then press {keys} on a new line.", "dim")
    try:
        return read_log(read_stream(log, MAX_LOG_BYTES))
    except TooLargeError as error:
        raise CommandError(f"{name}: {error}; give only the part around the error") from None
    except UnreadableError as error:
        raise CommandError(f"{name}: {error}") from None
    except NoErrorInLog:
        raise CommandError(
            f"{name}: found no error in it. Include the line that names the error, such as"
            " `RuntimeError: ...`, and the traceback above it."
        ) from None


def explain_log(log: str, as_json: bool) -> int:
    crash = crash_in(log)
    if as_json:
        advice = "\n\n".join(advise(crash).paragraphs())
        terminal.write(json.dumps(crash.facts() | {"advice": advice}, indent=2) + "\n")
    else:
        terminal.show(advice_lines(crash), sys.stdout)
        terminal.show(_in_this_project(crash), sys.stdout)
    return CLEAN


def advice_lines(crash: Crash) -> list[Line]:
    advice, width = advise(crash), min(shutil.get_terminal_size().columns, _WIDEST)
    styles = {advice.what: "bold", advice.wrong_cure: "yellow"}
    lines: list[Line] = []
    for paragraph in advice.paragraphs():
        rows = textwrap.wrap(paragraph, width, break_long_words=False, break_on_hyphens=False)
        lines += [[], *([(row, styles.get(paragraph, ""))] for row in rows)]
    return lines[1:]


def notes_on(crash: Crash, paths: Sequence[str]) -> list[Line]:
    """What a check has to say of a log that it can make no use of."""
    if crash.cause not in RULES:
        return [[(f"The log: {advise(crash).what}", "yellow")]]
    if not Clues.of(crash, paths, Disk()).in_project:
        return [[("The lines that the log names are not in the checked files.", "yellow")]]
    return []


def _in_this_project(crash: Crash) -> list[Line]:
    from autofix.logs.checking import LoggedProjects, edited
    from autofix.output import patch, text
    from autofix.workspace.discovery import discover
    from autofix.workspace.places import Places
    from autofix.workspace.projects import Overrides
    from autofix.workspace.settings import SettingsError

    here, disk = os.getcwd(), Disk()
    wide_folders = map(os.path.normcase, (os.path.expanduser("~"), os.path.dirname(here)))
    too_wide = os.path.normcase(here) in wide_folders
    if crash.cause not in RULES or too_wide:
        return []
    clues = Clues.of(crash, discover([here], lambda path, is_folder: False).files, disk)
    paths = sorted({path for path, _ in (*clues.backward, *clues.forward)})
    try:
        projects = LoggedProjects(paths, Overrides(), crash)
        finding = clues.culprit(projects.check(disk).findings)
    except SettingsError as error:
        raise CommandError(str(error)) from None
    if finding is None or finding == clues.bare_finding(disk):
        return []
    places = Places(disk)
    lines: list[Line] = [[], [("In this project:", "bold")], *text.story(finding, places)]
    if finding.fix:
        for path, after in sorted(edited(disk, finding.fix).items()):
            with suppress(UnwritableError):  # --apply says why
                lines += patch.changes_diff(places.name(path), disk.document(path).changes(after))
        flags = "--apply" if finding.fix.safe else "--apply --unsafe"
        lines += [[], [(f"`autofix --log LOG {flags}` writes the repair.", "")]]
    return lines
