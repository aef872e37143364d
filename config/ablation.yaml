# The validation metrics of docs/results.md. To finish in minutes, it trains less than the defaults,
# on two folds. `--configfile config/paper.yaml -- ablation` gives the full table.
datasets: [buffy]
validation_folds: [0, 1]
mixture: {rounds: 8, views: 500}
candidates: {views: 750}
# The ablations that test the papers' claims. null runs all, which takes an hour longer.
only_ablations:
  - wide-pool
  - binary-hinge
  - free-relabelling
  - one-group
  - relabel-0
  - algorithm-3
  - no-adjustment
  - no-refinement
