"""Can the number be trusted? Ten processes against each other, and against Nsight Compute.

python benchmarks/agreement.py [WORDS OF rackbench run]

It works in the present folder.
"""

import csv
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import msgspec

from orchestrator.records.schema import Record
from orchestrator.records.store import find_sweep
from workloads.contract import Context
from workloads.loading import load

DEFAULT = ["--config-dir", str(Path(__file__).with_name("conf")), "suite=agreement"]
PROFILED_RUNS = 5


def first_repeats() -> list[Record]:
    return [record for _, record in sorted(find_sweep(None).outcomes().items()) if record.point.repeat == 0]


def under_profiler() -> None:
    import cupy
    from cupyx.profiler import profile

    for record in first_repeats():
        point = record.point
        case = msgspec.convert(point.params, load(point.target, Path.cwd()).value).prepare(point.variant, Context())
        case.run()
        with profile():
            for _ in range(PROFILED_RUNS):
                case.run()
            cupy.cuda.Device().synchronize()


def profiled_seconds() -> list[float]:
    """For each point, the median over its runs of the sum of its kernels."""
    options = ["--csv", "--clock-control=none", "--profile-from-start=no", "--metrics=gpu__time_duration.sum"]
    output = subprocess.check_output(["ncu", *options, sys.executable, __file__, "--profiled"], text=True)
    rows = csv.DictReader(line for line in output.splitlines() if line.startswith('"'))
    kernels = iter([float(row["Metric Value"].replace(",", "")) * 1e-9 for row in rows])
    counts = [sum(launch.count for launch in record.launches) for record in first_repeats()]
    return [statistics.median(sum(next(kernels) for _ in range(n)) for _ in range(PROFILED_RUNS)) for n in counts]


def main(words: list[str]) -> None:
    command = [sys.executable, "-P", "-m", "orchestrator", "run", "repeats=10", "tracking=none"]
    subprocess.run([*command, "measure.sustain_s=0", "ceilings=null", *words], check=True)
    medians = defaultdict(list)
    for record in find_sweep(None).records():
        medians[record.point.index - record.point.repeat].append(record.seconds)
    for record, profiled in zip(first_repeats(), profiled_seconds(), strict=True):
        seconds = medians[record.point.index]
        middle = statistics.median(seconds)
        print(
            f"{record.point.workload} {record.point.variant} {record.point.problem}: {middle * 1e6:,.1f} µs; "
            f"slowest over fastest of {len(seconds)} processes {max(seconds) / min(seconds) - 1:.2%}; "
            f"Nsight Compute {profiled * 1e6:,.1f} µs ({middle / profiled - 1:+.2%})"
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--profiled"]:
        under_profiler()
    else:
        main(sys.argv[1:] or DEFAULT)
