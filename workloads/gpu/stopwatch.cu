// The kernels that run just before a timed region.

extern "C" __global__ void empty() {}

// Reads a buffer larger than L2. Reading, unlike writing, leaves no dirty lines for the timed kernel to evict.
// The buffer is all zeros, so the store never happens; it only keeps the loads alive.
extern "C" __global__ void clear_l2(uint4* buffer, long long count) {
    unsigned seen = 0;
    for (long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
        const uint4 v = buffer[i];
        seen |= v.x | v.y | v.z | v.w;
    }
    if (seen) buffer[0].x = 0;
}

// Holds the stream until the host has queued the timed work and sets flags[0]. If the host is itself waiting for the
// stream (a full launch queue, a profiler), the hold gives up after `patience` cycles and says so in flags[1].
extern "C" __global__ void hold(volatile int* flags, long long patience) {
    const long long start = clock64();
    while (!flags[0]) {
        if (clock64() - start > patience) {
            flags[1] = 1;
            return;
        }
    }
}
