// Exact culling: only pairs that may be within reach are evaluated, and whole warps agree on which those are.
//
// A query is one ligand atom in one pose. Queries of all poses are sorted by type and place, so that a warp's task of
// TASK queries has one type and fills a small box. The warp lists the protein atoms that reach that box, and each lane
// then evaluates the same list, from shared memory, with no divergence. Five kernels do it, and keep nothing between runs:
//
//   build_index     sorts the protein into clusters of 32 atoms with their boxes; marks, for each ligand type, the parts
//                   of space that any atom reaches; turns poses into matrices; clears the counts
//   count_queries   counts the queries of each cell, and drops those that nothing reaches
//   assign_tasks    gives each tile of 8³ cells a whole number of tasks, with its cells along a Hilbert curve
//   sort_queries    writes each query to its cell's place: x, y, z and the pose
//   score_tasks     adds each query's energy to its pose
//
// The order only affects speed: a task's box is measured from its queries. Positions are relative to the centre of the
// region, outside which no query has any energy.
//
// Macros: QUERIES (per lane), SCORE_BLOCK, TILE_SIDE.
#include "docking.cuh"
#include "space.cuh"

constexpr int TASK = QUERIES * WARP;
constexpr int INDEX_BLOCK = 1024;
constexpr int PROTEIN_SIDE = 16;  // cells along each axis of the grid that orders the protein
constexpr int MASK_SIDE = WARP;   // the same for a mask, in which a row of cells along x is one word
constexpr int MASK_WORDS = MASK_SIDE * MASK_SIDE;
constexpr int TERMS = 2;          // ramps for each pair of types; the first carries the steric term too
constexpr int LIST_LENGTH = (TERMS + 1) * WARP;

// Some ligand atoms of one type, and that type's grid of cells over the region.
struct Group {
    int first_atom, atoms, type, first_cell;
    int3 cells;
};

struct Tile {
    int first_cell, row_cells, plane_cells, type;
};

struct alignas(8) Task {
    int type, queries;
};

// energy = weight * clip(1 + steric_slope * distance) + height * clip(offset + slope * distance)
struct alignas(16) Term {
    float steric_slope, slope, offset, height;
};

struct Tally {
    int tasks, tasks_taken;
    unsigned long long terms_listed;
};

// Where a point lies in a box, from 0 to 1 along each axis.
__device__ inline float3 fractions(float3 point, float3 inverse_size) {
    return {fmaf(point.x, inverse_size.x, 0.5f), fmaf(point.y, inverse_size.y, 0.5f), fmaf(point.z, inverse_size.z, 0.5f)};
}

__device__ inline float3 inverse_size(float3 half) { return {0.5f / half.x, 0.5f / half.y, 0.5f / half.z}; }

__device__ inline int cell_at(float3 at, int3 cells) {
    const auto along = [](float fraction, int count) { return max(0, min(int(fraction * count), count - 1)); };
    return (along(at.z, cells.z) * cells.y + along(at.y, cells.y)) * cells.x + along(at.x, cells.x);
}

