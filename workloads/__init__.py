"""The benchmarks, and the contract that they keep. Importing any of them needs neither a GPU nor CuPy."""
