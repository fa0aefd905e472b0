"""`Segmenter`: the analysis pipeline for programs that decode frames themselves."""

import math
from concurrent.futures import Executor
from fractions import Fraction
from functools import partial
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from streamseg.analysis.assembly import StreamContext
from streamseg.analysis.frame_requests import get_detail_request, get_source_frame_request
from streamseg.analysis.jobs import JobRunner
from streamseg.analysis.pipeline import AnalysisPipeline
from streamseg.analysis.push_timeline import PushTimeline
from streamseg.core.events import Event, FramePosition
from streamseg.core.settings import SOURCE_SETTING_NAMES, AnalysisSettings
from streamseg.core.source_signals import create_discontinuity
from streamseg.core.tags import Codebook
from streamseg.core.timeline import PtsFormat
from streamseg.errors import InputError
from streamseg.imaging.downscaling import (
    HEIGHT,
    MAX_FRAME_PIXELS,
    WIDTH,
    AnalysisImage,
    Downscaler,
    FrameSample,
    infer_array_format,
)
from streamseg.imaging.orientation import Orientation, downscale_upright, read_frame_orientation
from streamseg.imaging.source_frame import SourceFrame


class Segmenter:
    """Analyses one stream whose frames you decode yourself. Use it from one thread at a time.

    Args:
        stream: The stream name in the events.
        executor: Runs the background jobs. Without one they run inside `push`.
        wait: Apply background results at fixed video times, so that the events are the same on every run.
            Pass False, with an executor, on a live stream.
        codebook: Tags to match first, from `read_codebook`.
        allows_pauses: A forward jump of over 10 s in the timestamps is elapsed time, not a discontinuity.
        settings: The analysis fields of `Settings`, such as `profile="camera"`.
    """

    def __init__(
        self,
        stream: str = "stream",
        *,
        executor: Executor | None = None,
        wait: bool = True,
        codebook: Codebook | None = None,
        allows_pauses: bool = False,
        **settings: Any,
    ) -> None:
        if source_settings := sorted(SOURCE_SETTING_NAMES & settings.keys()):
            raise InputError(f"a Segmenter reads no source, so it cannot apply {', '.join(source_settings)}")
        if not isinstance(codebook, Codebook | None):
            raise InputError("a Segmenter reads no files: pass codebook=streamseg.read_codebook(path)")
        validated = AnalysisSettings().updated(**settings)
        self._pipeline = AnalysisPipeline(
            stream, validated, StreamContext(runner=JobRunner(executor, wait), codebook=codebook)
        )
        self._downscaler, self._timeline = Downscaler(), PushTimeline(spliceable=not allows_pauses)
        self._previous_pts: int | None = None
        self._detail_request = get_detail_request(validated)
        self._detail_index: int | None = None
        self._source_request = get_source_frame_request(validated, stores_snapshots=False)
        self._source_index: int | None = None

    @property
    def end(self) -> FramePosition:
        """The position one past the newest frame."""
        return self._pipeline.end

    def push(
        self,
        frame: av.VideoFrame | NDArray[Any],
        time: float | None = None,
        *,
        format: str = "rgb24",
        index: int | None = None,
    ) -> list[Event]:
        """Analyse the next frame, and return the events that it completes.

        Args:
            frame: A PyAV frame, or an array with the pixel format `format`, such as OpenCV's "bgr24".
                Events carry a PyAV frame's `pts`.
            time: Its timestamp in seconds, from any origin. The default is a PyAV frame's own.
            index: Its frame number, if you skip frames.
        """
        if isinstance(frame, av.VideoFrame):
            pixel_count = frame.width * frame.height
            downscale = partial(self._downscale_upright, frame)
            time = frame.time if time is None else time
        elif isinstance(frame, np.ndarray):
            pixel_count = _count_pixels(frame, format)
            downscale = partial(self._downscaler.downscale_array, frame, format)
        else:
            raise InputError(f"a frame is an av.VideoFrame or a NumPy array, not {type(frame).__name__}")
        if pixel_count > MAX_FRAME_PIXELS:
            raise InputError(f"the frame has {pixel_count:,} pixels, over the limit of {MAX_FRAME_PIXELS:,}")
        if time is not None and not math.isfinite(time):
            raise InputError(f"a frame's time must be finite, not {time}")
        if index is not None and index < self.end.frame:
            raise InputError(f"frame numbers must increase: {index} follows {self.end.frame - 1}")
        image = downscale()
        position, jump = self._timeline.assign_position(
            None if time is None else float(time), index, _get_duration(frame)
        )
        if isinstance(frame, av.VideoFrame) and frame.pts is not None:
            position, time_base = position._replace(pts=frame.pts), frame.time_base
            self._pipeline.pts_format = (
                PtsFormat(Fraction(time_base.numerator, time_base.denominator)) if time_base else None
            )
        signals = (create_discontinuity(position, self._previous_pts, jump),) if jump else ()
        request, self._previous_pts = self._detail_request, position.pts
        if request and (detail_index := int(position.time / request.interval)) != self._detail_index:
            self._detail_index = detail_index
            image = image._replace(detail=downscale(size=(request.width, request.height)))
        source_frame, source_request = None, self._source_request
        if (
            source_request
            and (source_index := int(position.time / source_request.interval)) != self._source_index
        ):
            self._source_index, source_frame = source_index, _create_source_frame(frame, format)
        sample = FrameSample(position, image, source_frame=source_frame, signals=signals)
        return self._pipeline.process_batch([sample])

    def _downscale_upright(
        self, frame: av.VideoFrame, size: tuple[int, int] = (WIDTH, HEIGHT)
    ) -> AnalysisImage:
        orientation = read_frame_orientation(frame) or Orientation()
        return downscale_upright(self._downscaler, frame, orientation, size)

    def flush(self) -> list[Event]:
        """Close the open conditions, shot and window. A frame pushed afterwards begins a `resume` shot."""
        return self._pipeline.flush()

    def count_timecode(self, frame_rate: Fraction | float, first: str | None = None) -> None:
        """Count timecode at `frame_rate`, from `first` at time 0. Otherwise the rate is estimated."""
        self._pipeline.set_timecode(frame_rate, first)


def _get_duration(frame: av.VideoFrame | NDArray[Any]) -> float:
    if isinstance(frame, av.VideoFrame) and frame.time_base:
        return float(frame.duration * frame.time_base)
    return 0.0


def _create_source_frame(frame: av.VideoFrame | NDArray[Any], format: str) -> SourceFrame:
    """An array is copied, because the caller may reuse it before the inference runs."""
    if isinstance(frame, av.VideoFrame):
        return SourceFrame(frame, read_frame_orientation(frame) or Orientation(), 1.0)
    format = infer_array_format(frame, format)
    pixels = frame.reshape(frame.shape[:2]) if format == "gray" else frame
    return SourceFrame(av.VideoFrame.from_ndarray(pixels.copy(), format), Orientation(), 1.0)


def _count_pixels(array: NDArray[Any], format: str) -> int:
    """A two-dimensional 4:2:0 array holds its chroma in extra rows."""
    is_subsampled = array.ndim == 2 and format.startswith(("nv12", "nv21", "yuv420", "yuvj420"))
    element_count = math.prod(array.shape[:2]) if array.ndim < 3 or array.shape[2] <= 4 else array.size // 3
    return element_count * 2 // 3 if is_subsampled else element_count
