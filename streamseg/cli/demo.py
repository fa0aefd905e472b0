"""`streamseg demo`: the whole pipeline on a generated video, checked against its ground truth."""

import socket
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing
from itertools import accumulate, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
lazy from http.client import HTTPConnection

import click
lazy from prometheus_client.parser import text_string_to_metric_families
lazy from rich import box
lazy from rich.console import Console
lazy from rich.table import Table
lazy from rich.text import Text

from streamseg.cli.demo_scoring import CheckResult, Interval, collect_segments, collect_shots, score_run
from streamseg.core.addresses import Address
from streamseg.errors import StreamsegError
lazy from streamseg.config import ServiceSettings
lazy from streamseg.core.events import Event, Gap, StreamEnd
lazy from streamseg.core.settings import Settings
lazy from streamseg.core.sources import parse_source
lazy from streamseg.media import synthetic
lazy from streamseg.runtime.outputs import open_service
lazy from streamseg.runtime.streams.registry import ProbedStreams
lazy from streamseg.transport.subscription import subscribe

HOST = "127.0.0.1"
FPS = 25
FRAME_SIZE_PIXELS = (480, 270)
SHOT_SETUPS = "ABABCDCDABA"
SHOT_FRAME_COUNTS = (63, 51, 72, 54, 66, 68, 57, 79, 61, 58, 70)
SCENE_BY_SETUP = {"A": "studio", "B": "studio", "C": "street", "D": "street"}
WINDOW_SECONDS = 12.0  # gives full windows and a shorter final window
RECEIVE_TIMEOUT_SECONDS = 5.0

TRUE_SHOTS = [
    Interval(start, end, setup)
    for (start, end), setup in zip(
        pairwise(accumulate(SHOT_FRAME_COUNTS, initial=0)), SHOT_SETUPS, strict=True
    )
]
TRUE_SCENES = [shot._replace(label=SCENE_BY_SETUP[str(shot.label)]) for shot in TRUE_SHOTS]


@click.command()
def demo() -> None:
    """Run the whole pipeline on a generated video.

    Prints what a subscriber received next to the ground truth. The exit status is 1 if they differ.
    """
    console = Console(highlight=False, markup=False)
    with TemporaryDirectory(prefix="streamseg-demo-") as directory:
        video_path = Path(directory, "demo.mp4")
        seconds = sum(SHOT_FRAME_COUNTS) / FPS
        console.print(f"Encoding {seconds:.0f} s of H.264: {len(TRUE_SHOTS)} shots of recurring scenes.")
        setup_indices = [ord(setup) - ord("A") for setup in SHOT_SETUPS]
        frames = synthetic.generate_program(SHOT_FRAME_COUNTS, setup_indices, size=FRAME_SIZE_PIXELS, fps=FPS)
        synthetic.encode_video(video_path, frames, FPS)
        events, metrics = _run_service(video_path, console)
    results = score_run(TRUE_SHOTS, TRUE_SCENES, events, metrics)
    _print_report(console, events, metrics, results)
    if not all(result.passed for result in results):
        raise StreamsegError("the received events do not match the ground truth")


def _run_service(video_path: Path, console: Console) -> tuple[list[Event], dict[str, float]]:
    """Analyse `video_path`. Return the events received over ZeroMQ and the metrics scraped over HTTP."""
    streams = ProbedStreams([(parse_source(video_path), Settings(window=WINDOW_SECONDS))])
    # The sockets stay bound until all three ports are known, so that the ports are distinct.
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(3)]
        publish, replay, http = (Address(*listener.getsockname()) for listener in listeners)
    settings = ServiceSettings(publish=f"tcp://{publish}", replay=f"tcp://{replay}", http=str(http))
    with ExitStack() as stack, subscribe(f"tcp://{publish}") as subscription:
        service, outputs = open_service(stack, streams, settings)
        console.print(f"Events:  {settings.publish}\nMetrics: http://{http}/metrics")
        with console.status("Analysing. The first run also compiles the kernels."):
            if exit_status := service.run(outputs, warm=True):
                raise click.exceptions.Exit(exit_status)  # the service has logged the error
        events = []
        while (event := subscription.receive(RECEIVE_TIMEOUT_SECONDS)) and not isinstance(event, Gap):
            events.append(event)
            if isinstance(event, StreamEnd):
                break
        return events, _fetch_metrics(http)


def _fetch_metrics(address: Address) -> dict[str, float]:
    """Return the value of each metric, summed over its labels."""
    with closing(HTTPConnection(*address, timeout=RECEIVE_TIMEOUT_SECONDS)) as connection:
        connection.request("GET", "/metrics")
        families = text_string_to_metric_families(connection.getresponse().read().decode())
    return {
        family.samples[0].name: sum(sample.value for sample in family.samples)
        for family in families
        if family.samples
    }


def _print_report(
    console: Console, events: Sequence[Event], metrics: dict[str, float], results: Sequence[CheckResult]
) -> None:
    table = Table(
        "Truth\nframes, set-up, scene", "Shots\nframes, tag", "Segments\nframes, label", box=box.SIMPLE_HEAD
    )
    columns = collect_shots(events), collect_segments(events)
    for shot, scene in zip(TRUE_SHOTS, TRUE_SCENES, strict=True):
        # Each interval goes in the row of the ground-truth shot that contains its midpoint.
        cells = (
            "\n".join(str(interval) for interval in column if shot.start <= interval.midpoint < shot.end)
            for column in columns
        )
        table.add_row(f"{shot} {scene.label}", *cells)
    console.print(table)
    counts = Counter(event.type for event in events)
    console.print("Received: " + ", ".join(f"{count} {event_type}" for event_type, count in counts.items()))
    for name in ("streamseg_frames_read_total", "streamseg_events_total"):
        console.print(f"Metric:   {name} {metrics[name]:g}")
    console.print()
    for passed, description in results:
        console.print(
            Text.assemble(("pass", "green") if passed else ("FAIL", "bold red"), f"  {description}")
        )
