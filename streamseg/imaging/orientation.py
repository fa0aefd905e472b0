"""The rotation and mirroring that a display matrix specifies."""

import math
import struct
from typing import NamedTuple, cast

import av
from av.sidedata.sidedata import SideDataContainer

from streamseg.imaging.downscaling import AnalysisImage, Downscaler


class Orientation(NamedTuple):
    """A frame is upright after `rotation` degrees counter-clockwise, then a left-right flip if mirrored."""

    rotation: int = 0
    is_mirrored: bool = False

    @property
    def swaps_axes(self) -> bool:
        return round(self.rotation / 90) % 2 == 1


def parse_display_matrix(matrix: bytes | None) -> Orientation:
    if not matrix:
        return Orientation()
    a, b, _, c, d = struct.unpack_from("=5i", matrix)
    if is_mirrored := a * d < b * c:  # the determinant is negative
        a, c = -a, -c
    return Orientation(
        round(-math.degrees(math.atan2(b * math.hypot(a, c), a * math.hypot(b, d)))), is_mirrored
    )


def read_frame_orientation(frame: av.VideoFrame) -> Orientation | None:
    """Return None if `frame` has no display matrix. `frame.rotation` reports a mirror as 0 or 180 degrees."""
    # `frame.side_data` would create a reference cycle, which retains the pixels until a garbage collection.
    matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    return None if matrix is None else parse_display_matrix(bytes(cast(bytes, matrix)))


def downscale_upright(
    downscaler: Downscaler, frame: av.VideoFrame, orientation: Orientation, size: tuple[int, int]
) -> AnalysisImage:
    image = downscaler.downscale_frame(frame, orientation.rotation, size)
    if not orientation.is_mirrored:
        return image
    return image._replace(luma=image.luma[:, ::-1].copy(), chroma=image.chroma[..., ::-1].copy())
