"""Distinguishes frozen video from a static scene.

An encoder drops a static scene's noise from most frames, but never from keyframes. Frozen video changes
only when a keyframe encodes it again, and then consecutive keyframes are nearly identical. Only such a
pair confirms a freeze, as a camera may lengthen its keyframe interval at any time while its view is static.
"""

import numpy as np

from streamseg.analysis.detectors.debounce import Debouncer
from streamseg.analysis.detectors.stage import DetectorStage
from streamseg.analysis.stage import BarsState, FrameResults
from streamseg.config.profiles import get_profile
from streamseg.core.detector import ConditionChange, DetectorFrame
from streamseg.core.events import FramePosition
from streamseg.core.settings import AnalysisSettings
from streamseg.imaging.downscaling import HEIGHT, WIDTH, Float32Array
from streamseg.imaging.masks import IgnoreMask
from streamseg.jit import gil_kernel

_CENTER = np.s_[HEIGHT // 6 : HEIGHT - HEIGHT // 4, WIDTH // 8 : WIDTH - WIDTH // 8]  # no clocks or tickers
_SENSOR_NOISE_LEVELS = 0.3
_CODING_NOISE_LEVELS = 3.0
_VISIBLE_CHANGE_LEVELS = 12.0
_LIVE_FRACTION = 0.02
_LIVE_KEYFRAME_FRACTION = 0.12  # noise alters most of a keyframe; a new quantiser alone, a few percent
_MIN_VISIBLE_PIXELS = 3
_REFINEMENT_SECONDS = 1.0  # the frames after a keyframe refine it
_MAX_GOP_SECONDS = 120.0  # after this, the video is assumed to have no keyframes
_TYPICAL_GOP_SECONDS = 10.0
_RELEASE_SECONDS = 0.5


class FreezeDetector:
    """Reports `frozen`. In a fixed view, sensor noise shows that the video is live; edited video has none.

    Colour bars are never frozen: set `bars` before each frame.
    """

    interval = 0.18
    size = (WIDTH, HEIGHT)
    needs_keyframes = True

    def __init__(self, settings: AnalysisSettings) -> None:
        self.bars = BarsState()
        self._previous_frame = -1
        profile = get_profile(settings.profile)
        self._min_seconds = settings.freeze_after or profile.freeze_after
        self._has_sensor_noise = profile.is_fixed_view
        self._gop_seconds = _TYPICAL_GOP_SECONDS  # the longest so far
        self._weights = IgnoreMask(settings.ignore).weights[_CENTER]
        self._pixel_count = int(np.count_nonzero(self._weights))
        self._debouncer = Debouncer("frozen", 0, _RELEASE_SECONDS)
        self._reference: Float32Array | None = None
        self._keyframe: Float32Array | None = None
        self._keyframe_position = FramePosition(-1, -np.inf)
        self._has_repeated_keyframe = False  # since `_change_time`
        self._change_time = 0.0
        self._is_resuming = False
        self._unchanged_since: FramePosition | None = None

    @property
    def max_latency(self) -> float:
        """A camera's freeze is dated up to one GOP early, and confirmed up to two GOPs late."""
        return self._min_seconds + 3 * self._gop_seconds * self._has_sensor_noise + 2 * self.interval

    def process_frame(self, frame: DetectorFrame) -> list[ConditionChange]:
        if frame.follows_corruption:
            self._reset_reference(is_frozen=self._debouncer.start is not None)
        # The exact start or end of bars, if it lies between the previous frame and this one.
        transition = self.bars.transition
        transition = transition if transition and transition.frame > self._previous_frame else None
        self._previous_frame = frame.position.frame
        if frame.is_black or self.bars.is_visible:
            self._reset_reference(is_frozen=False)
        if self.bars.is_visible:
            return self._debouncer.update(False, frame.position, transition)
        is_frozen = self._is_frozen(frame) and not self.bars.is_open
        self._unchanged_since = transition or self._unchanged_since
        return self._debouncer.update(is_frozen, frame.position, self._unchanged_since if is_frozen else None)

    def interrupt(self) -> None:
        self._reset_reference(is_frozen=self._debouncer.start is not None)
        self._debouncer.interrupt()

    def flush(self, end: FramePosition) -> list[ConditionChange]:
        return self._debouncer.close(end)

    def _is_frozen(self, frame: DetectorFrame) -> bool:
        center, now = frame.luma[_CENTER] * self._weights, frame.position
        is_keyframe = frame.is_keyframe and self._has_sensor_noise
        keyframe_age = now.time - self._keyframe_position.time
        if self._keyframe is not None and keyframe_age > self._gop_seconds:
            self._gop_seconds = min(keyframe_age, _MAX_GOP_SECONDS)
        is_reencoded = self._is_resuming or is_keyframe or keyframe_age < _REFINEMENT_SECONDS
        has_changed = self._has_changed(self._reference, center, 1.0 if is_reencoded else _LIVE_FRACTION)
        if has_changed or self._unchanged_since is None:
            self._unchanged_since, self._change_time = now, now.time
            self._has_repeated_keyframe = False
        if is_keyframe:
            if self._keyframe is not None and not self._is_resuming:
                is_live = self._has_changed(self._keyframe, center, _LIVE_KEYFRAME_FRACTION)
                self._has_repeated_keyframe = not is_live
                if is_live:
                    # The first two keyframes of a freeze may still be encoded differently.
                    self._unchanged_since = max(self._unchanged_since, self._keyframe_position)
                    self._change_time = now.time
            self._keyframe, self._keyframe_position = center, now
        if has_changed or is_reencoded:
            self._reference, self._is_resuming = center, False
        is_confirmed = (
            self._has_repeated_keyframe
            or self._debouncer.start is not None
            or now.time - self._keyframe_position.time > _MAX_GOP_SECONDS
        )
        return is_confirmed and self._pixel_count > 0 and now.time - self._change_time >= self._min_seconds

    def _reset_reference(self, *, is_frozen: bool) -> None:
        """The encoder may differ after a gap, so only a visible change ends an open freeze."""
        self._is_resuming = is_frozen
        if not is_frozen:
            self._reference = None

    def _has_changed(self, old: Float32Array | None, new: Float32Array, noise_fraction: float) -> bool:
        """Whether some pixels changed visibly, or over `noise_fraction` of them by more than the noise."""
        if old is None:
            return True
        noise = _SENSOR_NOISE_LEVELS if self._has_sensor_noise else _CODING_NOISE_LEVELS
        noisy_count, visible_count = _count_changes(old.ravel(), new.ravel(), noise)
        return noisy_count > noise_fraction * self._pixel_count or visible_count >= _MIN_VISIBLE_PIXELS


@gil_kernel
def _count_changes(old: Float32Array, new: Float32Array, noise: float) -> tuple[int, int]:
    """Return the numbers of pixels that changed by more than `noise`, and visibly."""
    noisy_count = visible_count = 0
    for index in range(len(old)):
        change = abs(new[index] - old[index])
        noisy_count += change > np.float32(noise)
        visible_count += change > np.float32(_VISIBLE_CHANGE_LEVELS)
    return noisy_count, visible_count


class FreezeStage(DetectorStage[FreezeDetector]):
    def _run_detector(self, results: FrameResults, frame: DetectorFrame) -> None:
        self._detector.bars = results.bars
        super()._run_detector(results, frame)
