"""Constructs the analysis stages of one stream from its settings and its stored data."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

from streamseg.analysis.conditions import ConditionTracker
from streamseg.analysis.detectors.activity.detector import ActivityDetector
from streamseg.analysis.detectors.registry import create_detectors
from streamseg.analysis.detectors.scheduler import DetectorScheduler
from streamseg.analysis.detectors.tampering import TamperingDetector
from streamseg.analysis.detectors.view_change import ViewChangeFilter
from streamseg.analysis.emitter import EventEmitter
from streamseg.analysis.jobs import INLINE_RUNNER, JobRunner
from streamseg.analysis.labelling.models import load_text_model
from streamseg.analysis.periodic_snapshots import PeriodicSnapshotRecorder
from streamseg.analysis.snapshots import REFERENCE_STATE_NAME, SnapshotRecorder
from streamseg.analysis.tagging.clusterer import OnlineClusterer
from streamseg.analysis.tagging.descriptors import load_descriptor, require_same_descriptor
from streamseg.analysis.tagging.features import ShotFeatures, get_descriptor_detail_request
from streamseg.analysis.tagging.metric import SequenceMetric
from streamseg.analysis.tagging.tracker import ShotTracker
from streamseg.analysis.windows.scenes import MAX_LINK_SHOTS, SceneStrategy
from streamseg.analysis.windows.tracker import WindowStrategy, WindowTracker
from streamseg.config.profiles import get_profile
from streamseg.core.changes import DetectorState
from streamseg.core.events import Event, FramePosition, MatchEnd, MatchStart
from streamseg.core.settings import AnalysisSettings
from streamseg.core.sources import validate_stream_name
from streamseg.core.state import StreamState
from streamseg.core.tags import Codebook, Tag, TagStore
from streamseg.core.tampering_state import STATE_NAME
from streamseg.imaging.downscaling import HEIGHT, WIDTH, Float32Array
from streamseg.imaging.frame import AnalysisFrame
from streamseg.imaging.jpeg import encode_jpeg
from streamseg.imaging.masks import IgnoreMask
lazy from streamseg.analysis.labelling.labeller import Labeller
lazy from streamseg.analysis.references.library import ReferenceLibrary
lazy from streamseg.analysis.references.matcher import ReferenceMatcher
lazy from streamseg.analysis.windows.activities import EXAMPLE_ID, ActivityStrategy


class AnalysisStages:
    """The stages that `settings` selects, connected to one emitter.

    Args:
        state: Numbers the events, which are folded into it.
        resume: Continue the frame numbers and times of `state`, as a live stream does.
        source: The source that stored shots refer to.
        codebook: Fixed tags, which are matched first.
        learned: The tags that this stream learned earlier. With it, `take_changes` reports what to store.
        detector_states: The data of a live stream's stored `DetectorState` changes, by name.
        stores_snapshots: `take_changes` reports JPEGs of incidents too. It needs `learned`.
    """

    def __init__(
        self,
        stream: str,
        settings: AnalysisSettings,
        *,
        runner: JobRunner = INLINE_RUNNER,
        state: StreamState,
        resume: bool,
        source: str | None = None,
        codebook: Codebook | None = None,
        learned: Codebook | None = None,
        detector_states: Mapping[str, bytes] = frozendict(),
        stores_snapshots: bool = False,
        records_examples: bool = False,
        references: ReferenceLibrary | None = None,
    ) -> None:
        profile = get_profile(settings.profile)
        descriptor, mask = load_descriptor(settings.descriptor), IgnoreMask(settings.ignore)
        for stored in filter(None, (codebook, learned)):
            require_same_descriptor(descriptor, stored)
        self.descriptor_needs_detail = get_descriptor_detail_request(descriptor) is not None
        self.emitter = EventEmitter(
            validate_stream_name(stream), source or stream, state, records_changes=learned is not None
        )
        self.tag_stores: dict[str, TagStore] = {}

        @cache
        def get_tag_store(prefix: str) -> TagStore:
            return self.tag_stores.setdefault(
                prefix, TagStore(learned.filter_tags(prefix) if learned else ())
            )

        def create_clusterer(prefix: str, codebook_prefix: str, metric: SequenceMetric) -> OnlineClusterer:
            return OnlineClusterer(
                prefix,
                metric,
                runner,
                learned=get_tag_store(prefix),
                fixed=codebook.filter_tags(codebook_prefix) if codebook else [],
                last_number=learned.last_numbers.get(prefix, 0) if learned else 0,
            )

        encode_thumbnail = _encode_thumbnail if learned and settings.thumbnails else lambda _: b""
        detectors = create_detectors(settings)
        activity = next((d for d in detectors if isinstance(d, ActivityDetector)), None)
        self.labeller: Labeller | None = None
        if (text_model := load_text_model(settings)) is not None:
            self.labeller = Labeller(self.emitter, text_model, settings, activity, waits=runner.waits)
        tags = create_clusterer("t", "c", SequenceMetric.from_descriptor(descriptor, settings.tag_radius))
        self.shots = ShotTracker(
            self.emitter,
            ShotFeatures(descriptor, runner, mask, tags.find_min_width()),
            tags,
            encode_thumbnail,
            first_shot=state.shot,
            earlier_shots=learned.shots if learned else (),
            labeller=self.labeller.shots if self.labeller else None,
        )

        def record_example(sequence: Float32Array, frame: AnalysisFrame) -> None:
            self.emitter.record_change(
                Tag(id=EXAMPLE_ID, centroid=sequence, members=[sequence], thumbnail=encode_thumbnail(frame))
            )

        strategies: dict[str, Callable[[], WindowStrategy]] = {
            "activities": lambda: ActivityStrategy(
                settings.window,
                mask,
                next(d.extractor for d in detectors if isinstance(d, ActivityDetector)),
                get_tag_store("a"),
                codebook.filter_tags("l") if codebook else [],
                record_example if records_examples else None,
            ),
            "scenes": lambda: SceneStrategy(
                SequenceMetric.from_descriptor(descriptor), self.shots.get_open_shot
            ),
        }
        self.strategy = strategy = strategies[profile.window_strategy]()
        labels = create_clusterer(*strategy.label_prefixes, strategy.label_metric)
        self.windows = WindowTracker(
            self.emitter,
            runner,
            strategy,
            labels,
            settings.window,
            encode_thumbnail,
            learned.shots[-1].end_time if learned and learned.shots else 0.0,
            link_row_count=MAX_LINK_SHOTS if isinstance(strategy, SceneStrategy) else 0,
        )
        if isinstance(strategy, SceneStrategy):
            self.emitter.listener = partial(_force_scene_boundary, strategy, self.windows)
        self.view_filter = ViewChangeFilter(mask) if profile.is_fixed_view else None
        self.tampering = next((d for d in detectors if isinstance(d, TamperingDetector)), None)
        if self.tampering:
            self.tampering.restore_state(detector_states.get(STATE_NAME))
        self.detectors = DetectorScheduler([*detectors, *filter(None, [self.view_filter])])
        self.periodic_snapshots = (
            PeriodicSnapshotRecorder(self.emitter, _encode_thumbnail) if stores_snapshots and resume else None
        )
        self.snapshots = None
        if stores_snapshots:
            self.snapshots = SnapshotRecorder(self.emitter, detector_states if resume else None)
        elif REFERENCE_STATE_NAME in detector_states:
            self.emitter.record_change(DetectorState(REFERENCE_STATE_NAME, b""))
        self.conditions = ConditionTracker(
            self.emitter, self.snapshots, self.labeller.alerts if self.labeller else None
        )
        self.matcher = ReferenceMatcher(references, self.emitter) if references else None


def _force_scene_boundary(
    strategy: SceneStrategy,
    windows: WindowTracker,
    event_type: type[Event],
    position: FramePosition,
    fields: dict[str, Any],
) -> None:
    """Black, bars and airings of references end a scene, at their start and at their end."""
    if event_type in (MatchStart, MatchEnd) or fields.get("condition") in ("black", "bars"):
        strategy.force_boundary(windows.clamp_position(position))


def _encode_thumbnail(frame: AnalysisFrame) -> bytes:
    return encode_jpeg(frame.to_rgb(WIDTH, HEIGHT))
