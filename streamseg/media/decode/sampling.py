"""Temporal subsampling for a fixed camera, whose frames rarely differ enough to analyse them all."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import av
import numpy as np

from streamseg.imaging.downscaling import AnalysisImage, Corruption, Float32Array
from streamseg.jit import gil_kernel

SAMPLE_INTERVAL_SECONDS = 0.18
_MAX_PENDING_FRAMES = 12
_DENSE_FRAME_COUNT = 8  # the boundary detector's look-ahead after a cut
# A global change exceeds this fraction of the contrast, plus this many luma levels.
_MIN_CONTRAST_FRACTION = 0.4
_NOISE_LEVEL = 2.0


class DecodedFrame(NamedTuple):
    """A decoded frame. `skipped` has the timestamps of the frames skipped just before it."""

    frame: av.VideoFrame
    timestamp: float | None
    skipped: Sequence[float | None]
    corruption: Corruption
    error_count: int
    image: AnalysisImage | None = None
    """Set if a preview has downscaled it already."""


type _Downscale = Callable[[DecodedFrame], AnalysisImage]


class Sampler:
    """Selects about five frames per second (sparse), and every frame around a global change (dense).

    Storing `downscale` would form a reference cycle that retains the codec until a garbage collection.
    """

    def __init__(self, *, starts_dense: bool) -> None:
        self._pending: list[DecodedFrame] = []
        self._last: tuple[DecodedFrame, AnalysisImage] | None = None
        self._dense_frames_left = _DENSE_FRAME_COUNT * starts_dense

    @property
    def is_dense(self) -> bool:
        return self._dense_frames_left > 0

    def push(self, decoded: DecodedFrame, downscale: _Downscale) -> list[tuple[DecodedFrame, AnalysisImage]]:
        self._pending.append(decoded)
        last_timestamp = self._last and self._last[0].timestamp
        is_early = (
            last_timestamp is not None
            and decoded.timestamp is not None
            and 0 < decoded.timestamp - last_timestamp < SAMPLE_INTERVAL_SECONDS
        )
        # The freeze detector needs keyframes to distinguish a freeze from a static scene.
        is_required = decoded.corruption is Corruption.BROKEN or (
            decoded.frame.key_frame and not self._is_intra_only()
        )
        if is_early and not (
            is_required or self._dense_frames_left or len(self._pending) > _MAX_PENDING_FRAMES
        ):
            return []
        return self.flush(downscale)

    def flush(self, downscale: _Downscale) -> list[tuple[DecodedFrame, AnalysisImage]]:
        if not self._pending:
            return []
        (*older, newest), self._pending = self._pending, []
        image, previous = downscale(newest), self._last
        self._last = newest, image
        self._dense_frames_left = max(0, self._dense_frames_left - 1)
        if previous and is_global_change(previous[1].luma, image.luma):
            self._dense_frames_left = _DENSE_FRAME_COUNT
            return [*((decoded, downscale(decoded)) for decoded in older), self._last]
        image = image._replace(is_static=previous is not None and not self._dense_frames_left)
        skipped = [timestamp for decoded in older for timestamp in (*decoded.skipped, decoded.timestamp)]
        error_count = sum(decoded.error_count for decoded in older) + newest.error_count
        return [(newest._replace(skipped=[*skipped, *newest.skipped], error_count=error_count), image)]

    def _is_intra_only(self) -> bool:
        return (
            self._last is not None
            and self._last[1].is_keyframe
            and all(decoded.frame.key_frame for decoded in self._pending)
        )


@gil_kernel
def is_global_change(previous: Float32Array, current: Float32Array) -> bool:
    """Whether the mean absolute luma difference is large relative to the contrast of `previous`."""
    old, new = previous.ravel(), current.ravel()
    total = change = contrast = np.float32(0)
    for i in range(len(old)):
        total += old[i]
        change += abs(new[i] - old[i])
    mean = total / np.float32(len(old))
    for i in range(len(old)):
        contrast += abs(old[i] - mean)
    return bool(change > _MIN_CONTRAST_FRACTION * contrast + _NOISE_LEVEL * len(old))
