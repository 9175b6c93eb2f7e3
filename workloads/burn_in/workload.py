"""The burn-in test."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Annotated, ClassVar

import msgspec
import numpy as np
from msgspec import Meta

from workloads.burn_in import tensor
from workloads.burn_in.burner import Burner, units_of_card
from workloads.burn_in.memory import DeviceMemory
from workloads.burn_in.readings import readings_of
from workloads.burn_in.soak import Soak
from workloads.burn_in.tally import Tally
from workloads.contract import BadInput, Context, Device, Experiment, Readings, Scalar, Workload

WEEK_MINUTES = 7 * 24 * 60


@dataclass(frozen=True)
class BurnIn(Workload):
    minutes: Annotated[float, Meta(ge=0.5, le=WEEK_MINUTES)]
    step_s: Annotated[float, Meta(ge=0.1)] | None = None
    memory_share: Annotated[float, Meta(ge=0.01, le=0.98)] = 0.9

    variants: ClassVar[Mapping[str, Sequence[Device]]] = {"base": ("gpu",)}
    all_gpus: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.step_s and self.step_s > (longest_s := 60 * self.minutes / 2):
            raise BadInput(
                f"workload.step_s={self.step_s:g} leaves no room for both load and rest in {self.minutes:g} min: "
                f"use at most {longest_s:g}, or raise workload.minutes"
            )

    def duration_s(self) -> float:
        return 60 * self.minutes

    def prepare(self, variant: str, context: Context) -> Experiment:
        tally = msgspec.convert(context.resumed or {}, Tally)
        tally.jobs += 1
        random = np.random.default_rng([context.seed % 2**64, tally.jobs])
        burner = Burner(units_of_card(context.compiler, self.memory_share, int(random.integers(2**63))), random)
        gauges = {unit.name: unit.gauge for unit in burner.units}
        about: dict[str, Scalar] = {
            "memory_bytes": sum(unit.words.nbytes for unit in burner.units if isinstance(unit, DeviceMemory)),
            "unchecked": ", ".join(name for kind in tensor.FORMATS if (name := f"{kind.name}_tensor") not in gauges),
        }

        def readings() -> Readings:
            return readings_of(tally, self.minutes, self.step_s, gauges, about)

        def report() -> None:
            context.checkpoint(readings(), msgspec.to_builtins(tally))
            context.allow(None)  # so the point's time limit ends only a card that hangs

        def run() -> Readings:
            with closing(context.watch_card()) as watch:
                about["unwatched"] = ", ".join(watch.unwatched)
                Soak(burner, watch, tally, report).run(self.duration_s(), self.step_s)
            return readings()

        return Experiment(run)
