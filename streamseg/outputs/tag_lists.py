"""Tags as a table, as JSON lines and as a contact sheet."""

import math
from collections.abc import Mapping, Sequence
from importlib.resources import files
from io import BytesIO

import click
import msgspec
lazy from PIL import Image, ImageDraw, ImageFont

from streamseg.core.tag_summaries import TagSummary, summarize_tags
from streamseg.core.tags import Tag
from streamseg.core.text import escape_control_characters

_THUMBNAIL_SIZE_PIXELS = (224, 126)
_CELL_ASPECT = _THUMBNAIL_SIZE_PIXELS[0] / _THUMBNAIL_SIZE_PIXELS[1]
_CAPTION_HEIGHT_PIXELS = 24
_GAP_PIXELS = 8
_DEFAULT_COLUMN_COUNT = 6


def print_tags(tags: Sequence[Tag], *, as_json: bool) -> None:
    print_tag_summaries(summarize_tags(tags), as_json=as_json)


def print_tag_summaries(tags: Sequence[TagSummary], *, as_json: bool) -> None:
    if as_json:
        rows = [{"tag": tag.id, "name": tag.name, "count": tag.total_count} for tag in tags]
        click.echo(msgspec.json.Encoder().encode_lines(rows), nl=False)
        return
    width = max([3, *(len(tag.id) for tag in tags)])
    lines = [f"{'tag':{width}}  {'count':>6}  name"]
    for tag in tags:
        note = f"(includes {', '.join(tag.merged_ids)})" if tag.merged_ids else ""
        description = escape_control_characters(" ".join(filter(None, (tag.name, note))))
        lines.append(f"{tag.id:{width}}  {tag.total_count:6}  {description}".rstrip())
    click.echo("\n".join(lines))


def render_contact_sheet(
    tags: Sequence[TagSummary],
    thumbnail_lists: Sequence[Sequence[bytes]],
    aspect_by_stream: Mapping[str, float],
    *,
    one_row_per_tag: bool,
) -> Image.Image:
    """`thumbnail_lists` has the JPEGs of each tag. Only the first is shown unless `one_row_per_tag`.

    Stored thumbnails have a fixed size, so `aspect_by_stream` supplies their display aspect ratio.
    """
    cell_count = max([1, *map(len, thumbnail_lists)]) if one_row_per_tag else 1
    column_count = max(1, min(len(tags), max(_DEFAULT_COLUMN_COUNT, int(len(tags) ** 0.5))))
    column_count = 1 if one_row_per_tag else column_count
    card_size = cell_count * _THUMBNAIL_SIZE_PIXELS[0], _THUMBNAIL_SIZE_PIXELS[1] + _CAPTION_HEIGHT_PIXELS
    width, height = card_size[0] + _GAP_PIXELS, card_size[1] + _GAP_PIXELS
    row_count = math.ceil(len(tags) / column_count)
    sheet = Image.new("RGB", (column_count * width + _GAP_PIXELS, row_count * height + _GAP_PIXELS), "white")
    # Pillow's default font has little more than ASCII.
    font = ImageFont.truetype(str(files("fontpkg_noto_sans") / "files/NotoSans[wdth,wght].ttf"), 14)
    for index, (tag, jpegs) in enumerate(zip(tags, thumbnail_lists, strict=True)):
        card = Image.new("RGB", card_size, (32, 32, 32))
        aspect = aspect_by_stream.get(tag.id.rpartition("/")[0], _CELL_ASPECT)
        for cell_index, jpeg in enumerate(jpegs[:cell_count]):
            _paste_thumbnail(card, cell_index, jpeg, aspect)
        caption = escape_control_characters(f"{tag.id} ({tag.total_count})  {tag.name or ''}")
        caption = _truncate_caption(caption, font, card_size[0] - 10)
        ImageDraw.Draw(card).text((5, _THUMBNAIL_SIZE_PIXELS[1] + 2), caption, "white", font)
        sheet.paste(
            card, (index % column_count * width + _GAP_PIXELS, index // column_count * height + _GAP_PIXELS)
        )
    return sheet


def _paste_thumbnail(card: Image.Image, cell_index: int, jpeg: bytes, aspect: float) -> None:
    cell_width, cell_height = _THUMBNAIL_SIZE_PIXELS
    width = max(1, min(cell_width, round(cell_height * aspect)))
    height = max(1, min(cell_height, round(cell_width / aspect)))
    position = cell_index * cell_width + (cell_width - width) // 2, (cell_height - height) // 2
    card.paste(Image.open(BytesIO(jpeg)).resize((width, height)), position)


def _truncate_caption(text: str, font: ImageFont.FreeTypeFont, max_width: int) -> str:
    """Names often differ only at the end, so it is kept."""
    elided, kept_count = text, min(len(text), max_width // 2) // 2
    while font.getlength(elided) > max_width and kept_count:
        elided = f"{text[:kept_count]}…{text[-kept_count:]}"
        kept_count -= 1
    return elided
