"""The current set of sink workers: starts them, updates them on a reload, and closes them."""

import logging
import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack, contextmanager

from streamseg.config.shards import StreamAssignment
from streamseg.core.stats import SinkStats
from streamseg.storage.incidents.arming import Arming
from streamseg.storage.journal.event_log import EventLog
lazy from streamseg.config.sinks import SinkSettings
lazy from streamseg.core.plugins import Sink
lazy from streamseg.runtime.sinks.worker import CLOSE_TIMEOUT_SECONDS, SinkWorker, close_sink, create_sink

log = logging.getLogger(__name__)


class SinkRegistry:
    """A sink keeps its worker, and so its offset and its rules' state, for as long as it keeps its name."""

    def __init__(
        self,
        event_log: EventLog,
        get_assignment: Callable[[], StreamAssignment | None],
        arming: Arming,
        on_failure: Callable[[str], None],
    ) -> None:
        self._event_log, self._get_assignment = event_log, get_assignment
        self._arming, self._on_failure = arming, on_failure
        self._settings: dict[str, SinkSettings] = {}
        self._workers: dict[str, SinkWorker] = {}
        self._removal_threads: dict[str, threading.Thread] = {}

    def list_stats(self) -> list[SinkStats]:
        """Thread-safe."""
        return [worker.stats for worker in self._workers.copy().values()]

    def log_disarmed_streams(self, streams: Iterable[str]) -> None:
        if disarmed := [stream for stream in streams if not self._arming.is_armed(stream)]:
            log.warning(
                "starting disarmed: %s; sinks get only the always_armed conditions", ", ".join(disarmed)
            )

    def apply_settings(self, sinks: Sequence[SinkSettings]) -> None:
        """Raises UsageError for an unusable sink, and then changes nothing."""
        with self.stage_settings(sinks):
            pass

    @contextmanager
    def stage_settings(self, sinks: Sequence[SinkSettings]) -> Generator[None]:
        """Create the plugins that `sinks` need, and apply `sinks` unless that or the `with` block raises."""
        plugins: dict[str, Sink] = {}
        with ExitStack() as rollback:
            for settings in sinks:
                previous = self._settings.get(settings.name)
                if not (previous and settings.has_same_plugin(previous)):
                    plugins[settings.name] = create_sink(settings)
                    rollback.callback(close_sink, plugins[settings.name], settings)
            yield
            rollback.pop_all()
        for name in self._workers.keys() - {settings.name for settings in sinks}:
            self._remove_worker(name)
        for settings in sinks:
            if settings.name not in self._workers:
                self._add_worker(settings, plugins[settings.name])
            elif settings != self._settings[settings.name]:
                self._workers[settings.name].update_settings(settings, plugins.get(settings.name))
                log.info("sink %s has new settings", settings.name)
            self._settings[settings.name] = settings

    def close(self) -> None:
        for worker in self._workers.values():
            worker.finish()
        for name, worker in self._workers.items():
            if not worker.close():
                self._on_failure(f"sink {name} has missed events; with --state it would get them later")
        for thread in self._removal_threads.values():
            thread.join(CLOSE_TIMEOUT_SECONDS)

    def _add_worker(self, settings: SinkSettings, sink: Sink) -> None:
        if thread := self._removal_threads.pop(settings.name, None):
            thread.join()  # its worker still advances the stored offset
        worker = SinkWorker(settings, self._event_log, self._get_assignment, self._arming, sink)
        self._workers[settings.name] = worker

    def _remove_worker(self, name: str) -> None:
        """The worker delivers its backlog in the background."""

        def close_worker() -> None:
            if worker.close(is_removed=True):
                log.info("sink %s is removed", name)
            else:
                log.warning("sink %s is removed, with events that it could not deliver", name)

        worker = self._workers.pop(name)
        del self._settings[name]
        worker.finish()
        self._removal_threads[name] = threading.Thread(target=close_worker, name=f"close {name}", daemon=True)
        self._removal_threads[name].start()
