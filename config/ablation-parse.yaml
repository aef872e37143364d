# Ablations of the features meant for small data sets, on all folds of PARSE. It trains all rounds,
# because `mixture.halves` helps only once the mixture overfits its training instances.
datasets: [parse]
only_ablations:
  - no-halves
  - no-windows
  - no-rich-links
  - no-likeness
  - one-group
  - no-adjustment
  - no-twin-cues
  - no-refinement
