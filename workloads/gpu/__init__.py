"""What all GPU workloads share: compiling, launching and timing kernels. CuPy is imported on first use."""
