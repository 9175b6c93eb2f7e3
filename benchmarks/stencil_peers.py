"""Time the stencil beside torch.compile and JAX, each written in several ways, of which the fastest counts.

    python benchmarks/stencil_peers.py

Needs a GPU with 60 GB, torch and jax. Each peer has a process per grid, so that they compile at the same time. Then
all are timed in turn, by the wall clock from the call to the end of the work, and every result is checked.
"""

import multiprocessing
import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import cupy

from workloads.contract import Context
from workloads.gpu.compiler import Compiler
from workloads.stencil import Stencil, jacobi
from workloads.stencil.field import Field
from workloads.stencil.grid import C0, C1, INTERIOR
from workloads.stencil.problem import Problem
from workloads.stencil.slices import next_interior
from workloads.stencil.validation import rounding_tolerance

STEPS, ROUNDS = 100, 3
STENCILS = [
    Stencil(512, 512, 512, STEPS),
    Stencil(1024, 1024, 512, STEPS),
    Stencil(500, 333, 257, STEPS),
    Stencil(257, 333, 500, STEPS),
    Stencil(512, 512, 64, STEPS),
    Stencil(512, 512, 512, STEPS, "fp64"),
    Stencil(500, 333, 257, STEPS, "fp64"),
]
held = {}  # in a peer's process: its input, and its ways of running


def interior_mask(arange, shape):
    z, y, x = ((arange(extent) > 0) & (arange(extent) < extent - 1) for extent in shape)
    return z[:, None, None] & y[:, None] & x


def torch_runs(source):
    """The steps are replayed from a CUDA graph, so that torch's time between kernels does not count."""
    import torch

    first = torch.from_dlpack(source)
    pair = [first.clone(), first.clone()]
    pool = torch.cuda.graph_pool_handle()

    def assign(a, _):
        b = a.clone()
        b[INTERIOR] = next_interior(a, C0, C1)
        return b

    def in_place(a, b):
        b[INTERIOR] = next_interior(a, C0, C1)
        return b

    def select(a, _):
        padded = torch.nn.functional.pad(next_interior(a, C0, C1), (1,) * 6)
        return torch.where(interior_mask(partial(torch.arange, device="cuda"), a.shape), padded, a)

    def capture(step):
        compiled, graph = torch.compile(step, dynamic=False, fullgraph=True), torch.cuda.CUDAGraph()
        compiled(compiled(first, pair[0]), pair[1])
        with torch.cuda.graph(graph, pool=pool):
            now = first
            for i in range(STEPS):
                now = compiled(now, pair[i % 2])
        return lambda: (graph.replay(), now)[1]

    return {step.__name__: capture(step) for step in (assign, in_place, select)}


def jax_runs(source):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    first = jnp.from_dlpack(source)

    def assign(_, a):
        return a.at[INTERIOR].set(next_interior(a, C0, C1))

    def select(_, a):
        return jnp.where(interior_mask(jnp.arange, a.shape), jnp.pad(next_interior(a, C0, C1), 1), a)

    def fenced(i, a):  # two of these in a turn of the loop alternate between buffers, with no copy
        return jax.lax.optimization_barrier(select(i, a))

    def loop(step, unroll):
        compiled = jax.jit(lambda a: jax.lax.fori_loop(0, STEPS, step, a, unroll=unroll)).lower(first).compile()
        return lambda: compiled(first).block_until_ready()

    ways = [(assign, 1), (select, 1), (select, 2), (fenced, 2)]
    return {f"{step.__name__}, unroll {unroll}": loop(step, unroll) for step, unroll in ways}


def initial_grid(stencil):
    source = cupy.empty(stencil.grid.shape, stencil.grid.real)
    Field(stencil.grid, Compiler()).fill(source, seed=0)
    cupy.cuda.runtime.deviceSynchronize()
    return source


def wall_s(run):
    cupy.cuda.runtime.deviceSynchronize()
    start = time.perf_counter()
    run()
    cupy.cuda.runtime.deviceSynchronize()
    return time.perf_counter() - start


def compile_peer(make_runs, stencil):
    held["source"] = initial_grid(stencil)
    held["runs"] = make_runs(held["source"])


def pick_way(stencil):
    """Check every way against `jacobi`, keep the fastest, and return its name."""
    expected = jacobi(held["source"], STEPS)
    seconds = {}
    for name, run in held["runs"].items():
        found = Field(stencil.grid, Compiler()).compare(cupy.from_dlpack(run()), expected)
        tolerance = rounding_tolerance(Problem(stencil.grid, STEPS, C0, C1, 0))
        assert found.largest_difference <= tolerance * found.largest_interior, (name, found)
        seconds[name] = wall_s(run)
    held["best"] = min(seconds, key=seconds.get)
    del expected
    cupy.get_default_memory_pool().free_all_blocks()
    return held["best"]


def time_best():
    return wall_s(held["runs"][held["best"]])


def compare(stencil, peers):
    ways = {name: process.submit(pick_way, stencil).result() for name, process in peers.items()}
    peak = stencil.prepare("peak", Context())
    ours = {"peak": peak.run, "jacobi": partial(jacobi, initial_grid(stencil), STEPS)}
    for run in ours.values():
        run()
    rounds = [
        {name: process.submit(time_best).result() for name, process in peers.items()}
        | {name: wall_s(run) for name, run in ours.items()}
        for _ in range(ROUNDS)
    ]
    assert peak.check().passed
    rate = {name: peak.nominal[0].amount / statistics.median(one[name] for one in rounds) for name in rounds[0]}
    cells = [f"{rate[name]:,.0f} ({ways[name]})" for name in peers]
    cells += [f"{rate[name]:,.0f} ({rate[name] / max(rate[peer] for peer in peers):.2f}×)" for name in ours]
    return " | ".join(cells)


def main():
    os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="false", TORCHINDUCTOR_COMPILE_THREADS="1", OMP_NUM_THREADS="1")
    makers = {"torch.compile": torch_runs, "JAX": jax_runs}
    spawn = multiprocessing.get_context("spawn")
    peers = {stencil: {name: ProcessPoolExecutor(1, spawn) for name in makers} for stencil in STENCILS}
    compiling = [
        peers[stencil][name].submit(compile_peer, makers[name], stencil) for stencil in peers for name in makers
    ]
    for future in compiling:
        future.result()
    print(f"Gcells/s over {STEPS} steps\n\n| grid | torch.compile | JAX | peak | jacobi |\n" + "|---" * 5 + "|")
    for stencil, processes in peers.items():
        print(f"| {stencil.nx} × {stencil.ny} × {stencil.nz} {stencil.precision} | {compare(stencil, processes)} |")
        cupy.get_default_memory_pool().free_all_blocks()
        for process in processes.values():
            process.shutdown(wait=False)


if __name__ == "__main__":
    main()
