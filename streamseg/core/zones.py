"""Named polygons, each with its own `activity` condition."""

from collections.abc import Mapping
from typing import Annotated
from unicodedata import category, normalize

import msgspec
from msgspec import Meta

from streamseg.errors import InputError

UnitInterval = Annotated[float, Meta(ge=0, le=1)]
Duration = Annotated[float, Meta(ge=0, le=86_400)]

_MAX_NAME_LENGTH = 64
_MAX_ZONE_COUNT = 100


class Zone(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    polygon: Annotated[tuple[tuple[UnitInterval, UnitInterval], ...], Meta(min_length=3, max_length=1000)]
    """Its vertices (x, y), as fractions of the frame's width and height."""
    min_area: UnitInterval | None = None
    min_duration: Duration | None = None
    """None selects the stream's setting of the same name."""

    def __post_init__(self) -> None:
        (x0, y0), (x1, y1) = self.polygon[0], max(self.polygon, key=lambda v: v != self.polygon[0])
        if all(abs((x1 - x0) * (y - y0) - (y1 - y0) * (x - x0)) < 1e-9 for x, y in self.polygon):
            raise InputError("the polygon has no area: its vertices are collinear")


def validate_topic_name(name: str, kind: str) -> str:
    """Return `name` in NFC. It becomes part of topics and metric labels."""
    name = normalize("NFC", name)
    # Marks are the vowel signs of scripts such as Devanagari and Thai.
    is_valid = all(character in "_-" or category(character)[0] in "LMN" for character in name)
    if not (is_valid and 0 < len(name) <= _MAX_NAME_LENGTH):
        raise InputError(
            f"the {kind} name {name[:80]!r} is invalid: "
            f"expected at most {_MAX_NAME_LENGTH} letters, digits, '_' and '-'"
        )
    return name


def parse_zones(tables: object) -> dict[str, Zone]:
    """Convert a mapping of names to tables or `Zone` instances. Each error names its zone."""
    if not isinstance(tables, Mapping):
        raise InputError("zones: expected a table of zones by name, each with a polygon")
    if len(tables) > _MAX_ZONE_COUNT:
        raise InputError(f"zones: {len(tables)} zones exceed the limit of {_MAX_ZONE_COUNT} for one stream")
    zones = {}
    for key, table in tables.items():
        if (name := validate_topic_name(str(key), "zone")) in zones:
            raise InputError(f"zones.{name}: another zone has this name in a different Unicode form")
        try:
            zones[name] = msgspec.convert(table, Zone)
        except msgspec.ValidationError as error:
            raise InputError(f"zones.{name}: {_describe_zone_error(str(error))}") from None
    return zones


def _describe_zone_error(message: str) -> str:
    cause, _, path = message.partition(" - at `$.")
    path = path.removesuffix("`")
    if path and cause.endswith("got `str`"):
        return f"{path}: got a string; remove the quotes"
    if path.startswith("polygon["):
        vertex_number = int(path.removeprefix("polygon[").partition("]")[0]) + 1
        return (
            f"polygon: vertex {vertex_number}: expected [x, y] from 0 to 1, "
            "as fractions of the frame's width and height, not pixels"
        )
    hints = {
        "polygon": "polygon: expected a list of 3 to 1000 vertices, such as [[0, 0], [0.5, 0], [0.5, 1]]",
        "min_area": "min_area: expected a number from 0 to 1, as a fraction of the frame",
        "min_duration": "min_duration: expected a number of seconds from 0 to 86400",
    }
    if cause.startswith("Expected `object`") or "missing required field" in cause:
        return "expected a table with polygon = [[x, y], ...]"
    return hints.get(path) or message
