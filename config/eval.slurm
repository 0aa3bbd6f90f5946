#!/usr/bin/env bash
# One row of the paper's table on four nodes: sbatch config/eval.slurm CHECKPOINT OUT
# Submit it from a clone that all nodes share, after `make env libero`. A requeued job resumes.
#SBATCH --nodes=4 --ntasks-per-node=1 --cpus-per-task=16 --mem=48G --gpus=1 --time=4:00:00 --requeue
set -euo pipefail
source .venv/bin/activate
export RAY_USAGE_STATS_ENABLED=0

# The policy runs on this node, so ask your scheduler to put the GPU here.
address="$(hostname):6379"
ray start --head --port 6379 --include-dashboard=false --num-cpus $((SLURM_CPUS_PER_TASK - 4))
trap 'ray stop' EXIT
others=$((SLURM_JOB_NUM_NODES - 1))
srun --nodes "$others" --ntasks "$others" --exclude "$SLURMD_NODENAME" --gpus 0 \
    ray start --address "$address" --num-cpus "$SLURM_CPUS_PER_TASK" --block &

anchor-align eval --checkpoint "$1" --benchmark libero_spatial_all --out "$2" --via direct \
    --ray "$address" --workers $((SLURM_JOB_NUM_NODES * SLURM_CPUS_PER_TASK - 4))
