"""The orchestrator's overhead beside its peers', with points that do nothing. Every case starts in an empty folder.

pip install hydra-submitit-launcher reframe-hpc
python benchmarks/overhead/measure.py [--no-peers] [--limit]
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

HERE = Path(__file__).parent.resolve()
CLUSTER = [sys.executable, HERE.parent.parent / "slurm" / "cluster"]
RACKBENCH = [sys.executable, "-P", "-m", "orchestrator"]


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(shutil.copytree(HERE, Path(folder, "work")))


def timed(label: str, argv: list, folder: Path, **env: str) -> float:
    with (folder / "log.txt").open("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(argv, cwd=folder, env=os.environ | env, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        log.seek(0)
        if status:
            sys.exit(f"{label} failed:\n{log.read()[-3000:]}")
    print(f"{label:<52}{seconds:8.2f} s {usage.ru_maxrss / 1024:6.0f} MB", flush=True)
    return seconds


def sweep(points: int, *words: str) -> list:
    return [*RACKBENCH, "run", "workload=nothing", "device=cpu", f"workload.n=range({points})", *words]


def ours(label: str, points: int, *words: str) -> float:
    with scratch() as folder:
        return timed(f"rackbench, {points:,} points, {label}", sweep(points, *words), folder)


def stock_hydra(points: int) -> float:
    """Four jobs at once. The store is made beforehand, untimed, as jobs that race to make it lose their results."""
    launcher = {"partition": "a100", "array_parallelism": 4, "timeout_min": 10}
    words = [f"hydra.launcher.{key}={value}" for key, value in launcher.items()]
    argv = [sys.executable, "stock/app.py", "-m", f"+n=range({points})", "hydra/launcher=submitit_slurm", *words]
    with scratch() as folder:
        uri = f"sqlite:///{folder}/mlflow.db"
        subprocess.run([sys.executable, "-c", f"import mlflow; mlflow.MlflowClient({uri!r})"], cwd=folder, check=True)
        return timed(f"Hydra + submitit + MLflow, {points} points, Slurm", argv, folder, MLFLOW_TRACKING_URI=uri)


def reframe(points: int) -> float:
    program = Path(sys.executable).with_name("reframe")
    with scratch() as folder:
        (folder / "settings.py").write_text(
            "site_configuration = {'systems': [{'name': 'here', 'hostnames': ['.*'], 'max_local_jobs': 64, "
            "'partitions': [{'name': 'all', 'scheduler': 'local', 'launcher': 'local', 'environs': ['builtin'], "
            "'max_jobs': 64}]}], 'general': [{'poll_rate_max': 100, 'poll_rate_min': 100}]}"
        )
        argv = [program, "-C", "settings.py", "--system=here", "-c", "stock/reframe_checks.py", "-r"]
        return timed(f"ReFrame, {points} points, local", argv, folder, POINTS=str(points), HOME=str(folder))


def large(points: int) -> None:
    with scratch() as folder:
        argv = sweep(points, "partition=a100", "detach=true", "tracking=none")
        timed(f"rackbench, {points:,} points, planned and submitted", argv, folder)
        timed("  status", [*RACKBENCH, "status"], folder)
        timed("  resume, to the end", [*RACKBENCH, "resume"], folder)
        print(f"  {sum(path.is_file() for path in (folder / 'runs').rglob('*'))} files")


def main(with_peers: bool) -> None:
    on_slurm = ours("Slurm, MLflow", 100, "partition=a100")
    tracked, untracked = ours("local, MLflow", 500), ours("local, tracking=none", 500, "tracking=none")
    ours("local, tracking=none", 1, "tracking=none")
    large(10_000)
    if "--limit" in sys.argv:
        large(100_000)
    if with_peers:
        stock, peer = stock_hydra(100), reframe(500)
        print(
            f"{stock / on_slurm:.1f}× the stock stack; {peer / tracked:.1f}× ReFrame, {peer / untracked:.1f}× untracked"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/tmp") as root:
        subprocess.run([*CLUSTER, "up", "--dir", f"{root}/c"], check=True, stdout=subprocess.DEVNULL)
        os.environ |= {"SLURM_CONF": f"{root}/c/slurm.conf", "MLFLOW_DISABLE_TELEMETRY": "true"}
        os.environ.pop("MLFLOW_TRACKING_URI", None)
        try:
            main("--no-peers" not in sys.argv)
        finally:
            subprocess.run([*CLUSTER, "down", "--dir", f"{root}/c"], check=True)
