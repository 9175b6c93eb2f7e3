// Every pair of atoms, in 7.5 instructions, one of which is the square root that then sets the pace.
//
// The protein is sorted by type and cut into runs of one type, so that nothing in the inner loop depends on types.
// A pair's energy is piecewise linear in its distance, and zero from its reach on. With u = min(distance / reach, 1):
//
//     energy = outer * (1 - u) + inner * max(contact - u, 0) + middle * max(knee - u, 0)
//
// The min is free, as the saturation of the instruction that finishes u². Most pairs of types have no middle hinge.
// The loop only sums u and the hinges; their weights are applied once per run.
//
// A thread holds one ligand atom in POSES poses. Grid: x, tiles of poses; y, ligand atoms; z, runs. Blocks add their
// parts to the energies atomically.
//
// Macros: POSES, BLOCK.
#include "docking.cuh"

// A hinge is computed times 2^-126, which makes it a denormal, whose bits are a fixed-point number with 23 places.
// Those are summed as integers, because one integer instruction adds two of them.
constexpr float TO_FIXED = 0x1p-126f;
constexpr float FROM_FIXED = 0x1p-23f;

constexpr int ATOMS_PER_TURN = UNROLL;

struct alignas(16) Run {
    int first, count, type, unused;
};

struct alignas(16) Hinges {
    float inverse_reach, contact, knee, unused;
    float outer, inner, middle, unused_too;
};

// Keeps a value in its register. Otherwise the compiler keeps what it was made from, and makes it again inside the loop.
__device__ inline float kept(float value) {
    asm volatile("" : "+f"(value));
    return value;
}

// u² from differences of coordinates: six instructions, and accurate anywhere.
struct Differences {
    float x, y, z;

    Differences() = default;
    __device__ Differences(float3 l, float scale) : x(kept(l.x * scale)), y(kept(l.y * scale)), z(kept(l.z * scale)) {}
    __device__ float squared(float4 p, float scale) const {
        const float dx = fmaf(p.x, scale, -x), dy = fmaf(p.y, scale, -y), dz = fmaf(p.z, scale, -z);
        return clipped_fma(dz, dz, fmaf(dy, dy, dx * dx));
    }
};

// u² from |p|² - 2 p·l + |l|², with |p|² in p.w: four instructions, but it loses digits far from the origin.
struct Products {
    float x, y, z, norm;

    Products() = default;
    __device__ Products(float3 l, float scale)
        : x(-2 * l.x), y(-2 * l.y), z(-2 * l.z), norm((l.x * l.x + l.y * l.y + l.z * l.z) * (scale * scale)) {}
    __device__ float squared(float4 p, float scale) const {
        return clipped_fma(fmaf(p.z, z, fmaf(p.y, y, fmaf(p.x, x, p.w))), scale * scale, norm);
    }
};

template <class Form, bool MIDDLE>
__device__ inline void add_run(const float4* __restrict__ atoms, int count, const Hinges& hinges,
                               const float3 (&placed)[POSES], float (&energy)[POSES]) {
    const float contact = hinges.contact * TO_FIXED, knee = hinges.knee * TO_FIXED;
    Form form[POSES];
    float outer[POSES];
    unsigned inner[POSES] = {}, middle[POSES] = {};
#pragma unroll
    for (int i = 0; i < POSES; ++i) {
        form[i] = Form(placed[i], hinges.inverse_reach);
        outer[i] = count;
    }
#pragma unroll ATOMS_PER_TURN
    for (int p = 0; p < count; ++p) {
        const float4 atom = atoms[p];
#pragma unroll
        for (int i = 0; i < POSES; ++i) {
            const float u = fast_sqrt(form[i].squared(atom, hinges.inverse_reach));
            outer[i] -= u;
            inner[i] += __float_as_uint(clipped_fma(u, -TO_FIXED, contact));
            if (MIDDLE) middle[i] += __float_as_uint(clipped_fma(u, -TO_FIXED, knee));
        }
    }
#pragma unroll
    for (int i = 0; i < POSES; ++i) {
        float sum = hinges.outer * outer[i] + hinges.inner * FROM_FIXED * inner[i];
        if (MIDDLE) sum += hinges.middle * FROM_FIXED * middle[i];
        energy[i] += sum;
    }
}

template <class Form>
__device__ inline void score(const float4* __restrict__ protein, const Run* __restrict__ runs, int run_count,
                             const float4* __restrict__ ligand, int ligand_atoms, const Hinges* __restrict__ table,
                             int protein_types, const float4* __restrict__ placements, int pose_count, float* energies) {
    const int first = blockIdx.x * BLOCK * POSES + threadIdx.x;
    if (first >= pose_count) return;
    float energy[POSES] = {};
    for (int l = blockIdx.y; l < ligand_atoms; l += gridDim.y) {
        const float4 atom = ligand[l];
        float3 placed[POSES];
#pragma unroll
        for (int i = 0; i < POSES; ++i) {
            const float3 at = load_placement(placements, pose_count, min(first + i * BLOCK, pose_count - 1))(atom);
            placed[i] = {kept(at.x), kept(at.y), kept(at.z)};
        }
        for (int r = blockIdx.z; r < run_count; r += gridDim.z) {
            const Run run = runs[r];
            const Hinges hinges = table[type_of(atom) * protein_types + run.type];
            if (hinges.middle == 0) {
                add_run<Form, false>(protein + run.first, run.count, hinges, placed, energy);
            } else {
                add_run<Form, true>(protein + run.first, run.count, hinges, placed, energy);
            }
        }
    }
#pragma unroll
    for (int i = 0; i < POSES; ++i) {
        if (first + i * BLOCK < pose_count) atomicAdd(energies + first + i * BLOCK, energy[i] / 2);
    }
}

extern "C" __global__ void place_poses(const float* __restrict__ poses, int pose_count, float3 origin,
                                       float4* placements, float* energies) {
    const int pose = blockIdx.x * blockDim.x + threadIdx.x;
    if (pose >= pose_count) return;
    store_placement(placements, pose_count, pose, placement_of(poses + pose, pose_count, origin));
    energies[pose] = 0;
}

extern "C" __global__ void score_by_products(const float4* protein, const Run* runs, int run_count, const float4* ligand,
                                             int ligand_atoms, const Hinges* table, int protein_types,
                                             const float4* placements, int pose_count, float* energies) {
    score<Products>(protein, runs, run_count, ligand, ligand_atoms, table, protein_types, placements, pose_count,
                    energies);
}

extern "C" __global__ void score_by_differences(const float4* protein, const Run* runs, int run_count,
                                                const float4* ligand, int ligand_atoms, const Hinges* table,
                                                int protein_types, const float4* placements, int pose_count,
                                                float* energies) {
    score<Differences>(protein, runs, run_count, ligand, ligand_atoms, table, protein_types, placements, pose_count,
                       energies);
}
