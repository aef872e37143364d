# For `--software-deployment-method conda` only. Stages run on the Python that runs Snakemake,
# so they need nothing more.
channels: [conda-forge]
dependencies: [coreutils]
