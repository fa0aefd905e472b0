"""The crop of a frame that is classified for a moving object."""

import numpy as np
from numpy.typing import NDArray

from streamseg.core.events import Region
from streamseg.imaging.source_frame import SourceFrame

_MARGIN_RATIO = 1.3  # a foreground mask misses the parts of an object that resemble the background
_MIN_SIDE_RATIO = 0.12  # of the frame's shorter side: a small object is recognised by its context


def crop_object(frame: SourceFrame, region: Region) -> NDArray[np.uint8]:
    """Return `region` with a margin, at the decoded resolution. It is square if the frame is large enough."""
    image = frame.crop_rgb()
    (height, width), (left, top, right, bottom) = image.shape[:2], region
    side = _MARGIN_RATIO * max((right - left) * width, (bottom - top) * height)
    side = max(side, _MIN_SIDE_RATIO * min(width, height))
    rows, columns = _fit_range((top + bottom) / 2, side, height), _fit_range((left + right) / 2, side, width)
    return image[rows, columns].copy()


def _fit_range(centre: float, length: float, pixel_count: int) -> slice:
    """`centre` is a fraction of `pixel_count`. The range is shifted to lie inside the frame."""
    size = min(max(1, round(length)), pixel_count)
    start = min(max(0, round(centre * pixel_count - size / 2)), pixel_count - size)
    return slice(start, start + size)
