"""Pooling from few tokens, for poses whose network has no backbone tokens to reuse."""

import numpy as np

from lcapose.engines.network.attributes.region_features import (
    ARMS,
    CHEST,
    SHOULDERS,
    PoolingRegion,
    RegionPooler,
    TokenMap,
)
from lcapose.engines.network.transforms import TokenGrid, Window
from lcapose.structures.geometry import compute_norm

_UPPER_BODY_CROP = "upper body"
_UPPER_BODY_REGIONS = ARMS + CHEST + SHOULDERS
_UPPER_BODY_GRID = TokenGrid(columns=10, rows=10)
_UPPER_BODY_TOKEN_COUNT = 56  # of that grid; those nearest to the regions
_UPPER_BODY_WIDTH = 2.2  # in shoulder widths
_UPPER_BODY_OFFSET = 0.6  # shoulder widths from the shoulders down to the crop's center
_NECK_GRID = TokenGrid(columns=7, rows=6)
_NECK_WIDTH = 1.2  # in shoulder widths


class UpperBodyPooler(RegionPooler):
    """Reads a person's neck, arms and torso from two small upright crops.

    The backbone's time is proportional to its tokens, so it sees only the patches of the upper
    body's crop that are near a region. Other regions are read from the whole body's crop.
    """

    def _select_crop(self, region: PoolingRegion) -> str:
        return _UPPER_BODY_CROP if region in _UPPER_BODY_REGIONS else super()._select_crop(region)

    def _compute_token_map(self, crop_name: str) -> TokenMap:
        if crop_name != _UPPER_BODY_CROP:
            return super()._compute_token_map(crop_name)
        window = self._create_torso_window(_UPPER_BODY_GRID, _UPPER_BODY_WIDTH, _UPPER_BODY_OFFSET)
        mask = self._select_patches(window)
        tokens = np.zeros((*mask.shape, self.backbone.channel_count), np.float32)
        tokens[mask] = self.backbone.compute_tokens(window.extract_pixels(self.image), mask)
        return TokenMap(window, tokens)

    def _select_patches(self, window: Window) -> np.ndarray:
        """Return a (rows, columns) mask of the patches that are nearest to the regions."""
        strips = [self._sample_region(region)[0].reshape(-1, 2) for region in _UPPER_BODY_REGIONS]
        points = window.to_grid(np.vstack(strips)).clip(0, window.grid.size)
        centers = window.grid.compute_cell_centers()
        distances = compute_norm(centers[:, :, None] - points).min(axis=-1)
        mask = np.zeros(distances.shape, bool)
        mask.flat[distances.argsort(axis=None, kind="stable")[:_UPPER_BODY_TOKEN_COUNT]] = True
        return mask

    def _create_neck_window(self) -> Window:
        return self._create_torso_window(_NECK_GRID, _NECK_WIDTH, offset=0)

    def _create_torso_window(self, grid: TokenGrid, width: float, offset: float) -> Window:
        """Return a window along the torso's axis; `width` and `offset` are in shoulder widths."""
        down = self.torso.down
        return Window(
            grid,
            center=self.torso.origin + offset * down,
            token_size=width * float(compute_norm(down)) / grid.columns,
            angle=float(np.degrees(np.arctan2(-down[0], down[1]))),
        )
