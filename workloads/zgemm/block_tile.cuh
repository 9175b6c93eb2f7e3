// How a block shares a tile of C among its warps, and how the operands lie in shared memory.
//
// WARPS_M × WARPS_N warps with an atom each make a patch, and a tile is ATOMS_M × ATOMS_N patches. Where those do not
// divide the matrix, some tiles are one patch smaller, so that no warp idles at an edge.
//
// A stage holds DEPTH values of k for the tile's rows of op(A) and columns of op(B), its "lines". It is made of
// 128-byte runs of 8 elements that are adjacent in global memory. Element e of run r lies at place e ^ (r % 8), which
// is the copy engine's 128-byte swizzle and frees the warps' loads of bank conflicts.
//
// Macros: WARPS_M, WARPS_N, ATOMS_M, ATOMS_N, DEPTH, STEP (the k of one product), STAGES, TRANSPOSE_A, TRANSPOSE_B,
// CONJUGATE_A, CONJUGATE_B, and those of warp_tile.cuh.
#pragma once

#include "warp_tile.cuh"

constexpr int WARPS = WARPS_M * WARPS_N;
constexpr int PATCH_M = 16 * WARPS_M, PATCH_N = 8 * WARPS_N;

// One operand's part of a stage. Each patch is a rectangle of the matrix as stored, HEIGHT × WIDTH, and lies as
// WIDTH / 8 stacks of HEIGHT runs.
template <int PATCH_LINES, int PATCHES, bool RUNS_ALONG_K>
struct Panel {
    static constexpr bool ALONG_K = RUNS_ALONG_K;
    static constexpr int PATCH = PATCH_LINES, LINES = PATCH * PATCHES;
    static constexpr int HEIGHT = ALONG_K ? PATCH : DEPTH, WIDTH = ALONG_K ? DEPTH : PATCH;
    static constexpr int PATCH_BYTES = HEIGHT * WIDTH * 16, BYTES = PATCHES * PATCH_BYTES;

    // The offset of the 8 × 8 square that starts at a line and a k.
    static __device__ __forceinline__ int square(unsigned line, unsigned k) {
        const int row = ALONG_K ? line % PATCH : k, column = ALONG_K ? k : line % PATCH;
        return line / PATCH * PATCH_BYTES + (column / 8 * HEIGHT + row) * 128;
    }

    // The offset of an element within its square.
    static __device__ __forceinline__ int place(int line, int k) { return (ALONG_K ? line : k) * 128 + (line ^ k) * 16; }
};
using PanelA = Panel<PATCH_M, ATOMS_M, !TRANSPOSE_A>;
using PanelB = Panel<PATCH_N, ATOMS_N, TRANSPOSE_B>;
constexpr int STAGE_BYTES = PanelA::BYTES + PanelB::BYTES;

// A tile's extent along m or n.
struct Span {
    int start, patches;
};

struct Tile {
    int matrix;
    Span rows, columns;
};

// Cuts `lines` into the fewest spans of MOST or MOST − 1 patches. The host picks a MOST for which that is possible.
template <int PATCH, int MOST>
struct Cut {
    unsigned spans, wide_spans;

    __device__ explicit Cut(unsigned lines) {
        const unsigned patches = (lines + PATCH - 1) / PATCH;
        spans = (patches + MOST - 1) / MOST;
        wide_spans = patches - spans * (MOST - 1);
    }

    __device__ Span span(unsigned index) const {
        return {int(index * (MOST - 1) + min(index, wide_spans)) * PATCH, MOST - (index >= wide_spans)};
    }
};

// All tiles of the batch, matrix by matrix, so that those in work at one time share their operands in L2.
struct Tiles {
    Cut<PATCH_M, ATOMS_M> rows;
    Cut<PATCH_N, ATOMS_N> columns;
    unsigned count;

    __device__ explicit Tiles(const Gemm& gemm)
        : rows(gemm.m), columns(gemm.n), count(gemm.batch * rows.spans * columns.spans) {}

