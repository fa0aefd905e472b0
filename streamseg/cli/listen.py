"""`streamseg listen`"""

import logging
import signal
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import click

from streamseg.cli.options import add_filter_options, create_event_output, json_option
from streamseg.errors import UsageError
lazy from streamseg.core.events import Gap
lazy from streamseg.outputs.output import Output
lazy from streamseg.storage.files import require_writable, write_atomically
lazy from streamseg.transport.protocol import MAX_PAGE_EVENTS
lazy from streamseg.transport.subscription import Subscription, subscribe

log = logging.getLogger(__name__)


@click.command()
@click.argument("endpoints", metavar="ENDPOINT...", nargs=-1, required=True)
@json_option
@add_filter_options
@click.option("--from-start", is_flag=True, help="First replay all events that the publisher retains.")
@click.option("--current-state", is_flag=True, help="First print the events that describe the present state.")
@click.option("--cursor", type=Path, metavar="FILE", help="Save the cursor in FILE, and resume from it.")
@click.option("--replay", metavar="ENDPOINT", help="Override the publisher's replay endpoint.")
@click.option("--key", metavar="FILE", help="Your NAME.key, for a publisher that requires one.")
@click.option("--server-key", metavar="FILE", help="The publisher's NAME.pub.")
def listen(endpoints: tuple[str, ...], as_json: bool, cursor: Path | None, **options: Any) -> None:
    """Print publishers' events, each once and in order, until Ctrl-C.

    ENDPOINT is the value of `run --publish`, such as tcp://127.0.0.1:5557.
    """
    saved_cursor = _read_cursor_file(cursor) if cursor else None
    received_signals: list[int] = []
    with (
        subscribe(endpoints, cursor=saved_cursor, **options) as subscription,
        closing(create_event_output(as_json)) as output,
    ):

        def request_stop(signal_number: int, _: object) -> None:
            """Stop after this batch, so the cursor matches the output. A second signal exits at once."""
            received_signals.append(signal_number)
            signal.signal(signal_number, signal.SIG_DFL)

        signal.signal(signal.SIGINT, request_stop)
        signal.signal(signal.SIGTERM, request_stop)
        while not received_signals:
            _print_batch(subscription, output)
            if cursor and (current_cursor := subscription.cursor) not in (saved_cursor, "{}"):
                with write_atomically(cursor) as temporary_path:
                    temporary_path.write_text(saved_cursor := current_cursor, "utf-8")


def _print_batch(subscription: Subscription, output: Output) -> None:
    if first := subscription.receive(0.1):
        items = [first, *islice(iter(lambda: subscription.receive(0), None), MAX_PAGE_EVENTS)]
        for gap in (item for item in items if isinstance(item, Gap)):
            log.warning("%s", gap)
        output.write([item for item in items if not isinstance(item, Gap)])


def _read_cursor_file(path: Path) -> str | None:
    require_writable(path)
    try:
        return path.read_text("utf-8-sig", "replace") if path.exists() else None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
