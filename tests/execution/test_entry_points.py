"""Which other scripts may use a file."""

from autofix.execution.entry_points import scripts_using
from autofix.source.filesystem import Overlay
from autofix.source.project import Project
from tests.support.programs import ROOT


def test_a_module_of_the_same_name_in_another_package_has_other_users():
    texts = {
        "pyproject.toml": "",
        "vision/__init__.py": "",
        "vision/layers.py": "",
        "speech/__init__.py": "",
        "speech/layers.py": "",
        "see.py": "from vision import layers\nlayers.run()\n",
        "hear.py": "from speech import layers\nlayers.run()\n",
    }
    project = Project(Overlay({str(ROOT / name): text for name, text in texts.items()}))
    path = str(ROOT / "vision/layers.py")
    assert [each.path for each in scripts_using(project, path, [path])] == [str(ROOT / "see.py")]
