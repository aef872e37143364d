# The papers' benchmarks. The data is read from data_dir, or downloaded to it.
# Add fashionista-upper to evaluate the latent groups on the Clothing Attributes images.
datasets: [buffy, parse, fashionista]
