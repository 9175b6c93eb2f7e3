// Boxes, a space-filling curve and a prefix sum: the tools with which culled.cu sorts points by place.
#pragma once

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffff;

__device__ inline int lane() { return threadIdx.x % WARP; }

struct Box {
    float3 centre, half;

    // The squared distance between this box and another; a point is a box with no size.
    __device__ float gap_squared(float4 other_centre, float4 other_half = {}) const {
        const float x = fmaxf(fabsf(other_centre.x - centre.x) - (half.x + other_half.x), 0.0f);
        const float y = fmaxf(fabsf(other_centre.y - centre.y) - (half.y + other_half.y), 0.0f);
        const float z = fmaxf(fabsf(other_centre.z - centre.z) - (half.z + other_half.z), 0.0f);
        return x * x + y * y + z * z;
    }
};

// The box around the N points of every lane.
template <int N>
__device__ inline Box box_of_warp(const float4 (&points)[N]) {
    const auto span = [&](float float4::*axis, float& centre, float& half) {
        float low = points[0].*axis, high = low;
#pragma unroll
        for (int i = 1; i < N; ++i) low = fminf(low, points[i].*axis), high = fmaxf(high, points[i].*axis);
#pragma unroll
        for (int step = 1; step < WARP; step *= 2) {
            low = fminf(low, __shfl_xor_sync(ALL_LANES, low, step));
            high = fmaxf(high, __shfl_xor_sync(ALL_LANES, high, step));
        }
        centre = (low + high) / 2, half = (high - low) / 2;
    };
    Box box;
    span(&float4::x, box.centre.x, box.half.x);
    span(&float4::y, box.centre.y, box.half.y);
    span(&float4::z, box.centre.z, box.half.z);
    return box;
}

// Cell `index` of a Hilbert curve through a cube of SIDE³ cells, by Skilling's method. Each cell touches the one
// before it, so any stretch of the curve is compact.
template <int SIDE>
__device__ inline int3 cell_on_curve(int index) {
    const int gray = index ^ index >> 1;
    int cell[3] = {};
#pragma unroll
    for (int level = 0; 1 << level < SIDE; ++level) {
        const int below = (1 << level) - 1;
#pragma unroll
        for (int axis = 2; axis >= 0; --axis) {
            const int bit = gray >> (3 * level + 2 - axis) & 1;
            const int swapped = bit ? 0 : (cell[0] ^ cell[axis]) & below;
            cell[0] ^= bit ? below : swapped;
            cell[axis] ^= swapped | bit << level;
        }
    }
    return {cell[0], cell[1], cell[2]};
}

__device__ inline int sum_through_lane(int value) {
#pragma unroll
    for (int step = 1; step < WARP; step *= 2) {
        const int earlier = __shfl_up_sync(ALL_LANES, value, step);
        if (lane() >= step) value += earlier;
    }
    return value;
}

// The sum of `value` over the earlier threads of the block, and over all of them. Once per kernel, by whole warps.
__device__ inline int sum_before_thread(int value, int& total) {
    __shared__ int warp_sums[WARP];
    const int warp = threadIdx.x / WARP, through = sum_through_lane(value);
    if (lane() == WARP - 1) warp_sums[warp] = through;
    __syncthreads();
    const int own = lane() < blockDim.x / WARP ? warp_sums[lane()] : 0, through_warp = sum_through_lane(own);
    total = __shfl_sync(ALL_LANES, through_warp, WARP - 1);
    return __shfl_sync(ALL_LANES, through_warp - own, warp) + through - value;
}
