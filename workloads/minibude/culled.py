"""Prepare and launch the kernels that skip pairs out of reach, culled.cu."""

from pathlib import Path

import numpy as np

from workloads.gpu.compiler import Compiler
from workloads.minibude.deck import Array, Deck
from workloads.minibude.layout import Layout, lay_out, stretches
from workloads.minibude.scorer import Cost, Scorer, ceil_div, executed, floats, upload

SOURCE = Path(__file__).with_name("culled.cu")
DEFINES = {"QUERIES": 4, "SCORE_BLOCK": 128, "TILE_SIDE": 8}
WARP, INDEX_BLOCK, MASK_SIDE = 32, 1024, 32  # as in the kernels
SORT_BLOCK = 256
GROUP_ATOMS = 32
QUERY_BYTES = 16
MAX_BATCH_QUERIES = 1 << 28
# Finer cells make tighter boxes, but scatter the sort's writes over more lines than L2 holds.
QUERIES_PER_CELL = 16
MIN_CELL_SIDE = 1.0  # Å
TALLY = np.dtype([("tasks", np.int32), ("tasks_taken", np.int32), ("terms_listed", np.uint64)])

PER_TERM = Cost(instructions=11.6, flops=16, special=1)
PER_QUERY = Cost(instructions=80, flops=48)  # counted, then sorted
PER_TASK = Cost(instructions=600, flops=200)


