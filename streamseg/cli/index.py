"""`streamseg index`"""

from pathlib import Path
from typing import Any

import click
lazy import msgspec

from streamseg.cli import logs
from streamseg.cli.options import add_settings_options, config_option
from streamseg.errors import UsageError
lazy from streamseg.config import load_configuration
lazy from streamseg.config.shards import parse_shard
lazy from streamseg.outputs.progress import show_file_progress
lazy from streamseg.workflows.index import IndexSummary, index_paths


@click.command()
@click.argument("paths", metavar="PATH...", type=Path, nargs=-1, required=True)
@click.option("--state", metavar="DIR", help="The state directory that holds the index. Required.")
@click.option(
    "--prune", is_flag=True, help="Remove deleted files, and those of other shards, from the index."
)
@click.option("--shard", metavar="I/N", help="Index only the files of worker I (from 0) of N.")
@config_option
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
@click.option(
    "--log-format",
    type=click.Choice(["text", "json"], case_sensitive=False),
    help="The format of the log on standard error.",
)
@add_settings_options
def index(paths: tuple[Path, ...], prune: bool, config: Path | None, as_json: bool, **options: Any) -> None:
    """Add files and directories to a searchable archive.

    Only new and changed videos are analysed, so the same command updates or resumes an index. The exit
    status is 0 if all were read, 1 if one failed or the command was interrupted, and 2 for bad usage.
    """
    logs.set_format(options["log_format"])
    # The placeholder source replaces the streams of --config, and receives its [defaults].
    service_settings, [(_, settings)], _ = load_configuration(config, ["index=-"], options)
    logs.set_format(service_settings.log_format)
    if not service_settings.state:
        raise UsageError("index needs a state directory: add --state DIR")
    state_directory, shard = Path(service_settings.state), parse_shard(service_settings.shard)
    with show_file_progress() as on_progress:
        summary, exit_status = index_paths(
            paths, state_directory, settings, shard, prune=prune, on_progress=on_progress
        )
    click.echo(msgspec.json.encode(summary) if as_json else _format_summary(summary))
    raise click.exceptions.Exit(exit_status)


def _format_summary(summary: IndexSummary) -> str:
    counts = msgspec.structs.asdict(summary)
    shot_count = counts.pop("shots")
    files = ", ".join(f"{count} {outcome}" for outcome, count in counts.items() if count)
    hint = " Missing files stay searchable; --prune removes deleted ones." if summary.missing else ""
    return f"Files: {files or 'no video found'}. New shots: {shot_count}.{hint}"
