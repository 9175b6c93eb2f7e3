"""The molecules as `peak` and `culled` read them: sorted by type, centred, and with a table for each pair of types.

Nothing here depends on where an atom is relative to another, so no part of a search is done outside the timed region.
"""

from dataclasses import dataclass

import numpy as np

from workloads.minibude.deck import Array, Deck


@dataclass(frozen=True, eq=False)
class Layout:
    """Types are renumbered from 0 in each molecule. Tables are indexed by ligand type, then by protein type."""

    protein: Array  # positions are relative to `centre`
    ligand: Array
    contact: Array  # the sum of the two radii
    heights: Array  # of the two ramps, along a last axis, the wider first
    widths: Array  # 0 where the height is 0
    centre: Array  # of the region: a box outside which no ligand atom of any pose has any energy
    half: Array  # half the region's size

    @property
    def reaches(self) -> Array:
        """The distance at which each ramp ends. From the first of them on, a pair has no energy."""
        return np.asarray(self.contact[..., None] + self.widths)

    def terms(self, scale: float = 1.0) -> Array:
        """The two `Term` records of each pair of types, for distances that have been multiplied by `scale`."""
        slopes = np.divide(1, self.widths, out=np.zeros_like(self.widths), where=self.widths > 0)
        steric = np.broadcast_to(1 / self.contact[..., None], slopes.shape)
        return np.stack([-steric / scale, -slopes / scale, self.reaches * slopes, self.heights], axis=-1)


def lay_out(deck: Deck) -> Layout:
    (protein, protein_types), (ligand, ligand_types) = _by_type(deck.protein), _by_type(deck.ligand)
    contact, heights, widths = _ramps(deck.forcefield[ligand_types, None], deck.forcefield[None, protein_types])
    centre, half = _region(deck, float((contact + widths[..., 0]).max()))
    protein["position"] -= centre
    return Layout(protein, ligand, contact, heights, widths, centre, half)


def _by_type(atoms: Array) -> tuple[Array, Array]:
    atoms = atoms[np.argsort(atoms["type"], kind="stable")]
    used, atoms["type"] = np.unique(atoms["type"], return_inverse=True)
    return atoms, used


def _ramps(ligand: Array, protein: Array) -> tuple[Array, Array, Array]:
    charge = 45 * ligand["elsc"].astype(float) * protein["elsc"]
    charge[((ligand["hbtype"] == 69) | (protein["hbtype"] == 69)) & (charge > 0)] *= -1
    formal = (ligand["hbtype"] == 70) & (protein["hbtype"] == 70)

    oily_ligand, oily_protein = ligand["hphb"] < 0, protein["hphb"] < 0
    own = np.where(oily_ligand & (protein["hphb"] > 0), -1.0, 1.0) * ligand["hphb"]
    other = np.where(oily_protein & (ligand["hphb"] > 0), -1.0, 1.0) * protein["hphb"]
    desolvation = (own + other) * ((oily_ligand | oily_protein) & (other != 0))

    heights = np.stack([charge, desolvation], axis=-1)
    widths = np.stack([np.where(formal, 4.0, 2.0), np.where(oily_ligand & oily_protein, 5.5, 1.0)], axis=-1)
    widths[heights == 0] = 0
    order = np.argsort(-widths, axis=-1)
    contact = ligand["radius"].astype(float) + protein["radius"]
    return contact, np.take_along_axis(heights, order, -1), np.take_along_axis(widths, order, -1)


def _region(deck: Deck, reach: float) -> tuple[Array, Array]:
    """Where the protein reaches and the ligand can be, with a margin that covers rounding."""
    protein, shifts = deck.protein["position"], deck.poses[3:]
    swing = float(np.linalg.norm(deck.ligand["position"], axis=1).max())
    low = np.maximum(protein.min(axis=0) - reach, shifts.min(axis=1) - swing)
    high = np.maximum(np.minimum(protein.max(axis=0) + reach, shifts.max(axis=1) + swing), low)
    centre = np.round((low + high) / 2)  # whole numbers, so that subtracting it seldom rounds
    return centre, np.maximum(high - centre, centre - low) + np.float32(0.5)
