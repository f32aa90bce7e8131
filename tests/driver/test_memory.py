"""A process does not keep what its earlier checks and repairs parsed."""

import os
import subprocess
import sys
import weakref

from autofix import engine
from autofix.driver import worker
from autofix.repair import reparsing
from autofix.source.filesystem import Overlay
from autofix.source.project import Project
from benchmarks.speed import programs

# In a process of its own, since a sweep waits for the whole heap to grow.
MANY_CHECKS = '''
import os, weakref
from autofix import engine
from autofix.source.filesystem import Overlay
from autofix.source.project import Host

TEXT = """\\
import torch
hidden = torch.ones(3, requires_grad=True).exp()
hidden += 1
hidden.sum().backward()
""" + "def unused(a, b): return a + b\\n" * 2000
PATH = os.path.abspath("/project/main.py")
alive = weakref.WeakSet()


class Watching(Host):
    def parse(self, path, text, library):
        alive.add(source := super().parse(path, text, library))
        return source


for _ in range(30):
    options = engine.Options(fixes=False, host=Watching())
    assert engine.check(Overlay({PATH: TEXT}), [PATH], options).findings
    print(len(alive))
'''


def test_trees_of_earlier_checks_are_freed():
    output = subprocess.check_output([sys.executable, "-c", MANY_CHECKS], text=True)
    assert max(map(int, output.split())) <= 5


def test_the_copies_that_check_a_repair_are_freed_before_the_next_repair(monkeypatch):
    alive, counts, edited = weakref.WeakSet(), [], reparsing.edited

    def watched(*given):
        counts.append(len(alive))
        alive.add(source := edited(*given))
        return source

    monkeypatch.setattr(reparsing, "edited", watched)
    monkeypatch.setattr(worker, "UNCOLLECTED_WORK", 0)
    path = os.path.abspath("/project/main.py")
    report = engine.check(Overlay({path: programs.uncalled_loops(12)["main.py"]}), [path])
    assert len(report.findings) == 24
    assert max(counts) <= 6


def test_a_tree_that_is_no_longer_imported_gives_way_to_one_that_is():
    old, new, filler = (os.path.abspath(f"/project/{name}.py") for name in ("old", "new", "filler"))
    project = Project(Overlay({old: "#" * 50, new: "#" * 50, filler: "#" * 100}), room=100)

    def piece_of_work(imported):
        source = project.imported(imported)
        project.source(filler)
        assert project.make_room()
        return source

    assert len({piece_of_work(old) for _ in range(50)}) == 1
    assert len({piece_of_work(new) for _ in range(50)}) < 5
