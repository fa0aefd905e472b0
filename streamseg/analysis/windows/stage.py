"""Re-segments finished windows in the background, and gives their segments persistent labels.

A window is analysed together with a margin on each side, so that its edges truncate no activity.
"""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from streamseg.analysis.emitter import EventEmitter
from streamseg.analysis.jobs import JobQueue, JobRunner
from streamseg.analysis.stage import FrameResults, FrameStage, Results
from streamseg.analysis.tagging.clusterer import OnlineClusterer
from streamseg.analysis.tagging.matcher import TagMatch
from streamseg.analysis.tagging.metric import SequenceMetric
from streamseg.core.events import FramePosition, Segment, WindowSegments
from streamseg.imaging.downscaling import Float32Array
from streamseg.imaging.frame import AnalysisFrame

ClusterLabels = NDArray[np.intp]
LabelledSource = list[tuple[Float32Array, ClusterLabels]]

_RESULT_DELAY_SECONDS = 5.0
_SOURCE_LABEL_COUNT = 8
_COARSE_STRIDE = 4
_MAX_BACKLOG = 3


class FeatureRow(NamedTuple):
    """The features from `start` up to the next row."""

    start: FramePosition
    features: Float32Array


class WindowStrategy(Protocol):
    """The features of a profile's windows, and their clustering."""

    finished_rows: list[FeatureRow]

    @property
    def cluster_id_prefixes(self) -> tuple[str, str]:
        """The first letter of its label ids: for learned labels, and for those of a codebook."""

    @property
    def cluster_metric(self) -> SequenceMetric: ...

    def add_results(self, results: Results, earliest: FramePosition) -> None:
        """`earliest` is the start of the first window that has not been submitted."""

    def list_rows(self) -> list[FeatureRow]:
        """Return the finished rows, and the incomplete last one."""

    def cluster_rows(self, features: Float32Array, source: LabelledSource, stride: int) -> ClusterLabels:
        """A pure function. `features` holds every `stride`-th row."""

    def flush(self) -> None:
        """Finish the rows that wait for later frames."""

    def match_fixed_cluster(self, cluster: int, features: Float32Array) -> TagMatch | None:
        """Return the label of a cluster that is not to be learned, such as a taught one."""

    def summarize_rows(self, features: Float32Array) -> Float32Array:
        """Return the sequence by which a cluster of rows is labelled."""


