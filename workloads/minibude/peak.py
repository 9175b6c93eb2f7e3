"""Prepare and launch the kernel that evaluates every pair, peak.cu."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from workloads.gpu.compiler import Compiler
from workloads.minibude.deck import Array, Deck
from workloads.minibude.layout import STERIC_HEIGHT, Layout, lay_out, stretches
from workloads.minibude.scorer import Cost, Scorer, ceil_div, executed, floats, upload
from workloads.minibude.validation import TOLERANCE, check_energies

SOURCE = Path(__file__).with_name("peak.cu")
DEFINES = {"POSES": 8, "BLOCK": 128, "UNROLL": 4}
PLACE_BLOCK = 128
BLOCKS_PER_SM = 32  # the least to launch, so that the last blocks leave little of the card idle
MAX_LIGAND_SLICES = 256
LONGEST_RUN = 256  # the hinges of more atoms could overflow their 32-bit sum
# A run's sum of u is rounded at the size of the run's length, and then weighted. This bounds the product of the two.
ROUNDING_BUDGET = 4096
AGREEMENT = TOLERANCE / 3

PER_PAIR = {"products": Cost(7.75, 11, 1), "differences": Cost(9.75, 14, 1)}
PER_MIDDLE_HINGE = Cost(1.5, 2)
PER_RUN = Cost(20, 8, 1)


def peak_scorer(deck: Deck, compiler: Compiler) -> Scorer:
    """Distances come from products, the quicker form, only if every pose of this deck then agrees with the safe one."""
    scorer = _scorers(deck, compiler)
    quick, safe = scorer("products"), scorer("differences")

    def energies(candidate: Scorer) -> Array:
        candidate.run()
        return np.asarray(candidate.energies.get())

    return quick if check_energies(energies(quick), energies(safe), "").error <= AGREEMENT else safe


def hinge_table(layout: Layout) -> Array:
    """The `Hinges` of each pair of types. A ramp is the difference of two hinges, at its end and at contact."""
    reach, knee = np.moveaxis(layout.reaches, -1, 0)
    outer, middle = np.moveaxis(layout.heights * layout.slopes, -1, 0)
    inner = STERIC_HEIGHT / layout.contact - outer - middle
    unused = np.zeros_like(reach)
    places = [1 / reach, layout.contact / reach, knee / reach, unused]
    return np.stack([*places, outer * reach, inner * reach, middle * reach, unused], axis=-1)


def _scorers(deck: Deck, compiler: Compiler) -> Callable[[str], Scorer]:
    import cupy

    layout = lay_out(deck)
    table = hinge_table(layout)
    steepest = np.abs(table[..., 4]).max(axis=0)
    runs = stretches(layout.protein["type"], np.clip(ROUNDING_BUDGET / (steepest + 1), 4, LONGEST_RUN).astype(int))
    positions = layout.protein["position"].astype(float)

    count, poses, origin = np.int32(deck.pose_count), upload(deck.poses), floats(layout.centre)
    energies, placements = cupy.empty(deck.pose_count, np.float32), cupy.empty(12 * deck.pose_count, np.float32)
    arguments = [
        upload(np.column_stack([positions, (positions**2).sum(axis=1)]), np.float32),
        *(upload(np.pad(runs, ((0, 0), (0, 1))), np.int32), np.int32(len(runs))),
        *(upload(layout.ligand), np.int32(len(layout.ligand))),
        *(upload(table, np.float32), np.int32(table.shape[1])),
    ]
    tiles = ceil_div(deck.pose_count, DEFINES["POSES"] * DEFINES["BLOCK"])
    slices = ceil_div(len(deck.ligand), ceil_div(len(deck.ligand), MAX_LIGAND_SLICES))
    wanted = BLOCKS_PER_SM * cupy.cuda.Device().attributes["MultiProcessorCount"]
    grid = (tiles, slices, min(len(runs), ceil_div(wanted, tiles * slices)))
    with_middle = np.bincount(layout.ligand["type"]) @ (table[..., 6] != 0) @ np.bincount(layout.protein["type"])
    place = compiler.kernel(SOURCE, "place_poses", **DEFINES)

    def scorer(form: str) -> Scorer:
        score = compiler.kernel(SOURCE, f"score_by_{form}", **DEFINES)

        def run() -> None:
            place(ceil_div(deck.pose_count, PLACE_BLOCK), PLACE_BLOCK, poses, count, origin, placements, energies)
            score(grid, DEFINES["BLOCK"], *arguments, placements, count, energies)

        work = executed(
            (deck.interactions, PER_PAIR[form]),
            (deck.pose_count * int(with_middle), PER_MIDDLE_HINGE),
            (deck.pose_count * len(deck.ligand) * len(runs), PER_RUN),
        )
        return Scorer(run, energies, work, {"distances": form})

    return scorer
