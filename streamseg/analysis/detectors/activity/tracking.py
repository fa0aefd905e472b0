"""Follows blobs over time. A blob that has moved like an object stays one, also when it stands still."""

import math
from typing import NamedTuple

from streamseg.analysis.detectors.activity.background import HEIGHT, WIDTH
from streamseg.analysis.detectors.activity.blobs import Blob
from streamseg.core.events import FramePosition

# Areas and distances are in the background model's pixels.
_MIN_AREA = 5
_DYNAMIC_AREA = 150  # the minimum where the background always moves
# More than a clock's digits.
_LARGE_HEIGHT = 0.1 * HEIGHT
_LARGE_AREA = 0.001 * WIDTH * HEIGHT
_CLUTTER_RANK = 3
_CLUTTER_FACTOR = 4.0
_HOLD_RATIO = 0.5  # of the minimum area, for a confirmed object
_MAX_QUIET_DYNAMICS = 0.35
_NEW_CONTOUR_RATIO = 1.4
_MIN_MOVING_AREA = 2
_MIN_MOVING_FRACTION = 0.04
_DYNAMIC_PIXEL_FRACTION = 0.15
_MAX_GAP_PIXELS = 3.0
_MAX_SIZES_PER_SECOND = 2.5
_MAX_LARGE_SIZES_PER_SECOND = 12.0  # a runner or a vehicle near the camera
_MAX_AREA_CHANGE = 1.7  # between frames; a merge or a split moves the centroid without any travel
_MIN_DISPLACEMENT_PIXELS = 2.0
_MIN_DISPLACEMENT_SIZES = 0.35
_MIN_STRAIGHTNESS = 0.8
_PATH_SECONDS = 2.0
_RESIDUE_RATIO = 0.05
_MAX_RESIDUE_AREA = 200
_PEAK_HALF_LIFE_SECONDS = 5.0
_FRAGMENT_GAP_PIXELS = 12.0
_TRACK_TIMEOUT_SECONDS = 1.0
_SPARSE_INTERVAL_SECONDS = 0.9
_ABSORPTION_SECONDS = 0.7
_CONFIRMATION_SECONDS = 5.0

type _Path = tuple[tuple[float, complex], ...]


class Track(NamedTuple):
    blob: Blob
    start: FramePosition
    seen_time: float
    moved_time: float
    motion_history: int
    """Bit n is set if it moved n frames ago."""
    peak_area: float
    path: _Path
    """Its recent centroids, with their times."""
    travel_time: float = -math.inf
    """When it last travelled."""
    is_confirmed: bool = False

    @property
    def score(self) -> float:
        """Grows from 0 to 1 with its contrast, and with its area relative to the background's motion."""
        evidence = math.sqrt(self.blob.area / max(_LARGE_AREA, _DYNAMIC_AREA * self.blob.dynamics))
        evidence *= max(1.0, self.blob.contrast)
        return evidence / (evidence + 2)

    @property
    def is_oscillating(self) -> bool:
        """It moves without travelling, as a tree in a gust does, so the background must learn it."""
        blob = self.blob
        if blob.dynamics > _MAX_QUIET_DYNAMICS:
            return (
                self.travel_time < self.seen_time - _PATH_SECONDS
                and blob.moving_area > _DYNAMIC_PIXEL_FRACTION * blob.area
            )
        age = self.moved_time - self.start.time
        return self.travel_time == -math.inf and age > _CONFIRMATION_SECONDS and not blob.is_distinct


class ObjectTracker:
    def __init__(self) -> None:
        self._tracks: list[Track] = []

    def update(
        self, blobs: list[Blob], now: FramePosition, seconds: float, *, is_calibrating: bool
    ) -> tuple[list[Track], list[Blob]]:
        """Return the confirmed objects, and the blobs that are background and can be absorbed at once.

        `seconds` have passed since the previous frame. While `is_calibrating`, it is not yet known where the
        background moves.
        """
        earlier = [
            track for track in self._tracks if now.time - track.seen_time <= seconds + _TRACK_TIMEOUT_SECONDS
        ]
        parents = [_find_parent(blob, earlier, seconds) for blob in blobs]
        # Rain and noise give many blobs of one size, which an object must exceed.
        clutter = [
            b.area for b, parent in zip(blobs, parents, strict=True) if not (parent and parent.is_confirmed)
        ]
        clutter_area = _CLUTTER_FACTOR * clutter[_CLUTTER_RANK] if len(clutter) > _CLUTTER_RANK else 0
        current, absorbed = [], []
        for blob, parent in zip(blobs, parents, strict=True):
            track = _extend_track(parent, blob, now, seconds)
            min_area = max(_MIN_AREA, _DYNAMIC_AREA * blob.dynamics, min(clutter_area, _DYNAMIC_AREA))
            if now.time - track.moved_time >= _ABSORPTION_SECONDS and not _is_standing_object(track):
                absorbed.append(blob)
            elif not track.is_confirmed:
                is_object = blob.area >= min_area and _is_object(
                    track, seconds, is_calibrating=is_calibrating
                )
                current.append(track._replace(is_confirmed=is_object))
            elif blob.area >= _HOLD_RATIO * min_area:
                current.append(track)
        objects = [track for track in current if track.is_confirmed]
        # A fragment beside an object may be part of it, and would leave a ghost.
        absorbed = [
            blob
            for blob in absorbed
            if not any(
                o.blob.area > blob.area and blob.measure_gap(o.blob) < _FRAGMENT_GAP_PIXELS for o in objects
            )
        ]
        continued = {id(parent) for parent in parents}
        self._tracks = current + [
            track for track in earlier if track.is_confirmed and id(track) not in continued
        ]
        return objects, absorbed


