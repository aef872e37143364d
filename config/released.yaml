# Both papers' methods on Yang and Ramanan's pretrained weights, as in the papers.
# The target `papers` downloads the data and the weights, and writes results/papers.html.
datasets: [buffy-released, parse-released, fashionista-released]
only_ablations: [paper-one-group, paper-no-attributes, paper-exact, wide-pool]

# On the data sets that these weights were trained on, a smaller `pool` validates better.
definitions:
  buffy-released:
    sources: [buffy]
    negatives: inria
    settings: {mixture: {weights: buffy}, lca-paper: {pool: 0.03}}
  parse-released:
    sources: [parse]
    negatives: inria
    settings: {mixture: {weights: parse}, lca-paper: {pool: 0.03}}
  fashionista-released:
    sources: [fashionista]
    negatives: inria
    settings: {mixture: {weights: parse}}
