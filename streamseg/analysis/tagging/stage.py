"""The open shot, its tags, and the events that open and close it."""

from collections import deque
from collections.abc import Callable, Iterable

from streamseg.analysis.emitter import EventEmitter
from streamseg.analysis.stage import Boundary, ClosedShot, FrameResults, FrameStage, OpenShot, Results
from streamseg.analysis.tagging.clusterer import OnlineClusterer
from streamseg.analysis.tagging.contrast import CutContrast
from streamseg.analysis.tagging.features import ShotFeatures
from streamseg.analysis.tagging.matcher import TagMatch
from streamseg.core.events import FramePosition, ShotEnd, ShotStart, ShotTag
from streamseg.core.tags import ShotRecord
from streamseg.core.timeline import START_POSITION
from streamseg.imaging.frame import AnalysisFrame

_FIRST_TAG_SECONDS = 0.4
_NEW_TAG_SECONDS = 10.0  # a shot that may last for days does not wait for its end to get a tag
_MAX_MATCH_INTERVAL_SECONDS = 30.0


class ShotStage(FrameStage):
    """`encode_thumbnail` creates the JPEG of a shot or a new tag.

    `earlier_shots` are the stored shots of the same file, which the new ones replace. With
    `has_labels`, a later stage emits a `shot.label` for each shot.
    """

    name = "tagging"

    def __init__(
        self,
        emitter: EventEmitter,
        features: ShotFeatures,
        clusterer: OnlineClusterer,
        encode_thumbnail: Callable[[AnalysisFrame], bytes],
        *,
        first_shot: int = 0,
        earlier_shots: Iterable[ShotRecord] = (),
        min_shot: float = 0.0,
        has_labels: bool = False,
    ) -> None:
        super().__init__(emitter)
        self._features, self._clusterer, self._encode_thumbnail = features, clusterer, encode_thumbnail
        self._min_seconds, self._has_labels = max(0, min_shot - 1e-4), has_labels
        self.shot, self._is_open = first_shot - 1, False
        self.start = START_POSITION
        self._tag_due_time = 0.0
        self._emitted_match: TagMatch | None = None
        self._provisional_id: str | None = None
        self._contrast = CutContrast(clusterer.metric)
        self._earlier_shots = deque(sorted(earlier_shots, key=lambda shot: shot.start_time))

    def process_frame(self, results: FrameResults) -> None:
        now = results.position.time
        frame = results.detailed_frame if self._features.needs_detail else results.frame
        self._features.process_frame(frame, results.hold_start)
        self._clusterer.refits.apply_ready(now)
        if results.boundaries:
            self._apply_boundaries(results)
        if now >= self._tag_due_time:
            self._update_tag(results)
        self._emitter.emit_tag_changes(self._clusterer.learned, results.position)

    def interrupt(self, end: Results) -> None:
        self._apply_boundaries(end)
        if self._is_open:
            end.shots += (self._close_shot(end.position),)
            self._clusterer.refits.apply_all()
            self._contrast.reset()
            self._emitter.emit_tag_changes(self._clusterer.learned, end.position)

    def schedule_rematch(self) -> None:
        """The tags were edited, so the open shot is matched again at the next frame."""
        if self._emitted_match:
            self._tag_due_time = 0.0

    def _apply_boundaries(self, results: Results) -> None:
        for boundary in results.boundaries:
            if not boundary.is_first:
                if boundary.position.time - self.start.time <= self._min_seconds:
                    continue
                results.shots += (self._close_shot(boundary.position, boundary.transition_frames),)
            self._open_shot(boundary)
            results.shots += (OpenShot(self.shot, self.start),)

    def _open_shot(self, boundary: Boundary) -> None:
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
            label_pending=self._has_labels,
        )

    def _update_tag(self, results: Results) -> None:
        """Emit the first provisional tag, and each later one that differs."""
        if (sequence := self._features.get_partial_sequence()) is None:
            return
        now = results.position.time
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
        results.shots += (OpenShot(self.shot, self.start, match.id, sequence),)

    def _close_shot(self, end: FramePosition, transition_frames: int = 0) -> ClosedShot:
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
        return ClosedShot(start, end.frame - transition_frames, match.id, sequence)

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
