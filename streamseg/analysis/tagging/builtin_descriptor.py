"""The default descriptor: colour and texture histograms, followed by the set-up network's embedding."""

import numpy as np
from numpy.typing import NDArray

from streamseg.algorithms.blas import limit_blas_threads
from streamseg.analysis.tagging.histogram_descriptor import SIZE, describe_histograms
from streamseg.analysis.tagging.setup_network import embed_image
from streamseg.imaging.downscaling import Float32Array


class BuiltinDescriptor:
    """Two unit vectors of 128 values. The first alone is the vector of `builtin-1`."""

    name = "builtin-2"
    size = SIZE
    radius = 1.45
    predecessor = ("builtin-1", 0.95)
    interval = 0.25
    slow = False

    def describe(self, image: NDArray[np.uint8]) -> Float32Array:
        with limit_blas_threads():
            return np.concatenate([describe_histograms(image), embed_image(image)])


BUILTIN_DESCRIPTOR = BuiltinDescriptor()
