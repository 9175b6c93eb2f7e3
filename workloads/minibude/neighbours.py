"""A second way to the energies, to check the NumPy reference: it shares no code and no formula layout with it.

The protein is moved into the ligand's frame by SciPy's rotations, a k-d tree finds the pairs that can interact, and
each term is interpolated between the points where its slope changes.
"""

import numpy as np

from workloads.minibude.deck import Array, Deck

LONGEST_RAMP = 5.5
QUERY_ATOMS = 1 << 14  # protein atoms looked up at once, which bounds the list of pairs


def neighbour_energies(deck: Deck) -> Array:
    from scipy.spatial import KDTree
    from scipy.spatial.transform import Rotation

    ligand_types, protein_types = deck.forcefield[deck.ligand["type"]], deck.forcefield[deck.protein["type"]]
    reach = float(ligand_types["radius"].max()) + float(protein_types["radius"].max()) + LONGEST_RAMP
    ligand = KDTree(deck.ligand["position"])
    step = max(1, QUERY_ATOMS // len(deck.protein))
    energies = np.zeros(deck.pose_count)
    for start in range(0, deck.pose_count, step):
        poses = deck.poses[:, start : start + step].T.astype(float)
        moved = (deck.protein["position"] - poses[:, None, 3:]) @ Rotation.from_euler("xyz", poses[:, :3]).as_matrix()
        tree = KDTree(moved.reshape(-1, 3), balanced_tree=False)
        pairs = ligand.sparse_distance_matrix(tree, reach, output_type="ndarray")
        pose, atom = np.divmod(pairs["j"], len(deck.protein))
        pair_energies = _pair_energies(ligand_types[pairs["i"]], protein_types[atom], pairs["v"])
        energies[start : start + step] = np.bincount(pose, pair_energies, len(poses)) / 2
    return energies


def _pair_energies(a: Array, b: Array, distance: Array) -> Array:
    contact = a["radius"].astype(float) + b["radius"]

    def fading(width: float) -> Array:
        return np.asarray(np.interp(distance - contact, [0, width], [1, 0]))

    product = a["elsc"].astype(float) * b["elsc"]
    attracts = (a["hbtype"] == 69) | (b["hbtype"] == 69)
    formal = (a["hbtype"] == 70) & (b["hbtype"] == 70)
    charge = np.select([attracts, formal], [-np.abs(product) * fading(2), product * fading(4)], product * fading(2))

    ha, hb = a["hphb"].astype(float), b["hphb"].astype(float)
    desolvation = np.select(
        [(ha < 0) & (hb < 0), (ha < 0) & (hb > 0), (ha > 0) & (hb < 0), (ha == 0) & (hb < 0)],
        [(ha + hb) * fading(LONGEST_RAMP), (hb - ha) * fading(1), (ha - hb) * fading(1), hb * fading(1)],
    )
    return np.asarray(np.interp(distance / contact, [0, 1], [76, 0]) + 45 * charge + desolvation)
