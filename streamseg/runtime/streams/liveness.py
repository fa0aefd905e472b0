"""Decides whether a source is live, which means that it is reconnected indefinitely."""

import threading
import time
from collections.abc import Callable, Iterable
from contextlib import closing

from streamseg.core.settings import Settings
from streamseg.core.sources import HTTP_SCHEMES, LIVE_SCHEMES, Source
from streamseg.errors import InputError, SourceError
from streamseg.media.demux.inputs import UnsupportedSourceError
lazy from streamseg.media.demux.container import iter_containers

_FILE_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mxf", ".mpg")
_POLL_INTERVAL_SECONDS = 0.01
_PROBE_TIMEOUT_SECONDS = 1.5


def infer_liveness(source: Source, override: bool | None) -> bool:
    """Return `override` if it is set; otherwise decide by the URL's scheme and suffix, without I/O."""
    if override is not None:
        return override
    if source.scheme in HTTP_SCHEMES:
        return not source.display.lower().endswith(_FILE_SUFFIXES)
    return source.scheme in LIVE_SCHEMES


def validate_position_range(source: Source, settings: Settings, *, is_live: bool) -> None:
    """Raise InputError if `settings` has a `start` or an `end` for a live source."""
    if is_live and (settings.start or settings.end):
        raise InputError(f"{source.display} is live; a start or an end needs --no-live")


def probe_sources(configs: Iterable[tuple[Source, Settings]]) -> dict[str, LivenessProbe]:
    """Return a probe for each stream name, after waiting up to `_PROBE_TIMEOUT_SECONDS` for the results."""
    probes = {source.name: LivenessProbe(source, settings) for source, settings in configs}
    deadline = time.monotonic() + _PROBE_TIMEOUT_SECONDS
    for probe in probes.values():
        probe.wait_for_result(lambda: time.monotonic() >= deadline)
    return probes


class LivenessProbe:
    """Opens an HTTP source in a background thread: it is live if it has no duration."""

    def __init__(self, source: Source, settings: Settings) -> None:
        self._source, self._settings = source, settings
        self._result = settings.live
        self._thread: threading.Thread | None = None
        if self._result is None and source.scheme in HTTP_SCHEMES:
            self._thread = threading.Thread(
                target=self._probe_source, name=f"probe {source.name}", daemon=True
            )
            self._thread.start()

    def get_result(self) -> bool:
        """Whether the source is live. Inferred from the URL while the probe is pending, or if it failed."""
        return infer_liveness(self._source, self._result)

    def wait_for_result(self, is_cancelled: Callable[[], bool]) -> bool:
        """Like `get_result`, but wait for the probe until `is_cancelled` returns True."""
        while self._thread and self._thread.is_alive() and not is_cancelled():
            self._thread.join(_POLL_INTERVAL_SECONDS)
        return self.get_result()

    def _probe_source(self) -> None:
        try:
            with closing(iter_containers(self._source, self._settings)) as containers:
                _, info = next(containers)
                self._result = info.duration is None
        except UnsupportedSourceError:
            self._result = False  # the one connection reports the cause
        except SourceError:
            pass
