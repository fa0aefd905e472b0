"""Prometheus metrics. Stats are read at scrape time, so metrics add no cost to the analysis."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamseg.core.events import (
    BUILTIN_CONDITIONS,
    EVENT_TYPES,
    ConditionEnd,
    ConditionLabel,
    ConditionStart,
    Event,
    ShotLabel,
)
from streamseg.core.stats import SinkStats, StreamStats
from streamseg.storage.journal.event_log import EventLog

_MAX_LABEL_SERIES_COUNT = 500  # for each stream, because reloads can add labels without limit
_MetricDefinition = tuple[str, str, Callable[[StreamStats], float | None]]
"""The name without its prefix, the help text, and a getter that returns None to omit the sample."""


def _get_frame_age_seconds(stats: StreamStats) -> float | None:
    return None if stats.last_frame_utc is None else max(0.0, time.time() - stats.last_frame_utc)


def _get_decoded_ratio(stats: StreamStats) -> float | None:
    return max(0.0, 1 - stats.frames_shed / stats.frames_read) if stats.frames_read else None


_GAUGES: list[_MetricDefinition] = [
    ("stream_up", "1 while the stream delivers frames.", lambda stats: stats.up),
    ("position_seconds", "Duration of the analysed video.", lambda stats: stats.position),
    ("duration_seconds", "Duration of the video, if the source declares it.", lambda stats: stats.duration),
    ("last_frame_age_seconds", "Time since the newest frame arrived.", _get_frame_age_seconds),
    (
        "delay_seconds",
        "Time from the newest frame's arrival until it was analysed.",
        lambda stats: stats.delay,
    ),
    ("decoded_ratio", "Fraction of the frames that were not shed.", _get_decoded_ratio),
    ("background_jobs", "Windows queued for re-segmentation.", lambda stats: stats.background_backlog),
]
_COUNTERS: list[_MetricDefinition] = [
    ("frames_read", "Frames read from the source.", lambda stats: stats.frames_read),
    ("frames_shed", "Frames dropped because the analysis lagged.", lambda stats: stats.frames_shed),
    (
        "windows_coarsened",
        "Windows analysed at reduced resolution due to a backlog.",
        lambda stats: stats.windows_coarsened,
    ),
    ("clips_dropped", "Clips that were not written, or only in part.", lambda stats: stats.clips_dropped),
    ("labels_shed", "Inferences that were shed or late.", lambda stats: stats.labels_shed),
    ("decode_errors", "Corrupt packets and frames.", lambda stats: stats.decode_errors),
    ("reconnections", "Attempts to reconnect to a live source.", lambda stats: stats.reconnections),
]


class Metrics(Collector):
    """An output that counts events, and a collector of the metrics of the streams in `list_stats()`."""

    def __init__(
        self,
        list_stats: Callable[[], Sequence[StreamStats]],
        event_log: EventLog,
        list_sink_stats: Callable[[], Sequence[SinkStats]] = list,
        is_armed: Callable[[str], bool] = lambda _: True,
    ) -> None:
        self._list_sink_stats, self._is_armed = list_sink_stats, is_armed
        self._list_stats, self._event_log = list_stats, event_log
        self._event_counts = Counter[tuple[str, str]]()
        # By stream, then by (condition, zone or ""). The HTTP thread iterates over copies.
        self._start_counts: dict[str, dict[tuple[str, str], int]] = {}
        self._label_counts: dict[str, dict[tuple[str, str, str], int]] = {}
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(namespace="streamseg", registry=self._registry)

    def write(self, events: Sequence[Event]) -> None:
        for event in events:
            self._event_counts[event.stream, event.type] += 1
            if isinstance(event, ConditionStart | ConditionEnd):
                counts = self._start_counts.setdefault(event.stream, {})
                key = (event.condition, event.zone or "")
                counts[key] = counts.get(key, 0) + isinstance(event, ConditionStart)
            elif isinstance(event, ShotLabel | ConditionLabel):
                self._count_label(event)

    def _count_label(self, event: ShotLabel | ConditionLabel) -> None:
        counts = self._label_counts.setdefault(event.stream, {})
        key = event.type.removesuffix(".label"), event.label or "", str(event.verified).lower()
        if key in counts or len(counts) < _MAX_LABEL_SERIES_COUNT:
            counts[key] = counts.get(key, 0) + 1

    def render(self) -> bytes:
        """Return all metrics in the Prometheus text format."""
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        stream_stats = self._list_stats()
        yield from self._collect_journal_metrics()
        yield from self._collect_sink_metrics()
        yield from self._collect_stream_metrics(stream_stats)
        yield from self._collect_conditions(stream_stats)
        yield self._collect_labels(stream_stats)
        yield self._collect_arming(stream_stats)

    def _collect_arming(self, stream_stats: Sequence[StreamStats]) -> Metric:
        family = GaugeMetricFamily(
            "streamseg_stream_armed", "0 while the stream is disarmed.", labels=["stream"]
        )
        for stats in stream_stats:
            family.add_metric([stats.name], self._is_armed(stats.name))
        return family

    def _collect_labels(self, stream_stats: Sequence[StreamStats]) -> Metric:
        family = CounterMetricFamily(
            "streamseg_labels", "Label events emitted.", labels=["stream", "subject", "label", "verified"]
        )
        for stats in stream_stats:
            for key, event_count in self._label_counts.get(stats.name, {}).copy().items():
                family.add_metric([stats.name, *key], event_count)
        return family

    def _collect_journal_metrics(self) -> Iterator[Metric]:
        event_log = self._event_log
        if event_log.is_durable:
            yield GaugeMetricFamily(
                "streamseg_journal_up", "1 while the journal is writable.", not event_log.write_error
            )
            yield GaugeMetricFamily(
                "streamseg_journal_unsaved_events",
                "Events not yet written to disk.",
                event_log.uncommitted_count,
            )

    def _collect_sink_metrics(self) -> Iterator[Metric]:
        up = GaugeMetricFamily("streamseg_sink_up", "0 while a sink fails.", labels=["sink"])
        lag = GaugeMetricFamily("streamseg_sink_lag_seconds", "Age of the event being sent.", labels=["sink"])
        for sink in self._list_sink_stats():
            waiting_since = sink.waiting_since
            up.add_metric([sink.name], sink.up)
            lag.add_metric([sink.name], max(0.0, time.time() - waiting_since) if waiting_since else 0.0)
        yield from (up, lag)

    def _collect_stream_metrics(self, stream_stats: Sequence[StreamStats]) -> Iterator[Metric]:
        for family_type, definitions in ((GaugeMetricFamily, _GAUGES), (CounterMetricFamily, _COUNTERS)):
            for name, help_text, get_value in definitions:
                family = family_type(f"streamseg_{name}", help_text, labels=["stream"])
                for stats in stream_stats:
                    if (value := get_value(stats)) is not None:
                        family.add_metric([stats.name], value)
                yield family

        events = CounterMetricFamily("streamseg_events", "Events emitted.", labels=["stream", "type"])
        stages = CounterMetricFamily(
            "streamseg_stage_seconds", "Time in each stage.", labels=["stream", "stage"]
        )
        shots = CounterMetricFamily("streamseg_shots", "Shots started.", labels=["stream"])
        for stats in stream_stats:
            shots.add_metric([stats.name], self._event_counts[stats.name, "shot.start"])
            # Zero counts are exported too: rate() misses the first increment of a series that starts at 1.
            for event_type in EVENT_TYPES:
                events.add_metric([stats.name, event_type], self._event_counts[stats.name, event_type])
            for stage, seconds in stats.stage_seconds.copy().items():
                stages.add_metric([stats.name, stage], seconds)
        yield from (events, shots, stages)

    def _collect_conditions(self, stream_stats: Sequence[StreamStats]) -> Iterator[Metric]:
        """A plugin's condition has a series from its first event on, so that it reads 0 after it ends."""
        view_families = _create_condition_families("condition", "the whole view", ["stream", "condition"])
        zone_families = _create_condition_families(
            "zone_condition", "a zone", ["stream", "condition", "zone"]
        )
        for stats in stream_stats:
            state = self._event_log.get_stream_state(stats.name)
            active = {(start.condition, start.zone or "") for start in state.open_conditions}
            start_counts = self._start_counts.get(stats.name, {}).copy()
            keys = active | {(condition, "") for condition in BUILTIN_CONDITIONS}
            keys |= {("activity", zone) for zone in stats.zones}
            # A zone that a reload has removed loses its series.
            keys |= {key for key in start_counts if key[0] != "activity"}
            for condition, zone in sorted(keys):
                gauge, counter = zone_families if zone else view_families
                labels = [stats.name, condition, zone] if zone else [stats.name, condition]
                gauge.add_metric(labels, (condition, zone) in active)
                counter.add_metric(labels, start_counts.get((condition, zone), 0))
        yield from (*view_families, *zone_families)


def _create_condition_families(
    name: str, scope: str, labels: list[str]
) -> tuple[GaugeMetricFamily, CounterMetricFamily]:
    return (
        GaugeMetricFamily(
            f"streamseg_{name}_active", f"1 while a condition is active in {scope}.", labels=labels
        ),
        CounterMetricFamily(f"streamseg_{name}_starts", f"Conditions started in {scope}.", labels=labels),
    )
