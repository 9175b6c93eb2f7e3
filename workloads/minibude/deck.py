"""A deck, and how it is read from upstream's folder of files."""

import dataclasses
import functools
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workloads.contract import BadInput, fingerprint

ATOM = np.dtype([("position", "<f4", 3), ("type", "<i4")])
ATOM_TYPE = np.dtype([("hbtype", "<i4"), ("radius", "<f4"), ("hphb", "<f4"), ("elsc", "<f4")])
POSE = np.dtype(("<f4", 6))
ENERGIES_FILE = "ref_energies.out"
FILES = ("protein.in", "ligand.in", "forcefield.in", "poses.in", ENERGIES_FILE)

MAX_ATOMS = 1_000_000
MAX_TYPES = 1 << 11
MAX_POSES = 1 << 26
MAX_LENGTH = 1e6  # Å. Far beyond any molecule, and small enough that no square overflows in FP32.
MAX_LINE_BYTES = 100

Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Deck:
    protein: Array  # of ATOM
    ligand: Array  # of ATOM
    forcefield: Array  # of ATOM_TYPE
    poses: Array  # six rows of float32: angles x, y, z; translations x, y, z
    energies: Array | None = None  # one per pose, where the deck has them

    @property
    def pose_count(self) -> int:
        return int(self.poses.shape[1])

    @property
    def interactions(self) -> int:
        return self.pose_count * len(self.protein) * len(self.ligand)

    @property
    def inputs_hash(self) -> str:
        return fingerprint(self.protein, self.ligand, self.forcefield, self.poses)

    def select(self, poses: Array) -> "Deck":
        """The same molecules, with the poses at these indices."""
        energies = None if self.energies is None else self.energies[poses]
        return dataclasses.replace(self, poses=np.ascontiguousarray(self.poses[:, poses]), energies=energies)

    def resized(self, pose_count: int) -> "Deck":
        """The deck with its poses cut or repeated."""
        return self if pose_count == self.pose_count else self.select(np.arange(pose_count) % self.pose_count)


def read_deck(folder: Path) -> Deck:
    """The deck in `folder`, read again only when one of its files has changed."""
    try:
        if not folder.is_dir():
            fault = "not a folder" if folder.exists() else "no such folder"
            raise BadInput(f"{folder}: {fault}; a deck is a folder that holds {', '.join(FILES[:-1])}")
        states = [(folder / name).stat() for name in FILES if os.path.lexists(folder / name)]
        return _read(folder, tuple((state.st_ino, state.st_size, state.st_mtime_ns) for state in states))
    except OSError as error:
        raise BadInput(f"{error.filename or folder}: cannot read the deck: {error.strerror}") from None


@functools.lru_cache(maxsize=16)
def _read(folder: Path, _version: object) -> Deck:
    protein_file, ligand_file, forcefield_file, poses_file, energies_file = (folder / name for name in FILES)
    forcefield = _records(forcefield_file, ATOM_TYPE, "types", MAX_TYPES)
    protein, ligand = _atoms(protein_file, len(forcefield)), _atoms(ligand_file, len(forcefield))
    _check_types(forcefield_file, forcefield, np.union1d(protein["type"], ligand["type"]))
    poses = _records(poses_file, POSE, "poses", MAX_POSES).reshape(6, -1)
    _check_range(poses_file, poses.T, "pose")
    energies = _energies(energies_file, poses.shape[1]) if energies_file.exists() else None
    return Deck(protein, ligand, forcefield, poses, energies)


def _records(path: Path, record: np.dtype[Any], what: str, limit: int) -> Array:
    size = path.stat().st_size
    count, rest = divmod(size, record.itemsize)
    if rest or not count:
        raise BadInput(
            f"{path}: {size:,} bytes do not make one or more whole {what} of {record.itemsize} bytes; "
            "the file is cut short or is not in miniBUDE's format"
        )
    if count > limit:
        raise BadInput(f"{path}: {count:,} {what}, and the limit is {limit:,}")
    return np.frombuffer(path.read_bytes(), record)


def _atoms(path: Path, type_count: int) -> Array:
    atoms = _records(path, ATOM, "atoms", MAX_ATOMS)
    unknown = np.flatnonzero((atoms["type"] < 0) | (atoms["type"] >= type_count))
    if unknown.size:
        raise BadInput(
            f"{path}: atom {unknown[0]} has type {atoms['type'][unknown[0]]}, "
            f"but forcefield.in has only types 0 to {type_count - 1}"
        )
    _check_range(path, atoms["position"], "atom")
    return atoms


def _check_types(path: Path, forcefield: Array, used: Array) -> None:
    _check_range(path, np.stack([forcefield[name] for name in ("radius", "hphb", "elsc")], axis=1), "type")
    flat = used[forcefield["radius"][used] <= 0]
    if flat.size:
        raise BadInput(f"{path}: type {flat[0]} has radius {forcefield['radius'][flat[0]]:g}; a radius is above 0")


def _check_range(path: Path, rows: Array, what: str) -> None:
    wild = np.argwhere(~(np.abs(rows) <= MAX_LENGTH))
    if wild.size:
        row, column = wild[0]
        raise BadInput(f"{path}: {what} {row} holds {rows[row, column]:g}, not a number within ±{MAX_LENGTH:,.0f}")


def _energies(path: Path, pose_count: int) -> Array:
    if (size := path.stat().st_size) > MAX_LINE_BYTES * (pose_count + 1000):
        raise BadInput(f"{path}: {size:,} bytes are too many for the energies of the {pose_count:,} poses in poses.in")
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise BadInput(f"{path}: not UTF-8 text; it should hold one energy a line") from None
    energies = np.array([_energy(path, number, line) for number, line in enumerate(lines, 1) if line.strip()])
    if len(energies) != pose_count:
        raise BadInput(
            f"{path}: {len(energies):,} energies, but poses.in has {pose_count:,} poses; "
            "one of the two is cut short or belongs to another deck"
        )
    return energies


def _energy(path: Path, number: int, line: str) -> float:
    try:
        energy = float(line)
    except ValueError:
        energy = math.nan
    if not math.isfinite(energy):
        raise BadInput(f"{path}: line {number} is {line[:40]!r}, not one finite number such as -12.5")
    return energy
