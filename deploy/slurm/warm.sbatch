#!/bin/sh
# Warms `kernels` in parts, side by side, and pushes them. Submit it once for each kind of node:
#
#     sbatch --partition=h100 --gpus=1 warm.sbatch
#
# `scontrol requeue JOB_TASK` mends a task that was killed. It compiles only what it had not pushed.
#
#SBATCH --job-name=clstash-warm
#SBATCH --array=0-3
#SBATCH --time=30
#SBATCH --requeue
set -eu

export CLSTASH_REMOTE=s3://acme-kernels/prod
export CLSTASH_SIGNING_KEY=ci.key
export CLSTASH_TRUSTED_KEYS=ci.key.pub

# On the node's own disk, and for this task alone.
CLSTASH_DIR=$(mktemp -d)
export CLSTASH_DIR
trap 'rm -rf "$CLSTASH_DIR"' EXIT

clstash cache warm kernels --shard auto --push --jobs "${SLURM_CPUS_PER_TASK:-1}"
