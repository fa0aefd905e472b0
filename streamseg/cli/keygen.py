"""`streamseg keygen`"""

from pathlib import Path

import click

lazy from streamseg.transport.keys import generate_key_files


@click.command()
@click.argument("name", type=Path)
def keygen(name: Path) -> None:
    """Generate a key pair: the secret key NAME.key and the public key NAME.pub."""
    click.echo("wrote {} and {}".format(*generate_key_files(name)))
