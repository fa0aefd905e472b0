"""Connected-component labelling. Importing scipy.ndimage for it would add 0.3 s to start-up."""

import numpy as np
from numpy.typing import NDArray

from streamseg.jit import gil_kernel


@gil_kernel
def label_components(mask: NDArray[np.bool], distance: int) -> NDArray[np.int32]:
    """Number the components from 1. Pixels at most `distance` apart are connected."""
    height, width = mask.shape
    labels, stack, label = np.zeros((height, width), np.int32), np.empty(mask.size, np.int64), 0
    for start in np.flatnonzero(mask):
        y, x = divmod(start, width)
        if labels[y, x]:
            continue
        label += 1
        labels[y, x], stack[0], size = label, start, 1
        while size:
            size -= 1
            y, x = divmod(stack[size], width)
            for row in range(max(0, y - distance), min(height, y + distance + 1)):
                for column in range(max(0, x - distance), min(width, x + distance + 1)):
                    if mask[row, column] and not labels[row, column]:
                        labels[row, column], stack[size] = label, row * width + column
                        size += 1
    return labels
