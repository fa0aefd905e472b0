"""`streamseg run`"""

import logging
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import click
lazy from msgspec.structs import replace

from streamseg.cli import logs
from streamseg.cli.options import add_settings_options, config_option, json_option, sources_argument
lazy from streamseg.config import Configuration, ServiceSettings, load_configuration
lazy from streamseg.config.shards import parse_shard
lazy from streamseg.config.sinks import SinkSettings
lazy from streamseg.outputs.console import ConsoleOutput
lazy from streamseg.outputs.json_lines import JsonLinesOutput
lazy from streamseg.runtime.outputs import open_service, validate_label_rules, validate_output_settings
lazy from streamseg.runtime.queued_output import QueuedOutput
lazy from streamseg.runtime.streams.registry import ProbedStreams, StreamConfigs
lazy from streamseg.storage.journal.database import get_default_state_directory
lazy from streamseg.workflows.export import Exporter

LIVE_PUBLISH = "tcp://127.0.0.1:5557"
LIVE_HTTP = "127.0.0.1:9464"

log = logging.getLogger(__name__)


@click.command()
@sources_argument
@config_option
@json_option
@click.option(
    "--export",
    "export_paths",
    type=Path,
    multiple=True,
    metavar="PATH",
    help="Also write .csv, .edl, .otio, .vtt, .ffmetadata or .html when the run ends. Repeatable. "
    "With {stream} in PATH, each stream gets a file.",
)
@click.option(
    "--publish",
    metavar="ENDPOINT",
    help=f"Publish events over ZeroMQ. With a live source: {LIVE_PUBLISH}.",
)
@click.option("--replay", metavar="ENDPOINT", help="The replay endpoint. Default: the next port.")
@click.option("--key", metavar="FILE", help="The publisher's NAME.key, from `keygen`.")
@click.option("--allow", metavar="FILE", help="The public keys of the clients that may connect.")
@click.option(
    "--insecure", is_flag=True, default=None, help="Publish on a non-loopback address without keys."
)
@click.option(
    "--http",
    metavar="HOST:PORT",
    help=f"Serve the page, /metrics, /healthz and /readyz. With a live source: {LIVE_HTTP}.",
)
@click.option("--token", metavar="FILE", help="A file with the page's access token.")
@click.option("--open-metrics", is_flag=True, default=None, help="Serve /metrics without the token.")
@click.option(
    "--http-hosts", metavar="NAMES", help="Additional host names that the page accepts, comma-separated."
)
@click.option(
    "--state",
    metavar="DIR",
    help="Store the journal and the tags in DIR. With a live source: the user data directory.",
)
@click.option("--keep-days", type=float, metavar="N", help="Maximum age of events in the journal.")
@click.option("--keep-megabytes", type=float, metavar="N", help="Maximum journal size, excluding tags.")
@click.option("--record/--no-record", default=None, help="Store a clip of each condition in --state.")
@click.option("--record-before", type=float, metavar="SECONDS", help="Video to record before a condition.")
@click.option("--record-after", type=float, metavar="SECONDS", help="Video to record after a condition.")
@click.option("--record-max", type=float, metavar="SECONDS", help="Maximum video from a condition's start.")
@click.option("--keep-clip-days", type=float, metavar="N", help="Maximum age of clips.")
@click.option("--keep-clip-megabytes", type=float, metavar="N", help="Maximum total size of clips.")
@click.option("--shard", metavar="I/N", help="Process only the streams of worker I (from 0) of N.")
@click.option(
    "--log-format",
    type=click.Choice(["text", "json"], case_sensitive=False),
    help="The format of the log on standard error.",
)
@add_settings_options
def run(
    sources: tuple[str, ...],
    config: Path | None,
    as_json: bool,
    export_paths: tuple[Path, ...],
    **options: Any,
) -> None:
    """Analyse files, URLs or - (standard input).

    NAME=SOURCE names a stream. Sources given here replace those of --config, which SIGHUP reloads. The
    exit status is 0 if all sources were read, 1 if one failed or was read only in part, and 2 for bad usage.
    """
    logs.set_format(options["log_format"])
    load = partial(load_configuration, config, sources, options)
    service_settings, streams, sink_settings = configuration = load()
    validate_label_rules(configuration)
    logs.set_format(service_settings.log_format)
    shard = parse_shard(service_settings.shard)
    video_paths = {source.name: Path(source.locations[0]) for source, _ in streams if source.scheme == "file"}
    exporter = Exporter(export_paths, video_paths.values()) if export_paths else None
    if exporter:
        exporter.validate_streams([source.name for source, _ in streams if shard.is_assigned(source.name)])

    probed = ProbedStreams(streams, shard)
    active_settings = _apply_live_defaults(service_settings) if probed.has_live_source else service_settings
    with ExitStack() as stack:
        # Standard output is last, so that a slow reader there does not delay the same batch elsewhere.
        service, outputs = open_service(stack, probed, active_settings, sink_settings if config else None)
        if exporter:
            outputs.append(exporter.collector)
        if as_json:
            outputs.append(JsonLinesOutput(sys.stdout.buffer))
        else:
            is_realtime = probed.has_live_source or any(settings.realtime for _, settings in streams)
            console = ConsoleOutput(service.list_stats, show_open_shots=is_realtime)
            outputs.append(stack.enter_context(closing(console)))
        if probed.has_live_source:
            logs.enable_timestamps()
            logs.enable_queue()
            # A file run waits for its reader; a live source cannot.
            queued_output = QueuedOutput(outputs.pop(), service.handle_output_failure)
            outputs.append(stack.enter_context(closing(queued_output)))
        reload = partial(_reload_configuration, load, service_settings) if config else None
        service.run(outputs, warm=active_settings.http is not None, reload=reload)
    if exporter:
        exporter.failures = {stats.name: stats.failure for stats in service.list_stats() if stats.failure}
    state_directory = Path(active_settings.state) if active_settings.state else None
    is_export_ok = not exporter or not service.list_stats() or exporter.write(video_paths, state_directory)
    raise click.exceptions.Exit(max(service.exit_status, 0 if is_export_ok else 1))


def _apply_live_defaults(service_settings: ServiceSettings) -> ServiceSettings:
    return replace(
        service_settings,
        publish=service_settings.publish or LIVE_PUBLISH,
        http=service_settings.http or LIVE_HTTP,
        state=service_settings.state or str(get_default_state_directory()),
    )


def _reload_configuration(
    load: Callable[[], Configuration], active: ServiceSettings
) -> tuple[StreamConfigs, list[SinkSettings]]:
    service_settings, streams, sink_settings = configuration = load()
    validate_label_rules(configuration)
    validate_output_settings(service_settings, ())  # these need a restart, which they must not prevent
    if changed := service_settings.list_differences(active):
        log.warning("the change to %s needs a restart", ", ".join(changed))
    return streams, sink_settings
