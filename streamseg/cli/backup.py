"""`streamseg backup`"""

from pathlib import Path

import click

from streamseg.cli.events import state_option
lazy from streamseg.storage.journal.backup import create_backup
lazy from streamseg.storage.journal.database import get_default_state_directory


@click.command()
@click.argument("backup_path", metavar="FILE", type=Path)
@state_option
def backup(backup_path: Path, state: Path | None) -> None:
    """Copy the journal, tags and shots to FILE, even during a run."""
    create_backup(state or get_default_state_directory(), backup_path)
