# snakemake --profile profiles/lsf --config shards=16
# Needs the extra `lsf`.
# Add your site's project and queue: --default-resources lsf_project=NAME lsf_queue=NAME
executor: lsf
jobs: 100
local-cores: 2
latency-wait: 60
retries: 1 # with twice the memory and time
rerun-incomplete: true
