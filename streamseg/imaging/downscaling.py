"""The image that every analysis stage reads, and the downscaling of frames to it."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import cache
from typing import NamedTuple, cast

import av
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter
from numpy.typing import NDArray

from streamseg.core.events import FramePosition
from streamseg.core.source_signals import SourceSignal
from streamseg.errors import InputError
from streamseg.jit import kernel
lazy from streamseg.imaging.source_frame import SourceFrame

Float32Array = NDArray[np.float32]

WIDTH = 128
HEIGHT = 72
MAX_FRAME_PIXELS = 8192 * 8192
"""The maximum pixel count of a frame: twice that of 8K."""

_MAX_TAPS = 5  # source rows and columns sampled per output pixel
_RGB_TO_YUV = np.array([[0.299, 0.587, 0.114], [-0.1687, -0.3313, 0.5], [0.5, -0.4187, -0.0813]], np.float32)
_PACKED_CHANNELS = {"rgb24": "rgb", "bgr24": "bgr", "rgba": "rgba", "bgra": "bgra", "gray": "y"}


class Corruption(IntEnum):
    NONE = 0
    INHERITED = 1
    """The frame may be predicted from a corrupt frame, until the next keyframe."""
    BROKEN = 2
    """The frame's packet, or the preceding one, was lost or corrupt."""


class AnalysisImage(NamedTuple):
    """A frame downscaled to a fixed size, upright and in full range, for any size and pixel format."""

    luma: Float32Array
    """(HEIGHT, WIDTH), from 0 to 255."""
    chroma: Float32Array
    """(2, HEIGHT / 2, WIDTH / 2), with grey at 0."""
    corruption: Corruption = Corruption.NONE
    is_keyframe: bool = False
    is_static: bool = False
    """No global change since the previous image. Set only for fixed views."""
    detail: AnalysisImage | None = None
    """The same frame at the size of a `DetailRequest`, downscaled from the decoded pixels."""


class DetailRequest(NamedTuple):
    """Requests an `AnalysisImage.detail` of `width` x `height` pixels once every `interval` seconds."""

    width: int
    height: int
    interval: float
    """0 selects every analysed frame."""

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height


class FrameSample(NamedTuple):
    """An analysis image with its position, and the frames that the decoder skipped before it."""

    position: FramePosition
    image: AnalysisImage
    skipped: Sequence[FramePosition] = ()
    """The frames between the previous sample and this one."""
    fetch: Callable[[], Sequence[AnalysisImage]] | None = None
    """Decodes the images of `skipped`; returns an empty sequence if that fails."""
    source_frame: SourceFrame | None = None
    """The decoded frame, if a `SourceFrameRequest` selects it."""
    timestamp: float | None = None
    """The container's, in seconds."""
    signals: tuple[SourceSignal, ...] = ()
    """What the source found up to this frame."""


