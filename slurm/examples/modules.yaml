# A site with environment modules, accounts and a QOS. Copy to conf/partition/modules.yaml, then: partition=modules
defaults: [slurm, _self_]
partition: gpu
account: my-project
qos: normal
gres: gpu:a100:1
gpu_model: A100
memory: 32G
time_min: 60
setup:
  - module purge
  - module load cuda/12.6
  # A place that the nodes may write to, and that outlives the job, so that each kernel is compiled once.
  - export CUPY_CACHE_DIR="$SCRATCH/cupy-cache"
