# How the Snakemake workflow catalogue presents this workflow.
usage:
  mandatory-flags:
    desc: >-
      None. The workflow is part of the Python package lcapose, which must be installed beside
      Snakemake: run `pip install .` in a clone, then `lcapose run --cores all` in any directory.
    flags: ""
  software-stack-deployment: # stages run on the Python that runs Snakemake
    conda: false
    apptainer: false
    apptainer+conda: false
  report: false # the workflow writes its own, results/report.html