def culled_scorer(deck: Deck, compiler: Compiler) -> Scorer:
    import cupy

    build_index, count_queries, assign_tasks, sort_queries, score_tasks = (
        compiler.kernel(SOURCE, name, **DEFINES)
        for name in ("build_index", "count_queries", "assign_tasks", "sort_queries", "score_tasks")
    )
    layout = lay_out(deck)
    atoms, ligand_atoms = np.int32(len(deck.protein)), len(deck.ligand)
    ligand_types, protein_types = map(np.int32, layout.contact.shape)
    batch = _batch_poses(deck)
    groups, tiles = grids(layout, batch)
    task_queries, tile_cells = DEFINES["QUERIES"] * WARP, DEFINES["TILE_SIDE"] ** 3
    task_limit = batch * ligand_atoms // task_queries + len(tiles)  # each tile's last task may be nearly empty
    reach_table, term_table = term_tables(layout)
    low, high = layout.protein["position"].min(axis=0), layout.protein["position"].max(axis=0)
    bounds, region = floats((low + high) / 2, (high - low) / 2 + 1), floats(layout.centre, layout.half)
    scale = floats(0.5 / layout.half)

    protein, ligand, poses = upload(layout.protein), upload(layout.ligand), upload(deck.poses).view(np.float32)
    reaches, longest, terms = (
        upload(table, np.float32) for table in (reach_table, reach_table.max(axis=(1, 2)), term_table)
    )
    group_table, tile_table = upload(groups, np.int32), upload(tiles, np.int32)
    clustered, boxes = cupy.empty_like(protein), cupy.empty((ceil_div(len(deck.protein), WARP), 8), np.float32)
    masks = cupy.empty((int(ligand_types), MASK_SIDE, MASK_SIDE), np.uint32)
    placements, counts = cupy.empty(12 * batch, np.float32), cupy.empty(len(tiles) * tile_cells, np.int32)
    tasks, queries = cupy.empty((task_limit, 2), np.int32), cupy.empty((task_limit * task_queries, 4), np.float32)
    energies = cupy.empty(deck.pose_count, np.float32)
    starts = range(0, deck.pose_count, batch)
    tallies = cupy.empty((len(starts), TALLY.itemsize), np.uint8)
    batches = [
        (np.int32(min(batch, deck.pose_count - start)), poses[start:], energies[start:], tally)
        for start, tally in zip(starts, tallies, strict=True)
    ]

    sms = cupy.cuda.Device().attributes["MultiProcessorCount"]
    index_blocks = 1 + int(ligand_types) * MASK_SIDE + min(sms, ceil_div(max(batch, counts.size // 4), INDEX_BLOCK))
    score_blocks = sms * score_tasks.blocks_per_sm(DEFINES["SCORE_BLOCK"])
    index = (protein, atoms, bounds, clustered, boxes, reaches, ligand_types, protein_types, region, masks)
    search = (clustered, atoms, boxes, longest, reaches, terms, protein_types, tasks, queries)
    plane, cells = np.int32(deck.pose_count), np.int32(counts.size)

    def run() -> None:
        for count, own_poses, own_energies, tally in batches:
            grid = (ceil_div(int(count), SORT_BLOCK), len(groups))
            walk = (ligand, group_table, masks, scale, placements, count, counts)
            build_index(
                index_blocks,
                INDEX_BLOCK,
                *index,
                own_poses,
                plane,
                count,
                placements,
                own_energies,
                counts,
                cells,
                tally,
            )
            count_queries(grid, SORT_BLOCK, *walk)
            assign_tasks(len(tiles), tile_cells, tile_table, counts, tasks, tally)
            sort_queries(grid, SORT_BLOCK, *walk, queries)
            score_tasks(score_blocks, DEFINES["SCORE_BLOCK"], *search, tally, own_energies)

    run()  # the work depends on the geometry, so the kernels count it
    tally = tallies.get().view(TALLY)
    evaluated = int(tally["terms_listed"].sum()) * task_queries
    work = executed(
        (evaluated, PER_TERM),
        (deck.pose_count * ligand_atoms, PER_QUERY),
        (int(tally["tasks"].sum()) * WARP, PER_TASK),
    )
    return Scorer(run, energies, work, {"batches": len(batches), "evaluated": round(evaluated / deck.interactions, 4)})


def term_tables(layout: Layout) -> tuple[Array, Array]:
    """For each pair of types, the squared reach and the `Term` of its two ramps. A missing second one reaches nothing."""
    reaches = layout.reaches**2
    reaches[..., 1][layout.widths[..., 1] == 0] = 0
    steric = np.broadcast_to(-1 / layout.contact[..., None], reaches.shape)
    return reaches, np.stack([steric, -layout.slopes, layout.reaches * layout.slopes, layout.heights], axis=-1)


def grids(layout: Layout, poses: int) -> tuple[Array, Array]:
    """The `Group` and `Tile` records. Each ligand type has a grid over the region, as fine as its queries can fill."""
    side, size = DEFINES["TILE_SIDE"], 2 * layout.half.astype(float)
    grid_rows, tiles, first_cell = [], [], 0
    for kind, atoms in enumerate(np.bincount(layout.ligand["type"])):
        shape = _tiling(size, atoms * poses / (QUERIES_PER_CELL * side**3), side * MIN_CELL_SIDE)
        cells = shape * side
        strides = np.array([1, cells[0], cells[0] * cells[1]])
        corners = first_cell + side * strides @ np.indices(shape).reshape(3, -1)
        tiles.append(np.column_stack(np.broadcast_arrays(corners, strides[1], strides[2], kind)))
        grid_rows.append([first_cell, *cells])
        first_cell += cells.prod()
    groups = stretches(layout.ligand["type"], GROUP_ATOMS)
    return np.column_stack([groups, np.array(grid_rows)[groups[:, 2]]]), np.concatenate(tiles)


def _tiling(size: Array, tiles: float, min_side: float) -> Array:
    """How many tiles to put along each axis of a box, for about `tiles` in all that are as near to cubes as can be."""
    longest_first = np.sort(size)[::-1]
    sides = (longest_first.cumprod() / tiles) ** (1 / np.arange(1, 4))  # were the box a rod, a slab or a block
    return np.asarray(np.maximum(1, np.round(size / max(sides.max(), min_side))).astype(int))


def _batch_poses(deck: Deck) -> int:
    """How many poses to sort at once: even batches whose queries take at most a quarter of the card's memory."""
    import cupy

    queries = min(MAX_BATCH_QUERIES, cupy.cuda.runtime.memGetInfo()[1] // 4 // QUERY_BYTES)
    return ceil_div(deck.pose_count, ceil_div(deck.pose_count, max(1, queries // len(deck.ligand))))
