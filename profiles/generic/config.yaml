# Any scheduler with a submit command, which receives the job script as its last argument.
# The default is PBS. For another, pass --cluster-generic-submit-cmd or edit a copy of this directory:
#   Slurm:  sbatch -c {threads} --mem {resources.mem_mb} -t {resources.runtime}
# LSF and SGE have their own profiles.
# The status and cancel commands are derived from the submit command. Values after ? are Python.
__use_yte__: true
__definitions__:
  - from lcapose.pipeline.planning.scheduler import create_status_command
__variables__:
  latency_seconds: 60
  submit_command: >-
    qsub -V -l select=1:ncpus={threads}:mem={resources.mem_mb}mb -l walltime=0:{resources.runtime}:0

executor: cluster-generic
cluster-generic-submit-cmd: ?submit_command
cluster-generic-status-cmd: ?create_status_command(submit_command, latency_seconds)
cluster-generic-cancel-cmd: ?create_status_command(submit_command, latency_seconds) and "cancel.sh"
jobscript: ?create_status_command(submit_command, latency_seconds) and "jobscript.sh"
jobs: 100
local-cores: 2
latency-wait: ?latency_seconds
retries: 1 # with twice the memory and time
rerun-incomplete: true