// A counting sort along the curve, by one block. Each cluster's box is two float4: its centre and half its size.
__device__ void cluster_protein(const float4* __restrict__ protein, int atoms, Box bounds, float4* sorted, float4* boxes) {
    constexpr int CELLS = PROTEIN_SIDE * PROTEIN_SIDE * PROTEIN_SIDE, EACH = CELLS / INDEX_BLOCK;
    __shared__ int places[CELLS];
    const float3 scale = inverse_size(bounds.half);
    const auto cell_of = [&](float4 atom) {
        const float3 offset{atom.x - bounds.centre.x, atom.y - bounds.centre.y, atom.z - bounds.centre.z};
        return cell_at(fractions(offset, scale), {PROTEIN_SIDE, PROTEIN_SIDE, PROTEIN_SIDE});
    };
    for (int cell = threadIdx.x; cell < CELLS; cell += INDEX_BLOCK) places[cell] = 0;
    __syncthreads();
    for (int p = threadIdx.x; p < atoms; p += INDEX_BLOCK) atomicAdd(places + cell_of(protein[p]), 1);
    __syncthreads();

    int cells[EACH], own = 0, total;
#pragma unroll
    for (int i = 0; i < EACH; ++i) {
        const int3 cell = cell_on_curve<PROTEIN_SIDE>(threadIdx.x * EACH + i);
        cells[i] = (cell.z * PROTEIN_SIDE + cell.y) * PROTEIN_SIDE + cell.x;
        own += places[cells[i]];
    }
    int place = sum_before_thread(own, total);
#pragma unroll
    for (int i = 0; i < EACH; ++i) {
        const int count = places[cells[i]];
        places[cells[i]] = place;
        place += count;
    }
    __syncthreads();
    for (int p = threadIdx.x; p < atoms; p += INDEX_BLOCK) sorted[atomicAdd(places + cell_of(protein[p]), 1)] = protein[p];
    __syncthreads();

    for (int cluster = threadIdx.x / WARP; cluster * WARP < atoms; cluster += INDEX_BLOCK / WARP) {
        const float4 atom[1] = {sorted[min(cluster * WARP + lane(), atoms - 1)]};
        const Box box = box_of_warp(atom);
        if (lane() == 0) {
            boxes[2 * cluster] = {box.centre.x, box.centre.y, box.centre.z};
            boxes[2 * cluster + 1] = {box.half.x, box.half.y, box.half.z};
        }
    }
}

// One plane of one ligand type's mask. In each row, an atom reaches an unbroken stretch of cells.
__device__ void mark_plane(const float4* __restrict__ protein, int atoms, const float2* __restrict__ reaches_squared,
                           float3 half, int plane, unsigned* rows) {
    __shared__ unsigned marked[MASK_SIDE];
    if (threadIdx.x < MASK_SIDE) marked[threadIdx.x] = 0;
    __syncthreads();
    const auto gap = [](float at, int cell, float half) {
        return fmaxf(fabsf(at + half - (2 * cell + 1) * half / MASK_SIDE) - half / MASK_SIDE, 0.0f);
    };
    const float3 scale = inverse_size(half);
    const auto cell = [](float at, float scale) { return __float2int_rd((at * scale + 0.5f) * MASK_SIDE); };
    for (int p = threadIdx.x; p < atoms; p += INDEX_BLOCK) {
        const float4 atom = protein[p];
        const float z = gap(atom.z, plane, half.z), in_plane = reaches_squared[type_of(atom)].x - z * z;
        if (in_plane <= 0) continue;
        const float radius = fast_sqrt(in_plane);
        const int last_row = min(cell(atom.y + radius, scale.y), MASK_SIDE - 1);
        for (int row = max(cell(atom.y - radius, scale.y), 0); row <= last_row; ++row) {
            const float y = gap(atom.y, row, half.y), x = fast_sqrt(fmaxf(in_plane - y * y, 0.0f));
            const int first = max(cell(atom.x - x, scale.x), 0), last = min(cell(atom.x + x, scale.x), MASK_SIDE - 1);
            if (first <= last) atomicOr(marked + row, ALL_LANES << first & ALL_LANES >> (MASK_SIDE - 1 - last));
        }
    }
    __syncthreads();
    if (threadIdx.x < MASK_SIDE) rows[threadIdx.x] = marked[threadIdx.x];
}

// Four small jobs that do not depend on each other share a launch: block 0 has the protein, the next have one plane of
// a mask each, and the rest have the poses and the counts.
extern "C" __global__ void __launch_bounds__(INDEX_BLOCK) build_index(
    const float4* __restrict__ protein, int atoms, Box bounds, float4* sorted, float4* boxes,
    const float2* __restrict__ reaches_squared, int ligand_types, int protein_types, Box region, unsigned* masks,
    const float* __restrict__ poses, int plane, int pose_count, float4* placements, float* energies,
    int* counts, int cells, Tally* tally) {
    const int mask_blocks = ligand_types * MASK_SIDE, block = int(blockIdx.x) - 1;
    if (block < 0) {
        if (threadIdx.x == 0) *tally = {};
        cluster_protein(protein, atoms, bounds, sorted, boxes);
    } else if (block < mask_blocks) {
        const float2* reaches = reaches_squared + block / MASK_SIDE * protein_types;
        mark_plane(protein, atoms, reaches, region.half, block % MASK_SIDE, masks + block * MASK_SIDE);
    } else {
        const int first = (block - mask_blocks) * INDEX_BLOCK + threadIdx.x;
        const int step = (gridDim.x - 1 - mask_blocks) * INDEX_BLOCK;
        for (int cell = first; cell < cells; cell += step) counts[cell] = 0;
        for (int pose = first; pose < pose_count; pose += step) {
            store_placement(placements, pose_count, pose, placement_of(poses + pose, plane, region.centre));
            energies[pose] = 0;
        }
    }
}

