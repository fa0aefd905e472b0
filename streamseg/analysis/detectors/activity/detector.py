"""Reports `activity` for the whole view and for each zone."""

from typing import NamedTuple

import numpy as np
lazy from PIL import Image, ImageDraw

from streamseg.analysis.detectors.activity.background import HEIGHT, WIDTH, Mask
from streamseg.analysis.detectors.activity.foreground import Foreground, ForegroundExtractor
from streamseg.core.detector import ConditionChange, DetectorFrame
from streamseg.core.events import ConditionEndReason, FramePosition, Region
from streamseg.core.settings import AnalysisSettings
from streamseg.core.zones import Zone

_RELEASE_SECONDS = 2.0
_MAX_BACKDATING_SECONDS = 3.0
_MIN_ZONE_PIXELS = 3
_PEAK_RATIO = 1.1  # a smaller growth is no new peak
_LOITERING_MARGIN_SECONDS = 10.0
_FRAGMENT_GAP_PIXELS = 4
_MAX_ID_COUNT = 64  # for each frame


class MovingObject(NamedTuple):
    id: int
    """Derived from the frame in which its track began."""
    region: Region


class ActivityDetector:
    interval = 0.18
    size = (WIDTH, HEIGHT)

    def __init__(self, settings: AnalysisSettings) -> None:
        zones = [(None, None), *settings.zones.items()]
        self._monitors = [_ZoneMonitor(name, zone, settings) for name, zone in zones]
        min_duration = max(monitor.min_duration for monitor in self._monitors)
        self.max_latency = min_duration + _MAX_BACKDATING_SECONDS
        background_after = max(
            settings.background_after, min_duration + _LOITERING_MARGIN_SECONDS * (min_duration > 0)
        )
        self.extractor = ForegroundExtractor(settings.ignore, background_after)
        self._foreground = Foreground()

    def process_frame(self, frame: DetectorFrame) -> list[ConditionChange]:
        foreground = self._foreground = self.extractor.process_frame(frame)
        return [change for monitor in self._monitors for change in monitor.update(foreground, frame.position)]

    def list_objects(self, zone: str | None) -> list[MovingObject]:
        """Return the newest frame's objects whose boxes overlap `zone`, the largest first."""
        mask = next((monitor.mask for monitor in self._monitors if monitor.name == zone), None)
        tracks = sorted(self._foreground.objects, key=lambda track: -track.blob.area)
        objects: dict[int, MovingObject] = {}
        while tracks:
            largest = tracks[0]
            group = [
                t for t in tracks if t is largest or t.blob.measure_gap(largest.blob) <= _FRAGMENT_GAP_PIXELS
            ]
            tracks = [track for track in tracks if track not in group]
            boxes = np.array([(t.blob.left, t.blob.top, t.blob.right, t.blob.bottom) for t in group], int)
            (left, top), (right, bottom) = (
                boxes[:, :2].min(axis=0).tolist(),
                boxes[:, 2:].max(axis=0).tolist(),
            )
            if mask is None or mask[top:bottom, left:right].any():
                object_id = largest.start.frame * _MAX_ID_COUNT
                while object_id in objects:  # tracks can begin in one frame, and a split copies the start
                    object_id += 1
                objects[object_id] = MovingObject(
                    object_id, (left / WIDTH, top / HEIGHT, right / WIDTH, bottom / HEIGHT)
                )
        return list(objects.values())

    def interrupt(self) -> None:
        for monitor in self._monitors:
            monitor.interrupt()

    def flush(self, end: FramePosition) -> list[ConditionChange]:
        return [change for monitor in self._monitors for change in monitor.close(end)]


class _ZoneMonitor:
    """Presence with gaps shorter than the release time is one visit."""

    def __init__(self, name: str | None, zone: Zone | None, settings: AnalysisSettings) -> None:
        self.name, self.mask = name, _rasterize_polygon(zone) if zone else None
        min_area = settings.min_area if zone is None or zone.min_area is None else zone.min_area
        self._min_pixel_count = max(_MIN_ZONE_PIXELS, min_area * WIDTH * HEIGHT)
        self.min_duration = (
            settings.min_duration if zone is None or zone.min_duration is None else zone.min_duration
        )
        self._present_since: FramePosition | None = None
        self._clear_since: FramePosition | None = None
        self._last_end = FramePosition(0, 0.0)
        self._peak_count = 0  # 0 until the start is reported
        self._settled_time = -np.inf

    def update(self, foreground: Foreground, now: FramePosition) -> list[ConditionChange]:
        mask = foreground.mask
        if mask is not None and self.mask is not None:
            mask = mask & self.mask
        if mask is None or (pixel_count := int(np.count_nonzero(mask))) < self._min_pixel_count:
            self._clear_since = self._clear_since or now
            return self.close(now) if now.time - self._clear_since.time >= _RELEASE_SECONDS - 0.1 else []
        self._clear_since = None
        self._settled_time = now.time if foreground.has_settled else self._settled_time
        self._present_since = self._present_since or self._find_onset(foreground, now)
        if (
            now.time - self._present_since.time < self.min_duration
            or pixel_count <= _PEAK_RATIO * self._peak_count
        ):
            return []
        self._peak_count = pixel_count
        rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
        box = columns[0] / WIDTH, rows[0] / HEIGHT, (columns[-1] + 1) / WIDTH, (rows[-1] + 1) / HEIGHT
        left, top, right, bottom = (round(float(edge), 3) for edge in box)
        area = round(pixel_count / mask.size, 5)
        score = round(max(track.score for track in foreground.objects), 2)
        return [
            ConditionChange(
                "activity", True, self._present_since, (left, top, right, bottom), self.name, area, score
            )
        ]

    def interrupt(self) -> None:
        """Time without frames is no evidence."""
        self._clear_since = None
        if not self._peak_count:
            self._present_since = None

    def close(self, now: FramePosition) -> list[ConditionChange]:
        is_open, end = self._peak_count > 0, self._clear_since or now
        self._peak_count, self._present_since = 0, None
        if not is_open:
            return []
        self._last_end = end
        reason: ConditionEndReason = (
            "settled" if end.time - self._settled_time <= _RELEASE_SECONDS + 0.1 else "cleared"
        )
        return [ConditionChange("activity", False, end, zone=self.name, reason=reason)]

    def _find_onset(self, foreground: Foreground, now: FramePosition) -> FramePosition:
        """An object was in view before its confirmation, but not necessarily in a zone or large enough."""
        if self.mask is not None or self._min_pixel_count > _MIN_ZONE_PIXELS:
            return now
        starts = (track.start for track in foreground.objects)
        onset = min(
            (start for start in starts if now.time - start.time <= _MAX_BACKDATING_SECONDS), default=now
        )
        return max(onset, self._last_end, key=lambda position: position.frame)


def _rasterize_polygon(zone: Zone) -> Mask:
    image = Image.new("1", (WIDTH, HEIGHT))
    ImageDraw.Draw(image).polygon([(x * WIDTH, y * HEIGHT) for x, y in zone.polygon], fill=1)
    return np.array(image, np.uint8) > 0
