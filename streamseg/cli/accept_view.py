"""`streamseg accept-view`"""

from pathlib import Path
from unicodedata import normalize

import click

from streamseg.cli.events import state_option
from streamseg.errors import UsageError
lazy from streamseg.core.tag_edits import AcceptView
lazy from streamseg.storage.journal.database import get_default_state_directory
lazy from streamseg.workflows.edit_tags import edit_state


@click.command("accept-view")
@click.argument("stream")
@state_option
def accept_view(stream: str, state: Path | None) -> None:
    """End a camera's tampering fault, and keep its current view."""
    directory = state or get_default_state_directory()
    if not directory.is_dir():
        raise UsageError(f"there is no state directory {directory}")
    edit_state(directory, normalize("NFC", stream), AcceptView())
