"""The open shot, its tags, and the events that open and close it."""

from collections import deque
from collections.abc import Callable, Iterable

from streamseg.analysis.emitter import EventEmitter
from streamseg.analysis.shots import Boundary
from streamseg.analysis.tagging.clusterer import OnlineClusterer
from streamseg.analysis.tagging.contrast import CutContrast
from streamseg.analysis.tagging.features import ShotFeatures
from streamseg.analysis.tagging.matcher import TagMatch
from streamseg.core.events import FramePosition, ShotEnd, ShotStart, ShotTag
from streamseg.core.tags import ShotRecord
from streamseg.core.timeline import START_POSITION
from streamseg.imaging.downscaling import Float32Array
from streamseg.imaging.frame import AnalysisFrame
lazy from streamseg.analysis.labelling.shots import ShotLabeller

_FIRST_TAG_SECONDS = 0.4
_NEW_TAG_SECONDS = 10.0  # a shot that may last for days does not wait for its end to get a tag
_MAX_MATCH_INTERVAL_SECONDS = 30.0


class ShotTracker:
    """`encode_thumbnail` creates the JPEG of a shot or a new tag.

    `earlier_shots` are the stored shots of the same file, which the new ones replace.
    """

    def __init__(
        self,
        emitter: EventEmitter,
        features: ShotFeatures,
        clusterer: OnlineClusterer,
        encode_thumbnail: Callable[[AnalysisFrame], bytes],
        *,
        first_shot: int = 0,
        earlier_shots: Iterable[ShotRecord] = (),
        labeller: ShotLabeller | None = None,
    ) -> None:
        self._labeller = labeller
        self._emitter, self._features, self._clusterer, self._encode_thumbnail = (
            emitter,
            features,
            clusterer,
            encode_thumbnail,
        )
        self.shot, self._is_open = first_shot - 1, False
        self.start = START_POSITION
        self._tag_due_time = 0.0
        self._emitted_match: TagMatch | None = None
        self._provisional_id: str | None = None
        self._contrast = CutContrast(clusterer.metric)
        self._earlier_shots = deque(sorted(earlier_shots, key=lambda shot: shot.start_time))

    @property
    def provisional_tag(self) -> str | None:
        return self._emitted_match.id if self._emitted_match else None

    def process_frame(self, frame: AnalysisFrame, hold_start: FramePosition | None) -> None:
        self._features.process_frame(frame, hold_start)
        self._clusterer.refits.apply_ready(frame.position.time)

    def open_shot(self, boundary: Boundary) -> None:
        self.shot, self._is_open = self.shot + 1, True
        self.start, self._emitted_match, self._provisional_id = boundary.position, None, None
        self._tag_due_time = boundary.position.time + _FIRST_TAG_SECONDS
        self._features.start_shot(boundary.position)
        self._emitter.emit(
            ShotStart,
            boundary.position,
            shot=self.shot,
            timecode=self._emitter.format_timecode(boundary.position),
            transition=boundary.transition,
            transition_frames=boundary.transition_frames,
            confidence=boundary.confidence,
            label_pending=bool(self._labeller and self._labeller.emits_labels),
        )
        if self._labeller:
            self._labeller.open_shot(self.shot, boundary.position)

    def update_tag(self, now: float) -> None:
        """Emit a provisional tag when one is due, and again whenever it changes."""
        if now < self._tag_due_time or (sequence := self._features.get_partial_sequence()) is None:
            return
        age = now - self.start.time
        self._tag_due_time = now + min(age, _MAX_MATCH_INTERVAL_SECONDS)
        max_radius, unmasked = (
            self._contrast.compute_max_radius(sequence),
            self._features.get_unmasked_sequence(),
        )
        if self._provisional_id in self._clusterer.learned:
            tag = self._clusterer.learned.resolve(str(self._provisional_id))
            match = TagMatch(tag.id, tag.name, None, self._emitted_match and self._emitted_match.distance)
        elif (
            match := self._clusterer.match(sequence, max_radius, unmasked)
        ).id is None and age >= _NEW_TAG_SECONDS:
            match = self._clusterer.learn(
                sequence, now, self._create_thumbnail, count=0, max_radius=max_radius, unmasked=unmasked
            )
            self._provisional_id = match.id
        if self._emitted_match is None or (match.id, match.name) != (
            self._emitted_match.id,
            self._emitted_match.name,
        ):
            self._emit_tag(match, final=False)

    def schedule_rematch(self) -> None:
        """The tags were edited, so the open shot is matched again at the next frame."""
        if self._emitted_match:
            self._tag_due_time = 0.0

    def get_open_shot(self) -> tuple[FramePosition, Float32Array | None]:
        """The open shot's start and sequence."""
        return self.start, self._features.get_partial_sequence() if self._is_open else None

    def close_shot(self, end: FramePosition, transition_frames: int = 0) -> Float32Array | None:
        """Returns the shot's sequence."""
        self._is_open = False
        sequence, start = self._features.finish_shot(end, transition_frames), self.start
        match = TagMatch()
        if sequence is not None:
            self._discount_earlier_shots(end)
            match = self._clusterer.learn(
                sequence,
                end.time,
                self._create_thumbnail,
                seconds=end.time - start.time,
                provisional_id=self._provisional_id,
                max_radius=self._contrast.compute_max_radius(sequence),
                unmasked=self._features.get_unmasked_sequence(),
            )
            self._contrast.add_shot(sequence)
        self._emit_tag(match, final=True)
        if self._labeller:
            self._labeller.close_shot(end.frame - transition_frames, match.id)
        self._emitter.emit(
            ShotEnd,
            end,
            shot=self.shot,
            timecode=self._emitter.format_timecode(end),
            start_frame=start.frame,
            start_time=start.time,
            start_pts=start.pts,
            tag=match.id,
            name=match.name,
        )
        if sequence is not None:
            self._emitter.record_change(
                ShotRecord(
                    stream=self._emitter.stream,
                    source=self._emitter.source,
                    shot=self.shot,
                    start_frame=start.frame,
                    end_frame=end.frame,
                    start_time=start.time,
                    end_time=end.time,
                    utc=start.utc,
                    pts=start.pts,
                    tag=match.id,
                    matched_tag=match.matched_id if match.matched_id != match.id else None,
                    sequence=sequence,
                    ignore=self._features.ignored_regions,
                    source_format=self._emitter.get_source_format(),
                    thumbnail=self._create_thumbnail(),
                )
            )
        return sequence

    def flush(self) -> None:
        self._clusterer.refits.apply_all()
        self._contrast.reset()

    def _discount_earlier_shots(self, end: FramePosition) -> None:
        while self._earlier_shots and self._earlier_shots[0].start_time < end.time - 1e-4:
            if (shot := self._earlier_shots.popleft()).end_time > self.start.time + 1e-4:
                self._clusterer.discount_shot(shot.matched_tag or shot.tag, shot.end_time - shot.start_time)

    def _create_thumbnail(self) -> bytes:
        return (
            self._encode_thumbnail(self._features.thumbnail_frame) if self._features.thumbnail_frame else b""
        )

    def _emit_tag(self, match: TagMatch, *, final: bool) -> None:
        self._emitted_match = match
        self._emitter.emit(
            ShotTag,
            self.start,
            shot=self.shot,
            timecode=self._emitter.format_timecode(self.start),
            tag=match.id,
            name=match.name,
            membership=match.membership,
            distance=match.distance,
            final=final,
        )
