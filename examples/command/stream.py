#!/usr/bin/env python3
"""Stands in for your own program: it copies a buffer, checks the copy, and prints a rate."""

import argparse
import time

parser = argparse.ArgumentParser()
parser.add_argument("--size", type=int, required=True, help="of the buffer, in MB")
parser.add_argument("--chunk", type=int, required=True, help="of one copy, in kB")
args = parser.parse_args()

source = memoryview(bytes(range(250)) * (args.size * 4000))
target = memoryview(bytearray(b"\xff" * len(source)))
step = args.chunk * 1000
start = time.perf_counter()
for at in range(0, len(source), step):
    target[at : at + step] = source[at : at + step]
seconds = time.perf_counter() - start

print(f"Copy  {2 * len(source) / seconds / 1e9:.2f} GB/s")
print("PASSED" if target.obj == source.obj else "FAILED")
