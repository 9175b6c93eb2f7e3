"""Time the stencil's own variants, the cost of calling `jacobi`, and validation. Needs a GPU.

python benchmarks/stencil.py
"""

import statistics
import time
from functools import partial

import cupy

from workloads.ceilings import measure
from workloads.contract import Context
from workloads.gpu.compiler import Compiler
from workloads.gpu.stopwatch import stopwatch, time_in_turn
from workloads.stencil import Stencil, jacobi
from workloads.stencil.field import Field

STEPS = 20
REST_S = 0.2
GRIDS = [
    (512, 512, 512, "fp32"),
    (1024, 1024, 512, "fp32"),
    (500, 333, 257, "fp32"),
    (512, 512, 64, "fp32"),
    (511, 511, 511, "fp32"),
    (700, 900, 150, "fp32"),
    (4096, 4096, 16, "fp32"),
    (40, 2000, 2000, "fp32"),
    (200, 200, 200, "fp32"),
    (64, 64, 64, "fp32"),
    (2048, 1030, 1030, "fp32"),
    (512, 512, 512, "fp64"),
    (1024, 1024, 512, "fp64"),
    (500, 333, 257, "fp64"),
    (301, 402, 503, "fp64"),
]
# The edge of a cube, and steps.
CALLS = [(3, 1), (3, 100), (16, 1000), (32, 30), (64, 100), (100, 7), (256, 1), (256, 100)]


def time_variants(stencil, copy_bytes_per_s):
    cases = {variant: stencil.prepare(variant, Context()) for variant in ("base", "peak")}
    grid = cupy.empty(stencil.grid.shape, stencil.grid.real)
    Field(stencil.grid, Compiler()).fill(grid, seed=0)
    # Timed apart, because `peak` reaches the power cap, which holds the clock down for whatever runs next.
    time.sleep(REST_S)
    seconds = time_in_turn({"base": cases["base"].run}, rounds=3)
    seconds |= time_in_turn({"peak": cases["peak"].run, "jacobi": partial(jacobi, grid, stencil.steps)}, rounds=3)
    start = time.perf_counter()
    assert cases["peak"].check().passed
    check_s = time.perf_counter() - start
    assert cases["base"].check().passed
    rates = " | ".join(f"{cases['base'].nominal[0].amount / each:,.0f}" for each in seconds.values())
    share = cases["base"].executed["copy"] / seconds["base"] / copy_bytes_per_s
    pick = "{tile}, {steps_per_pass} steps".format(**cases["peak"].choices)
    return f"{rates} | {share:.0%} | {pick} | {check_s * 1e3:.0f}"


def time_call(edge, steps):
    """What `jacobi` adds to its kernels: the wall time of a call and a wait, less the time of the kernels alone."""
    call = partial(jacobi, cupy.zeros((edge,) * 3, "float32"), steps)

    def wall_s():
        start = time.perf_counter()
        call()
        cupy.cuda.runtime.deviceSynchronize()
        return time.perf_counter() - start

    wall_s()
    pairs = [(stopwatch().sample(call, cold=False), wall_s()) for _ in range(31)]
    kernels_s = statistics.median(kernels for kernels, _ in pairs)
    return f"{kernels_s * 1e6:,.0f} | {statistics.median(wall - kernels for kernels, wall in pairs) * 1e6:.0f}"


def main():
    copy_bytes_per_s = measure(["copy"])["copy"]
    print(f"Gcells/s over {STEPS} steps; copy {copy_bytes_per_s / 1e9:,.0f} GB/s\n")
    print("| grid | base | peak | jacobi | base, of copy | peak's pick | check, ms |\n" + "|---" * 7 + "|")
    for nx, ny, nz, precision in GRIDS:
        cupy.get_default_memory_pool().free_all_blocks()
        stencil = Stencil(nx, ny, nz, STEPS, precision)
        if 9 * stencil.grid.nbytes < cupy.cuda.runtime.memGetInfo()[0]:
            print(f"| {nx} × {ny} × {nz} {precision} | {time_variants(stencil, copy_bytes_per_s)} |")
    print("\n| grid | steps | kernels, µs | the call adds, µs |\n" + "|---" * 4 + "|")
    for edge, steps in CALLS:
        print(f"| {edge}³ | {steps} | {time_call(edge, steps)} |")


if __name__ == "__main__":
    main()
