"""Random streams keyed by name, so that results depend on neither threads nor shards."""

import zlib

import numpy as np


def create_rng(seed: int, *names: object) -> np.random.Generator:
    """Return a generator determined by `seed` and the strings of `names`, such as an image key."""
    return np.random.default_rng([seed, *(zlib.crc32(str(name).encode()) for name in names)])


def round_stochastically(mean: float, rng: np.random.Generator) -> int:
    """Round the non-negative `mean` up or down at random, so that the expected value is `mean`."""
    return int(mean + rng.random())
