"""Headless Neovim, set up as the manual says."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.founding import CHECKOUT, copy_case


@pytest.mark.skipif(not shutil.which("nvim"), reason="needs Neovim 0.11 or later on the PATH")
def test_neovim_repairs_a_program_and_one_undo_takes_it_back(tmp_path):
    folder = copy_case("dcgan-reuses-fake-output", tmp_path / "project")
    main = folder / "main.py"
    main.write_bytes(original := main.read_bytes().replace(b"\n", b"\r\n"))
    manual = (CHECKOUT / "docs/editors.md").read_text("utf-8")
    (tmp_path / "init.lua").write_text(re.search(r"```lua\n(.*?)```", manual, re.DOTALL)[1])
    environment = os.environ | {
        "PATH": os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"],
        **{f"XDG_{kind}_HOME": str(tmp_path) for kind in ("CONFIG", "DATA", "STATE", "CACHE")},
    }
    script = Path(__file__).with_name("repair.lua")
    command = ["nvim", "--headless", "-u", tmp_path / "init.lua", "-l", script]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, timeout=200)
    assert (done.returncode, done.stdout) == (0, b"graph-freed"), done.stderr
    assert (folder / "undone.py").read_bytes() == original
    assert main.read_bytes().count(b"\n") == main.read_bytes().count(b"\r\n")
    subprocess.run([sys.executable, main], check=True)
