"""`streamseg tags`"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unicodedata import normalize

import click

from streamseg.errors import UsageError
lazy from streamseg.core.tag_edits import DeleteTag, MergeTag, MoveShot, RenameTag, TagEdit, UnmergeTag
lazy from streamseg.core.tag_summaries import select_largest_tags
lazy from streamseg.core.tags import normalize_tag_name
lazy from streamseg.outputs.tag_lists import print_tag_summaries, render_contact_sheet
lazy from streamseg.storage.files import write_atomically
lazy from streamseg.storage.journal.database import get_default_state_directory, open_read_only
lazy from streamseg.storage.tags.library import list_tag_summaries, read_thumbnails, resolve_tag_id
lazy from streamseg.storage.tags.queries import read_stream_states
lazy from streamseg.workflows.edit_tags import edit_codebook, edit_state

_MAX_SHEET_TAG_COUNT = 400  # a row for each is near the maximum height of a JPEG
_THUMBNAILS_PER_ROW = 6

_state_option = click.option(
    "--state", type=Path, metavar="DIR", help="State directory. Default: the user data directory."
)


def _add_library_options[Command: Callable[..., Any]](command: Command) -> Command:
    return click.option("--codebook", type=Path, metavar="FILE", help="A codebook.")(_state_option(command))


def _edit_tags(
    references: list[str], create_edit: Callable[..., TagEdit], codebook: Path | None, state: Path | None
) -> None:
    """`create_edit` takes the id of each of `references`."""
    summaries = list_tag_summaries(codebook, state)
    ids = [resolve_tag_id(summaries, reference) for reference in references]
    if codebook:
        edit_codebook(codebook, create_edit(*ids))
        return
    stream, *other_streams = {id.partition("/")[0] for id in ids}
    if other_streams:
        raise UsageError("a learned tag belongs to its stream; edit one stream's tags at a time")
    edit = create_edit(*(id.partition("/")[2] for id in ids))
    edit_state(state or get_default_state_directory(), stream, edit)


def _read_aspect_ratios(state_directory: Path) -> dict[str, float]:
    with open_read_only(state_directory) as connection:
        states = read_stream_states(connection)
    return {name: up.aspect or up.width / up.height for name, state in states.items() if (up := state.up)}


@click.group()
def tags() -> None:
    """List, name, merge and delete tags, and move shots between them.

    A TAG is an id, such as c3 or door/t12, or a name.
    """


@tags.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines instead of a table.")
@_add_library_options
def list_tags(as_json: bool, codebook: Path | None, state: Path | None) -> None:
    """Print the tags and the activity labels."""
    print_tag_summaries(list_tag_summaries(codebook, state), as_json=as_json)


@tags.command()
@click.argument("out", type=Path)
@click.option(
    "--top",
    metavar="N",
    type=click.IntRange(1, _MAX_SHEET_TAG_COUNT),
    help="Only the N largest tags, each as a row of its shots.",
)
@_add_library_options
def sheet(out: Path, top: int | None, codebook: Path | None, state: Path | None) -> None:
    """Write a contact sheet of the tags' thumbnails to OUT, a .png or .jpg."""
    if out.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise click.BadParameter("the file name must end in .png or .jpg", param_hint="OUT")
    summaries = list_tag_summaries(codebook, state)
    if top:
        summaries = select_largest_tags(summaries, top)
    elif len(summaries) > _MAX_SHEET_TAG_COUNT:
        click.echo(f"showing the {_MAX_SHEET_TAG_COUNT} largest of {len(summaries)} tags", err=True)
        summaries = select_largest_tags(summaries, _MAX_SHEET_TAG_COUNT)
    thumbnail_lists = read_thumbnails(codebook, state, summaries, _THUMBNAILS_PER_ROW if top else 1)
    aspect_by_stream = {} if codebook else _read_aspect_ratios(state or get_default_state_directory())
    image = render_contact_sheet(summaries, thumbnail_lists, aspect_by_stream, one_row_per_tag=bool(top))
    with write_atomically(out) as temporary_path:
        image.save(temporary_path)


@tags.command()
@click.argument("tag")
@click.argument("name")
@_add_library_options
def name(tag: str, name: str, **library_options: Any) -> None:
    """Set the name of TAG to NAME. An empty NAME clears it."""
    _edit_tags([tag], lambda id: RenameTag(id, normalize_tag_name(name) if name else None), **library_options)


@tags.command()
@click.argument("tag")
@click.argument("into")
@_add_library_options
def merge(tag: str, into: str, **library_options: Any) -> None:
    """Merge TAG into INTO: its earlier and future shots are tagged INTO."""
    _edit_tags([tag, into], MergeTag, **library_options)


@tags.command()
@click.argument("tag")
@_add_library_options
def unmerge(tag: str, **library_options: Any) -> None:
    """Undo the merge of TAG, an id. Its shots return to it."""
    _edit_tags([tag], UnmergeTag, **library_options)


@tags.command()
@click.argument("shot")
@click.argument("tag", required=False)
@click.option("--new", "is_new", is_flag=True, help="Create a tag for the shot, instead of giving TAG.")
@_state_option
def move(shot: str, tag: str | None, is_new: bool, state: Path | None) -> None:
    """Move SHOT, such as door/42, to TAG, and print that tag's id. Shots like it follow from now on."""
    if not (match := re.fullmatch(r"([^/]+)/([0-9]{1,18})", normalize("NFC", shot))):
        raise click.BadParameter("expected STREAM/NUMBER, such as door/42", param_hint="SHOT")
    if is_new == (tag is not None):
        raise UsageError("give either TAG or --new")
    stream, number = match.groups()
    summaries = [
        summary for summary in list_tag_summaries(None, state) if summary.id.startswith(f"{stream}/")
    ]
    into = None if tag is None else resolve_tag_id(summaries, tag).partition("/")[2]
    id = edit_state(state or get_default_state_directory(), stream, MoveShot(int(number), into))
    click.echo(f"{stream}/{id}")


@tags.command()
@click.argument("tag")
@_add_library_options
def delete(tag: str, **library_options: Any) -> None:
    """Delete TAG. Its id is never reused."""
    _edit_tags([tag], DeleteTag, **library_options)
