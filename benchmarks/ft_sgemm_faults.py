"""FT-SGEMM's accuracy, false alarms and fault campaigns: python benchmarks/ft_sgemm_faults.py"""

import itertools
from collections import Counter

import cupy
import numpy as np

from workloads.ft_sgemm import variants
from workloads.ft_sgemm.data import KINDS, make_operands
from workloads.ft_sgemm.faults import draw
from workloads.ft_sgemm.product import UNIT_ROUNDOFF, Shape
from workloads.ft_sgemm.validation import Oracle, relative_errors, tolerance
from workloads.gpu.compiler import Compiler

SQUARE = Shape(4096, 4096, 4096)
SHAPES = [Shape(*sides) for sides in [(256,) * 3, (1024,) * 3, (3001, 2049, 4097), (4096, 4096, 64), (256, 256, 65536)]]
PROTECTED = ("peak", "base")
PRODUCTS, FAULTS_EACH = 20, 500


def multiply(name, operands, **options):
    built, result = variants.build(name, operands, Compiler(), tile="large", **options), operands.empty_result()
    operands.restore(result)
    before = built.counts()
    built.multiply(operands.a, operands.b, result, 1, 0)
    return result, built.counts().since(before)


def struck(result, faults):
    return result[faults["row"], faults["column"]].get()


def accuracy():
    print("largest error of peak / of cuBLAS, in units of 2^-24 |A| |B|, on", *map(tuple, [SQUARE, *SHAPES]))
    for data in KINDS:
        oracles = (Oracle(make_operands(shape, data, 0, "gpu")) for shape in [SQUARE, *SHAPES])
        errors = [
            [o.largest_error(multiply(name, o.operands)[0]) / UNIT_ROUNDOFF for name in ("peak", "vendor")]
            for o in oracles
        ]
        print(f"{data:12}", *(f"{peak:5.2f} / {vendor:<6.2f}" for peak, vendor in errors))


def clean_runs():
    totals = {name: Counter() for name in PROTECTED}
    for seed, (shape, data) in zip(range(1000), itertools.cycle(itertools.product(SHAPES, KINDS))):
        operands = make_operands(shape, data, seed, "gpu")
        for name, total in totals.items():
            counts = multiply(name, operands)[1]
            total.update(runs=1, alarms=counts.detected, rechecked=counts.rechecked)
    print("\nclean runs, each on new data:", {name: dict(total) for name, total in totals.items()})


def threshold_exponent(name, oracle):
    """A group's threshold follows its own data. This is twice the smallest power of two of |A| |B| that is caught in
    each of some 6,000 groups: a bound on them all."""
    for exponent in range(-8, -40, -1):
        faults = draw(SQUARE, 10_000, "add", -exponent, oracle.magnitudes, (exponent, exponent))
        apart = faults[np.unique([faults["row"] // 32, faults["column"] // 64], axis=1, return_index=True)[1]]
        if multiply(name, oracle.operands, faults=apart)[1].corrected < len(apart):
            return exponent + 2
    raise SystemExit("errors too small to change an accumulator were caught")


def above_threshold(name, oracle, data):
    """Added errors from the threshold up to 2^20 |A| |B|, and one product in ten with NaNs."""
    smallest, total, clean = threshold_exponent(name, oracle), Counter(), multiply(name, oracle.operands)[0]
    for seed in range(PRODUCTS):
        faults = draw(SQUARE, FAULTS_EACH, "add" if seed % 10 else "nan", seed, oracle.magnitudes, (smallest, 20))
        result, counts = multiply(name, oracle.operands, faults=faults)
        total.update(injected=counts.injected, detected=counts.detected, corrected=counts.corrected)
        total["as without faults"] += int(np.sum(struck(result, faults) == struck(clean, faults)))
        total["invalid products"] += not oracle.largest_error(result) <= tolerance(data, SQUARE.k)
    print(f"{name} {data}: threshold 2^{smallest} |A| |B|;", dict(total))


def bit_flips(name, oracle, data):
    """A flip that is not repaired is harmless if it leaves its element within twice cuBLAS's largest error."""
    limit = 2 * oracle.largest_error(multiply("vendor", oracle.operands)[0])
    total, largest = Counter(), 0.0
    for seed in range(PRODUCTS):
        faults = draw(SQUARE, FAULTS_EACH, "flip", seed, oracle.magnitudes)
        result, counts = multiply(name, oracle.operands, faults=faults)
        errors = relative_errors(*(struck(matrix, faults) for matrix in (result, oracle.product, oracle.magnitude)))
        escaped = int(np.sum(errors > limit))
        total.update(repaired=counts.corrected, harmless=counts.injected - counts.corrected - escaped, escaped=escaped)
        largest = max(largest, errors.max())
    print(f"{name} {data}: bit flips", dict(total), f"largest error left {largest:.2g}, harmless up to {limit:.2g}")


def campaigns():
    print(f"\nfaults in products of n = {SQUARE.n}")
    for data in "uniform", "normal", "positive", "graded":
        oracle = Oracle(make_operands(SQUARE, data, 0, "gpu"))
        for name in PROTECTED:
            above_threshold(name, oracle, data)
            bit_flips(name, oracle, data)


if __name__ == "__main__":
    print(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode())
    accuracy()
    campaigns()
    clean_runs()
