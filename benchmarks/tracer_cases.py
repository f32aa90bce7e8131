"""The tracer and the proof, measured on the original cases.

    python benchmarks/tracer_cases.py lines|proof|healthy [--python PATH]

lines    With the static check off, does a finding name a line that a right repair changes?
proof    Is each wrong/ variant of an overwrite rejected, and each right/ one passed?
healthy  Do right programs keep their gradients, bit for bit, under the tracer?
"""

import argparse
import ast
import contextlib
import difflib
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from pathlib import Path

from autofix.tracer import launch
from autofix.tracer.proof import Prover
from autofix.tracer.reruns import Rerun, Reruns
from autofix.tracer.suspects import Suspect
from autofix.workspace.disk import Disk

CASES = Path(__file__).resolve().parents[1] / "fixtures/cases"
HASH_GRADIENTS = """
import hashlib, random, runpy, numpy, torch
from torch.optim.optimizer import register_optimizer_step_pre_hook
def show(optimizer, *_):
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    held = [w.grad.detach().to_dense().numpy() for w in weights if w.grad is not None]
    print(hashlib.sha256(b"".join(array.tobytes() for array in held)).hexdigest())
register_optimizer_step_pre_hook(show)
random.seed(0), numpy.random.seed(0), torch.manual_seed(0), torch.set_printoptions(precision=12)
runpy.run_path("main.py", run_name="__main__")
"""


def torch_cases():
    for path in sorted(CASES.glob("*/case.toml")):
        meta = tomllib.loads(path.read_text(encoding="utf-8"))
        if meta.get("original") and meta["framework"] == "torch":
            yield path.parent, meta


def texts_of(case, variant):
    files = (path for path in variant.rglob("*.py"))
    return {str(case / "input" / f.relative_to(variant)): Disk().read(str(f)) for f in files}


def crash(case, python):
    with Reruns([python, "main.py"], folder=str(case / "input")) as reruns:
        trace = reruns.run(Rerun(999, 999))
    paths = sorted(map(str, (case / "input").rglob("*.py")))
    return trace, Suspect(trace.faults[0], Disk(), paths, report=None)


def repaired_lines(case):
    """Where some right repair changes or inserts a line, and the statements after insertions."""
    exact, following = set(), set()
    for variant in case.glob("right*"):
        for path, text in texts_of(case, variant).items():
            old = Disk().read(path)
            ends = {n.lineno: n.end_lineno for n in statements(ast.parse(old))}
            matcher = difflib.SequenceMatcher(None, old.split("\n"), text.split("\n"))
            for change, start, end, _, _ in matcher.get_opcodes():
                if change == "insert":
                    exact |= {(path, start), (path, start + 1)}
                    following |= {(path, n + 1) for n in range(start, ends.get(start + 1, 0))}
                elif change != "equal":
                    exact |= {(path, n + 1) for n in range(start, end)}
    return exact, following


def statements(tree):
    return (node for node in ast.walk(tree) if isinstance(node, ast.stmt))


def lines(python):
    for case, meta in torch_cases():
        if meta["error"]:
            findings = crash(case, python)[1].findings
            spans = [s for f in findings for s in (f.span, *(note.span for note in f.related))]
            named = {(s.path, line) for s in spans for line in range(s.line, s.end_line + 1)}
            exact, following = repaired_lines(case)
            nearly = "in the block after an insertion" if named & following else "MISSED"
            yield case.name, "named" if named & exact else nearly


def proof(python):
    for case, meta in torch_cases():
        if meta["error"] and meta["family"] in ("inplace", "argument"):
            trace, suspect = crash(case, python)
            with Reruns([python, "main.py"], trace, str(case / "input")) as reruns:
                prover = Prover(reruns, trace)
                for variant in sorted([*case.glob("right*"), *case.glob("wrong*")]):
                    if texts := texts_of(case, variant):
                        verdict = prover.prove({}, texts, suspect.claim).verdict
                        yield f"{case.name}/{variant.name}", f"{variant.name[:5]}: {verdict}"


def healthy(python):
    for case, _ in torch_cases():
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            for layer in filter(Path.exists, (case / "input", case / "right")):
                shutil.copytree(layer, ".", dirs_exist_ok=True, copy_function=shutil.copyfile)
            Path("hashed.py").write_text(HASH_GRADIENTS)
            plain = subprocess.run([python, "hashed.py"], capture_output=True, check=True).stdout
            with open("traced", "wb") as output:
                trace = launch.run([python, "hashed.py"], stdout=output.fileno())
            same = trace.finished and trace.frameworks and Path("traced").read_bytes() == plain
        yield case.name, "identical" if same else "DIFFERENT"


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("measure", choices=["lines", "proof", "healthy"])
    parser.add_argument("--python", default=sys.executable)
    arguments = parser.parse_args()
    tally = Counter()
    for name, outcome in globals()[arguments.measure](arguments.python):
        print(f"{name:56} {outcome}", flush=True)
        tally[outcome] += 1
    print(", ".join(f"{count} {outcome}" for outcome, count in sorted(tally.items())))
