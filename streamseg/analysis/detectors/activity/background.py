"""The background model: a running mean, and a set of recent samples for water and leaves, as in ViBe."""

import numpy as np
from numpy.typing import NDArray

from streamseg.analysis.detectors.activity.registration import RegisteredFrame, register_frame
from streamseg.imaging.downscaling import Float32Array
from streamseg.jit import gil_kernel, kernel

Mask = NDArray[np.bool]

WIDTH = 320
HEIGHT = 180
CELL_SIZE = 4
GRID_SHAPE = HEIGHT // CELL_SIZE, WIDTH // CELL_SIZE

_SAMPLE_COUNT = 32
_MIN_MATCH_COUNT = 2
_MEAN_SECONDS = 10.0
_SAMPLE_SECONDS = 40.0
_MIN_THRESHOLD_LEVELS = 9.0
_MAX_THRESHOLD_LEVELS = 16.0
_THRESHOLD_MEAN_FRACTION = 0.15
_NOISE_FACTOR = 4.5  # times the median absolute difference: three standard deviations
_CHROMA_RATIO = 0.75  # of the luma threshold
_SUBPIXEL_SHAKE = 0.12  # of the central difference
_MAX_GAIN = 1.3


class BackgroundModel:
    """Each 2 x 2 block of pixels shares its samples, which have the shape (channel, sample)."""

    def __init__(self, luma: Float32Array, chroma: Float32Array) -> None:
        self.luma, self.chroma = luma.copy(), chroma.copy()
        self._samples = np.empty((HEIGHT // 2, WIDTH // 2, 3, _SAMPLE_COUNT), np.uint8)
        self.frame = RegisteredFrame(luma, chroma, 1.0, 0.0)
        self.previous_luma, self.previous_chroma = luma, chroma
        self.threshold = _MAX_THRESHOLD_LEVELS
        self.age = 1
        """In frames. A young model learns faster, objects too."""
        self.absorb_cells(np.ones(GRID_SHAPE, np.bool))

    def subtract(self, luma: Float32Array, chroma: Float32Array) -> Mask:
        """Make this the current frame, and return its foreground pixels."""
        self.previous_luma, self.previous_chroma = self.frame.luma, self.frame.chroma
        frame = self.frame = register_frame(luma, chroma, self.luma, self.chroma)
        threshold = min(
            max(_THRESHOLD_MEAN_FRACTION * float(luma[::9, ::9].mean()), _MIN_THRESHOLD_LEVELS),
            _MAX_THRESHOLD_LEVELS,
        )
        self.threshold = max(threshold / frame.gain, _NOISE_FACTOR * frame.noise)
        foreground = np.zeros((HEIGHT, WIDTH), np.bool)
        _classify_pixels(
            frame.luma, frame.chroma, self.luma, self.chroma, self._samples, self.threshold, foreground
        )
        return foreground

    def learn(self, is_protected: Mask, seconds: float) -> None:
        """Learn from the current frame, except in the cells `is_protected`."""
        self.age += 1
        mean_rate = max(1 / self.age, min(0.5, seconds / _MEAN_SECONDS))
        sample_rate = max(_SAMPLE_COUNT / self.age, _SAMPLE_COUNT * seconds / _SAMPLE_SECONDS)
        frame, weights = self.frame, np.where(is_protected, np.float32(0), np.float32(mean_rate))
        _blend_plane(frame.luma, weights, self.luma)
        for plane, mean in zip(frame.chroma, self.chroma, strict=True):
            _blend_plane(plane, weights, mean)
        step = max(1, round(1 / sample_rate))
        _insert_samples(frame.luma, frame.chroma, is_protected, step, self.age, self._samples)
        if not 1 / _MAX_GAIN < frame.gain < _MAX_GAIN:
            self._rescale(frame.gain)

    def absorb_cells(self, cells: Mask) -> None:
        """Replace the background of `cells` by the current frame."""
        _absorb_cells(self.frame.luma, self.frame.chroma, cells, self.luma, self.chroma, self._samples)

    def _rescale(self, gain: float) -> None:
        """Adopt the current exposure, so that the 8-bit samples keep their precision."""
        scale, levels, frame = np.float32(gain), np.arange(256), self.frame
        self.luma, self.chroma = np.minimum(self.luma * scale, 255), self.chroma * scale
        self.frame = RegisteredFrame(frame.luma * scale, frame.chroma * scale, 1.0, frame.noise * gain)
        for channels, zero in ((np.s_[:1], 0), (np.s_[1:], 128)):
            table = ((levels - zero) * gain + zero + 0.5).clip(0, 255).astype(np.uint8)
            self._samples[:, :, channels] = table[self._samples[:, :, channels]]


def expand_cells(cells: Mask, size: int = CELL_SIZE) -> Mask:
    """`size` is 2 or 4: one product with an integer of that many bytes repeats a cell along its row."""
    words = cells.astype(f"u{size}") * int.from_bytes(b"\1" * size)
    return np.repeat(np.asarray(words).view(np.bool), size, axis=0)


@gil_kernel
def _absorb_cells(
    luma: Float32Array,
    chroma: Float32Array,
    cells: Mask,
    mean: Float32Array,
    chroma_mean: Float32Array,
    samples: NDArray[np.uint8],
) -> None:
    for row in range(HEIGHT // 2):
        for column in range(WIDTH // 2):
            if not cells[2 * row // CELL_SIZE, 2 * column // CELL_SIZE]:
                continue
            for corner in range(4):
                y, x = 2 * row + corner // 2, 2 * column + corner % 2
                mean[y, x] = luma[y, x]
                samples[row, column, 0, corner::4] = np.uint8(min(max(luma[y, x], 0), 255))
            for channel in range(2):
                chroma_mean[channel, row, column] = value = chroma[channel, row, column]
                samples[row, column, 1 + channel] = np.uint8(min(max(value + np.float32(128), 0), 255))


@kernel
def _classify_pixels(
    luma: Float32Array,
    chroma: Float32Array,
    mean: Float32Array,
    chroma_mean: Float32Array,
    samples: NDArray[np.uint8],
    threshold: float,
    out: Mask,
) -> None:
    """A pixel is foreground if it matches neither the mean nor two samples."""
    limit, chroma_limit = np.float32(threshold), np.float32(_CHROMA_RATIO * threshold)
    chroma_differences, is_different = np.empty(WIDTH, np.float32), np.empty(WIDTH, np.bool_)
    words = is_different.view(np.uint64)
    for y in range(HEIGHT):
        row = y // 2
        for x in range(WIDTH // 2 if y % 2 == 0 else 0):
            chroma_differences[2 * x] = chroma_differences[2 * x + 1] = max(
                abs(chroma[0, row, x] - chroma_mean[0, row, x]),
                abs(chroma[1, row, x] - chroma_mean[1, row, x]),
            )
        for x in range(WIDTH):
            is_different[x] = (abs(luma[y, x] - mean[y, x]) > limit) | (chroma_differences[x] > chroma_limit)
        x = -1
        while (x := x + 1) < WIDTH:  # those loops are vectorised, and this one skips eight pixels at a time
            if not is_different[x]:
                x |= 0 if words[x // 8] else 7
                continue
            u, v, difference = chroma[0, row, x // 2], chroma[1, row, x // 2], abs(luma[y, x] - mean[y, x])
            chroma_difference = chroma_differences[x]
            gradient = abs(mean[y, min(x + 1, WIDTH - 1)] - mean[y, max(x - 1, 0)])
            gradient += abs(mean[min(y + 1, HEIGHT - 1), x] - mean[max(y - 1, 0), x])
            tolerance = np.float32(_SUBPIXEL_SHAKE) * gradient
            if difference <= limit + tolerance and chroma_difference <= chroma_limit + tolerance:
                continue
            level, match_count = min(luma[y, x], np.float32(255)), 0
            for index in range(_SAMPLE_COUNT):
                match_count += (
                    (abs(np.float32(samples[row, x // 2, 0, index]) - level) <= limit)
                    & (abs(np.float32(samples[row, x // 2, 1, index]) - np.float32(128) - u) <= chroma_limit)
                    & (abs(np.float32(samples[row, x // 2, 2, index]) - np.float32(128) - v) <= chroma_limit)
                )
            out[y, x] = match_count < _MIN_MATCH_COUNT


@gil_kernel
def _blend_plane(plane: Float32Array, cell_weights: Float32Array, mean: Float32Array) -> None:
    size, weights = len(plane) // len(cell_weights), np.empty(plane.shape[1], np.float32)
    for row in range(len(cell_weights)):
        for column in range(cell_weights.shape[1]):
            for x in range(column * size, (column + 1) * size):
                weights[x] = cell_weights[row, column]
        for y in range(row * size, (row + 1) * size):
            for x in range(plane.shape[1]):
                mean[y, x] += weights[x] * (plane[y, x] - mean[y, x])


@gil_kernel
def _insert_samples(
    luma: Float32Array,
    chroma: Float32Array,
    is_protected: Mask,
    step: int,
    serial: int,
    samples: NDArray[np.uint8],
) -> None:
    """Replace a sample of one block in `step`. A hash of `serial` selects them, so runs are repeatable."""
    for row in range(HEIGHT // 2):
        state = (serial * 7919 + row) * 2654435761 & 0xFFFFFFFF
        for column in range((state >> 16) % step, WIDTH // 2, step):
            state = (state * 1664525 + 1013904223) & 0xFFFFFFFF
            if not is_protected[2 * row // CELL_SIZE, 2 * column // CELL_SIZE]:
                index = serial % _SAMPLE_COUNT if step == 1 else (state >> 20) % _SAMPLE_COUNT
                level = luma[2 * row + (state >> 31), 2 * column + (state >> 30 & 1)]
                samples[row, column, 0, index] = min(level + 0.5, 255)
                for channel in range(2):
                    samples[row, column, 1 + channel, index] = min(
                        max(chroma[channel, row, column] + 128.5, 0), 255
                    )
