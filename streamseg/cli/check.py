"""`streamseg check`"""

import json
import logging
import threading
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import click
import msgspec

from streamseg.cli.options import add_settings_options, config_option, sources_argument
from streamseg.core.text import describe_exception, escape_control_characters
from streamseg.errors import SourceError, UsageError
lazy from streamseg.config import load_configuration
lazy from streamseg.core.events import StreamDown, StreamUp
lazy from streamseg.core.settings import Settings
lazy from streamseg.core.sources import Source
lazy from streamseg.media.timeouts import MAX_KEYFRAME_WAIT_SECONDS
lazy from streamseg.runtime.outputs import validate_label_rules, validate_output_settings
lazy from streamseg.runtime.streams.worker import StreamWorker

MAX_CONCURRENT_PROBES = 64
COMPILE_ALLOWANCE_SECONDS = 30.0  # the first run compiles the kernels
FORMAT_FIELDS = ("codec", "pixel_format", "width", "height", "fps")

ProbeResult = dict[str, Any]


@click.command()
@sources_argument
@config_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each source.")
@add_settings_options
def check(sources: tuple[str, ...], config: Path | None, as_json: bool, **options: Any) -> None:
    """Validate the settings, and probe each source.

    No port is bound and nothing is stored. The exit status is 0 if a frame was decoded from every source, 1
    if not, and 2 for an invalid setting.
    """
    service, streams, sinks = configuration = load_configuration(config, sources, options)
    validate_label_rules(configuration)
    validate_output_settings(service, sinks)
    # The probe results already report the errors that a stream worker logs.
    logging.getLogger("streamseg.runtime").setLevel(logging.CRITICAL)
    name_width, is_all_ok = max(len(source.name) for source, _ in streams), True
    background_pool, probe_pool = ThreadPoolExecutor(1), ThreadPoolExecutor(MAX_CONCURRENT_PROBES, "check")
    try:
        for result in probe_pool.map(lambda pair: _probe_source(pair[0], pair[1], background_pool), streams):
            click.echo(json.dumps(result) if as_json else _format_result(result, name_width))
            is_all_ok &= result["ok"]
    finally:
        # Ctrl-C must not wait for an unresponsive server.
        probe_pool.shutdown(wait=False, cancel_futures=True)
    raise click.exceptions.Exit(0 if is_all_ok else 1)


def _probe_source(source: Source, settings: Settings, background_pool: Executor) -> ProbeResult:
    worker = StreamWorker(source, settings, background_pool)
    # The worker has its own read timeout. This timer stops a source that sends data but no decodable frame.
    timeout_seconds = 3 * settings.timeout + COMPILE_ALLOWANCE_SECONDS
    if source.is_network:
        timeout_seconds += MAX_KEYFRAME_WAIT_SECONDS
    timer = threading.Timer(timeout_seconds, worker.stop)
    timer.start()
    try:
        fields = _wait_for_up_or_down(worker) or {"reason": f"no frame within {timeout_seconds:g} s"}
    except SourceError as error:
        fields = {"reason": str(error).removeprefix(f"{source.display}: ")}
    except UsageError as error:
        raise UsageError(f"{source.name}: {error}") from None
    except Exception as error:
        fields = {"reason": describe_exception(error)}
    finally:
        timer.cancel()
        worker.stop()
    return {"stream": source.name, "source": source.display, "ok": "reason" not in fields} | fields


def _wait_for_up_or_down(worker: StreamWorker) -> ProbeResult | None:
    """Return the result fields for the first `stream.up` or `stream.down`, or None if `worker` stops."""
    for batch in worker.iter_batches():
        for event in batch.events:
            if isinstance(event, StreamDown):
                return {"reason": event.reason}
            if isinstance(event, StreamUp):
                video_format = {name: getattr(event, name) for name in FORMAT_FIELDS}
                if event.programs:
                    video_format |= {
                        "program": event.program,
                        "programs": msgspec.to_builtins(event.programs),
                    }
                return video_format | {"live": worker.is_live(), "duration": worker.stats.duration}
    return None


def _format_result(result: ProbeResult, name_width: int) -> str:
    if result["ok"]:
        duration = "" if result["duration"] is None else f", {result['duration']:.1f} s"
        video_format = "{codec} {width}x{height}, {fps:g} fps".format_map(result)
        status, details = "ok", f"{video_format}, {'live' if result['live'] else 'not live'}{duration}"
        if programs := result.get("programs"):
            labels = (f"{p['number']} ({p['name']})" if p["name"] else str(p["number"]) for p in programs)
            details += f", program {result['program']} of {', '.join(labels)}"
    else:
        status, details = "FAILED", result["reason"]
    return escape_control_characters(
        f"{status:6}  {result['stream']:{name_width}}  {result['source']}: {details}"
    )