    __device__ Tile operator[](unsigned index) const {
        const unsigned strip = index / columns.spans;
        return {int(strip / rows.spans), rows.span(strip % rows.spans), columns.span(index % columns.spans)};
    }
};

// Calls `worker.compute` with the WarpTile of this tile's size.
template <class Worker>
__device__ __forceinline__ void compute_tile(Worker& worker, const Tile& tile) {
    constexpr int FEWER_M = ATOMS_M > 1 ? ATOMS_M - 1 : 1, FEWER_N = ATOMS_N > 1 ? ATOMS_N - 1 : 1;
    const bool tall = ATOMS_M == 1 || tile.rows.patches == ATOMS_M;
    const bool wide = ATOMS_N == 1 || tile.columns.patches == ATOMS_N;
    if (tall && wide) {
        worker.template compute<WarpTile<ATOMS_M, ATOMS_N>>(tile);
    } else if (tall) {
        worker.template compute<WarpTile<ATOMS_M, FEWER_N>>(tile);
    } else if (wide) {
        worker.template compute<WarpTile<FEWER_M, ATOMS_N>>(tile);
    } else {
        worker.template compute<WarpTile<FEWER_M, FEWER_N>>(tile);
    }
}

// Where this warp's atom starts in each patch.
__device__ __forceinline__ int warp_row() { return threadIdx.x / 32 / WARPS_N * 16; }
__device__ __forceinline__ int warp_column() { return threadIdx.x / 32 % WARPS_N * 8; }

// The tensor cores want real parts in adjacent registers, so the parts are loaded one by one. To use every bank, half
// of the lanes take the imaginary part first. They then hold their line of the operand divided by i (or by −i, if it
// is to be conjugated), which `store_tile` puts right.
__device__ __forceinline__ bool supplies_turned() { return threadIdx.x / 8 % 2; }
__device__ __forceinline__ bool holds_turned_columns() { return threadIdx.x % 2; }

// The fragments of a warp whose atoms start at `first_line` of each patch and are OCTETS × 8 lines high.
template <class Panel, int ATOMS, int OCTETS, bool CONJUGATE>
__device__ __forceinline__ Fragments<ATOMS, OCTETS * STEP / 4> load_fragments(const char* panel, int first_line,
                                                                              int first_k) {
    Fragments<ATOMS, OCTETS * STEP / 4> fragments;
    UNROLLED(atom, ATOMS) UNROLLED(e, OCTETS * STEP / 4) {
        const int k = first_k + e / OCTETS * 4;
        const char* const square = panel + Panel::square(atom * Panel::PATCH + e % OCTETS * 8, k / 8 * 8);
        const int mine = Panel::square(first_line, 0) + Panel::place(lane_line(), k % 8 + lane_k());
        const int first = mine + 8 * supplies_turned();
        const double2 z = {*(const double*)(square + first), *(const double*)(square + (first ^ 8))};
        fragments.set(atom, e, z, supplies_turned() != CONJUGATE);
    }
    return fragments;
}

template <class Sums>
__device__ __forceinline__ void multiply_stage(Sums& sums, const char* stage) {
    UNROLLED(step, DEPTH / STEP) {
        const int k = step * STEP;
        const auto b = load_fragments<PanelB, Sums::COLUMNS, 1, CONJUGATE_B>(stage + PanelA::BYTES, warp_column(), k);
        const auto a = load_fragments<PanelA, Sums::ROWS, 2, CONJUGATE_A>(stage, warp_row(), k);
        sums.multiply(a, b);
    }
}

template <class Sums>
__device__ __forceinline__ void store_tile(const Sums& sums, const Gemm& gemm, const Tile& tile) {
    const int row = tile.rows.start + warp_row(), column = tile.columns.start + warp_column();
    const unsigned turns = supplies_turned() * (CONJUGATE_A ? 3 : 1) + holds_turned_columns() * (CONJUGATE_B ? 3 : 1);
    sums.template store<PATCH_M, PATCH_N>(gemm, gemm.m, gemm.n, tile.matrix, row, column, turns);
}
