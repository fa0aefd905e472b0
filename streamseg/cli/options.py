"""Shared options. To expose a setting, add an option with the field's name to `_SETTINGS_OPTIONS`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unicodedata import normalize

import click

lazy from streamseg.config.loading import drop_unset_options
lazy from streamseg.core.events import validate_event_types
lazy from streamseg.core.settings import Settings
lazy from streamseg.outputs.console import ConsoleOutput
lazy from streamseg.outputs.json_lines import JsonLinesOutput


def _convert_empty_to_none(
    context: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> tuple[str, ...] | None:
    """click passes () for a repeatable option that is absent, which would override the TOML file."""
    return values or None


def _parse_labels(
    context: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> dict[str, str] | None:
    if any("=" not in value for value in values):
        raise click.BadParameter("expected NAME=PROMPT")
    return dict(value.split("=", 1) for value in values) or None


def _parse_track_numbers(
    context: click.Context, option: click.Parameter, value: str | None
) -> list[int] | None:
    try:
        return None if value is None else [int(number) for number in value.split(",")]
    except ValueError:
        raise click.BadParameter("expected track numbers separated by commas, such as 2,3") from None


profile_option = click.option(
    "--profile",
    type=click.Choice(["broadcast", "camera"], case_sensitive=False),
    help="Edited video (the default), or a fixed camera.",
)
descriptor_option = click.option(
    "--descriptor", metavar="NAME", help="The shot descriptor: builtin, or a plugin such as dinov2."
)
tag_radius_option = click.option(
    "--tag-radius", type=float, metavar="X", help="Scale the radius of a tag. Higher joins more shots."
)

# Every default is None (unset), so that only `Settings` defines the defaults.
_SETTINGS_OPTIONS = [
    profile_option,
    descriptor_option,
    tag_radius_option,
    click.option(
        "--detector",
        "detectors",
        multiple=True,
        metavar="NAME",
        callback=_convert_empty_to_none,
        help="Run this detector plugin in addition to the profile's detectors. Repeatable.",
    ),
    click.option(
        "--label",
        "labels",
        multiple=True,
        metavar="NAME=PROMPT",
        callback=_parse_labels,
        help="Label shots and alerts that fit this prompt. Repeatable; needs --descriptor siglip2.",
    ),
    click.option(
        "--label-preset",
        "label_presets",
        multiple=True,
        metavar="NAME",
        callback=_convert_empty_to_none,
        help="Use the labels of this preset. Repeatable.",
    ),
    click.option("--codebook", metavar="FILE", help="Use the tags that `learn` wrote."),
    click.option("--references", metavar="DIR", help="Report each airing of the clips in this directory."),
    click.option("--thumbnails/--no-thumbnails", default=None, help="Whether to store thumbnails."),
    click.option("--sensitivity", type=float, metavar="0..1", help="Higher finds more boundaries."),
    click.option("--min-shot", type=float, metavar="SECONDS", help="Minimum shot duration."),
    click.option("--min-area", type=float, metavar="0..1", help="Minimum area of activity, as a fraction."),
    click.option("--min-duration", type=float, metavar="SECONDS", help="Minimum duration of activity."),
    click.option(
        "--background-after", type=float, metavar="SECONDS", help="When a parked object becomes background."
    ),
    click.option(
        "--settle-after", type=float, metavar="SECONDS", help="Accept a moved camera's view after this."
    ),
    click.option("--silence-level", type=float, metavar="DBFS", help="Audio below this level is silent."),
    click.option("--silence-after", type=float, metavar="SECONDS", help="Minimum duration of silence."),
    click.option(
        "--audio-tracks",
        metavar="N,N",
        callback=_parse_track_numbers,
        help="The audio tracks that are measured for silence, counted from 1.",
    ),
    click.option("--program", type=int, metavar="N", help="The program number in a transport stream."),
    click.option("--decode-all", is_flag=True, default=None, help="Decode every frame in full. Slower."),
    click.option("--start", metavar="POSITION", help="Start position: seconds, H:MM:SS.s or a timecode."),
    click.option("--end", metavar="POSITION", help="Stop before this position."),
    click.option("--window", type=float, metavar="SECONDS", help="Length of the re-segmented windows."),
    click.option("--realtime", is_flag=True, default=None, help="Read a file at its frame rate, as if live."),
    click.option(
        "--live/--no-live",
        default=None,
        help="Reconnect indefinitely, or read once. The default depends on the source.",
    ),
    click.option("--timeout", type=float, metavar="SECONDS", help="Read timeout for a network source."),
    click.option(
        "--ca-file", metavar="FILE", help="Also trust the certificate authorities in this PEM file."
    ),
    click.option("--tls-fingerprint", metavar="SHA256", help="Accept only the certificate with this digest."),
]

sources_argument = click.argument("sources", metavar="[SOURCE]...", nargs=-1)
config_option = click.option(
    "--config", type=Path, metavar="FILE", envvar="STREAMSEG_CONFIG", help="Streams and settings, in TOML."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines instead of a table.")


def add_settings_options[Command: Callable[..., Any]](command: Command) -> Command:
    """Add the options that `build_settings` reads."""
    for option in reversed(_SETTINGS_OPTIONS):
        command = option(command)
    return command


def build_settings(options: dict[str, Any]) -> Settings:
    return Settings().updated(**drop_unset_options(options))


def add_filter_options[Command: Callable[..., Any]](command: Command) -> Command:
    """Add `streams` and `types`, which are None if absent."""
    command = click.option(
        "--type",
        "types",
        multiple=True,
        metavar="TYPE",
        help="Only this type of event. Repeatable.",
        callback=lambda _, __, names: validate_event_types([name.lower() for name in names]) or None,
    )(command)
    return click.option(
        "--stream",
        "streams",
        multiple=True,
        metavar="NAME",
        help="Only this stream. Repeatable.",
        callback=lambda _, __, names: tuple(normalize("NFC", name) for name in names) or None,
    )(command)


def create_event_output(as_json: bool) -> JsonLinesOutput | ConsoleOutput:
    """Create the standard output writer for events from a publisher or the journal."""
    return JsonLinesOutput(sys.stdout.buffer) if as_json else ConsoleOutput(show_open_shots=True)
