#!/usr/bin/env bash
# usage: sbatch --array=1-N --gpus=1 pretune.sbatch FOLDER DEVICE INPUT... [FLAG...]
# Tunes a set in N shards, and leaves FOLDER/cache.jsonl. See 'gemmd-pretune --help'.
#SBATCH --job-name=gemmd-pretune
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=8
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

first=${SLURM_ARRAY_TASK_MIN:-0}
last=${SLURM_ARRAY_TASK_MAX:-0}
count=${SLURM_ARRAY_TASK_COUNT:-0}
if ((first > 1 || last - first + 1 != count)); then
  echo "pretune.sbatch: submit it with --array=1-N. To make up for failed tasks, submit the" \
    "whole array again; what is tuned is not tuned twice." >&2
  exit 2
fi

exec gemmd-pretune "${1:-}" "$SLURM_ARRAY_TASK_ID/$count" "${@:2}"
