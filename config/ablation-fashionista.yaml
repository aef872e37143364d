# Pass this after ablation.yaml. Fashionista's sleeve labels also evaluate the latent groups.
datasets: [fashionista]
only_ablations:
  - no-halves
  - no-windows
  - wide-pool
  - labelled-positives
  - free-relabelling
  - no-rich-links
  - no-likeness
  - one-group
  - no-adjustment
  - no-twin-cues
  - no-refinement
