"""The shipped tables are what the installed frameworks do."""

import json
import re
import zlib
from importlib.resources import files
from pathlib import Path

import pytest

from tests.support.frameworks import require
from tools.tables import build, samples
from tools.tables.framework import load

pytestmark = pytest.mark.filterwarnings("ignore")
SHARE = 8  # one name in so many is measured again


@pytest.fixture(scope="module", params=["torch", "paddle"])
def framework(request):
    require(request.param)
    return load(request.param)


@pytest.fixture(scope="module")
def text(framework):
    return (files("autofix") / "frameworks" / f"{framework.name}.json").read_text("utf-8")


@pytest.fixture(scope="module")
def table(text):
    table = json.loads(text)
    functions = table["functions"]
    table["functions"] = {
        n: functions[e] if isinstance(e, str) else e for n, e in functions.items()
    }
    return table


def is_drawn(short):
    # Transformers have many parameters, and each pair of them costs a backward.
    return zlib.crc32(short.encode()) % SHARE == 0 and "Transformer" not in short


def test_functions_measure_as_shipped(framework, table):
    measured = build.measure_functions(framework, is_drawn)
    assert len(measured) > 50
    for name, entry in measured.items():
        shipped = table["functions"][name]
        assert entry["keywords"] == shipped["keywords"], name
        assert entry["forms"] == {key: shipped["forms"][key] for key in entry["forms"]}, name


def test_layers_measure_as_shipped(framework, table):
    measured = build.measure_layers(framework, is_drawn)
    assert len(measured) > 10
    for name, entry in measured.items():
        for mode in entry["modes"].values():
            for key, form in mode.items():
                shipped = table["layers"][name]["modes"]["train"][key]
                form.update({k: v for k, v in shipped.items() if k == "gpu_saves"})
        assert entry == table["layers"][name], name


def test_the_table_is_as_the_tool_lays_it_out(framework, table, text):
    # The pin, since a newer Python may only have a newer build.
    project = (Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8")
    assert re.findall(rf'"\w*{framework.name}==([\d.]+)', project) == [table["version"]]
    assert build.render(table) == text


def test_a_sample_that_does_not_run_is_named(framework, monkeypatch):
    monkeypatch.setattr(samples, "read", lambda *_: [("matmul", ["x, rand(3)"])])
    with pytest.raises(build.SampleError, match=r"matmul\(x, rand\(3\)\)"):
        build.measure_functions(framework, lambda _: True)


def test_every_layer_of_torch_is_in_the_table():
    require("torch")
    torch = load("torch").module
    table = json.loads((files("autofix") / "frameworks" / "torch.json").read_text("utf-8"))
    missing = {n for n in torch.nn.modules.__all__ if f"torch.nn.{n}" not in table["layers"]}
    containers = {"Container", "Sequential", "ModuleDict", "ModuleList"}
    containers |= {"ParameterDict", "ParameterList"}
    assert missing == containers | {"Module", "RNNBase", "RNNCellBase", "LinearCrossEntropyOptions"}
