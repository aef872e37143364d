"""The `hog` engine: a mixture of parts, latent clothing attributes and local adjustment."""
