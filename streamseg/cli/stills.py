"""`streamseg stills`"""

from typing import Any

import click

from streamseg.cli.per_shot import add_per_shot_options, write_shot_files
lazy from streamseg.workflows.extract import write_stills


@click.command()
@click.option("--png", is_flag=True, help="Write PNG, not JPEG.")
@add_per_shot_options
def stills(png: bool, **options: Any) -> None:
    """Write a full-size image of each shot, activity or label of a video file."""
    write_shot_files(write_stills, ".png" if png else ".jpg", **options)
