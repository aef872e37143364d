"""The training of the compact networks in JAX. Prediction imports none of it."""
