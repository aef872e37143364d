"""Resolve the `search` settings into the parameters that a trained mixture stores."""

import numpy as np

from lcapose.config.search import SearchConfig
from lcapose.datasets.statistics import InstanceSizes
from lcapose.engines.hog.mixture.model import Mixture
from lcapose.engines.hog.mixture.search import DEFAULT_MIN_CELL_SIZE, SearchParameters


def create_search_parameters(
    mixture: Mixture, sizes: InstanceSizes, search_config: SearchConfig
) -> SearchParameters:
    """Return `search_config`'s search, by default down to the smallest of the training `sizes`."""
    cell_size = np.clip(sizes.get_min_pixels() / mixture.subject_size, 1, DEFAULT_MIN_CELL_SIZE)
    return SearchParameters(
        min_size_fraction=search_config.min_size_fraction or sizes.get_min_fraction(),
        levels_per_octave=search_config.levels_per_octave,
        min_cell_size=round(float(cell_size), 2),
        size_prior=search_config.size_prior,
    )
