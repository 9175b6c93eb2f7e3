# Molecular docking in FP32: score every pose of a ligand against a protein. See docs/workloads/minibude.md.
_target_: workloads.minibude.MiniBude
name: minibude

deck: null               # a folder in upstream's format; null generates one from the seed
poses: null              # cut or repeat the deck's poses to this many; null runs the deck's own
max_interactions: null   # where `poses` is null, keep only the first poses that fit in this many pairs of atoms
generated_protein: null  # atoms of the generated deck; a named deck has its own
generated_ligand: null

# These tune `base` alone.
ppwi: 1                  # poses per thread
block: 128               # threads per block
min_blocks: 0            # N compiles with __launch_bounds__(block, N), which caps registers; 0 gives no bounds

sizes:
  test: {generated_protein: 60, generated_ligand: 5, max_interactions: 1000000}
  ref: {generated_protein: 938, generated_ligand: 26}
  large: {generated_protein: 2672, generated_ligand: 2672}
estimate_s: 4
timeout_s: 900
