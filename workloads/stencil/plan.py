"""Rank the ways to take some steps over a grid, by a model of their time. Nothing here runs on the card."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass

from workloads.gpu.compiler import Compiler
from workloads.gpu.sizing import multiprocessors
from workloads.stencil.grid import Grid
from workloads.stencil.passes import Block, Schedule, Tile, default_planes


@dataclass(frozen=True)
class Pace:
    """How a tile runs on an H100. Other cards need only be in proportion."""

    plane_ns: float  # for a wave of blocks to take a plane
    max_chunk: int  # over a longer one, neighbouring blocks drift apart and stop sharing their rims through L2


SMALL_TILE = Tile(steps=4, lanes=16, rows=4, threads=128, blocks_per_sm=2)  # fits any card's shared memory
# By the size of a cell and whether rows are aligned.
TILES: Mapping[tuple[int, bool], Mapping[Tile, Pace]] = {
    (4, True): {
        Tile(steps=5, lanes=32, rows=4, threads=256, split=True): Pace(1150, 128),
        Tile(steps=4, lanes=32, rows=5, threads=256): Pace(1320, 128),
        Tile(steps=4, lanes=16, rows=5, threads=256): Pace(1500, 32),
        SMALL_TILE: Pace(1100, 64),
    },
    (4, False): {Tile(steps=4, lanes=16, rows=4, threads=256): Pace(1450, 128), SMALL_TILE: Pace(1250, 80)},
    (8, True): {Tile(steps=4, lanes=32, rows=3, threads=384): Pace(1240, 128), SMALL_TILE: Pace(1010, 128)},
    (8, False): {Tile(steps=4, lanes=16, rows=4, threads=256): Pace(1260, 128), SMALL_TILE: Pace(1070, 128)},
}
# Bytes of the grid that memory lets a multiprocessor read and write in a nanosecond.
SINGLE_BYTES_PER_NS, FUSED_BYTES_PER_NS = 11.0, 8.9
LAUNCH_NS = 5000  # the host's, which no pass can beat
MAX_FUSED_NX = 1 << 24  # offsets within a tile have 32 bits
BLOCK_THREADS, MAX_BLOCK_Z = 256, 64


@dataclass(frozen=True)
class Card:
    multiprocessors: int
    shared_bytes: int  # the most that one block may have

    @staticmethod
    def current() -> "Card":
        import cupy

        return Card(multiprocessors(), cupy.cuda.Device().attributes["MaxSharedMemoryPerBlockOptin"])


@dataclass(frozen=True)
class Leg:
    """Some passes of one kind: single steps, or fused ones over chunks of planes."""

    shape: Block | Tile
    chunk: int
    passes: int
    pass_ns: float

    @property
    def steps(self) -> int:
        """In each pass."""
        return self.shape.steps if isinstance(self.shape, Tile) else 1

    def describe(self, grid: Grid) -> str:
        if isinstance(self.shape, Block):
            return str(self.shape)
        return f"{self.shape.width(grid)}×{self.shape.height}×{self.chunk} cells"


Plan = tuple[Leg, ...]  # the full passes, then one for the steps that are left over


def plans(grid: Grid, steps: int, card: Card) -> list[Plan]:
    """A plan for each tile that suits the card, and one of single steps; the most promising first."""
    found: list[Plan] = [(_single(grid, card, steps),)]
    for tile, pace in TILES[grid.itemsize, grid.is_aligned].items():
        if tile.shared_bytes > card.shared_bytes or grid.nx > MAX_FUSED_NX:
            continue
        passes, rest = divmod(steps, tile.steps)
        legs = [_fused(grid, card, tile, pace, passes)] if passes else []
        if rest == 1:
            legs.append(_single(grid, card, 1))
        elif rest:
            legs.append(_fused(grid, card, dataclasses.replace(tile, steps=rest, split=False), pace, 1))
        found.append(tuple(legs))
    return sorted(dict.fromkeys(found), key=predicted_ns)


def predicted_ns(plan: Plan) -> float:
    return sum(leg.passes * max(leg.pass_ns, LAUNCH_NS) for leg in plan)


def schedule_of(plan: Plan, grid: Grid, compiler: Compiler) -> Schedule:
    """Compile and load the plan's kernels."""
    return [
        (leg.shape.make_pass(grid, compiler, leg.chunk), leg.passes)
        if isinstance(leg.shape, Tile)
        else (leg.shape.make_pass(grid, compiler), leg.passes)
        for leg in plan
    ]


def _single(grid: Grid, card: Card, passes: int) -> Leg:
    """With a block that is no wider or taller than a thin grid needs."""
    x = min(_power_of_two(grid.nx // grid.aligned_cells), 32)
    y = min(_power_of_two(grid.ny), BLOCK_THREADS // x)
    z = min(BLOCK_THREADS // (x * y), MAX_BLOCK_Z, _power_of_two(grid.nz // 2))
    block = Block(x, y, z, default_planes(grid))
    covered_bytes = math.prod(block.counts(grid)) * x * y * z * block.planes * grid.aligned_cells * grid.itemsize
    return Leg(block, 0, passes, covered_bytes / (SINGLE_BYTES_PER_NS * card.multiprocessors))


def _fused(grid: Grid, card: Card, tile: Tile, pace: Pace, passes: int) -> Leg:
    """With the chunk that wastes least: short ones repeat planes, and long ones leave the last wave half empty."""
    slots = card.multiprocessors * min(tile.blocks_per_sm, card.shared_bytes // tile.shared_bytes)
    tiles = math.prod(tile.counts(grid))

    def planes_in_turn(chunk: int) -> int:
        waves = math.ceil(tiles * math.ceil(grid.nz / chunk) / slots)
        return waves * (min(chunk + tile.steps, grid.nz) + tile.steps)

    chunk = min(range(1, min(grid.nz, pace.max_chunk) + 1), key=planes_in_turn)
    memory_ns = grid.nbytes / (FUSED_BYTES_PER_NS * card.multiprocessors)
    return Leg(tile, chunk, passes, max(planes_in_turn(chunk) * pace.plane_ns, memory_ns))


def _power_of_two(at_least: int) -> int:
    return 1 << max(at_least - 1, 0).bit_length()