class Downscaler:
    """Not thread-safe. Reads common pixel formats without a copy; FFmpeg converts the others."""

    def __init__(self) -> None:
        self._converter = VideoReformatter()

    def downscale_frame(
        self, frame: av.VideoFrame, rotation: int = 0, size: tuple[int, int] = (WIDTH, HEIGHT)
    ) -> AnalysisImage:
        """Downscale `frame` to `size`, which is (width, height) after rotation.

        `rotation` is the counter-clockwise angle, in degrees, that makes the frame upright.
        """
        rotation_count = round(rotation / 90) % 4
        height, width = size if rotation_count % 2 else size[::-1]
        name, planes = frame.format.name, frame.planes
        if not _get_planar_bit_depth(name) or planes[0].line_size < 0:
            frame = self._converter.reformat(
                frame, 2 * width, 2 * height, "yuv420p", interpolation="AREA", threads=1,
                src_color_range=frame.color_range, dst_color_range=ColorRange.JPEG,
            )  # fmt: skip
            name, planes = "yuvj420p", frame.planes
        bit_depth, first, last = _get_planar_bit_depth(name), planes[0], planes[min(2, len(planes) - 1)]
        pixel_type = np.uint8 if bit_depth == 8 else np.uint16
        pixels = [np.frombuffer(cast(bytes, plane), pixel_type) for plane in planes[:3]]
        luma = np.empty((1, height, width), np.float32)
        chroma = np.zeros((2, height // 2, width // 2), np.float32)
        _downscale_planes(
            (pixels[0], pixels[len(pixels) // 2], pixels[-1]),
            len(pixels),
            (first.line_size, first.height, first.width),
            (last.line_size, last.height, last.width),
            bit_depth,
            name.startswith(("yuvj", "gray")) or frame.color_range == ColorRange.JPEG,
            np.empty((2, 2 * first.width), np.uint16 if bit_depth <= 10 else np.uint32),
            luma,
            chroma,
        )
        if rotation_count:
            luma, chroma = (np.rot90(planes, rotation_count, (1, 2)).copy() for planes in (luma, chroma))
        return AnalysisImage(luma[0], chroma)

    def downscale_array(
        self, pixels: NDArray[np.generic], format: str, size: tuple[int, int] = (WIDTH, HEIGHT)
    ) -> AnalysisImage:
        """Downscale `pixels` to `size`. `format` is an FFmpeg pixel format, as for `from_ndarray`."""
        format = infer_array_format(pixels, format)
        order = _PACKED_CHANNELS.get(format)
        if order is None:
            try:
                frame = av.VideoFrame.from_ndarray(pixels, format)  # type: ignore[arg-type]
                return self.downscale_frame(frame, size=size)
            except (ValueError, IndexError) as error:
                raise InputError(f"the array is not a valid {format} frame: {error}") from None
        if (
            pixels.dtype != np.uint8
            or pixels.ndim not in (2, 3)
            or not pixels.size
            or np.prod(pixels.shape[2:]) != len(order)
        ):
            raise InputError(
                f"a {format} frame is a uint8 array of (height, width, {len(order)}), "
                f"not {pixels.dtype} of {pixels.shape}"
            )
        (height, width), (columns, rows) = pixels.shape[:2], size
        channels = np.empty((len(order), rows, columns), np.float32)
        sums = np.empty((2, width * len(order)), np.uint16)
        _downscale_plane(pixels.ravel(), width * len(order), height, width, 1.0, 0.0, sums, channels)
        rgb = channels[[max(0, order.find(channel)) for channel in "rgb"]]
        yuv = (_RGB_TO_YUV @ rgb.reshape(3, -1)).reshape(3, rows, columns)
        row_pairs = yuv[1:, :-1:2] + yuv[1:, 1::2]
        return AnalysisImage(yuv[0].copy(), (row_pairs[..., :-1:2] + row_pairs[..., 1::2]) / np.float32(4))


def infer_array_format(pixels: NDArray[np.generic], format: str) -> str:
    """The formats "rgb24" and "bgr24" also accept arrays that have one channel, or an alpha channel."""
    if format in ("rgb24", "bgr24") and pixels.shape[2:] in ((), (1,), (4,)):
        return format[:3] + "a" if pixels.shape[2:] == (4,) else "gray"
    return format


@cache
def _get_planar_bit_depth(name: str) -> int:
    """The bit depth of a pixel format whose planes can be read without conversion, else 0."""
    if name.startswith(("yuv", "gray", "nv12")) and not name.endswith("be") and "f" not in name:
        format = av.VideoFormat(name)
        if (
            (format.is_planar or name.startswith("gray"))
            and "msb" not in name
            and format.components[0].bits <= 16
        ):
            return format.components[0].bits
    return 0


@kernel
def _downscale_planes(
    planes: tuple[NDArray[np.generic], ...],
    plane_count: int,
    luma_layout: tuple[int, int, int],
    chroma_layout: tuple[int, int, int],
    bit_depth: int,
    is_full_range: bool,
    sums: NDArray[np.unsignedinteger],
    luma: Float32Array,
    chroma: Float32Array,
) -> None:
    """Two planes have interleaved chroma. A layout is a plane's bytes per line, height and width."""
    unit, item_bytes = 2.0 ** (8 - bit_depth), planes[0].itemsize
    black_level, luma_gain, gain = (0.0, 1.0, 1.0) if is_full_range else (16.0, 255 / 219, 255 / 224)
    line_bytes, height, width = luma_layout
    _downscale_plane(
        planes[0],
        line_bytes // item_bytes,
        height,
        width,
        luma_gain * unit,
        luma_gain * black_level,
        sums,
        luma,
    )
    line_bytes, height, width = chroma_layout
    for index in range(1, plane_count):
        target = chroma[:] if plane_count == 2 else chroma[index - 1 : index]
        _downscale_plane(
            planes[index], line_bytes // item_bytes, height, width, gain * unit, gain * 128, sums, target
        )


@kernel
def _downscale_plane(
    pixels: NDArray[np.generic],
    stride: int,
    height: int,
    width: int,
    gain: float,
    bias: float,
    sums: NDArray[np.unsignedinteger],
    out: Float32Array,
) -> None:
    """Fill (channels, rows, columns) with `gain * mean - bias` over evenly spread taps of each cell.

    `sums` is scratch space of (2, `width * channels`), in a type that holds the sum of 25 pixels.
    """
    channels, rows, columns = out.shape
    # For a large frame, loading source rows from memory dominates the cost.
    row_taps = 3 if height >= 12 * rows else min(_MAX_TAPS, -(-height // rows))
    spacing = max(1, round(width / (columns * _MAX_TAPS) + 0.1))
    column_taps = max(1, min(_MAX_TAPS, round(width / (columns * spacing) + 0.45)))
    span, length, step = (column_taps - 1) * spacing + 1, width * channels, spacing * channels
    starts = np.empty(columns, np.uint32)
    for column in range(columns):
        first = int((column + 0.5) * width / columns - span / 2 + 0.5)
        starts[column] = channels * max(0, min(first, width - span))
    scale, offset = np.float32(gain / (row_taps * column_taps)), np.float32(bias)
    # Both passes have five taps, so that they are vectorised. An unused tap reads zeros.
    zero_pixels, zero_sums = np.zeros(length, pixels.dtype), np.zeros(length, sums.dtype)
    vertical, both, row_height = sums[0], sums[1], height / rows
    v1 = vertical[step:] if column_taps > 1 else zero_sums
    v2 = vertical[2 * step :] if column_taps > 2 else zero_sums
    v3 = vertical[3 * step :] if column_taps > 3 else zero_sums
    v4 = vertical[4 * step :] if column_taps > 4 else zero_sums
    for row in range(rows):
        top, tap_height = (row + 0.5 / row_taps) * row_height, row_height / row_taps
        p0 = pixels[int(top) * stride :]
        p1 = pixels[int(top + tap_height) * stride :] if row_taps > 1 else zero_pixels
        p2 = pixels[int(top + 2 * tap_height) * stride :] if row_taps > 2 else zero_pixels
        p3 = pixels[int(top + 3 * tap_height) * stride :] if row_taps > 3 else zero_pixels
        p4 = pixels[int(top + 4 * tap_height) * stride :] if row_taps > 4 else zero_pixels
        for i in range(length):
            vertical[i] = p0[i] + p1[i] + p2[i] + p3[i] + p4[i]
        for i in range(length - (span - 1) * channels):
            both[i] = vertical[i] + v1[i] + v2[i] + v3[i] + v4[i]
        for channel in range(channels):
            for column in range(columns):
                out[channel, row, column] = (
                    scale * np.float32(both[starts[column] + np.uint32(channel)]) - offset
                )
