"""The energy of every pose in NumPy, in FP64, written as its definition reads: all terms for all pairs."""

import numpy as np

from workloads.minibude.deck import Array, Deck

BLOCK_PAIRS = 1 << 15  # pairs evaluated at once: the temporaries stay in cache


def reference_energies(deck: Deck) -> Array:
    rotations, shifts = _rotations(deck.poses[:3].astype(float)), deck.poses[3:].T.astype(float)
    protein = np.ascontiguousarray(deck.protein["position"].T, float)
    step = max(1, BLOCK_PAIRS // len(deck.protein))
    energies = np.zeros(deck.pose_count)
    for kind in np.unique(deck.ligand["type"]):
        radius, terms = _terms(deck.forcefield[kind], deck.forcefield[deck.protein["type"]])
        atoms = deck.ligand["position"][deck.ligand["type"] == kind]
        count = deck.pose_count * len(atoms)
        for start in range(0, count, step):
            pose, atom = np.divmod(np.arange(start, min(start + step, count)), len(atoms))
            placed = np.einsum("nij,nj->ni", rotations[pose], atoms[atom]) + shifts[pose]
            distance = np.sqrt(sum((placed[:, axis, None] - protein[axis]) ** 2 for axis in range(3)))
            total = 76 * np.maximum(0, 1 - distance / radius).sum(axis=1)
            for height, width in terms:
                total += np.einsum("np,p->n", np.clip(1 - (distance - radius) / width, 0, 1), height)
            np.add.at(energies, pose, total / 2)
    return energies


def _rotations(angles: Array) -> Array:
    (sx, sy, sz), (cx, cy, cz) = np.sin(angles), np.cos(angles)
    rows = [
        [cy * cz, sx * sy * cz - cx * sz, cx * sy * cz + sx * sz],
        [cy * sz, sx * sy * sz + cx * cz, cx * sy * sz - sx * cz],
        [-sy, sx * cy, cx * cy],
    ]
    return np.moveaxis(np.array(rows), -1, 0)


def _terms(ligand: Array, protein: Array) -> tuple[Array, list[tuple[Array, Array]]]:
    """For one ligand type and each protein atom: the sum of radii, and the height and width of the two ramps."""
    charge = float(ligand["elsc"]) * protein["elsc"].astype(float)
    charge = np.where((ligand["hbtype"] == 69) | (protein["hbtype"] == 69), -np.abs(charge), charge)
    charge_width = np.where((ligand["hbtype"] == 70) & (protein["hbtype"] == 70), 4.0, 2.0)

    own, other = float(ligand["hphb"]), protein["hphb"].astype(float)
    desolvation = np.where(own * other < 0, abs(own) + np.abs(other), own + other)
    desolvation[(other == 0) | (np.minimum(own, other) >= 0)] = 0
    desolvation_width = np.where(np.maximum(own, other) < 0, 5.5, 1.0)

    radius = float(ligand["radius"]) + protein["radius"].astype(float)
    return radius, [(45 * charge, charge_width), (desolvation, desolvation_width)]
