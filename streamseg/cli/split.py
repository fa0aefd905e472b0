"""`streamseg split`"""

from functools import partial
from typing import Any

import click

from streamseg.cli.per_shot import add_per_shot_options, write_shot_files
lazy from streamseg.workflows.extract import write_clips


@click.command()
@click.option(
    "--crf",
    type=click.IntRange(0, 51),
    default=18,
    metavar="N",
    help="H.264 constant rate factor; lower is higher quality. Default: 18.",
)
@click.option("--concat", is_flag=True, help="Write one file with all parts, in time order.")
@add_per_shot_options
def split(crf: int, **options: Any) -> None:
    """Write an MP4 file of each shot, activity or label of a video file, with its audio."""
    write_shot_files(partial(write_clips, crf=crf), ".mp4", **options)
