"""A seeded deck with the density, the mix of atom types and the range of poses of a real docking run."""

import functools

import numpy as np

from workloads.minibude.deck import ATOM, ATOM_TYPE, Array, Deck

POSES = 65_536
SPACING = 2.63  # Å between sites: 0.055 heavy atoms per Å³, as inside a folded protein
JITTER = 0.55  # Å along each axis, so that no two atoms are nearer than a covalent bond
POCKET_RADIUS = 7.0  # Å left empty around the origin, where the ligand docks
MAX_SHIFT = 7.0  # Å
# Families of types: the share of atoms, hbtype, and the ranges of radius, hphb and elsc.
FAMILIES = (
    (0.610, 45, (1.4, 1.7), (-0.8, -0.1), (0.0, 0.0)),  # carbon in chains and rings
    (0.150, 68, (1.4, 1.6), (0.1, 0.7), (0.3, 0.6)),  # hydrogen-bond donors
    (0.150, 68, (1.4, 1.6), (0.1, 0.7), (-0.5, -0.2)),  # acceptors
    (0.035, 69, (1.4, 1.6), (0.1, 2.0), (0.1, 0.6)),  # both at once, such as hydroxyl
    (0.030, 70, (1.5, 1.8), (-0.7, 2.0), (-1.0, 1.0)),  # formal charges
    (0.020, 45, (1.7, 2.1), (-0.6, 0.9), (0.0, 0.0)),  # sulphur and halogens
    (0.005, 70, (1.0, 1.4), (0.0, 0.0), (1.0, 2.0)),  # metal ions
)


@functools.lru_cache(maxsize=4)
def generate_deck(protein_atoms: int, ligand_atoms: int, seed: int, types: int = 21, poses: int = POSES) -> Deck:
    rng = np.random.default_rng(seed)
    family = np.arange(types) % len(FAMILIES)
    forcefield = np.array(
        [(hbtype, *(rng.uniform(*span) for span in spans)) for _, hbtype, *spans in (FAMILIES[f] for f in family)],
        ATOM_TYPE,
    )
    shares = np.array([FAMILIES[f][0] for f in family]) / np.bincount(family)[family]

    def molecule(positions: Array) -> Array:
        atoms = np.empty(len(positions), ATOM)
        atoms["position"] = positions + rng.uniform(-JITTER, JITTER, positions.shape)
        atoms["type"] = rng.choice(types, len(atoms), p=shares / shares.sum())
        return atoms

    protein = molecule(_globule(protein_atoms, depth=0.6, hollow=POCKET_RADIUS))
    ligand = molecule(_globule(ligand_atoms, depth=0.0, hollow=0.0))
    limits = np.repeat([np.pi, MAX_SHIFT], 3)[:, None]
    return Deck(protein, ligand, forcefield, rng.uniform(-limits, limits, (6, poses)).astype(np.float32))


def _globule(count: int, depth: float, hollow: float) -> Array:
    """Lattice sites that fill a ball whose centre is `depth` radii below the origin, and avoid a ball around it."""
    radius = SPACING * (3 * count / (4 * np.pi)) ** (1 / 3)
    steps = int((radius + hollow) / SPACING) + 2
    offsets = (np.indices((2 * steps + 1,) * 3).reshape(3, -1).T - steps) * SPACING
    sites = offsets - [0, 0, depth * radius]
    from_centre = np.where(np.linalg.norm(sites, axis=1) >= hollow, np.linalg.norm(offsets, axis=1), np.inf)
    return np.asarray(sites[np.sort(np.argsort(from_centre, kind="stable")[:count])])
