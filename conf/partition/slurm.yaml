# What every partition file starts from.
name: null # its label in results; by default the file's name
executor: slurm
partition: null # Slurm's name for it; by default the same as `name`
account: null
qos: null
reservation: null
constraint: null
gres: gpu:1
exclusive: false
time_min: 30 # of each job
memory: null # such as 32G
cpus: 4
setup: [] # shell lines to run first, such as "module load cuda"
python: null # the shell command that starts Python on the nodes; by default this one's path
sbatch_args: [] # such as --mail-type=FAIL
srun_args: [] # such as --cpu-bind=none
gpu_model: null # whole words of the card's name; a point that lands on another model fails
max_jobs: 4 # running at once
