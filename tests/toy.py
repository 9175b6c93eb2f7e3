"""A user's workload that misbehaves to order. Tests copy it into their working folder."""

import ctypes
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

from workloads.contract import Case, Check, Rate, Workload


@dataclass(frozen=True)
class Toy(Workload):
    variants = {"reference": ("cpu",), "base": ("gpu",)}

    n: int = 1
    act: str = "ok"
    sleep_s: float = 0.0
    note: str = ""
    block: int = 32

    def settings(self):
        return ("block",)

    def prepare(self, variant, context):
        with Path("started.txt").open("a") as log:
            log.write(f"{self.n} {os.getpid()} {time.time()}\n")
        time.sleep(self.sleep_s)
        getattr(self, f"_{self.act}", lambda: None)()
        error = {"wrong": 1.0, "not_a_number": float("nan")}.get(self.act, 0.0)
        alarms = ["a planted alarm"] if self.act == "alarm" else []
        check = Check(error, 1e-6, "by decree", alarms=alarms)
        return Case(lambda: sum(range(self.block)), lambda: None, lambda: check, [Rate("ops", "op/s", self.n)])

    def _raise(self):
        raise ZeroDivisionError(f"toy {self.n} broke")

    def _segfault(self):
        os.write(2, b"last words\n")
        ctypes.string_at(0)

    def _hang(self):
        time.sleep(3600)

    def _killed(self):
        os.kill(os.getpid(), signal.SIGKILL)

    def _kill_job(self):
        os.kill(os.getppid(), signal.SIGKILL)
        time.sleep(5)

    def _flaky(self):
        if not Path("mended").exists():
            self._raise()

    def _gated(self):
        while self.n > 0 and not Path("open").exists():
            time.sleep(0.05)

    def _dawdle(self):
        if not Path("open").exists():
            time.sleep(2)

    def _leak(self):
        print(dict(os.environ))
        raise RuntimeError(os.environ.get("MY_API_TOKEN"))

    def _poison_cuda(self):
        import cupy

        cupy.RawKernel('extern "C" __global__ void bad() { *(volatile int*)8 = 1; }', "bad")((1,), (1,), ())
        cupy.cuda.Device().synchronize()

    def _exhaust_cuda(self):
        import cupy

        cupy.empty(1 << 42, "u1")
