"""Infrastructure: threads, compiled kernels, atomic writes, seeds and code fingerprints."""
