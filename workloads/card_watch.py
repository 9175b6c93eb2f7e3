"""What a long-running workload may ask about its card while it runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Sensors:
    sm_mhz: float | None = None
    power_w: float | None = None
    temperature_c: float | None = None
    energy_j: float | None = None  # a counter that moves in steps, about ten a second
    slowdowns: Sequence[str] = ()  # the driver's reasons for holding the clocks down that a healthy card never has


class CardWatch:
    """What `Context.watch_card()` starts. This one is for a point that has no card to ask."""

    unwatched: Sequence[str] = ("all",)  # the kinds of trouble that the driver does not report for this card

    def sensors(self) -> Sensors:
        return Sensors()

    def troubles(self) -> Mapping[str, int]:
        """How often each kind has come up since the watch began, such as {"corrected ECC errors": 2}."""
        return {}

    def is_shared(self) -> bool:
        """Whether another process is on the card."""
        return False

    def close(self) -> None:
        pass