def _find_parent(blob: Blob, tracks: list[Track], seconds: float) -> Track | None:
    """Prefer a confirmed track, then the one that is most similar in position and size."""
    best, best_rank = None, (True, math.inf)
    speed = (
        _MAX_LARGE_SIZES_PER_SECOND
        if _is_large(blob) and blob.is_solid and blob.dynamics <= _MAX_QUIET_DYNAMICS
        else _MAX_SIZES_PER_SECOND
    )
    reach = _MAX_GAP_PIXELS + speed * seconds * max(blob.right - blob.left, blob.bottom - blob.top)
    for track in tracks:
        if (gap := blob.measure_gap(track.blob)) > reach:
            continue
        if gap <= _MAX_GAP_PIXELS or 1 / 3 < blob.area / track.blob.area < 3:
            size_change = abs(math.sqrt(blob.area) - math.sqrt(track.blob.area))
            rank = (not track.is_confirmed, abs(blob.centroid - track.blob.centroid) + size_change)
            if rank < best_rank:
                best, best_rank = track, rank
    return best


def _extend_track(parent: Track | None, blob: Blob, now: FramePosition, seconds: float) -> Track:
    is_moving = blob.moving_area >= max(_MIN_MOVING_AREA, _MIN_MOVING_FRACTION * blob.area)
    path: _Path = ((now.time, blob.centroid),)
    if parent is None:
        return Track(blob, now, now.time, now.time, int(is_moving), blob.area, path)
    if 1 / _MAX_AREA_CHANGE < blob.area / parent.blob.area < _MAX_AREA_CHANGE:
        path = (*(p for p in parent.path if now.time - p[0] <= max(_PATH_SECONDS, 2.5 * seconds)), *path)
    return parent._replace(
        blob=blob,
        seen_time=now.time,
        moved_time=now.time if is_moving else parent.moved_time,
        motion_history=(parent.motion_history << 1 | is_moving) & 0b1111,
        peak_area=max(blob.area, parent.peak_area * 0.5 ** (is_moving * seconds / _PEAK_HALF_LIFE_SECONDS)),
        path=path,
        travel_time=now.time if _is_travelling(path, blob, seconds) else parent.travel_time,
    )


def _is_travelling(path: _Path, blob: Blob, seconds: float) -> bool:
    """Whether the end of `path` is long and straight. Where the background moves, it needs more steps."""
    min_step_count = 2 + 2 * (blob.dynamics > _MAX_QUIET_DYNAMICS) - (seconds >= _SPARSE_INTERVAL_SECONDS)
    min_distance, length = max(_MIN_DISPLACEMENT_PIXELS, _MIN_DISPLACEMENT_SIZES * math.sqrt(blob.area)), 0.0
    for step_count in range(1, len(path)):
        point = path[-1 - step_count][1]
        length += abs(path[-step_count][1] - point)
        distance = abs(blob.centroid - point)
        if step_count >= min_step_count and distance >= max(min_distance, _MIN_STRAIGHTNESS * length):
            return True
    return False


def _is_large(blob: Blob) -> bool:
    return blob.bottom - blob.top >= _LARGE_HEIGHT and blob.area >= _LARGE_AREA


def _is_object(track: Track, seconds: float, *, is_calibrating: bool) -> bool:
    """Travel proves an object. Against a quiet background, so does a large blob with a new contour."""
    blob, moving_count = track.blob, track.motion_history.bit_count() + (seconds >= _SPARSE_INTERVAL_SECONDS)
    if blob.is_lighting or blob.is_ghost:
        return False
    if track.travel_time == track.seen_time and moving_count >= 3:  # a clock's digits change in one step
        return True
    if not _is_large(blob) or blob.dynamics > _MAX_QUIET_DYNAMICS:
        return False
    if blob.is_distinct and track.seen_time > track.start.time:
        return True
    has_new_contour = blob.contour_ratio >= _NEW_CONTOUR_RATIO or blob.is_solid
    return moving_count >= 2 and has_new_contour and not is_calibrating


def _is_standing_object(track: Track) -> bool:
    """A residue is a trace that a much larger object left, such as a displaced leaf."""
    blob = track.blob
    is_residue = blob.area < min(_RESIDUE_RATIO * track.peak_area, _MAX_RESIDUE_AREA)
    return track.is_confirmed and not (blob.is_lighting or blob.is_ghost or is_residue)
