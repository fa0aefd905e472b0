"""Masking of the regions in the `ignore` setting."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamseg.core.events import Region
from streamseg.imaging.downscaling import HEIGHT, WIDTH, AnalysisImage, Float32Array
from streamseg.jit import gil_kernel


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


@gil_kernel
def dilate_mask(mask: NDArray[np.bool]) -> NDArray[np.bool]:
    """Add the eight neighbours of each element."""
    height, width = mask.shape
    out, columns = np.empty((height, width), np.bool_), np.zeros(width + 2, np.bool_)
    for y in range(height):
        above, row, below = mask[max(y - 1, 0)], mask[y], mask[min(y + 1, height - 1)]
        for x in range(width):
            columns[x + 1] = above[x] | row[x] | below[x]
        for x in range(width):
            out[y, x] = columns[x] | columns[x + 1] | columns[x + 2]
    return out
