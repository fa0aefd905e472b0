"""`streamseg schema`"""

import click
lazy import msgspec

lazy from streamseg.core.events import Event


@click.command()
def schema() -> None:
    """Print the JSON Schema of the events."""
    header = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "A streamseg event"}
    click.echo(msgspec.json.format(msgspec.json.encode(header | msgspec.json.schema(Event))))
