# snakemake --profile profiles/slurm --config shards=16
# Add your site's account and partition: --default-resources slurm_account=NAME slurm_partition=NAME
# Values after ? are Python.
__use_yte__: true
__definitions__:
  - from lcapose.pipeline.planning.scheduler import create_slurm_job_prefix
  - from lcapose.pipeline.planning.scheduler import select_slurm_status_command

executor: slurm
slurm-jobname-prefix: ?create_slurm_job_prefix() # to cancel jobs that outlive Snakemake
jobs: 100
local-cores: 2
latency-wait: 60
retries: 1 # with twice the memory and time
rerun-incomplete: true
slurm-status-command: ?select_slurm_status_command()
# Jobs are short, so poll sacct early. squeue keeps the plugin's default of 40 s, because the plugin
# derives its check of MinJobAge from this interval.
slurm-init-seconds-before-status-checks: ?10 if select_slurm_status_command() == "sacct" else 40