class WindowStage(FrameStage):
    """`encode_thumbnail` creates the JPEG of a new label.

    An earlier run of the same file has already counted the labels of the windows before `counted_until`.
    `link_row_count` is for a strategy whose clusters are runs of rows, and compares rows that far apart: as
    many earlier rows are retained, a run keeps its label across windows, and adjacent labels differ.
    `min_margin` is the number of seconds after which the rows of a window are known.
    """

    name = "windows"

    def __init__(
        self,
        emitter: EventEmitter,
        runner: JobRunner,
        strategy: WindowStrategy,
        labels: OnlineClusterer,
        seconds: float,
        encode_thumbnail: Callable[[AnalysisFrame], bytes],
        min_margin: float,
        counted_until: float = 0.0,
        link_row_count: int = 0,
    ) -> None:
        self._counted_until, self._link_row_count = counted_until, link_row_count
        super().__init__(emitter)
        self._strategy, self._labels, self._encode_thumbnail = strategy, labels, encode_thumbnail
        self._seconds, self._margin = seconds, max(min_margin, seconds / 6)
        self._can_shed = not runner.waits
        self._edges: list[FramePosition] = []
        self._thumbnail_frames: list[AnalysisFrame] = []
        self._previous: tuple[Segment, TagMatch] | None = None
        self.jobs: JobQueue[ClusterLabels] = JobQueue(runner, "re-segmenting a window")
        self.coarsened_count = 0

    def process_frame(self, results: FrameResults) -> None:
        frame, now, edges = results.frame, results.position.time, self._edges
        if not edges or now - edges[-1].time >= self._seconds - 1e-4:
            edges.append(frame.position)
        self._strategy.add_results(results, edges[0])
        if not self._thumbnail_frames or now - self._thumbnail_frames[-1].position.time >= self._seconds / 8:
            self._thumbnail_frames = [*self._thumbnail_frames[-11:], frame]
        if len(edges) > 1 and now - edges[1].time >= self._margin:
            self._submit(now)
        self.jobs.apply_ready(now)
        self._labels.refits.apply_ready(now)
        self._emitter.emit_tag_changes(self._labels.learned, results.position)

    def interrupt(self, end: Results) -> None:
        if not self._edges:
            return
        self._strategy.add_results(end, self._edges[0])
        self._strategy.flush()
        self._edges.append(end.position)
        while len(self._edges) > 1:
            self._submit(end.position.time)
        self.jobs.apply_all()
        self._emitter.emit_tag_changes(self._labels.learned, end.position)
        self._edges, self._thumbnail_frames, self._previous = [], [], None
        self._strategy.finished_rows.clear()

    def _submit(self, now: float) -> None:
        start, end = self._edges.pop(0), self._edges[0]
        rows, finished_rows = self._strategy.list_rows(), self._strategy.finished_rows
        margin_row = bisect_right(finished_rows, end.time - self._margin, key=lambda row: row.start.time) - 1
        del finished_rows[: max(0, margin_row - self._link_row_count)]
        publish = partial(self._publish, rows, start, end, self._thumbnail_frames)
        backlog = len(self.jobs) if self._can_shed else 0
        self.coarsened_count += backlog > 0
        if not rows or backlog >= _MAX_BACKLOG:
            self.jobs.skip(publish, now + _RESULT_DELAY_SECONDS)
        else:
            source = [
                (sequence, np.zeros(len(sequence), np.intp))
                for sequence in self._labels.list_transfer_sources(_SOURCE_LABEL_COUNT)
                if sequence.shape[1] == len(rows[0].features)  # not those of a predecessor descriptor
            ]
            job = partial(self._cluster_rows, rows, source, _COARSE_STRIDE if backlog else 1)
            self.jobs.submit(job, publish, now + _RESULT_DELAY_SECONDS)

    def _cluster_rows(self, rows: list[FeatureRow], source: LabelledSource, stride: int) -> ClusterLabels:
        features = np.stack([row.features for row in rows[::stride]])
        return self._strategy.cluster_rows(features, source, stride).repeat(stride)[: len(rows)]

    def _publish(
        self,
        rows: list[FeatureRow],
        start: FramePosition,
        end: FramePosition,
        thumbnail_frames: list[AnalysisFrame],
        clusters: ClusterLabels | None,
    ) -> None:
        """Without `clusters`, as when the job failed, the window is one segment with no label."""
        matches, starts = [TagMatch()], [start]
        if clusters is not None:
            frames = [row.start.frame for row in rows]
            window_rows = range(
                max(0, bisect_right(frames, start.frame) - 1), max(1, bisect_right(frames, end.frame - 1))
            )
            matches = self._assign_cluster_ids(rows, clusters, window_rows, start, thumbnail_frames)
            starts += [rows[row].start for row in window_rows[1:]]
        segments, edges, index = [], [*starts, end], 0
        for _, run in groupby(matches, lambda match: match.id):
            match, *rest = run
            first, last = edges[index], edges[index := index + 1 + len(rest)]
            segments.append(
                Segment(
                    start_frame=first.frame,
                    end_frame=last.frame,
                    start_time=first.time,
                    end_time=last.time,
                    start_pts=first.pts,
                    end_pts=last.pts,
                    label=match.id,
                    name=match.name,
                )
            )
        self._previous = (segments[-1], match) if match.id else None
        self._emitter.emit(WindowSegments, start, segments=segments)

    def _assign_cluster_ids(
        self,
        rows: list[FeatureRow],
        clusters: ClusterLabels,
        window_rows: range,
        start: FramePosition,
        thumbnail_frames: Sequence[AnalysisFrame],
    ) -> list[TagMatch]:
        features = np.stack([row.features for row in rows])
        matches: dict[int, TagMatch] = {}
        for cluster in dict.fromkeys(clusters[window_rows.start : window_rows.stop].tolist()):
            members = np.flatnonzero(clusters == cluster)
            middle = rows[members[len(members) // 2]].start.time
            frame = min(thumbnail_frames, key=lambda frame: abs(frame.position.time - middle))
            sequence = self._strategy.summarize_rows(features[members])
            if fixed_match := self._strategy.match_fixed_cluster(cluster, features[members]):
                matches[cluster] = fixed_match
            elif (
                self._previous
                and not matches
                and self._is_continuation(self._previous[0], rows, clusters, window_rows.start, start)
            ):
                matches[cluster] = self._labels.update_tag(self._previous[1], sequence)
            else:
                adjacent = matches.get(cluster - 1, self._previous[1] if self._previous else TagMatch())
                matches[cluster] = self._labels.learn(
                    sequence,
                    start.time,
                    partial(self._encode_thumbnail, frame),
                    count=int(start.time >= self._counted_until),
                    excluded_id=adjacent.id if self._link_row_count else None,
                )
        labelled = [matches[clusters[row]] for row in window_rows]
        if self._previous and rows[window_rows.start].start.frame < start.frame:
            labelled[0] = self._previous[1]  # a row has one label, also when an edge runs through it
        return labelled

    def _is_continuation(
        self, last: Segment, rows: list[FeatureRow], clusters: ClusterLabels, first: int, start: FramePosition
    ) -> bool:
        """Whether the window's first cluster overlaps most of the margin of the previous segment."""
        if self._link_row_count:
            return rows[first].start.frame < start.frame or (
                first > 0 and clusters[first - 1] == clusters[first]
            )
        while first and clusters[first - 1] == clusters[first]:
            first -= 1
        return rows[first].start.time <= (max(last.start_time, start.time - self._margin) + start.time) / 2
