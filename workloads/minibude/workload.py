"""The workload's parameters, and how each variant becomes a case."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from workloads.contract import BadInput, Case, Context, Count, Device, Rate, Scalar, Workload
from workloads.minibude.deck import ENERGIES_FILE, MAX_ATOMS, MAX_POSES, Deck, read_deck
from workloads.minibude.generate import POSES, generate_deck
from workloads.minibude.neighbours import neighbour_energies
from workloads.minibude.reference import reference_energies
from workloads.minibude.validation import check_energies

Atoms = Annotated[int, Meta(ge=1, le=MAX_ATOMS)]
MAX_CPU_INTERACTIONS = 2 * 10**9


@dataclass(frozen=True)
class MiniBude(Workload):
    variants: ClassVar[Mapping[str, Sequence[Device]]] = {"reference": ("cpu",)}

    deck: Annotated[str, Meta(min_length=1)] | None = None
    poses: Annotated[int, Meta(ge=1, le=MAX_POSES)] | None = None
    max_interactions: Count | None = None
    generated_protein: Atoms = 938
    generated_ligand: Atoms = 26
    ppwi: Annotated[int, Meta(ge=1, le=128)] = 1
    block: Count = 128
    min_blocks: Annotated[int, Meta(ge=0, le=32)] = 0

    def settings(self) -> Sequence[str]:
        return ("ppwi", "block", "min_blocks")

    def problem(self) -> Mapping[str, Scalar]:
        name = "generated" if self.deck is None else self._folder().name
        protein, ligand, poses = self._counts()
        return {"deck": name, "protein": protein, "ligand": ligand, "poses": poses}

    def prepare(self, variant: str, context: Context) -> Case:
        whole = (
            self._read() if self.deck else generate_deck(self.generated_protein, self.generated_ligand, context.seed)
        )
        return _reference(whole.resized(self._counts()[2]))

    def _folder(self) -> Path:
        return Path(os.path.abspath(os.path.expanduser(str(self.deck))))  # noqa: PTH100, PTH111

    def _read(self) -> Deck:
        return read_deck(self._folder())

    def _counts(self) -> tuple[int, int, int]:
        protein, ligand, poses = self.generated_protein, self.generated_ligand, POSES
        if self.deck:
            deck = self._read()
            protein, ligand, poses = len(deck.protein), len(deck.ligand), deck.pose_count
        if self.max_interactions:
            poses = min(poses, max(1, self.max_interactions // (protein * ligand)))
        return protein, ligand, self.poses or poses


def _reference(deck: Deck) -> Case:
    if deck.interactions > MAX_CPU_INTERACTIONS:
        raise BadInput("too many interactions for the CPU: give size=test or fewer workload.poses")
    energies = np.empty(deck.pose_count)
    return Case(
        run=lambda: np.copyto(energies, reference_energies(deck)),
        reset=lambda: energies.fill(np.nan),
        check=lambda: (
            check_energies(energies, neighbour_energies(deck), "k-d tree")
            if deck.energies is None
            else check_energies(energies, deck.energies, ENERGIES_FILE)
        ),
        nominal=[Rate("ginteractions_per_s", "G interactions/s", deck.interactions / 1e9)],
        inputs_hash=deck.inputs_hash,
    )
