"""What the probes of one run reported."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from autofix.logs.reader import Crash, NoErrorInLog, read_log

Event = dict[str, Any]  # as the probe's `Channel.send` wrote it
Sketch = list[float]
_FAULTS = ("overwritten", "freed", "leaf", "view", "cut", "error", "crash")
_OURS = ("overwritten", "freed", "leaf", "view", "cut")


@dataclass
class Trace:
    exit_code: int
    seconds: float = 0.0
    faults: list[Event] = field(default_factory=list)  # autograd's, the most detailed first
    error: Crash | None = None  # any other error that ended a process
    # For each rank and optimizer: at each step, a sketch of each parameter's gradient.
    gradients: dict[tuple[int, int], list[list[Sketch]]] = field(default_factory=dict)
    files: set[str] = field(default_factory=set)  # the user's modules that ran
    new_folders: set[str] = field(default_factory=set)  # those that the run made
    frameworks: list[Event] = field(default_factory=list)
    stopped: bool = False  # a rerun had made its steps
    fault_met: bool = False  # a reference run went past a fault
    timed_out: bool = False

    @property
    def finished(self) -> bool:
        return not self.faults and (self.stopped or self.exit_code == 0)

    @property
    def files_at_fault(self) -> set[str]:
        return set(_paths_in(self.faults))

    def take(self, events: Iterable[Event]) -> None:
        for event in sorted(events, key=lambda event: event["rank"]):
            match event["event"]:
                case "gradients":
                    key = (event["rank"], event["optimizer"])
                    self.gradients.setdefault(key, []).append(event["sketches"])
                case "files":
                    self.files.update(event["paths"])
                case "new folder":
                    self.new_folders.add(event["path"])
                case "framework":
                    self.frameworks.append(event)
                case "stopped":
                    self.stopped = True
                case "fault met":
                    self.fault_met = True
                case kind if kind in _FAULTS:
                    self._take_error(event)
        self.faults.sort(key=lambda event: event["event"] not in _OURS)

    def _take_error(self, event: Event) -> None:
        crash = crash_of(event)
        if event["event"] in _OURS or (crash and crash.cause in _OURS):
            self.faults.append(event)
        elif self.error is None:
            self.error = crash


def _paths_in(data: object) -> Iterator[str]:
    if isinstance(data, dict) and "path" in data:
        yield data["path"]
    elif isinstance(data, dict | list):
        for part in data.values() if isinstance(data, dict) else data:
            yield from _paths_in(part)


def crash_of(event: Event) -> Crash | None:
    try:
        return read_log(event["log"].encode(errors="replace"))
    except NoErrorInLog:
        return None


def events_in(folder: Path) -> Iterator[Event]:
    for path in sorted(folder.glob("*.jsonl")):
        # A process that was killed may have left its last line unfinished.
        *lines, _ = path.read_text(encoding="ascii", errors="replace").split("\n")
        yield from map(json.loads, lines)
