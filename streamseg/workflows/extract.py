"""Decodes a video again to extract thumbnails, stills and clips."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from operator import attrgetter
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from streamseg.core.sources import Source
from streamseg.errors import SourceError
from streamseg.imaging.jpeg import encode_jpeg
from streamseg.media.demux.container import format_ffmpeg_error, open_container, read_video_info
from streamseg.media.extract.frames import DisplayFrame, iter_frames
from streamseg.media.extract.representative import ShotInterval, select_representative_frames
from streamseg.outputs.exports.excerpts import Excerpt, list_shot_excerpts
from streamseg.outputs.exports.shots import ShotList
from streamseg.runtime.resources import get_cpu_count
from streamseg.storage.files import write_atomically
lazy from streamseg.media.extract.clips import ClipEncoder

log = logging.getLogger(__name__)

_MAX_THUMBNAIL_SIDE_PIXELS = 320
_STILL_JPEG_QUALITY = 95
_MAX_BLANK_DEVIATION_LEVELS = 3.0  # the standard deviation of a color channel, in 8-bit levels
_MAX_WRITER_COUNT = 6


def read_start_times(shot_list: ShotList) -> tuple[float, float]:
    """Return the timestamps in seconds of the container's start and of the first frame; 0 if unknown."""
    if shot_list.video is None:
        return 0.0, 0.0
    try:
        with _open_source(shot_list) as source, closing(iter_frames(source, 1)) as frames:
            first = next(frames, None)
            with open_container(source) as container:
                if first and first.timestamp is not None and container.start_time is not None:
                    return container.start_time / av.time_base, first.timestamp - first.time
    except SourceError as error:
        log.warning("the times of %s count from its first frame: %s", shot_list.stream, error)
    return 0.0, 0.0


def extract_report_images(shot_list: ShotList) -> Iterator[tuple[tuple[str, int], bytes]]:
    """Yield a JPEG thumbnail for each shot, keyed by (stream, shot id). A later one replaces an earlier."""
    with _open_source(shot_list) as source:
        shots = list(shot_list)
        intervals = [
            ShotInterval(
                *excerpt.still_interval, bool(shot.start_event and shot.start_event.transition == "cut")
            )
            for shot, excerpt in zip(shots, list_shot_excerpts(shot_list), strict=True)
        ]
        for index, image in _select_thumbnails(source, intervals):
            if (shot_id := shots[index].id) is not None:
                yield (shot_list.stream, shot_id), encode_jpeg(image)


def write_stills(shot_list: ShotList, excerpts: Mapping[Path, Excerpt]) -> Iterator[Path]:
    """Write one image for each excerpt, and yield each path after it is written."""
    paths = sorted(excerpts, key=lambda path: excerpts[path].still_interval)
    intervals = [ShotInterval(*excerpts[path].still_interval, after_cut=False) for path in paths]
    with _open_source(shot_list) as source:
        for index, selected in _select_frames(source, intervals, quick=False):
            image = Image.fromarray(selected.convert_to_rgb())
            with write_atomically(paths[index]) as temporary_path:
                image.save(temporary_path, quality=_STILL_JPEG_QUALITY)
            yield paths[index]


def write_clips(shot_list: ShotList, excerpts: Mapping[Path, Excerpt], crf: int) -> Iterator[Path]:
    """Write one video file for each excerpt, and yield each path after it is written."""
    # A writer reads only forwards, so excerpts that overlap or interleave need several.
    writers: list[ClipEncoder] = []
    with _open_source(shot_list) as source:
        try:
            for path, excerpt in excerpts.items():
                usable = [writer for writer in writers if writer.position <= excerpt.intervals[0][0]]
                if not usable:
                    if len(writers) == _MAX_WRITER_COUNT:
                        writers.pop().close()
                    usable = [ClipEncoder(source, get_cpu_count(), crf)]
                    writers += usable
                with write_atomically(path) as temporary_path:
                    max(usable, key=attrgetter("position")).write(temporary_path, excerpt.intervals)
                yield path
        finally:
            for writer in writers:
                writer.close()


@contextmanager
def _open_source(shot_list: ShotList) -> Iterator[Source]:
    """Treat the video's path as a local file, even if it resembles a URL, and prefix errors with it."""
    if shot_list.video is None:
        raise SourceError("its video is not a local file; specify one with `export --video FILE`")
    program = shot_list.up.program if shot_list.up else None
    source = Source(shot_list.stream, str(shot_list.video), "file", (str(shot_list.video),), program)
    try:
        with open_container(source) as container:
            if shot_list.up and (rate := read_video_info(container).rate) != shot_list.timecodes.rate:
                raise SourceError(
                    f"its frame rate is {rate}, and that of the events {shot_list.timecodes.rate}"
                )
        yield source
    except (SourceError, av.FFmpegError) as error:
        cause = error if isinstance(error, SourceError) else format_ffmpeg_error(error)
        raise SourceError(f"{shot_list.video}: {cause}") from None


def _select_thumbnails(
    source: Source, intervals: Sequence[ShotInterval]
) -> Iterator[tuple[int, NDArray[np.uint8]]]:
    """The cheapest frame is often the first, and blank in a fade-in; a still of that shot then follows it."""
    blank_indices = []
    for index, selected in _select_frames(source, intervals, quick=True):
        image = selected.convert_to_rgb(_MAX_THUMBNAIL_SIDE_PIXELS)
        if image[::4, ::4].std(axis=(0, 1)).max() < _MAX_BLANK_DEVIATION_LEVELS:
            blank_indices.append(index)
        yield index, image
    if blank_indices := sorted(blank_indices):
        blank_intervals = [intervals[index] for index in blank_indices]
        for index, selected in _select_frames(source, blank_intervals, quick=False):
            yield blank_indices[index], selected.convert_to_rgb(_MAX_THUMBNAIL_SIDE_PIXELS)


def _select_frames(
    source: Source, intervals: Sequence[ShotInterval], *, quick: bool
) -> Iterator[tuple[int, DisplayFrame]]:
    missing_count = len(intervals)
    for indexed_frame in select_representative_frames(source, intervals, get_cpu_count(), quick=quick):
        missing_count -= 1
        yield indexed_frame
    if missing_count > 0:
        raise SourceError(f"contains no frame for {missing_count} of the {len(intervals)} images")
