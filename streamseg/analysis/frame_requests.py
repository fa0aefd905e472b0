"""What the stages need from the decoder in addition to thumbnails."""

from streamseg.analysis.detectors.registry import create_detectors
from streamseg.analysis.labelling.models import load_text_model
from streamseg.analysis.tagging.descriptors import load_descriptor
from streamseg.analysis.tagging.features import get_descriptor_detail_request
from streamseg.config.profiles import get_profile
from streamseg.core.settings import AnalysisSettings
from streamseg.imaging.downscaling import HEIGHT, MAX_FRAME_PIXELS, WIDTH, DetailRequest
from streamseg.imaging.source_frame import MIN_JPEG_SIDE, SourceFrameRequest
lazy from streamseg.analysis.detectors.activity.detector import ActivityDetector

MIN_FRAME_PERIOD = 1 / 2000
_CAMERA_INTERVAL_SECONDS = 0.18  # the camera profile's sampling interval
_SHOT_INTERVAL_SECONDS = 0.1  # the default `min_shot`, so that a short shot has a frame too


def get_detail_request(settings: AnalysisSettings) -> DetailRequest | None:
    """Return the size and rate at which the stages need more than the analysis image, if any."""
    requests = [DetailRequest(*detector.size, detector.interval) for detector in create_detectors(settings)]
    if "activity" in get_profile(settings.profile).detectors:
        requests.append(DetailRequest(*ActivityDetector.size, ActivityDetector.interval))
    requests += filter(None, [get_descriptor_detail_request(load_descriptor(settings.descriptor))])
    requests = [request for request in requests if request.width > WIDTH or request.height > HEIGHT]
    if not requests:
        return None
    widths, heights, intervals = zip(*requests, strict=True)
    return DetailRequest(max(widths), max(heights), max(MIN_FRAME_PERIOD, min(intervals)))


def get_source_frame_request(
    settings: AnalysisSettings, *, stores_snapshots: bool
) -> SourceFrameRequest | None:
    """Return the resolution and rate at which snapshots and labels need decoded frames, if any."""
    requests = []
    if stores_snapshots:
        # The built-in detectors confirm a condition over a longer time. A plugin may report a single frame.
        requests.append(
            SourceFrameRequest(MIN_JPEG_SIDE, 0.0 if settings.detectors else _CAMERA_INTERVAL_SECONDS)
        )
    if load_text_model(settings) is not None:
        if "activity" in get_profile(settings.profile).detectors:  # crops need the full resolution
            requests.append(SourceFrameRequest(MAX_FRAME_PIXELS, _CAMERA_INTERVAL_SECONDS))
        else:
            requests.append(SourceFrameRequest(MIN_JPEG_SIDE, _SHOT_INTERVAL_SECONDS))
    if not requests:
        return None
    min_sides, intervals = zip(*requests, strict=True)
    return SourceFrameRequest(max(min_sides), min(intervals))
