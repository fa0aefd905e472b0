"""The current set of stream workers: creates and validates them, and replaces them on a reload."""

import logging
from collections.abc import Sequence
from concurrent.futures import Executor

from streamseg.config.shards import Shard, StreamAssignment
from streamseg.core.settings import Settings
from streamseg.core.sources import Source
from streamseg.core.state import StreamState
from streamseg.runtime.resources import get_cpu_count
from streamseg.runtime.streams.liveness import (
    LivenessProbe,
    infer_liveness,
    probe_sources,
    validate_position_range,
)
from streamseg.runtime.streams.session import SharedResources
from streamseg.runtime.streams.worker import StreamWorker
lazy from streamseg.config.validation import prefix_errors

type StreamConfigs = Sequence[tuple[Source, Settings]]

log = logging.getLogger(__name__)


class ProbedStreams:
    """The streams of a run, and whether any is live, which determines the service's default settings."""

    def __init__(self, configs: StreamConfigs, shard: Shard | None = None) -> None:
        self.configs, self.shard = configs, shard or Shard()
        self.probes = probe_sources(_filter_assigned(configs, self.shard))
        # Other shards' sources count too: a shard with no live source yet must wait for a reload.
        self.has_live_source = any(
            self.probes[source.name].get_result()
            if source.name in self.probes
            else infer_liveness(source, settings.live)
            for source, settings in configs
        )


class WorkerRegistry:
    """Has one worker for each stream of the shard. Raises UsageError for an unusable plugin or codebook."""

    def __init__(
        self,
        streams: ProbedStreams,
        executor: Executor,
        resources: SharedResources,
        states: dict[str, StreamState],
    ) -> None:
        self._shard, self._executor, self._resources = streams.shard, executor, resources
        self.states = states
        """By stream name, so that numbering continues across reloads and restarts."""
        self.assignment = self._assign_streams(streams.configs)
        self.workers: dict[str, StreamWorker] = {}
        """By stream name. A reload replaces the dict and never mutates it, so any thread can iterate."""
        configs = _filter_assigned(streams.configs, self._shard)
        self._replace_workers(configs, self._create_workers(configs, streams.probes))
        for worker in {repr(worker.settings): worker for worker in self.workers.values()}.values():
            settings = worker.settings
            # Otherwise nothing can be invalid, and creating a pipeline would delay the first frame.
            if resources.store or settings.codebook or settings.detectors or settings.descriptor != "builtin":
                worker.session.validate()

    def reload(self, configs: StreamConfigs) -> list[StreamWorker]:
        """Stop removed and changed streams, and return the workers to start. An error changes nothing."""
        assignment = self._assign_streams(configs)
        configs, previous = _filter_assigned(configs, self._shard), self.workers
        unchanged = {
            source.name
            for source, settings in configs
            if (worker := previous.get(source.name))
            and (worker.source, worker.settings) == (source, settings)
        }
        probes = probe_sources(config for config in configs if config[0].name not in unchanged)
        created = self._create_workers(configs, probes)
        for name, worker in created.items():
            with prefix_errors(f"streams.{name}"):
                validate_position_range(worker.source, worker.settings, is_live=worker.is_probably_live())
                worker.session.validate()
        self.assignment = assignment
        for name in previous.keys() - unchanged:
            previous[name].stop()
        self._replace_workers(configs, created)
        added_count = len(created.keys() - previous.keys())
        removed_count = len(previous.keys() - self.workers.keys())
        log.info(
            "reloaded: %d added, %d changed, %d removed",
            added_count,
            len(created) - added_count,
            removed_count,
        )
        return list(created.values())

    def _assign_streams(self, configs: StreamConfigs) -> StreamAssignment:
        zones = {source.name: tuple(settings.zones) for source, settings in configs}
        return self._shard.assign_streams(zones)._replace(zones=zones)

    def _create_workers(
        self, configs: StreamConfigs, probes: dict[str, LivenessProbe]
    ) -> dict[str, StreamWorker]:
        """Create a worker for each stream in `probes`. All streams in `configs` share the CPUs."""
        thread_count = max(1, get_cpu_count() // max(1, len(configs)))
        return {
            source.name: StreamWorker(
                source,
                settings,
                self._executor,
                threads=thread_count,
                resources=self._resources,
                state=self.states.get(source.name),
                liveness_probe=probes[source.name],
            )
            for source, settings in configs
            if source.name in probes
        }

    def _replace_workers(self, configs: StreamConfigs, created: dict[str, StreamWorker]) -> None:
        self.states.update((name, worker.session.state) for name, worker in created.items())
        self.workers = {
            source.name: created.get(source.name) or self.workers[source.name] for source, _ in configs
        }


def _filter_assigned(configs: StreamConfigs, shard: Shard) -> StreamConfigs:
    return [(source, settings) for source, settings in configs if shard.is_assigned(source.name)]
