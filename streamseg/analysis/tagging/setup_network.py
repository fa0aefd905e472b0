"""A small convolutional network that embeds a frame's layout, so that two cameras on one subject differ.

tests/training/setup_network.py trains it; new weights need a new descriptor name.
"""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from streamseg.imaging.downscaling import Float32Array
from streamseg.jit import gil_kernel, kernel

WEIGHTS = Path(__file__).with_name("setup_network.npz")
CONVOLUTIONS = ((4, 2, 24), (3, 2, 48), (3, 1, 48), (3, 2, 96), (3, 1, 96))
"""The kernel size, stride and channel count of each layer. All pad by 1 and end in a ReLU."""
POOLED_SHAPE = (2, 3)
EXPOSURE_OFFSET = 4.0
LOG_OFFSET = 0.25


@cache
def _load_weights() -> dict[str, Float32Array]:
    with np.load(WEIGHTS) as arrays:
        return {name: array.astype(np.float32) for name, array in arrays.items()}


def embed_image(image: NDArray[np.uint8]) -> Float32Array:
    """Return the unit vector of a (36, 64, 3) RGB image."""
    weights = _load_weights()
    activations = _normalize_levels(np.require(image, np.uint8, ("C", "W")))
    for layer, (size, stride, _) in enumerate(CONVOLUTIONS):
        patches = _extract_patches(activations, size, stride)
        outputs = patches.reshape(-1, patches.shape[2]) @ weights[f"kernel{layer}"]
        _apply_bias_and_relu(outputs, weights[f"bias{layer}"])
        activations = outputs.reshape(*patches.shape[:2], -1)
    pooled = weights["pooling"] @ activations.reshape(-1, activations.shape[2])
    vector = (np.sqrt(pooled.T.ravel()) - weights["center"]) @ weights["projection"]
    return np.asarray(vector / np.linalg.norm(vector), np.float32)


@gil_kernel
def _normalize_levels(image: NDArray[np.uint8]) -> Float32Array:
    """The logarithm of each value, relative to the image's mean."""
    values, total = image.ravel(), 0
    for index in range(len(values)):
        total += int(values[index])
    levels = np.log(np.arange(256) / (total / len(values) + EXPOSURE_OFFSET) + LOG_OFFSET).astype(np.float32)
    out = np.empty(len(values), np.float32)
    for index in range(len(values)):
        out[index] = levels[values[index]]
    return out.reshape(image.shape)


@kernel
def _extract_patches(activations: Float32Array, size: int, stride: int) -> Float32Array:
    """im2col: return the inputs of each output pixel, as (rows, columns, inputs)."""
    height, width, channels = activations.shape
    line_length, patch_length = (width + 2) * channels, size * channels
    padded, pixels = np.zeros((height + 2) * line_length, np.float32), activations.ravel()
    for y in range(height):
        _copy_values(pixels, y * width * channels, padded, (y + 1) * line_length + channels, width * channels)
    rows, columns = (height + 2 - size) // stride + 1, (width + 2 - size) // stride + 1
    patches, offset = np.empty(rows * columns * size * patch_length, np.float32), 0
    for row in range(rows):
        for column in range(columns):
            for y in range(row * stride, row * stride + size):
                _copy_values(
                    padded, y * line_length + column * stride * channels, patches, offset, patch_length
                )
                offset += patch_length
    return patches.reshape(rows, columns, -1)


@gil_kernel
def _copy_values(source: Float32Array, start: int, target: Float32Array, offset: int, count: int) -> None:
    """Unsigned indices spare the test for negative ones, so that the loop is vectorised."""
    for index in range(count):
        target[np.uint64(offset + index)] = source[np.uint64(start + index)]


@gil_kernel
def _apply_bias_and_relu(outputs: Float32Array, bias: Float32Array) -> None:
    for row in range(outputs.shape[0]):
        for channel in range(outputs.shape[1]):
            outputs[row, channel] = max(outputs[row, channel] + bias[channel], np.float32(0))
