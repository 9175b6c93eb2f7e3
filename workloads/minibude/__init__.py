"""miniBUDE: score every pose of a ligand against a protein."""

from workloads.minibude.workload import MiniBude

__all__ = ["MiniBude"]