// Calls visit(cell, query) for each query that the protein may reach. A thread has one pose, and a block one group.
// Counting and sorting run this same arithmetic, in which no operation can be fused differently, so they agree.
template <class Visit>
__device__ inline void for_each_query(const float4* __restrict__ ligand, const Group* __restrict__ groups,
                                      const unsigned* __restrict__ masks, float3 scale,
                                      const float4* __restrict__ placements, int pose_count, Visit visit) {
    __shared__ unsigned mask[MASK_WORDS];
    const Group group = groups[blockIdx.y];
    for (int i = threadIdx.x; i < MASK_WORDS; i += blockDim.x) mask[i] = masks[group.type * MASK_WORDS + i];
    __syncthreads();
    const int pose = blockIdx.x * blockDim.x + threadIdx.x;
    if (pose >= pose_count) return;
    const Placement place = load_placement(placements, pose_count, pose);
    for (int l = 0; l < group.atoms; ++l) {
        const float3 point = place(ligand[group.first_atom + l]), at = fractions(point, scale);
        const unsigned x = __float2int_rd(at.x * MASK_SIDE), y = __float2int_rd(at.y * MASK_SIDE),
                       z = __float2int_rd(at.z * MASK_SIDE);
        if ((x | y | z) < MASK_SIDE && mask[z * MASK_SIDE + y] >> x & 1) {
            visit(group.first_cell + cell_at(at, group.cells), float4{point.x, point.y, point.z, __int_as_float(pose)});
        }
    }
}

extern "C" __global__ void count_queries(const float4* ligand, const Group* groups, const unsigned* masks, float3 scale,
                                         const float4* placements, int pose_count, int* counts) {
    for_each_query(ligand, groups, masks, scale, placements, pose_count,
                   [&](int cell, float4) { atomicAdd(counts + cell, 1); });
}

// Replaces each cell's count with the place of its first query. A block has one tile, and a thread one cell.
extern "C" __global__ void assign_tasks(const Tile* __restrict__ tiles, int* counts, Task* tasks, Tally* tally) {
    __shared__ int first_task;
    const Tile tile = tiles[blockIdx.x];
    const int3 at = cell_on_curve<TILE_SIDE>(threadIdx.x);
    int* const count = counts + tile.first_cell + at.z * tile.plane_cells + at.y * tile.row_cells + at.x;
    int queries;
    const int before = sum_before_thread(*count, queries), task_count = (queries + TASK - 1) / TASK;
    if (queries == 0) return;
    if (threadIdx.x == 0) first_task = atomicAdd(&tally->tasks, task_count);
    __syncthreads();
    *count = first_task * TASK + before;
    for (int i = threadIdx.x; i < task_count; i += blockDim.x) {
        tasks[first_task + i] = {tile.type, min(TASK, queries - i * TASK)};
    }
}

extern "C" __global__ void sort_queries(const float4* ligand, const Group* groups, const unsigned* masks, float3 scale,
                                        const float4* placements, int pose_count, int* places, float4* queries) {
    for_each_query(ligand, groups, masks, scale, placements, pose_count,
                   [&](int cell, float4 query) { queries[atomicAdd(places + cell, 1)] = query; });
}

// A warp's list of terms to evaluate. An atom's w is the weight of the steric term.
struct List {
    float4 atoms[LIST_LENGTH];
    Term terms[LIST_LENGTH];

    __device__ void append(int& length, bool wanted, float4 atom, float weight, const Term* __restrict__ term) {
        const unsigned lanes = __ballot_sync(ALL_LANES, wanted);
        if (wanted) {
            const int place = length + __popc(lanes & ((1u << lane()) - 1));
            atoms[place] = {atom.x, atom.y, atom.z, weight};
            terms[place] = *term;
        }
        length += __popc(lanes);
    }

