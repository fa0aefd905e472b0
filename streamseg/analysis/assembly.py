"""Selects and constructs the stages of one stream from its settings and its stored data."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from streamseg.analysis.conditions import ConditionStage
from streamseg.analysis.detectors.bars import BarsStage
from streamseg.analysis.detectors.freeze import FreezeDetector, FreezeStage
from streamseg.analysis.detectors.registry import create_detectors
from streamseg.analysis.detectors.stage import DetectorStage
from streamseg.analysis.detectors.tampering_state import STATE_NAME
from streamseg.analysis.emitter import EventEmitter
from streamseg.analysis.jobs import INLINE_RUNNER, JobRunner
from streamseg.analysis.labelling.models import load_classifier, load_text_model
from streamseg.analysis.periodic_thumbnails import PeriodicThumbnailStage
from streamseg.analysis.shots.stage import BoundaryStage
from streamseg.analysis.snapshots import REFERENCE_STATE_NAME, SnapshotRecorder
from streamseg.analysis.stage import Stage
from streamseg.analysis.tagging.clusterer import OnlineClusterer
from streamseg.analysis.tagging.descriptors import load_descriptor, require_same_descriptor
from streamseg.analysis.tagging.features import ShotFeatures
from streamseg.analysis.tagging.metric import SequenceMetric
from streamseg.analysis.tagging.stage import ShotStage
from streamseg.analysis.windows.scenes import MAX_LINK_SHOTS, SceneStrategy
from streamseg.analysis.windows.stage import WindowStage, WindowStrategy
from streamseg.config.profiles import get_profile
from streamseg.core.changes import DetectorState
from streamseg.core.settings import AnalysisSettings
from streamseg.core.state import StreamState
from streamseg.core.tags import Codebook, Tag, TagStore
from streamseg.imaging.downscaling import HEIGHT, WIDTH, Float32Array
from streamseg.imaging.frame import AnalysisFrame
from streamseg.imaging.jpeg import encode_jpeg
from streamseg.imaging.masks import IgnoreMask
lazy from streamseg.analysis.detectors.activity.stage import ActivityStage
lazy from streamseg.analysis.detectors.tampering_stage import TamperingStage
lazy from streamseg.analysis.detectors.view_change import ViewChangeFilter, ViewChangeStage
lazy from streamseg.analysis.labelling.alerts import AlertLabeller
lazy from streamseg.analysis.labelling.requests import InferenceRequests
lazy from streamseg.analysis.labelling.shots import ShotLabelStage
lazy from streamseg.analysis.references.library import ReferenceLibrary
lazy from streamseg.analysis.references.stage import ReferenceStage
lazy from streamseg.analysis.windows.activities import EXAMPLE_ID, ActivityStrategy


@dataclass(frozen=True, slots=True, kw_only=True)
class StreamContext:
    """What the stages need besides the settings."""

    runner: JobRunner = INLINE_RUNNER
    is_live: bool = False
    """Frame numbers, times and detector states continue from the previous run."""
    source: str | None = None
    """The source that stored shots refer to."""
    codebook: Codebook | None = None
    """Fixed tags, which are matched first."""
    learned: Codebook | None = None
    """The tags that this stream learned earlier. With it, `take_changes` reports what to store."""
    detector_states: Mapping[str, bytes] = frozendict()
    """The data of a live stream's stored `DetectorState` changes, by name."""
    stores_snapshots: bool = False
    """`take_changes` reports JPEGs of incidents too. It needs `learned`."""
    records_examples: bool = False
    references: ReferenceLibrary | None = None


