"""`streamseg events`"""

import sys
import time
from itertools import batched
from pathlib import Path
from unicodedata import normalize

import click

from streamseg.cli.options import add_filter_options, json_option
lazy from streamseg.cli.time_range import parse_time_range
lazy from streamseg.outputs.console import ConsoleOutput
lazy from streamseg.outputs.json_lines import JsonLinesOutput
lazy from streamseg.storage.journal.database import get_default_state_directory, open_read_only
lazy from streamseg.storage.journal.event_range import TimeRange
lazy from streamseg.storage.journal.event_search import search_events

state_option = click.option(
    "--state",
    type=Path,
    metavar="DIR",
    envvar="STREAMSEG_STATE",
    help="State directory. Default: the user data directory.",
)


@click.command()
@state_option
@json_option
@add_filter_options
@click.option("--tag", "tags", multiple=True, metavar="TAG", help="Only events with this tag's id or name.")
@click.option("--since", metavar="TIME", help="A time of day (02:00), an age (90m, 2h, 7d) or an ISO time.")
@click.option("--until", metavar="TIME", help="The end of the range, in the same forms.")
@click.option("--last", type=click.IntRange(1), metavar="N", help="Only the newest N events.")
@click.option("--raw", is_flag=True, help="Print the events as they were published, without later tag edits.")
def events(
    state: Path | None,
    as_json: bool,
    streams: tuple[str, ...] | None,
    types: tuple[str, ...] | None,
    tags: tuple[str, ...],
    since: str | None,
    until: str | None,
    last: int | None,
    raw: bool,
) -> None:
    """Print events from the journal, whether or not the service is running.

    A shot, condition or outage that overlaps the range is printed with its start and its end.
    """
    time_range = TimeRange(*parse_time_range(since, until, time.time()))
    tag_filter = {normalize("NFC", tag) for tag in tags}
    table = None if as_json else ConsoleOutput(show_open_shots=True)
    with open_read_only(state or get_default_state_directory()) as connection:
        results = search_events(
            connection,
            streams or (),
            types or (),
            tag_filter,
            time_range,
            apply_edits=not raw,
            last_count=last,
        )
        for batch in batched(results, 1000, strict=False):
            timestamps, batch_events = zip(*batch, strict=True)
            if table:
                table.write(batch_events, timestamps)
            else:
                JsonLinesOutput(sys.stdout.buffer).write(batch_events)
