"""How a ceiling is named and judged, on the card and on the host alike."""

from collections.abc import Mapping
from dataclasses import dataclass

from workloads.contract import Check, Metric


@dataclass(frozen=True)
class Quantity:
    suffix: str
    unit: str

    def metric(self, name: str, per_s: float) -> dict[str, Metric]:
        return {f"{name}_{self.suffix}": Metric(per_s / 1e9, self.unit)}


BYTES = Quantity("gbytes_per_s", "GB/s")
FLOPS = Quantity("gflops", "GFLOP/s")
INSTRUCTIONS = Quantity("ginstructions_per_s", "Ginstructions/s")
RESULTS = Quantity("gresults_per_s", "Gresults/s")


def verdict(wrong: Mapping[str, int], method: str) -> Check:
    """Passes only if no probe has a wrong output."""
    faults = ", ".join(f"{count:,} from {name}" for name, count in wrong.items() if count)
    return Check(float(sum(wrong.values())), 0.0, method, f"wrong outputs: {faults}" if faults else "")
