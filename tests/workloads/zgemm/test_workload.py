import itertools
from dataclasses import replace

import numpy as np
import pytest
from support import validated

from workloads.contract import BadInput, Context, RunFailed
from workloads.zgemm import Zgemm, reference
from workloads.zgemm.gemm import Gemm
from workloads.zgemm.matrices import random_operands

CPU = Context(device="cpu")
SMALL = Zgemm(batch=3, m=5, n=7, k=9)


@pytest.mark.parametrize("compute", [reference.numpy_product, reference.real_products, reference.plain_loops])
def test_each_host_method_gives_a_product_worked_by_hand(compute):
    a, b, c = np.array([[[1 + 2j], [3j]]]), np.array([[[2, 1 - 1j]]]), np.array([[[10 + 0j]]])
    compute(Gemm(1, 1, 1, 2, "C", "T", alpha=1j, beta=2), a, b, c)
    assert c.item() == 27 - 1j  # i × ((1 − 2i) × 2 − 3i × (1 − i)) + 2 × 10


@pytest.mark.parametrize(("op_a", "op_b"), list(itertools.product("NTC", repeat=2)))
@pytest.mark.parametrize("scalars", [{}, {"alpha": "0.29-0.86i", "beta": "-0.48+0.38i"}])
def test_the_reference_validates(op_a, op_b, scalars):
    check = validated(replace(SMALL, op_a=op_a, op_b=op_b, **scalars).prepare("reference", CPU))
    assert check.passed
    assert check.error > 0
    assert check.details == {"culprit": "none"}


def test_an_output_that_was_never_computed_fails():
    case = SMALL.prepare("reference", CPU)
    case.run()
    case.reset()
    assert not case.check().passed


def test_rates_count_eight_flops_a_term_and_read_c_only_with_beta():
    def amounts(workload):
        return [(rate.name, round(rate.amount * 1e9)) for rate in workload.prepare("reference", CPU).nominal]

    assert amounts(SMALL) == [("gflops", 8 * 3 * 5 * 7 * 9), ("gbytes_per_s", 16 * 3 * (45 + 63 + 35))]
    assert amounts(replace(SMALL, beta=1))[1] == ("gbytes_per_s", 16 * 3 * (45 + 63 + 70))


def test_the_seed_fixes_the_inputs():
    first, again, other = (random_operands(SMALL.gemm, "cpu", seed).a for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_the_problem_names_only_what_differs_from_the_defaults():
    sizes = {"batch": 3, "m": 5, "n": 7, "k": 9}
    assert replace(SMALL, alpha="1+0i", beta=0).problem() == sizes
    assert replace(SMALL, beta=2, op_b="C").problem() == {**sizes, "beta": 2.0, "op_b": "C"}


@pytest.mark.parametrize("text", ["0.5-2i", "0.5-2j", "(0.5-2J)", " 5e-1 - 2.0 i"])
def test_a_complex_scalar_means_the_same_however_it_is_spelled(text):
    assert replace(SMALL, alpha=text).problem()["alpha"] == "0.5-2.0i"


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"alpha": "one"}, "workload.alpha='one' is not a finite number"),
        ({"beta": "0,5"}, "workload.beta='0,5' is not a finite number"),
        ({"beta": float("inf")}, "not a finite number"),
        ({"beta": float("nan")}, "must have a magnitude"),
        ({"alpha": 1e200}, "must have a magnitude"),
        ({"alpha": 0}, "no product"),
        ({"k": 2**40}, "sides of up to"),
        ({"batch": 2**31}, "split the batch"),
        ({"batch": 1, "m": 10**5, "n": 10**5, "k": 10**6}, "the limit is"),
    ],
)
def test_bad_parameters_are_refused_by_name(fields, complaint):
    with pytest.raises(BadInput, match=complaint):
        replace(SMALL, **fields)


def test_a_problem_larger_than_the_host_is_refused_before_it_is_made(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"available": 1000}))
    with pytest.raises(RunFailed, match="host memory, and 1,000 bytes are free"):
        SMALL.prepare("reference", CPU)
