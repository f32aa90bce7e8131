"""The shipped tables against facts that were measured apart from the tool that writes them."""

import json
import re
from functools import cache
from importlib.resources import files

import pytest


@cache
def table(framework):
    return json.loads((files("autofix") / "frameworks" / f"{framework}.json").read_text("utf-8"))


def form(framework, call):
    """`call` is a name, a key and, for a layer, perhaps a mode."""
    name, key, *mode = call.replace("F.", "nn.functional.").split()
    name = name if name.startswith("Tensor.") else f"{framework}.{name}"
    functions, layers = table(framework)["functions"], table(framework)["layers"]
    if name in layers:
        return layers[name]["modes"][mode[0] if mode else "train"][key]
    entry = functions[name]
    return (functions[entry] if isinstance(entry, str) else entry)["forms"][key]


def rows(framework, text):
    lines = [line.split(" -> ") for line in text.strip().splitlines()]
    return [
        (framework, call.strip(), expected)
        for calls, expected in lines
        for call in calls.split(",")
    ]


SAVED = rows(
    "torch",
    """
    add TT, sub TT, neg T, sum T, mean TC, cat L, stack LC, clone T, Tensor.view TC -> nothing
    Tensor.__mul__ TC, Tensor.__rmul__ TC, Tensor.__truediv__ TC, nn.Dropout T -> nothing
    relu T, sigmoid T, tanh T, exp T, sqrt T, softmax TC, F.log_softmax TC, nn.ReLU T -> out
    norm T, std T, logsumexp TC, Tensor.max T -> 0 out
    Tensor.max TC -> out1
    F.leaky_relu T, F.gelu T, abs T, Tensor.__pow__ TC, F.max_pool2d TC, nn.AvgPool2d T -> 0
    F.leaky_relu! T, F.elu! T, nn.LeakyReLU T train-inplace -> out
    F.relu6! T, F.silu! T, nn.SiLU T train-inplace -> nothing
    Tensor.__getitem__ TT, masked_fill TTC, F.cross_entropy TT, Tensor.__imul__ TT -> 1
    nn.Linear T, nn.Conv2d T -> 0 weight
    nn.LayerNorm T -> 0 weight bias
    nn.BatchNorm2d T -> 0 weight running_mean running_var
    """,
) + rows(
    "paddle",
    """
    F.relu T, F.sigmoid T, tanh T, exp T, sqrt T, F.softmax T, F.log_softmax T -> out
    F.leaky_relu T, F.gelu T -> 0
    multiply TT, matmul TT -> 0 1
    nn.Linear T, nn.LayerNorm T -> 0 weight
    divide TT -> 0 1 out
    F.silu T, max T -> 0 out
    add TT, subtract TT, scale TC, sum T, mean T, concat L, stack L, cast TC, clone T -> nothing
    """,
)

RESULTS = rows(
    "torch",
    """
    Tensor.contiguous T, Tensor.to TC, Tensor.float T, Tensor.cpu T -> usually-same
    Tensor.type_as TT, Tensor.cuda T -> usually-same
    nn.Identity T, nn.Dropout T eval, Tensor.__iadd__ TT, Tensor.add_ TC, F.relu! T -> same
    reshape TC, flatten T, nn.Flatten T -> usually-view
    Tensor.view TC, Tensor.T T, Tensor.__getitem__ TC, transpose TC, real T -> view
    einsum CT -> maybe-view
    chunk TC, split TC, unbind T, Tensor.__iter__ T -> pieces
    Tensor.expand TC, broadcast_to TC -> expanded
    Tensor.size T, Tensor.item T, Tensor.shape T -> value
    nn.Dropout T, Tensor.__getitem__ TT, Tensor.__getitem__ TL, clone T -> new
    """,
) + rows(
    "paddle",
    """
    Tensor.__iadd__ TT, Tensor.__isub__ TT, Tensor.__imul__ TT, Tensor.__itruediv__ TT -> new
    Tensor.__ipow__ TC, assign T, clone T, split TC -> new
    reshape TC, Tensor.__getitem__ TC -> view
    """,
)

WRITES = rows(
    "torch",
    """
    Tensor.__imul__ TC, Tensor.unsqueeze_ TC, Tensor.__setitem__ TTC, nn.init.normal_ T -> 0
    nn.Dropout T train-inplace -> 0
    nn.Dropout T eval-inplace, add TT -> nothing
    """,
) + rows(
    "paddle",
    """
    Tensor.__setitem__ TC, Tensor.add_ TT, Tensor.scale_ TC, Tensor.clip_ TC, F.relu_ T -> 0
    Tensor.reshape_ TC, Tensor.unsqueeze_ TC -> 0
    assign TT -> 1
    Tensor.__imul__ TT, Tensor.set_value TT, Tensor.copy_ TT -> nothing
    """,
)

