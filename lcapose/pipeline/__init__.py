"""The Snakemake workflow's planner and stages."""
