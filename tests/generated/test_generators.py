"""The generators and their references are right, whatever autofix does."""

# ruff: noqa: E402
import pytest

from tests.support.frameworks import require

require("torch")

import torch
from hypothesis import HealthCheck, given, settings

from tests.generated.catalogue import catalogue, table
from tests.generated.running import agree, run, run_out_of_place
from tests.generated.tensor_programs import PRELUDE, tensor_programs
from tests.generated.training_programs import training_programs, trains_like_any

pytestmark = pytest.mark.filterwarnings("ignore")
few = settings(
    max_examples=30,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)


def program(statements):
    return PRELUDE + statements.replace("; ", "\n") + "\nloss.backward()\n"


def test_most_of_the_table_can_be_drawn():
    assert len(catalogue()) > 0.9 * (len(table()["functions"]) + len(table()["layers"]))


@pytest.mark.parametrize(
    ("faulty", "functional"),
    [
        ("a = h.exp(); a += h; loss = a.sum()", "loss = (h.exp() + h).sum()"),
        ("h *= h; loss = h.sum()", "loss = (h * h).sum()"),
        (
            "a = h.exp(); alias = a; a[2:] *= 3; loss = (alias**2).sum()",
            "a = h.exp(); loss = (torch.cat([a[:2], a[2:] * 3]) ** 2).sum()",
        ),
        (
            "a, b = h.chunk(2); b *= 3; loss = (h**2).sum()",
            "loss = (torch.cat([h[:2], h[2:] * 3]) ** 2).sum()",
        ),
        ("weight *= 3; loss = (weight**2).sum()", "loss = ((weight * 3) ** 2).sum()"),
    ],
)
def test_the_reference_is_the_program_written_out_of_place(faulty, functional):
    assert run(program(faulty)).is_fault
    assert agree(run_out_of_place(program(faulty)), run(program(functional)))


@pytest.mark.parametrize("wrong", ["a = a + 1", "a.data += 1"])
def test_the_reference_refuses_a_repair_that_hides_a_write(wrong):
    faulty = program("a = h.exp(); alias = a; a += 1; loss = (alias**2).sum()")
    repaired = run(faulty.replace("a += 1", wrong))
    assert repaired.error is None
    assert not agree(run_out_of_place(faulty), repaired)


def test_a_kernel_that_reads_its_own_output_is_not_a_valid_program():
    outcome = run(program("h.addmm_(h, h); loss = h.sum()"))
    assert isinstance(outcome.error, ValueError)
    assert not outcome.is_fault


def test_the_reference_adds_up_two_backwards():
    reference = run_out_of_place(program("loss = (h * 2).sum(); loss.backward()"))
    assert torch.equal(reference.leaves[0].grad, torch.full((4, 4), 4.0))


@few
@given(tensor_programs())
def test_the_reference_leaves_a_working_program_as_it_is(source):
    outcome = run(source)
    assert outcome.is_fault or agree(outcome, run_out_of_place(source))


@few
@given(training_programs())
def test_a_right_program_always_trains_the_same_and_its_twin_does_not(twins):
    require("paddle")
    assert trains_like_any(twins.sound[0], twins.sound[:1])
    assert not trains_like_any(twins.broken, twins.sound)
