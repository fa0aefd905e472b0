"""Recognises a change of slide: text is replaced over several lines, and the background is unchanged."""

import numpy as np

from streamseg.imaging.downscaling import HEIGHT, WIDTH, Float32Array

_NOISE_LEVEL = 2.5  # in luma levels, like `_MIN_CHANGE`
_MIN_CHANGE = 8.0
_MIN_PEAK_CHANGE = 32.0  # more than a keyframe corrects in a static image
_MIN_UNCHANGED_FRACTION = 0.55
_MIN_CHANGED_ROWS = 0.17 * HEIGHT  # more than two lines of subtitles
_MIN_SPAN_ROWS = 0.24 * HEIGHT
_MIN_LINE_WIDTH = 0.12 * WIDTH  # more than a vertical caption
_MAX_FILL = 0.55  # of the bounding box: a panel or an object fills more of it than text does
_MIN_FLAT_FRACTION = 0.6


def is_slide_change(before: Float32Array, after: Float32Array) -> bool:
    """Whether two luma images differ as two slides on one template do."""
    difference = np.abs(after - before)
    if np.mean(difference < _NOISE_LEVEL) < _MIN_UNCHANGED_FRACTION or difference.max() < _MIN_PEAK_CHANGE:
        return False
    is_changed = difference > max(_MIN_CHANGE, 0.2 * float(difference.max()))
    rows, columns = (np.flatnonzero(is_changed.sum(axis=axis) > 2) for axis in (1, 0))
    if len(rows) < _MIN_CHANGED_ROWS or not len(columns):
        return False
    box = is_changed[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    if len(box) < _MIN_SPAN_ROWS or box.mean() > _MAX_FILL:
        return False
    widths = [np.ptp(np.flatnonzero(is_changed[row])) for row in rows]
    if np.median(widths) < _MIN_LINE_WIDTH:
        return False
    # Text that is only added or only removed, such as a title over a shot, changes luma in one direction.
    return bool(0.1 < np.mean((after > before)[is_changed]) < 0.9)


def has_flat_background(luma: Float32Array) -> bool:
    """Whether most pixels equal their neighbours, as in rendered graphics but not in camera footage."""
    return bool(np.mean(np.abs(luma[1:, 1:] - luma[:-1, :-1]) < 1) > _MIN_FLAT_FRACTION)
