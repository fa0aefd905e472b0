"""Masking of the regions in the `ignore` setting."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamseg.core.events import Region
from streamseg.imaging.downscaling import HEIGHT, WIDTH, AnalysisImage, Float32Array


class IgnoreMask:
    def __init__(self, regions: Sequence[Region]) -> None:
        self.regions = tuple(regions)
        self._weights_by_shape: dict[tuple[int, ...], Float32Array] = {}
        self.weights = self.get_weights((HEIGHT, WIDTH))
        """(HEIGHT, WIDTH): 0 for a pixel that overlaps an ignored region, else 1."""

    def apply(self, image: AnalysisImage) -> AnalysisImage:
        """Return `image` with the ignored regions set to black, also in its `detail`."""
        if not self.regions:
            return image
        return image._replace(
            luma=image.luma * self.get_weights(image.luma.shape),
            chroma=image.chroma * self.get_weights(image.chroma.shape[1:]),
            detail=image.detail and self.apply(image.detail),
        )

    def get_weights(self, shape: tuple[int, ...]) -> Float32Array:
        if (weights := self._weights_by_shape.get(shape)) is None:
            weights, (height, width) = np.ones(shape, np.float32), shape
            for left, top, right, bottom in self.regions:
                rows = slice(int(top * height), math.ceil(bottom * height))
                weights[rows, int(left * width) : math.ceil(right * width)] = 0
            self._weights_by_shape[shape] = weights
        return weights


def dilate_mask(mask: NDArray[np.bool]) -> NDArray[np.bool]:
    """Add the eight neighbours of each element."""
    out = mask.copy()
    for view in (out, out.T):
        original = view.copy()
        view[1:] |= original[:-1]
        view[:-1] |= original[1:]
    return out
