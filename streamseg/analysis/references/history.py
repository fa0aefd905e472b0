"""A stream's recent fingerprint, and the frames that its samples come from."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from statistics import median
from typing import NamedTuple

import numpy as np

from streamseg.analysis.references.fingerprint import SAMPLE_RATE, Fingerprint, compute_vector, count_samples
from streamseg.core.events import FramePosition
from streamseg.imaging.frame import AnalysisFrame
from streamseg.imaging.letterbox import Letterbox

_CAPACITY = 8 * SAMPLE_RATE
_MAX_SLACK_SECONDS = 2.0
_SNAP_SECONDS = 0.1
_MIN_CUT_JUMP = 6.0
_CUT_RATIO = 2.0


class _Frame(NamedTuple):
    position: FramePosition
    jump: float
    """The mean absolute difference from the previous frame."""


class FingerprintHistory:
    """A sample has two vectors: of the whole frame, and of the frame without its black bars."""

    def __init__(self, origin_time: float) -> None:
        self._origin_time = origin_time
        self._samples: deque[Fingerprint] = deque(maxlen=_CAPACITY)
        self._frames: list[_Frame] = []
        self._vectors: Fingerprint | None = None
        self.count = 0
        """The number of samples so far."""

    @property
    def first_index(self) -> int:
        return self.count - len(self._samples)

    def advance_to(self, time: float) -> Iterator[Fingerprint]:
        """Append and yield the samples before `time`, which show the newest frame."""
        while self._vectors is not None and self.count < count_samples(time - self._origin_time):
            self._samples.append(self._vectors)
            self.count += 1
            yield self._vectors

    def add_frame(self, frame: AnalysisFrame, skipped: Sequence[FramePosition]) -> None:
        uncropped = compute_vector(frame._replace(letterbox=Letterbox()))
        jump = (
            0.0
            if self._vectors is None
            else float(np.abs(uncropped - self._vectors[0].astype(np.int16)).mean())
        )
        self._vectors = np.array([uncropped, compute_vector(frame) if any(frame.letterbox) else uncropped])
        self._frames += [*(_Frame(position, 0.0) for position in skipped), _Frame(frame.position, jump)]

    def add_end(self, end: FramePosition) -> None:
        self._frames.append(_Frame(end, 0.0))

    def get_samples(self, start: int, end: int) -> Fingerprint:
        """Return (sample, variant, VECTOR_SIZE), without the samples that are no longer kept."""
        first = self.first_index
        return np.array(list(islice(self._samples, max(0, start - first), max(0, end - first))), np.uint8)

    def find_position(self, index: int, slack: int = 0) -> FramePosition:
        """Return the nearest cut from sample `index` to `index + slack`, or else the frame at `index`."""
        time = self._origin_time + index / SAMPLE_RATE
        first = self._find_frame_index(time + min(slack, 0) / SAMPLE_RATE - _SNAP_SECONDS)
        end = self._find_frame_index(time + max(slack, 0) / SAMPLE_RATE + _SNAP_SECONDS)
        frames = self._frames[max(0, first - 1) : end + 1]
        min_jump = max(_MIN_CUT_JUMP, _CUT_RATIO * median(frame.jump for frame in frames))
        cuts = [frame for frame in self._frames[first:end] if frame.jump > min_jump]
        return min(cuts or frames, key=lambda frame: abs(frame.position.time - time)).position

    def discard_frames(self, first_needed_index: int) -> None:
        time = self._origin_time + min(first_needed_index, self.first_index) / SAMPLE_RATE
        del self._frames[: max(0, self._find_frame_index(time - _MAX_SLACK_SECONDS) - 1)]

    def _find_frame_index(self, time: float) -> int:
        return bisect_left(self._frames, time, key=lambda frame: frame.position.time)
