#!/bin/bash
# sbatch experiments/slurm.sh --config=svhn_att2:fast --config.data.path=SVHN --workdir=RUN
#
# Submit it with the environment active, and with TFDS_DATA_DIR and the workdir on a shared disk.
# One task for each GPU: JAX gives each task the GPU with its local number.
#SBATCH --job-name=cond-attention
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=12:00:00
# The tasks get SIGTERM two minutes before the limit, and save. Submit again to resume.
#SBATCH --signal=TERM@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# Some versions of Slurm do not hand the number of CPUs on from sbatch to srun.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit cond-attention train --detect-cluster "$@"
