"""Compare the energy of every pose with what it should be."""

import numpy as np

from workloads.contract import Check
from workloads.minibude.deck import Array

TOLERANCE = 2.5e-4
FLOOR = 10.0  # small energies are differences of large terms, so below this the error is absolute


def check_energies(energies: Array, expected: Array, method: str) -> Check:
    """`expected` is repeated to the length of `energies`, as the poses were."""
    expected = np.resize(expected, len(energies))
    errors = np.abs(energies - expected) / np.maximum(np.abs(expected), FLOOR)
    worst = int(errors.argmax())  # the first NaN, if there is one
    wrong = np.count_nonzero(~(errors <= TOLERANCE))
    message = (
        f"{wrong:,} of {len(energies):,} poses are wrong; "
        f"pose {worst} has energy {energies[worst]:.7g} and should have {expected[worst]:.7g}"
    )
    return Check(float(errors[worst]), TOLERANCE, method, message if wrong else "")
