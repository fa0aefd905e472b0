"""A small causal convolutional network over the features of consecutive frames.

Each step revises the predictions for recent frames, so outputs are indexed by lag: 0 is the newest frame.
"""

from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from streamseg.core.events import Transition
from streamseg.imaging.downscaling import Float32Array
from streamseg.jit import gil_kernel, kernel

DILATIONS = (1, 1, 2, 4, 8, 12)
KERNEL_SIZE = 3
CUT_LAG_COUNT = 6
GRADUAL_LAG_COUNT = 28
GRADUAL_TYPES: tuple[Transition, ...] = ("dissolve", "fade", "wipe")
OUTPUT_COUNT = CUT_LAG_COUNT + GRADUAL_LAG_COUNT * (1 + len(GRADUAL_TYPES))
_RING_SIZE = 64


class Weights(NamedTuple):
    """The input layer, residual blocks and output layer, under their keys in model.npz.

    Each matrix is (outputs, inputs + 1), with the bias in the last column.
    """

    entry: Float32Array
    blocks: Float32Array
    exit: Float32Array


@cache
def load_weights() -> Weights:
    with files(__package__).joinpath("model.npz").open("rb") as file, np.load(file) as arrays:
        return Weights(*(arrays[name].astype(np.float32) for name in Weights._fields))


class Network:
    """Activations are stored in a ring buffer by step. Repeating a step overwrites it, which rewinds."""

    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self._states = np.zeros((len(DILATIONS), _RING_SIZE, len(weights.entry)), np.float32)

    def predict(self, first_step: int, features: Float32Array) -> Float32Array:
        """Return a row for each row of `features`, with probabilities by lag.

        They are those of a cut, of a gradual transition, then of each of `GRADUAL_TYPES`.
        """
        out = np.empty((len(features), OUTPUT_COUNT), np.float32)
        _run_steps(*self._weights, self._states, first_step, features, out)
        return out


@kernel
def _run_steps(
    input_weights: Float32Array,
    block_weights: Float32Array,
    output_weights: Float32Array,
    states: Float32Array,
    first_step: int,
    features: Float32Array,
    out: Float32Array,
) -> None:
    for row in range(len(out)):
        _run_forward_pass(
            input_weights, block_weights, output_weights, states, first_step + row, features[row], out[row]
        )


@gil_kernel
def _run_forward_pass(
    input_weights: Float32Array,
    block_weights: Float32Array,
    output_weights: Float32Array,
    states: Float32Array,
    step: int,
    features: Float32Array,
    out: Float32Array,
) -> None:
    channel_count = len(input_weights)
    state, residual = np.empty(channel_count, np.float32), np.empty(channel_count, np.float32)
    taps = np.empty(KERNEL_SIZE * channel_count, np.float32)
    _apply_affine(input_weights, features, state)
    for i in range(channel_count):
        state[i] = max(state[i], 0)
    for block in range(len(block_weights)):
        for i in range(channel_count):
            states[block, step % _RING_SIZE, i] = state[i]
        for tap in range(KERNEL_SIZE):
            delayed_state = states[
                block, max(0, step - (KERNEL_SIZE - 1 - tap) * DILATIONS[block]) % _RING_SIZE
            ]
            for i in range(channel_count):
                taps[tap * channel_count + i] = delayed_state[i]
        _apply_affine(block_weights[block], taps, residual)
        for i in range(channel_count):
            state[i] += max(residual[i], 0)
    _apply_affine(output_weights, state, out)
    for i in range(len(out)):
        out[i] = 1 / (1 + np.exp(-out[i]))


@gil_kernel
def _apply_affine(matrix: Float32Array, vector: Float32Array, out: Float32Array) -> None:
    for row in range(len(out)):
        total = matrix[row, len(vector)]
        for i in range(len(vector)):
            total += matrix[row, i] * vector[i]
        out[row] = total
