"""`streamseg export`"""

from pathlib import Path

import click

from streamseg.cli.events import state_option
from streamseg.errors import UsageError
lazy from streamseg.workflows.export import Exporter, load_events


@click.command()
@click.argument("events", type=Path)
@click.argument("output_paths", metavar="OUT...", type=Path, nargs=-1, required=True)
@click.option("--stream", metavar="NAME", help="Only this stream.")
@click.option("--video", type=Path, metavar="FILE", help="The video's current path, if it has moved.")
@state_option
def export(
    events: Path, output_paths: tuple[Path, ...], stream: str | None, video: Path | None, state: Path | None
) -> None:
    """Convert saved events to the file formats of other programs.

    EVENTS is the output of `run --json`, or - for standard input. OUT ends in .csv, .edl, .otio, .vtt,
    .ffmetadata or .html. With {stream} in OUT, each stream gets a file. Without the video file, a report
    has the thumbnails from the journal in --state.
    """
    if video and not video.is_file():
        raise UsageError("--video must be an existing local file")
    exporter = Exporter(output_paths, filter(None, (events, video)))
    streams = load_events(events, exporter.collector, stream)
    if video and len(streams) > 1:
        raise UsageError(f"--video is for one stream, and there are {len(streams)}: choose one with --stream")
    exporter.validate_streams(streams)
    if not exporter.write({streams[0]: video} if video else {}, state):
        raise click.exceptions.Exit(2)
