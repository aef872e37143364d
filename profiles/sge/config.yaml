# snakemake --profile profiles/sge --config shards=16
# Needs the extra `sge`.
# Add your site's project and queue: --sge-project NAME --sge-queue NAME
executor: sge
jobs: 100
local-cores: 2
latency-wait: 60
retries: 1 # with twice the memory and time
rerun-incomplete: true
