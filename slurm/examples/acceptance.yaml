# Whole nodes in a reservation, to check new or repaired machines with: nodes=each gpus=each
defaults: [slurm, _self_]
partition: h100
reservation: acceptance
gres: gpu:h100:8
gpu_model: H100 80GB HBM3
exclusive: true
cpus: 96 # all of a node's, so that each GPU is driven from its own NUMA node
memory: "0" # to Slurm, all of it
max_jobs: 32
sbatch_args: [--mail-type=FAIL]
