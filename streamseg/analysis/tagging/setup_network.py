"""A small convolutional network that embeds a frame's layout, so that two cameras on one subject differ.

tests/training/setup_network.py trains it; new weights need a new descriptor name.
"""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from streamseg.imaging.downscaling import Float32Array
from streamseg.jit import gil_kernel

WEIGHTS = Path(__file__).with_name("setup_network.npz")
CONVOLUTIONS = ((4, 2, 24), (3, 2, 48), (3, 1, 48), (3, 2, 96), (3, 1, 96))
"""The kernel size, stride and channel count of each layer. All pad by 1 and end in a ReLU."""
POOLED_SHAPE = (2, 3)
EXPOSURE_OFFSET, LOG_OFFSET = 4.0, 0.25


@cache
def _load_weights() -> dict[str, Float32Array]:
    with np.load(WEIGHTS) as arrays:
        return {name: array.astype(np.float32) for name, array in arrays.items()}


def embed_image(image: NDArray[np.uint8]) -> Float32Array:
    """Return the unit vector of a (36, 64, 3) RGB image."""
    weights = _load_weights()
    levels = np.log(
        np.arange(256, dtype=np.float32) / np.float32(image.mean() + EXPOSURE_OFFSET) + LOG_OFFSET
    )
    activations = levels.take(image)
    for layer, (size, stride, _) in enumerate(CONVOLUTIONS):
        rows, columns = ((length + 2 - size) // stride + 1 for length in activations.shape[:2])
        patches = np.zeros((rows, columns, size * size * activations.shape[2]), np.float32)
        _extract_patches(activations, size, stride, patches)
        outputs = patches.reshape(rows * columns, -1) @ weights[f"kernel{layer}"]
        outputs += weights[f"bias{layer}"]
        activations = np.maximum(outputs, 0, out=outputs).reshape(rows, columns, -1)
    pooled = weights["pooling"] @ activations.reshape(-1, activations.shape[2])
    vector = (np.sqrt(pooled.T.ravel()) - weights["center"]) @ weights["projection"]
    return np.asarray(vector / np.linalg.norm(vector), np.float32)


@gil_kernel
def _extract_patches(activations: Float32Array, size: int, stride: int, patches: Float32Array) -> None:
    """im2col: copy the inputs of each output pixel into the zero-filled `patches`."""
    height, width, channels = activations.shape
    lines = activations.reshape(height, width * channels)
    for row in range(patches.shape[0]):
        for column in range(patches.shape[1]):
            top, left = row * stride - 1, column * stride - 1
            first, end = max(left, 0), min(left + size, width)
            for y in range(max(top, 0), min(top + size, height)):
                source = lines[y, first * channels : end * channels]
                target = patches[row, column, ((y - top) * size + first - left) * channels :]
                for index in range(len(source)):
                    target[index] = source[index]
