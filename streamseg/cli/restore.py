"""`streamseg restore`"""

from pathlib import Path

import click

from streamseg.cli.events import state_option
lazy from streamseg.storage.journal.backup import restore_backup
lazy from streamseg.storage.journal.database import get_default_state_directory


@click.command()
@click.argument("backup_path", metavar="FILE", type=Path)
@state_option
def restore(backup_path: Path, state: Path | None) -> None:
    """Replace the journal, tags and shots with the backup FILE.

    Stop the service first. The previous journal is kept in a subdirectory of the state directory.
    """
    if previous_directory := restore_backup(backup_path, state or get_default_state_directory()):
        click.echo(f"the previous journal is in {click.format_filename(previous_directory)}")
