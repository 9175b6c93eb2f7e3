"""A workload that does nothing, so that all the time is the orchestrator's."""

from dataclasses import dataclass

from workloads.contract import Case, Check, Context, Rate, Workload


@dataclass(frozen=True)
class Nothing(Workload):
    variants = {"reference": ["cpu"]}

    n: int

    def prepare(self, variant: str, context: Context) -> Case:
        out = []
        return Case(
            run=lambda: out.append(self.n),
            reset=out.clear,
            check=lambda: Check(out != [self.n], 0, "it ran"),
            nominal=[Rate("calls_per_s", "calls/s", 1)],
        )