FREES = rows(
    "torch",
    """
    add TT, sum T, mean T, cat L, Tensor.__getitem__ TC -> nothing
    Tensor.__mul__ TC, Tensor.__getitem__ TL, Tensor.__setitem__ TC -> 0
    """,
) + rows("paddle", "Tensor.__add__ TC, scale TC -> 0")


def slots(expected):
    return set(expected.split()) - {"nothing"}


@pytest.mark.parametrize(("framework", "call", "expected"), SAVED)
def test_what_is_saved(framework, call, expected):
    assert set(form(framework, call).get("saves", ())) == slots(expected)
    assert "may_save" not in form(framework, call)


@pytest.mark.parametrize(("framework", "call", "expected"), RESULTS)
def test_what_is_returned(framework, call, expected):
    assert form(framework, call).get("result", "new") == expected


@pytest.mark.parametrize(("framework", "call", "expected"), WRITES)
def test_what_is_written(framework, call, expected):
    assert set(form(framework, call).get("writes", ())) == slots(expected)


@pytest.mark.parametrize(("framework", "call", "expected"), FREES)
def test_what_a_backward_frees(framework, call, expected):
    assert set(form(framework, call).get("frees", ())) == slots(expected)


def test_torch_saves_a_factor_only_for_the_other_factors_gradient():
    assert form("torch", "mul TT")["saves"] == {"0": ["1"], "1": ["0"]}
    assert form("torch", "matmul TT")["saves"] == {"0": ["1"], "1": ["0"]}
    assert form("torch", "nn.Linear T")["saves"] == {"0": ["weight"], "weight": ["0"]}


def test_convolutions_and_paddle_save_both_factors_regardless():
    assert form("torch", "nn.Conv2d T")["saves"]["weight"] == ["0", "weight", "bias"]
    assert form("paddle", "multiply TT")["saves"] == {"0": ["0", "1"], "1": ["0", "1"]}


def test_writes_that_raise_no_version():
    assert form("torch", "nn.BatchNorm2d T")["hidden_writes"] == ["running_mean", "running_var"]
    assert "hidden_writes" not in form("torch", "nn.BatchNorm2d T eval")
    assert form("paddle", "Tensor.set_value TT")["hidden_writes"] == ["0"]
    assert form("paddle", "Tensor.copy_ TT")["hidden_writes"] == ["0"]


def test_only_initialisers_may_write_a_leaf():
    assert form("torch", "nn.init.normal_ T")["untracked"]
    assert "untracked" not in form("torch", "Tensor.normal_ T")


def test_tuples_of_outputs():
    assert form("torch", "max TC")["outputs"] == [True, False]
    assert form("torch", "max TC")["fields"] == ["values", "indices"]
    assert form("torch", "nn.LSTM TL")["outputs"] == [True, [True, True]]
    assert form("torch", "chunk TC")["outputs"] == "many"


def test_kernels_that_differ():
    attention = form("torch", "F.scaled_dot_product_attention TTT")
    assert "out" in attention["may_save"]
    assert "out" in attention["gpu_saves"]
    assert "out" not in form("torch", "nn.GRU T")["saves"]
    assert "out" in form("torch", "nn.GRU T")["gpu_saves"]


def test_random_draws():
    assert form("torch", "randn C") == {"random": True}
    assert form("torch", "zeros C") == {}
    assert form("paddle", "nn.Dropout T")["random"]
    assert "random" not in form("paddle", "nn.Dropout T eval")


def test_which_paddle_layers_take_inplace():
    layers = table("paddle")["layers"]
    names = ["ReLU", "LeakyReLU", "ELU", "Dropout", "SiLU"]
    assert [n for n in names if "inplace" in layers[f"paddle.nn.{n}"]["init"]] == names[3:]


@pytest.mark.parametrize("framework", ["torch", "paddle"])
def test_every_form_names_only_slots_that_it_has(framework):
    functions, layers = table(framework)["functions"], table(framework)["layers"]
    entries = [(e["forms"], []) for e in functions.values() if not isinstance(e, str)]
    for layer in layers.values():
        state = layer["parameters"] + layer["buffers"]
        entries += [(forms, state) for forms in layer["modes"].values()]
    for forms, state in entries:
        for key, facts in forms.items():
            assert re.fullmatch(r"[TLC.]*(?<!\.)(?<!CC)", key)
            operands = {str(at) for at, letter in enumerate(key) if letter in "TL"} | set(state)
            flows = set(facts.get("flows", ()))
            assert flows | set(facts.get("writes", ())) <= operands
            assert set(facts.get("frees", ())) <= flows
            for field in ("saves", "may_save", "gpu_saves"):
                for saved, sources in facts.get(field, {}).items():
                    assert saved in operands or re.fullmatch(r"out\d*", saved)
                    assert set(sources) <= flows