    __device__ void evaluate(int length, const float4 (&queries)[QUERIES], float (&energy)[QUERIES]) const {
        __syncwarp();
#pragma unroll 4
        for (int entry = 0; entry < length; ++entry) {
            const float4 atom = atoms[entry];
            const Term term = terms[entry];
#pragma unroll
            for (int i = 0; i < QUERIES; ++i) {
                const float x = queries[i].x - atom.x, y = queries[i].y - atom.y, z = queries[i].z - atom.z;
                const float distance = fast_sqrt(x * x + y * y + z * z);
                energy[i] += atom.w * clipped_fma(distance, term.steric_slope, 1.0f);
                energy[i] += term.height * clipped_fma(distance, term.slope, term.offset);
            }
        }
        __syncwarp();
    }
};

// Adds to each query the terms of every protein atom that reaches their box, and returns how many those were.
__device__ inline int score_task(const float4 (&queries)[QUERIES], const float4* __restrict__ protein, int atoms,
                                 const float4* __restrict__ boxes, float longest_squared,
                                 const float2* __restrict__ reaches_squared, const Term* __restrict__ terms, List& list,
                                 float (&energy)[QUERIES]) {
    const Box box = box_of_warp(queries);
    const int clusters = (atoms + WARP - 1) / WARP;
    int length = 0, listed = 0;
    for (int first = 0; first < clusters; first += WARP) {
        const int own = first + lane();
        const bool near = own < clusters && box.gap_squared(boxes[2 * own], boxes[2 * own + 1]) < longest_squared;
        for (unsigned left = __ballot_sync(ALL_LANES, near); left; left &= left - 1) {
            const int p = (first + __ffs(left) - 1) * WARP + lane();
            const float4 atom = protein[min(p, atoms - 1)];
            const float2 reach = reaches_squared[type_of(atom)];
            const float gap = box.gap_squared(atom);
            if (!__any_sync(ALL_LANES, gap < reach.x)) continue;
            const Term* own_terms = terms + type_of(atom) * TERMS;
            list.append(length, p < atoms && gap < reach.x, atom, STERIC_HEIGHT, own_terms);
            if (__any_sync(ALL_LANES, gap < reach.y)) list.append(length, p < atoms && gap < reach.y, atom, 0, own_terms + 1);
            if (length > LIST_LENGTH - TERMS * WARP) {
                list.evaluate(length, queries, energy);
                listed += length, length = 0;
            }
        }
    }
    list.evaluate(length, queries, energy);
    return listed + length;
}

// Tasks differ tenfold in cost, so each warp takes its next from a counter.
extern "C" __global__ void score_tasks(
    const float4* __restrict__ protein, int atoms, const float4* __restrict__ boxes,
    const float* __restrict__ longest_squared, const float2* __restrict__ reaches_squared,
    const Term* __restrict__ terms, int protein_types, const Task* __restrict__ tasks,
    const float4* __restrict__ sorted_queries, Tally* tally, float* energies) {
    __shared__ List lists[SCORE_BLOCK / WARP];
    const int task_count = tally->tasks;
    unsigned long long listed = 0;
    while (true) {
        const int index = __shfl_sync(ALL_LANES, lane() == 0 ? atomicAdd(&tally->tasks_taken, 1) : 0, 0);
        if (index >= task_count) break;
        const Task task = tasks[index];
        float4 queries[QUERIES];
        float energy[QUERIES] = {};
#pragma unroll
        for (int i = 0; i < QUERIES; ++i) {
            queries[i] = __ldcs(sorted_queries + index * TASK + min(i * WARP + lane(), task.queries - 1));
        }
        const int row = task.type * protein_types;
        listed += score_task(queries, protein, atoms, boxes, longest_squared[task.type], reaches_squared + row,
                             terms + row * TERMS, lists[threadIdx.x / WARP], energy);
#pragma unroll
        for (int i = 0; i < QUERIES; ++i) {
            if (i * WARP + lane() < task.queries && energy[i] != 0) {
                atomicAdd(energies + __float_as_int(queries[i].w), energy[i] / 2);
            }
        }
    }
    if (lane() == 0 && listed) atomicAdd(&tally->terms_listed, listed);
}