class StageAssembly:
    """`stages` run in order. The other attributes are those that an edit or a metric reaches directly."""

    def __init__(
        self, emitter: EventEmitter, settings: AnalysisSettings, state: StreamState, context: StreamContext
    ) -> None:
        self._emitter, self._settings, self._context = emitter, settings, context
        self._profile, self._mask = get_profile(settings.profile), IgnoreMask(settings.ignore)
        self._descriptor, self._text_model = load_descriptor(settings.descriptor), load_text_model(settings)
        for stored in filter(None, (context.codebook, context.learned)):
            require_same_descriptor(self._descriptor, stored)
        has_thumbnails = context.learned and settings.thumbnails
        self._encode_thumbnail: Callable[[AnalysisFrame], bytes] = (
            _encode_thumbnail if has_thumbnails else lambda _: b""
        )
        self.tag_stores: dict[str, TagStore] = {}
        self.inference_requests: list[InferenceRequests] = []
        self.tampering: TamperingStage | None = None

        boundaries = BoundaryStage(settings.sensitivity, is_resumed=context.is_live and state.end.frame > 0)
        self.conditions = self._create_condition_stage()
        self.shots = self._create_shot_stage(state.shot, boundaries.max_latency)
        self.windows = self._create_window_stage(boundaries.max_latency)
        self.stages: list[Stage] = [boundaries, *self._iter_detector_stages(), self.conditions]
        if context.references:
            self.stages.append(ReferenceStage(emitter, context.references))
        self.stages.append(self.shots)
        if self._text_model is not None:
            classifier = load_classifier(self._text_model, settings, "shot")
            self.stages.append(ShotLabelStage(emitter, self._create_requests(), classifier))
        if context.stores_snapshots and context.is_live:
            self.stages.append(PeriodicThumbnailStage(emitter, _encode_thumbnail))
        self.stages.append(self.windows)

    def _iter_detector_stages(self) -> Iterator[Stage]:
        emitter, settings, names = self._emitter, self._settings, self._profile.detectors
        if "bars" in names:
            yield BarsStage(emitter)
        if "freeze" in names:
            yield FreezeStage(emitter, FreezeDetector(settings))
        if "tampering" in names:
            state = self._context.detector_states.get(STATE_NAME)
            self.tampering = TamperingStage(emitter, settings, state, stores_state=self._context.is_live)
            yield self.tampering
        if "activity" in names:
            yield ActivityStage(emitter, settings, lists_objects=self._text_model is not None)
        for detector in create_detectors(settings):
            yield DetectorStage(emitter, detector)
        if self._profile.is_fixed_view:
            yield ViewChangeStage(emitter, ViewChangeFilter(self._mask))

    def _create_condition_stage(self) -> ConditionStage:
        emitter, context = self._emitter, self._context
        snapshots = labeller = None
        if context.stores_snapshots:
            snapshots = SnapshotRecorder(emitter, context.detector_states if context.is_live else None)
        elif REFERENCE_STATE_NAME in context.detector_states:
            emitter.record_change(DetectorState(REFERENCE_STATE_NAME, b""))
        if self._text_model is not None and "activity" in self._profile.detectors:
            classifier = load_classifier(self._text_model, self._settings, "object")
            labeller = AlertLabeller(emitter, self._create_requests(), classifier)
        return ConditionStage(emitter, snapshots, labeller)

    def _create_shot_stage(self, first_shot: int, boundary_latency: float) -> ShotStage:
        settings, learned, model = self._settings, self._context.learned, self._text_model
        tags = self._create_clusterer(
            "t", "c", SequenceMetric.from_descriptor(self._descriptor, settings.tag_radius)
        )
        return ShotStage(
            self._emitter,
            ShotFeatures(
                self._descriptor, self._context.runner, boundary_latency, self._mask, tags.find_min_width()
            ),
            tags,
            self._encode_thumbnail,
            first_shot=first_shot,
            earlier_shots=learned.shots if learned else (),
            min_shot=settings.min_shot,
            has_labels=model is not None and load_classifier(model, settings, "shot") is not None,
        )

    def _create_window_stage(self, boundary_latency: float) -> WindowStage:
        context, has_scenes = self._context, self._profile.window_strategy == "scenes"
        strategy: WindowStrategy
        if has_scenes:
            strategy = SceneStrategy(SequenceMetric.from_descriptor(self._descriptor))
        else:
            strategy = ActivityStrategy(
                self._settings.window,
                self._mask,
                self._get_tag_store("a"),
                context.codebook.filter_tags("l") if context.codebook else [],
                self._record_example if context.records_examples else None,
            )
        return WindowStage(
            self._emitter,
            context.runner,
            strategy,
            self._create_clusterer(*strategy.cluster_id_prefixes, strategy.cluster_metric),
            self._settings.window,
            self._encode_thumbnail,
            min_margin=boundary_latency,
            counted_until=context.learned.shots[-1].end_time
            if context.learned and context.learned.shots
            else 0.0,
            link_row_count=MAX_LINK_SHOTS if has_scenes else 0,
        )

    def _create_requests(self) -> InferenceRequests:
        assert self._text_model is not None
        self.inference_requests.append(InferenceRequests(self._text_model, waits=self._context.runner.waits))
        return self.inference_requests[-1]

    def _get_tag_store(self, prefix: str) -> TagStore:
        if prefix not in self.tag_stores:
            learned = self._context.learned
            self.tag_stores[prefix] = TagStore(learned.filter_tags(prefix) if learned else ())
        return self.tag_stores[prefix]

    def _create_clusterer(self, prefix: str, codebook_prefix: str, metric: SequenceMetric) -> OnlineClusterer:
        context = self._context
        return OnlineClusterer(
            prefix,
            metric,
            context.runner,
            learned=self._get_tag_store(prefix),
            fixed=context.codebook.filter_tags(codebook_prefix) if context.codebook else [],
            last_number=context.learned.last_numbers.get(prefix, 0) if context.learned else 0,
        )

    def _record_example(self, sequence: Float32Array, frame: AnalysisFrame) -> None:
        thumbnail = self._encode_thumbnail(frame)
        self._emitter.record_change(
            Tag(id=EXAMPLE_ID, centroid=sequence, centroids=[sequence], thumbnail=thumbnail)
        )


def _encode_thumbnail(frame: AnalysisFrame) -> bytes:
    return encode_jpeg(frame.to_rgb(WIDTH, HEIGHT))
