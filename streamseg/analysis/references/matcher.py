"""Reports each airing of a reference as one `match.start` and one `match.end`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamseg.analysis.emitter import EventEmitter
from streamseg.analysis.references.alignment import Aligner, Path
from streamseg.analysis.references.fingerprint import LUMA_SIZE, SAMPLE_RATE, Fingerprint
from streamseg.analysis.references.history import FingerprintHistory
from streamseg.analysis.references.library import WINDOW_LENGTH, Reference, ReferenceLibrary
from streamseg.analysis.references.tone import ToneCurve
from streamseg.core.events import FramePosition, MatchEnd, MatchStart
from streamseg.imaging.frame import AnalysisFrame

MIN_REFERENCE_SECONDS = 2
MAX_REFERENCE_SECONDS = 3600

# In samples.
_SEARCH_INTERVAL_SAMPLES = 8
_MIN_PATH_LENGTH = 44
_MAX_VERIFIED_LENGTH = 100
_COMPLETION_DELAY_SAMPLES = 6
_TIMEOUT_SAMPLES = 50
_MIN_MEAN_SCORE = 0.25
_RUNNER_UP_RATIO = 0.8  # of the leader's score
_MAX_HYPOTHESIS_COUNT = 24
_MIN_TONE_DIFFERENCE_LEVELS = 2.0
_MAX_START_ERROR_SECONDS = 0.5


@dataclass(slots=True)
class _Hypothesis:
    reference: Reference
    variant: int
    aligner: Aligner
    created_index: int
    is_verified: bool = False


class _Start(NamedTuple):
    position: FramePosition
    reference: str


class ReferenceMatcher:
    """Edits of one clip compete for one airing, and the best alignment at its end names it."""

    def __init__(self, library: ReferenceLibrary, emitter: EventEmitter) -> None:
        self._library, self._emitter = library, emitter
        self._history: FingerprintHistory | None = None
        self._hypotheses: list[_Hypothesis] = []
        self._free_index = 0  # earlier samples belong to a finished airing
        self._start: _Start | None = None  # of the open airing
        self._edges: tuple[FramePosition, ...] = ()

    def process_frame(self, frame: AnalysisFrame, skipped: Sequence[FramePosition]) -> None:
        history = self._history = self._history or FingerprintHistory(frame.position.time)
        self._advance(history, frame.position.time)
        history.add_frame(frame, skipped)

    def flush(self, end: FramePosition) -> None:
        """End the open airing. The next frame does not continue this one."""
        if history := self._history:
            history.add_end(end)
            self._advance(history, end.time)
            self._search(history)
            if leader := self._find_leader():
                self._end_airing(history, leader)
        self._history, self._hypotheses, self._free_index = None, [], 0

    def take_edges(self) -> tuple[FramePosition, ...]:
        """Return the positions of the events since the previous call."""
        edges, self._edges = self._edges, ()
        return edges

    def _advance(self, history: FingerprintHistory, time: float) -> None:
        for vectors in history.advance_to(time):
            for hypothesis in self._hypotheses:
                hypothesis.aligner.push(history.count - 1, vectors[hypothesis.variant])
            if history.count % _SEARCH_INTERVAL_SAMPLES == 0:
                self._search(history)
            leader = self._find_leader()
            if (
                leader
                and _has_finished(leader, history.count)
                and not self._has_runner_up(leader, history.count)
            ):
                self._end_airing(history, leader)

    def _search(self, history: FingerprintHistory) -> None:
        """Add and drop hypotheses, and report the start of an airing."""
        now = history.count
        self._hypotheses = [
            h
            for h in self._hypotheses
            if h.is_verified or now - max(h.aligner.best.end, h.created_index) < _TIMEOUT_SAMPLES
        ]
        history.discard_frames(min((h.aligner.best.start for h in self._hypotheses), default=now))
        if now - WINDOW_LENGTH >= self._free_index:
            self._add_hypotheses(history)
        for hypothesis in self._hypotheses:
            path = hypothesis.aligner.best
            if not hypothesis.is_verified and _is_substantial(path) and path.end > now - _TIMEOUT_SAMPLES:
                samples = history.get_samples(max(path.start, path.end - _MAX_VERIFIED_LENGTH), path.end)
                hypothesis.is_verified = hypothesis.aligner.verify_path(samples[:, hypothesis.variant])
        if self._start is None and (leader := self._find_leader()):
            self._start_airing(history, leader)

    def _add_hypotheses(self, history: FingerprintHistory) -> None:
        window = history.get_samples(history.count - WINDOW_LENGTH, history.count)
        for variant in range(1 + bool((window[:, 0] != window[:, 1]).any())):
            hypotheses = [hypothesis for hypothesis in self._hypotheses if hypothesis.variant == variant]
            verified_names = {h.reference.name for h in hypotheses if h.is_verified}
            for reference, estimate in self._library.iter_candidates(window[:, variant], verified_names):
                aligners = [h.aligner for h in hypotheses if h.reference is reference]
                # The estimate is unreliable during a fade, so the usual case of no change is always tried.
                for tone in (None, estimate):
                    if not any(_has_tone(aligner, tone, window[-1, variant]) for aligner in aligners):
                        aligner = self._align_history(history, reference, variant, tone)
                        self._hypotheses.append(_Hypothesis(reference, variant, aligner, history.count))
        self._hypotheses.sort(
            key=lambda hypothesis: (not hypothesis.is_verified, -hypothesis.aligner.best.score)
        )
        del self._hypotheses[_MAX_HYPOTHESIS_COUNT:]

    def _align_history(
        self, history: FingerprintHistory, reference: Reference, variant: int, tone: ToneCurve | None
    ) -> Aligner:
        aligner, start = Aligner(reference.fingerprint, tone), max(self._free_index, history.first_index)
        for index, vectors in enumerate(history.get_samples(start, history.count), start):
            aligner.push(index, vectors[variant])
        return aligner

    def _find_leader(self) -> _Hypothesis | None:
        """Return the best hypothesis for the earliest airing that has not been ended."""
        verified = [hypothesis for hypothesis in self._hypotheses if hypothesis.is_verified]
        first_end = min((hypothesis.aligner.best.end for hypothesis in verified), default=0)
        overlapping = (h for h in verified if h.aligner.best.start < first_end - WINDOW_LENGTH // 2)
        return max(overlapping, key=lambda hypothesis: hypothesis.aligner.best.score, default=None)

    def _has_runner_up(self, leader: _Hypothesis, now: int) -> bool:
        """Whether a longer edit has matched as well so far, and continues."""
        return any(
            _is_runner_up(other, leader) and not _has_finished(other, now) for other in self._hypotheses
        )

    def _start_airing(self, history: FingerprintHistory, leader: _Hypothesis) -> _Start:
        position = history.find_position(leader.aligner.best.start, -leader.aligner.start_slack)
        name = leader.reference.name
        runner_up_names = {other.reference.name for other in self._hypotheses if _is_runner_up(other, leader)}
        self._edges += (position,)
        self._emitter.emit(
            MatchStart,
            position,
            reference=name,
            alternatives=sorted(runner_up_names - {name}),
            timecode=self._emitter.format_timecode(position),
        )
        self._start = _Start(position, name)
        return self._start

    def _withdraw_airing(self, start: _Start) -> None:
        """End a start that a better alignment contradicts, as an airing of no length."""
        self._emit_end(start, start.position, fraction=0.0)

    def _emit_end(self, start: _Start, end: FramePosition, **fields: float) -> None:
        self._edges += (end,)
        self._emitter.emit(
            MatchEnd,
            end,
            reference=start.reference,
            timecode=self._emitter.format_timecode(end),
            start_frame=start.position.frame,
            start_time=start.position.time,
            start_pts=start.position.pts,
            **fields,
        )
        self._start = None

    def _end_airing(self, history: FingerprintHistory, leader: _Hypothesis) -> None:
        path = leader.aligner.best
        start = history.find_position(path.start, -leader.aligner.start_slack)
        if self._start and abs(start.time - self._start.position.time) > _MAX_START_ERROR_SECONDS:
            self._withdraw_airing(self._start)
        start = (self._start or self._start_airing(history, leader)).position
        matched_fraction, similarity = leader.aligner.measure_path()
        end = history.find_position(path.end, leader.aligner.end_slack)
        length = len(leader.reference.fingerprint)
        is_complete = path.reference_end + leader.aligner.end_slack + 1 >= length
        reference_end = length if is_complete else path.reference_end
        self._emit_end(
            _Start(start, leader.reference.name),
            end,
            reference_in=path.reference_start / SAMPLE_RATE,
            reference_out=reference_end / SAMPLE_RATE,
            fraction=round(matched_fraction * (reference_end - path.reference_start) / length, 3),
            similarity=round(similarity, 3),
        )
        self._free_index, self._hypotheses = path.end, []


def _has_tone(aligner: Aligner, tone: ToneCurve | None, vector: Fingerprint) -> bool:
    """Whether `aligner` already corrects the levels of `vector` as `tone` would."""
    if tone is None or not aligner.is_adaptive:
        return tone is None and not aligner.is_adaptive
    differences = np.abs(tone.table.astype(np.int16) - aligner.tone.table)
    return bool(differences[vector[:LUMA_SIZE]].mean() < _MIN_TONE_DIFFERENCE_LEVELS)


def _is_substantial(path: Path) -> bool:
    return path.end - path.start >= _MIN_PATH_LENGTH and path.score >= _MIN_MEAN_SCORE * (
        path.end - path.start
    )


def _has_finished(hypothesis: _Hypothesis, now: int) -> bool:
    aligner = hypothesis.aligner
    return now - aligner.best.end >= (
        _COMPLETION_DELAY_SAMPLES + aligner.end_slack if aligner.is_complete else _TIMEOUT_SAMPLES
    )


def _is_runner_up(other: _Hypothesis, leader: _Hypothesis) -> bool:
    path, leading_path = other.aligner.best, leader.aligner.best
    return (
        other.is_verified
        and other is not leader
        and path.start < leading_path.end - WINDOW_LENGTH // 2
        and path.score >= _RUNNER_UP_RATIO * leading_path.score
    )
