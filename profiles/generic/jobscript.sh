#!/bin/sh
# properties = {properties}
# Schedulers purge finished jobs, so write an exit marker beside the original of this script, which
# may be running as a spooled copy. lcapose/pipeline/planning/scheduler.py reads the markers.
checksum=$(cksum <"$0")
write_exit_marker() (
    for script in .snakemake/tmp.*/*.sh; do
        [ "$(cksum "$script" 2>/dev/null | cut -d" " -f1,2)" = "$checksum" ] || continue
        for job_id in $(printenv PBS_JOBID; printenv SLURM_JOB_ID); do
            touch "$(dirname "$script")/$(echo "$job_id" | cut -d. -f1).$1"
        done
        rm -f "$script.failed"
        mv "$script" "$script.$1"
    done
)
trap 'if [ $? -eq 0 ]; then write_exit_marker success; else write_exit_marker failed; fi' EXIT
trap 'exit 1' HUP INT TERM USR1 USR2 XCPU
{exec_job}
