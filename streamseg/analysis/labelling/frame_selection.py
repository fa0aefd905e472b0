"""Selects the frame of a shot that is classified."""

from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamseg.core.events import FramePosition
from streamseg.imaging.black import is_black
from streamseg.imaging.downscaling import HEIGHT, WIDTH
from streamseg.imaging.frame import AnalysisFrame
from streamseg.imaging.source_frame import SourceFrame

_HISTORY_SECONDS = 1.2
_MIN_SOURCE_INTERVAL_SECONDS = 0.07  # bounds the retained frame buffers
_MIN_OFFSET_SECONDS = 0.15  # the end of a gradual transition is inexact
# A newer frame may belong to a shot whose boundary is not reported yet.
_MIN_AGE_SECONDS = 0.35
_MIN_AGE_FRAMES = 7
_MAX_AGE_SECONDS = 0.8
_MAX_POSTPONEMENT_SECONDS = 1.0
_FADE_IN_RATIO = 1.25


class Candidate(NamedTuple):
    frame: AnalysisFrame
    source: SourceFrame | None

    def create_image(self) -> NDArray[np.uint8]:
        """Return the RGB image inside the letterbox: the decoded pixels, or else the analysis image."""
        if self.source is None:
            return self.frame.to_rgb(WIDTH, HEIGHT)
        left, top = self.frame.letterbox.columns / WIDTH, self.frame.letterbox.rows / HEIGHT
        return self.source.crop_rgb((left, top, 1 - left, 1 - top))


class FrameSelector:
    """Retains the recent frames, because a boundary is reported after a look-ahead."""

    def __init__(self) -> None:
        self._candidates: deque[Candidate] = deque()
        self._source_time = -np.inf

    def add_frame(self, frame: AnalysisFrame, source: SourceFrame | None) -> None:
        time = frame.position.time
        if source and time - self._source_time >= _MIN_SOURCE_INTERVAL_SECONDS:
            self._source_time = time
        else:
            source = None
        self._candidates.append(Candidate(frame, source))
        while len(self._candidates) > _MIN_AGE_FRAMES + 1 and (
            time - self._candidates[0].frame.position.time > _HISTORY_SECONDS
        ):
            self._candidates.popleft()

    def select_in_open_shot(self, start: FramePosition) -> Candidate | None:
        """Return None while no frame is suitable."""
        newest = self._candidates[-1].frame
        now = newest.position
        for candidate in reversed(self._candidates):
            position, image, _ = candidate.frame
            offset, age = position.time - start.time, now.time - position.time
            if offset < _MIN_OFFSET_SECONDS:
                break
            is_confirmed = age >= _MAX_AGE_SECONDS or (
                age >= _MIN_AGE_SECONDS and now.frame - position.frame >= _MIN_AGE_FRAMES
            )
            if candidate.source and is_confirmed:
                is_degraded = offset < _MAX_POSTPONEMENT_SECONDS and (
                    image.corruption or newest.image.luma.mean() > _FADE_IN_RATIO * image.luma.mean()
                )
                return None if is_degraded or is_black(image) else candidate
        return None

    def list_shot_frames(self, start_frame: int, end_frame: int) -> list[Candidate]:
        """Return the retained frames of a half-open range, the most suitable first."""
        candidates = [c for c in self._candidates if start_frame <= c.frame.position.frame < end_frame]

        def rank_candidate(candidate: Candidate) -> tuple[bool, bool, int, int]:
            position, image, _ = candidate.frame
            distance = abs(2 * position.frame - start_frame - end_frame)
            return is_black(image), not candidate.source, image.corruption, distance

        return sorted(candidates, key=rank_candidate)
