"""Copies only the rows that the analysis reads: copying a full frame would cost more than analysing it."""

from mmap import mmap
from operator import itemgetter
from typing import Any

from gi.repository import GstVideo

from .protocol import MAX_ROW_COUNT, ComponentLayout, FrameLayout

_GSTREAMER_FORMATS = {
    "yuv420p": "I420 YV12 NV12 NV21",
    "yuv422p": "Y42B NV16 YUY2 UYVY YVYU",
    "yuv444p": "Y444 NV24 AYUV",
    "yuv411p": "Y41B",
    "yuv420p10le": "I420_10LE",
    "yuv422p10le": "I422_10LE",
    "yuv444p10le": "Y444_10LE",
    "yuv420p16le": "P010_10LE",  # its ten bits are the high ones
    "rgb24": "RGB BGR RGBx BGRx xRGB xBGR RGBA BGRA ARGB ABGR",
    "gray": "GRAY8",
    "gray16le": "GRAY16_LE",
}
FORMATS = {name: format for format, names in _GSTREAMER_FORMATS.items() for name in names.split()}

# Downscaling reads five rows for each of its 72, or three if the frame is at least this tall.
_MIN_TALL_FRAME_HEIGHT_PIXELS = 864
_TALL_FRAME_ROW_COUNT = 216


class RowCopier:
    """Copies the rows of frames of one `GstVideo.VideoInfo`, with these plane offsets and strides."""

    def __init__(self, info: Any, offsets: list[int], strides: list[int]) -> None:
        self.offsets, self.strides = offsets, strides
        format_info, format = info.finfo, FORMATS[info.finfo.name]
        row_count = (
            _TALL_FRAME_ROW_COUNT
            if info.height >= _MIN_TALL_FRAME_HEIGHT_PIXELS
            else min(info.height, MAX_ROW_COUNT)
        )
        row_slices: list[slice] = []
        planes: dict[int, tuple[int, int]] = {}
        components = []
        for component_index in range(min(3, format_info.n_components)):
            plane, pixel_stride = (
                format_info.plane[component_index],
                format_info.pixel_stride[component_index],
            )
            if plane not in planes:
                # A packed row ends with a complete pair of pixels, also if the width is odd.
                width = _compute_subsampled_size(
                    info.width + info.width % 2, format_info.w_sub[component_index]
                )
                length = min(width * pixel_stride, strides[plane])
                planes[plane] = sum(row_slice.stop - row_slice.start for row_slice in row_slices), length
                height, plane_row_count = (
                    _compute_subsampled_size(size, format_info.h_sub[component_index])
                    for size in (info.height, row_count)
                )
                for row in range(plane_row_count):
                    row_offset = offsets[plane] + int((row + 0.5) * height / plane_row_count) * strides[plane]
                    row_slices.append(slice(row_offset, row_offset + length))
            start, length = planes[plane]
            components.append(
                ComponentLayout(start + format_info.poffset[component_index], length, pixel_stride)
            )
        self._frame_bytes = max(row_slice.stop for row_slice in row_slices)
        self._get_rows = itemgetter(*row_slices, slice(0))  # itemgetter returns a tuple only for 2 or more
        # The enum member's name, 0_255, is not a valid identifier.
        full_range = info.colorimetry.range == GstVideo.VideoColorRange(1)
        self.layout = FrameLayout(
            format, info.width, row_count, components, full_range, (info.fps_n, info.fps_d)
        )

    def copy_rows(self, frame: memoryview, memory: mmap, start: int) -> None:
        if len(frame) < self._frame_bytes:
            raise ValueError(f"a buffer of {len(frame)} bytes is too small for its caps")
        memory.seek(start)
        sum(map(memory.write, self._get_rows(frame)))  # faster than a loop in Python


def _compute_subsampled_size(size: int, log2_factor: int) -> int:
    return -(-size >> log2_factor)
