"""A workload of your own: out = a x + y."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from workloads.contract import Case, Check, Context, Count, Rate, Workload

A = np.float32(2.5)


@dataclass(frozen=True)
class Saxpy(Workload):
    variants = {"reference": ["cpu"], "base": ["gpu"]}

    n: Count
    block: Count

    def settings(self) -> list[str]:
        return ["block"]

    def probes(self, variant: str) -> dict[str, list[int]]:
        return {"n": [4 * self.n], "block": [128, 256, 1024]}

    def prepare(self, variant: str, context: Context) -> Case:
        if variant == "base":
            import cupy as xp  # here, because a login node need not have it
        else:
            xp = np
        x, y = xp.random.default_rng(context.seed).random((2, self.n), dtype=np.float32)
        out = xp.empty_like(x)

        def run() -> None:
            if variant == "base":
                kernel = context.compiler.kernel(Path(__file__).with_name("saxpy.cu"), "saxpy")
                kernel(-(-self.n // self.block), self.block, A, x, y, out, np.int64(self.n))
            else:
                np.add(A * x, y, out=out)

        def check() -> Check:
            error = float(abs(out - (float(A) * x.astype(np.float64) + y)).max())
            return Check(error, tolerance=1e-6, method="every element, against FP64")

        moved = 12 * self.n
        return Case(
            run,
            reset=lambda: out.fill(np.nan),
            check=check,
            nominal=[Rate("gbytes_per_s", "GB/s", moved / 1e9)],
            executed={"copy": moved, "fp32": 2 * self.n},
        )
