"""Validates and opens what the configuration specifies: the store, service, listeners and sink workers."""

import logging
import re
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from streamseg.config.loading import Configuration
from streamseg.config.profiles import get_profile
from streamseg.config.rules import iter_mismatches
from streamseg.config.service import ServiceSettings
from streamseg.config.validation import prefix_errors, redact_key
from streamseg.core.addresses import parse_address
from streamseg.errors import UsageError
from streamseg.outputs.output import Output
from streamseg.runtime.service import Service
from streamseg.runtime.streams.registry import ProbedStreams
from streamseg.storage.journal.entries import RetentionPolicy
from streamseg.storage.journal.event_log import MAX_MEMORY_EVENTS, EventLog
lazy from streamseg.analysis.labelling.models import load_text_model, select_prompts
lazy from streamseg.config.files import read_text_file
lazy from streamseg.config.sinks import SinkSettings
lazy from streamseg.outputs.metrics import Metrics
lazy from streamseg.runtime.recording.clip_muxer import ClipMuxer
lazy from streamseg.runtime.sinks.worker import create_sink
lazy from streamseg.storage.incidents.clips import ClipStore
lazy from streamseg.storage.state_store import StateStore
lazy from streamseg.transport.keys import load_curve_access
lazy from streamseg.transport.server import EventServer
lazy from streamseg.web.access import AccessPolicy
lazy from streamseg.web.api import Api
lazy from streamseg.web.arming import build_arming_routes
lazy from streamseg.web.incidents import IncidentApi, build_clip_route
lazy from streamseg.web.search import SearchApi
lazy from streamseg.web.server import HttpServer, build_monitoring_routes
lazy from streamseg.web.tags import TagApi

log = logging.getLogger(__name__)

_MAX_MEMORY_STORE_MEGABYTES = 200
_MIN_TOKEN_CHARACTERS = 16
_MAX_TOKEN_CHARACTERS = 1000


def open_service(
    stack: ExitStack,
    streams: ProbedStreams,
    settings: ServiceSettings,
    sinks: Sequence[SinkSettings] | None = None,
) -> tuple[Service, list[Output]]:
    """Return the service and its outputs, and start a worker for each of `sinks`. `stack` closes all.

    `sinks` is None if there is no configuration file, so that no reload can add one.
    """
    curve_access, access_policy = load_curve_access(settings), build_access_policy(settings)
    if settings.replay and not settings.publish:
        raise UsageError("--replay needs --publish")
    store, retention = None, RetentionPolicy(settings.keep_days, settings.keep_megabytes)
    clip_store = clip_muxer = None
    if settings.state:
        store = stack.enter_context(closing(StateStore(Path(settings.state))))
        clip_retention = RetentionPolicy(settings.keep_clip_days, settings.keep_clip_megabytes)
        clip_store = ClipStore(Path(settings.state), clip_retention)
        clip_muxer = stack.enter_context(closing(ClipMuxer(clip_store)))
    elif settings.http or sinks:  # the web page and the sinks read images from an in-memory store
        store = stack.enter_context(closing(StateStore(None)))
        retention = retention._replace(megabytes=min(retention.megabytes, _MAX_MEMORY_STORE_MEGABYTES))
    has_readers = store or settings.publish or sinks is not None
    event_log = EventLog(store, retention, MAX_MEMORY_EVENTS if has_readers else 0)
    service = Service(streams, event_log, clip_muxer=clip_muxer, snapshots_enabled=bool(settings.http))
    stack.enter_context(closing(service.sinks)).apply_settings(sinks or ())
    outputs: list[Output] = []
    if settings.publish:
        publisher = EventServer(settings.publish, event_log, replay=settings.replay, access=curve_access)
        outputs.append(stack.enter_context(closing(publisher)))
    if settings.http and access_policy and store:
        metrics = Metrics(service.list_stats, event_log, service.sinks.list_stats, service.arming.is_armed)
        routes = [
            build_clip_route(clip_store),
            *build_monitoring_routes(metrics, service.is_healthy, service.get_readiness_error),
            *IncidentApi(store, clip_store).build_routes(),
            *SearchApi(store).build_routes(),
            *TagApi(service, store).build_routes(),
            *build_arming_routes(service.arming, lambda: service.get_assignment().assigned),
            *Api(service, event_log, store, access_policy).build_routes(),
        ]
        stack.enter_context(closing(HttpServer(parse_address(settings.http), routes, access_policy)))
        if access_policy.exposed and not access_policy.token:
            log.warning("the web page at %s is disabled, because --token is not set", settings.http)
        outputs.append(metrics)
    return service, outputs


def validate_output_settings(settings: ServiceSettings, sinks: Sequence[SinkSettings]) -> None:
    """Raise UsageError for an unusable key, token or sink. No port is bound."""
    load_curve_access(settings)
    build_access_policy(settings)
    for sink in sinks:
        create_sink(sink).close()


def build_access_policy(settings: ServiceSettings) -> AccessPolicy | None:
    if not settings.http and not settings.token:
        return None
    token = None
    if settings.token:
        # The error omits the option's value, which may be the token itself.
        with prefix_errors("--token names a file"):
            token = read_text_file(Path(settings.token)).strip()
            if not re.fullmatch(f"[!-~]{{{_MIN_TOKEN_CHARACTERS},{_MAX_TOKEN_CHARACTERS}}}", token):
                raise UsageError(
                    f"it must contain one word of at least {_MIN_TOKEN_CHARACTERS} ASCII characters"
                )
    is_exposed = settings.http is not None and not parse_address(settings.http).is_loopback
    allowed_hosts = settings.http_hosts.lower().replace(",", " ").split()
    return AccessPolicy(is_exposed, token, settings.open_metrics, allowed_hosts)


def validate_label_rules(configuration: Configuration) -> None:
    """Raise UsageError if a sink would never get some camera's `activity`, or names an unknown label."""
    for sink in configuration.sinks:
        if sink.rules.labels is None:
            continue
        stream_labels: dict[str, set[str]] = {}
        for source, settings in configuration.streams:
            is_selected = sink.streams is None or source.name in sink.streams
            if not (is_selected and get_profile(settings.profile).is_fixed_view):
                continue
            model = load_text_model(settings)
            if not (prompts := model and select_prompts(model, settings)):
                raise UsageError(
                    f"sinks.{sink.name}: labels: the stream {source.name} has no labels; "
                    'set descriptor = "siglip2" for it, or leave it out of the sink\'s streams'
                )
            stream_labels[source.name] = set(prompts)
        known = set[str]().union(*stream_labels.values())
        if known and (unknown := sorted(sink.rules.labels - known)):
            raise UsageError(
                f"sinks.{sink.name}: labels: no stream has {redact_key(unknown[0])!r}; "
                f"the labels are {', '.join(sorted(known))}"
            )
        if not stream_labels:
            log.warning("sinks.%s: labels: none of its streams reports activity", sink.name)
        for warning in iter_mismatches("labels", sink.rules.labels, stream_labels):
            log.warning("sinks.%s: %s", sink.name, warning)
