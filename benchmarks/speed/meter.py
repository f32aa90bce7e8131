"""Runs commands in turn, and reads what each process and its children cost. For POSIX."""

import os
import resource
import statistics
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

SAMPLING_SECONDS = 0.25


class Reading(NamedTuple):
    cpu: float  # user and system
    wall: float
    memory: int  # the most that all its processes held at once
    output: bytes
    cut_short: bool  # by a limit on work


def compare(commands, repeat):
    runs = [{name: measure(command) for name, command in commands.items()} for _ in range(repeat)]
    return {name: _typical([each[name] for each in runs]) for name in commands}


def _typical(readings):
    cpu, wall, memory, *_ = zip(*readings, strict=True)
    cpu, wall = statistics.median(cpu), statistics.median(wall)
    return readings[0]._replace(cpu=cpu, wall=wall, memory=max(memory))


def measure(command):
    # An installed program has its bytecode.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=errors, env=environment)
        totals, ended = [0], threading.Event()
        threading.Thread(target=_watch, args=(process.pid, totals, ended), daemon=True).start()
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - began
        ended.set()
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0), errors.seek(0)
        complaints = errors.read()
        if process.returncode not in (0, 1) and b"Not complete" not in complaints:
            raise SystemExit(f"{command} ended with {process.returncode}: {complaints[-500:]}")
        # A child's peak starts at that of the process it was forked from.
        is_own = usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        memory = max(*totals, usage.ru_maxrss * 1024 if is_own else 0)
        cpu, cut_short = usage.ru_utime + usage.ru_stime, b"followed only up to" in complaints
        return Reading(cpu, wall, memory, output.read(), cut_short)


def _watch(pid, totals, ended):
    while not ended.wait(SAMPLING_SECONDS):
        with suppress(psutil.Error):
            first = psutil.Process(pid)
            totals.append(
                sum(p.memory_info().rss for p in (first, *first.children(recursive=True)))
            )
