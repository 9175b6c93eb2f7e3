"""Time miniBUDE's GPU variants side by side, on the given decks and on generated ones of other shapes. Needs a GPU.

python benchmarks/minibude.py [DECK...]
"""

import sys

import cupy

from workloads.ceilings import measure
from workloads.contract import Context
from workloads.gpu.stopwatch import time_in_turn
from workloads.minibude import MiniBude

VARIANTS = ("base", "peak", "culled")
GENERATED = [  # protein atoms, ligand atoms, poses
    (938, 26, 1024),
    (938, 26, 65_536),
    (938, 26, 1_048_576),
    (300, 9, 100_003),
    (5000, 60, 50_000),
    (50_000, 40, 20_000),
    (1500, 700, 30_000),
]


def row(workload, ceilings):
    cases = {variant: workload.prepare(variant, Context()) for variant in VARIANTS}
    seconds = time_in_turn({variant: case.run for variant, case in cases.items()}, rounds=3)
    checks = {variant: case.check() for variant, case in cases.items()}
    assert all(check.passed for check in checks.values()), checks
    cells = [
        "{deck}, {protein:,} × {ligand:,} × {poses:,}".format(**workload.problem()),
        *(f"{seconds[variant] * 1e3:.4g}" for variant in VARIANTS),
        f"{cases['base'].executed['issue'] / seconds['base'] / ceilings['issue']:.0%}",
        f"{cases['peak'].executed['sfu'] / seconds['peak'] / ceilings['sfu']:.0%}",
        f"{checks['culled'].details['evaluated_percent']}%",
        f"{max(check.error for check in checks.values()):.1e}",
    ]
    return f"| {' | '.join(cells)} |"


def main():
    ceilings = measure(["issue", "sfu"])
    print(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode())
    print("| protein × ligand × poses | base, ms | peak, ms | culled, ms |", end=" ")
    print("base, of issue | peak, of square roots | pairs that culled evaluates | largest error |\n" + "|---" * 8 + "|")
    for deck in sys.argv[1:]:
        print(row(MiniBude(deck=deck), ceilings))
    for protein, ligand, poses in GENERATED:
        print(row(MiniBude(generated_protein=protein, generated_ligand=ligand, poses=poses), ceilings))


if __name__ == "__main__":
    main()
