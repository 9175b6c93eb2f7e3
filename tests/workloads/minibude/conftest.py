import numpy as np
import pytest

from workloads.minibude.reference import reference_energies


@pytest.fixture
def save(tmp_path):
    """Writes a deck in upstream's format, with NumPy's energies unless told otherwise, and returns its folder."""

    def write(deck, name="deck", energies=True):
        folder = tmp_path / name
        folder.mkdir(parents=True)
        for part in ("protein", "ligand", "forcefield", "poses"):
            (folder / f"{part}.in").write_bytes(getattr(deck, part).tobytes())
        if energies:
            np.savetxt(folder / "ref_energies.out", reference_energies(deck), fmt="%.10g")
        return folder

    return write
