"""The signs of faulty hardware that the driver reports while a long point runs."""

from collections import Counter
from collections.abc import Mapping

import pynvml

from orchestrator.node import links
from orchestrator.node.gpu import nvml
from orchestrator.node.gpu.card import Card
from orchestrator.node.gpu.readings import THROTTLE_BITS
from orchestrator.node.gpu.telemetry import read_sensors
from workloads.card_watch import CardWatch, Sensors

ECC_KINDS = {
    "corrected ECC errors": pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED,
    "uncorrected ECC errors": pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED,
}
SLOWDOWNS = ("sw_thermal", "hw_thermal", "power_brake", "hw_slowdown")
MOST_EVENTS_AT_ONCE = 1000


class TroubleWatch(CardWatch):
    def __init__(self, card: Card) -> None:
        self._card = card
        self._first_counts, self._first_links = self._counts(), links.nvlinks(card.board)
        self._seen: Counter[str] = Counter()  # kept, since a card that has failed may answer no more
        self._events = nvml.ask("nvmlEventSetCreate")
        self.unwatched = [
            *(name for name, count in self._first_counts.items() if count is None),
            *([] if self._first_links else ["NVLink errors"]),
            *([] if self._register_for_xids() else ["Xid events"]),
            *(["slowdowns"] if read_sensors(card).throttle_bits is None else []),
        ]

    def sensors(self) -> Sensors:
        reading = read_sensors(self._card)
        # A few looks a second at the instant power could fall in step with the load. This is NVML's own mean.
        power_w = reading.power_w and nvml.from_milli(nvml.ask("nvmlDeviceGetPowerUsage", self._card.board))
        slowdowns = [name for name in SLOWDOWNS if (reading.throttle_bits or 0) & THROTTLE_BITS[name]]
        return Sensors(reading.sm_mhz, power_w or reading.power_w, reading.temperature_c, reading.energy_j, slowdowns)

    def is_shared(self) -> bool:
        return bool(self._card.other_processes())

    def troubles(self) -> Mapping[str, int]:
        rises: Counter[str] = Counter()
        for name, count in self._counts().items():
            if count is not None and (first := self._first_counts[name]) is not None:
                rises[name] = count - first
        for link in links.over_time(self._first_links, links.nvlinks(self._card.board)):
            rises.update(
                {f"{kind.replace('_', ' ')} errors on NVLink {link.name}": n for kind, n in link.errors.items()}
            )
            rises[f"losses of NVLink {link.name}"] = int(link.went_down)
        self._seen |= rises
        for _ in range(MOST_EVENTS_AT_ONCE):
            if (event := nvml.ask("nvmlEventSetWait_v2", self._events, 0)) is None:
                break
            self._seen[f"Xid {event.eventData} events"] += 1
        return dict(self._seen)

    def close(self) -> None:
        nvml.ask("nvmlEventSetFree", self._events)
        self._events = None

    def _counts(self) -> dict[str, int | None]:
        board = self._card.board
        rows = nvml.ask("nvmlDeviceGetRemappedRows", board)  # corrected, uncorrected, pending, failed
        return {
            **{
                name: nvml.ask("nvmlDeviceGetTotalEccErrors", board, kind, pynvml.NVML_VOLATILE_ECC)
                for name, kind in ECC_KINDS.items()
            },
            "remapped memory rows": rows and rows[0] + rows[1],
            "pending row remaps": rows and int(rows[2]),
            "failed row remaps": rows and int(rows[3]),
            "PCIe replays": nvml.ask("nvmlDeviceGetPcieReplayCounter", board),
        }

    def _register_for_xids(self) -> bool:
        """`nvml.ask` cannot tell this call's success from its failure, since both give None."""
        if self._card.board is None or self._events is None:
            return False
        try:
            pynvml.nvmlDeviceRegisterEvents(self._card.board, pynvml.nvmlEventTypeXidCriticalError, self._events)
        except pynvml.NVMLError:
            return False
        return True
