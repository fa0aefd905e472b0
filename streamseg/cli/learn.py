"""`streamseg learn`"""

from pathlib import Path
from typing import Any

import click

from streamseg.cli.options import build_settings, descriptor_option, profile_option, tag_radius_option
from streamseg.errors import UsageError
lazy from streamseg.outputs.tag_lists import print_tags
lazy from streamseg.storage.files import require_writable
lazy from streamseg.storage.tags.codebook import read_codebook, write_codebook
lazy from streamseg.workflows.learn import learn_codebook


@click.command()
@click.argument("inputs", metavar="VIDEO|DIRECTORY...", nargs=-1)
@click.option("--out", "-o", type=Path, metavar="FILE", required=True, help="The codebook to write.")
@click.option("--add", is_flag=True, help="Add to FILE, keeping its ids, names and merges.")
@click.option("--force", is_flag=True, help="Overwrite FILE, discarding its tags and names.")
@click.option(
    "--negative",
    "shared_negatives",
    metavar="PATH",
    multiple=True,
    help="A file or directory of examples that must get no name. Repeatable.",
)
@click.option(
    "--negative-for",
    "named_negatives",
    type=(str, str),
    metavar="NAME PATH",
    multiple=True,
    help="A file or directory of examples that must not get NAME. Repeatable.",
)
@click.option(
    "--tags",
    "tag_count",
    type=click.IntRange(1, 4000),
    help="Force the videos' shots into this many tags. By default only similar shots share a tag.",
)
@tag_radius_option
@descriptor_option
@profile_option
def learn(
    inputs: tuple[str, ...],
    *,
    out: Path,
    add: bool,
    force: bool,
    shared_negatives: tuple[str, ...],
    named_negatives: tuple[tuple[str, str], ...],
    tag_count: int | None,
    **options: Any,
) -> None:
    """Fit a codebook of tags from videos, or from directories of named examples.

    Each video or image in a directory, such as examples/studio, is labelled with that directory's name. With
    --profile camera the name labels an activity, not a shot.
    """
    negatives = [*((None, location) for location in shared_negatives), *named_negatives]
    if add and force:
        raise UsageError("--add keeps the codebook's tags and --force discards them; give only one")
    if not inputs and not (add and negatives):
        raise UsageError("give a VIDEO or DIRECTORY to learn from, or --add with negative examples")
    require_writable(out)
    # Reading raises unless the file is a codebook, so no other file is overwritten.
    existing = read_codebook(out) if add or out.exists() else None
    if existing and not (add or force):
        raise UsageError(f"{out} exists; --add adds to it, and --force discards its tags and names")

    codebook, is_complete = learn_codebook(
        inputs, build_settings(options), tag_count, negatives=negatives, codebook=existing if add else None
    )
    write_codebook(out, codebook)
    print_tags(codebook.tags, as_json=False)
    raise click.exceptions.Exit(0 if is_complete else 1)
