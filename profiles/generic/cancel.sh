#!/bin/sh
# Cancel jobs. Each argument is the line that the submit command printed for a job.
# lcapose/pipeline/planning/scheduler.py sets LCAPOSE_SCHEDULER when Snakemake reads this profile.
# It runs in the background, because Snakemake kills this script after two seconds.
eval "${LCAPOSE_SCHEDULER:?}" cancel '"$@"' &
wait
