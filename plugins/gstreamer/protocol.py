"""The protocol between the element and its worker: JSON lines that refer to frames in shared memory.

The worker reads its options, responds "ready", and then reads a `FrameMessage` for each frame and `null` at
the end of a stream. It releases each slot as one byte on a separate pipe, on which the element blocks only
when no slot is free.
Its responses are [kind, value]: "ready", "event", "drained" (after a `null`) and "error".
"""

from typing import NamedTuple

MAX_WIDTH_PIXELS = 8192
MAX_ROW_COUNT = 360
SLOT_COUNT = 32
# Three components of two bytes. Only the pages that are written use memory.
SLOT_BYTES = MAX_WIDTH_PIXELS * MAX_ROW_COUNT * 6


class ComponentLayout(NamedTuple):
    """The byte offset and strides of Y, U, V, R, G or B in a slot."""

    offset: int
    row_stride: int
    pixel_stride: int


class FrameLayout(NamedTuple):
    """The layout of the rows copied from a frame."""

    format: str
    """FFmpeg's name for a format with these components."""
    width: int
    row_count: int
    components: list[ComponentLayout]
    full_range: bool
    frame_rate: tuple[int, int]


class FrameMessage(NamedTuple):
    slot: int
    frame_index: int
    seconds: float | None
    """The frame's stream time."""
    is_live: bool
    is_after_seek: bool
    layout: FrameLayout | None
    """None if it has not changed."""
