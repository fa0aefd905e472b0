"""Recognition of SMPTE and EBU colour bars in an analysis image.

Every pattern has a white or grey bar, then six saturated bars of equal width. One unobstructed row
gives their positions, and the other rows confirm them, so captions and logos may cover the rest.
"""

import numpy as np

from streamseg.imaging.downscaling import Float32Array
from streamseg.jit import gil_kernel

# Y, U and V of yellow, cyan, green, magenta, red and blue at 100%: the means of BT.601 and BT.709.
_COLORS = np.array(
    [[231, -128, 16], [190, 36, -128], [166, -91, -111], [89, 91, 111], [65, -36, 128], [24, 128, -16]],
    np.float32,
)
_MIN_AMPLITUDE = 0.58  # 75% bars with set-up and a wrong range flag have 0.6
_MAX_HUE_TANGENT = 0.2
_MAX_LUMA_ERROR = 36.0  # BT.601 and BT.709 alone differ from their mean by up to 17
_MIN_EXTREME_CHROMA = 60.0
_MAX_NEUTRAL_CHROMA = 16.0
# RP 219 has 40% grey sides.
_MAX_BLACK_LUMA = 32.0
_SIDE_PANEL_LUMA = 102.0
_MAX_SIDE_PANEL_ERROR = 16.0
_MIN_BARS_PER_ROW = 3
# In chroma pixels, of 64 x 36.
_MIN_BAR_WIDTH = 4.2
_MIN_ROW_COUNT = 5
_MIN_ROW_SPAN = 8
_MAX_TOP_ROW = 8


@gil_kernel
def has_color_bars(luma: Float32Array, chroma: Float32Array) -> bool:
    for row in range(chroma.shape[1]):
        if _has_extreme_chroma(chroma, row):
            yellow_center, bar_width = _locate_bars(luma, chroma, row)
            if (
                bar_width >= _MIN_BAR_WIDTH
                and _has_neutral_sides(luma, chroma, row, yellow_center, bar_width)
                and _has_full_height(luma, chroma, yellow_center, bar_width)
            ):
                return True
    return False


@gil_kernel
def _has_extreme_chroma(chroma: Float32Array, row: int) -> bool:
    """Whether U and V both have large values of both signs. This rejects ordinary frames cheaply."""
    for plane in range(2):
        low_count = high_count = 0
        for column in range(chroma.shape[2]):
            low_count += int(chroma[plane, row, column] < -_MIN_EXTREME_CHROMA)
            high_count += int(chroma[plane, row, column] > _MIN_EXTREME_CHROMA)
        if not low_count or not high_count:
            return False
    return True


@gil_kernel
def _matches_color(luma: Float32Array, chroma: Float32Array, row: int, column: int, bar: int) -> bool:
    bar_luma, bar_u, bar_v = _COLORS[bar, 0], _COLORS[bar, 1], _COLORS[bar, 2]
    u, v, squared_norm = chroma[0, row, column], chroma[1, row, column], bar_u**2 + bar_v**2
    amplitude = (u * bar_u + v * bar_v) / squared_norm
    return bool(
        amplitude > _MIN_AMPLITUDE
        and abs(u * bar_v - v * bar_u) < _MAX_HUE_TANGENT * amplitude * squared_norm
        and abs(luma[2 * row, 2 * column] - amplitude * bar_luma) < _MAX_LUMA_ERROR
    )


@gil_kernel
def _locate_bars(luma: Float32Array, chroma: Float32Array, row: int) -> tuple[float, float]:
    """The yellow bar's centre and the bar width. The width is 0 unless the bars are regular and centred."""
    width = chroma.shape[2]
    centers, lengths = np.zeros(6), np.zeros(6)
    for bar in range(6):
        length = 0
        for column in range(width):
            length = length + 1 if _matches_color(luma, chroma, row, column, bar) else 0
            if length > lengths[bar]:
                centers[bar], lengths[bar] = column + 1 - length / 2, length
    bar_width = (centers[5] - centers[0]) / 5
    for bar in range(6):
        if lengths[bar] < bar_width / 2 or abs(centers[bar] - centers[0] - bar * bar_width) > bar_width / 4:
            return 0.0, 0.0
    # The frame's centre is 2 bars from the yellow one in SMPTE patterns, and 2.5 in EBU patterns.
    if not 1.7 * bar_width < width / 2 - centers[0] < 2.8 * bar_width:
        return 0.0, 0.0
    return centers[0], bar_width


@gil_kernel
def _has_neutral_sides(
    luma: Float32Array, chroma: Float32Array, row: int, yellow_center: float, bar_width: float
) -> bool:
    """Whether the first bar is white or light grey, and most of `row` outside the bars is black or grey."""
    white_column = int(yellow_center - bar_width)
    if white_column < 0 or not _is_neutral(chroma, row, white_column):
        return False
    if luma[2 * row, 2 * white_column] < luma[2 * row, 2 * int(yellow_center)]:
        return False
    side_count = mismatch_count = 0
    for column in range(chroma.shape[2]):
        if not -1.5 * bar_width - 1.5 < column + 0.5 - yellow_center < 5.5 * bar_width + 1.5:
            level = luma[2 * row, 2 * column]
            is_side_level = level < _MAX_BLACK_LUMA or abs(level - _SIDE_PANEL_LUMA) < _MAX_SIDE_PANEL_ERROR
            side_count += 1
            mismatch_count += int(not (is_side_level and _is_neutral(chroma, row, column)))
    return 4 * mismatch_count <= side_count


@gil_kernel
def _is_neutral(chroma: Float32Array, row: int, column: int) -> bool:
    return bool(max(abs(chroma[0, row, column]), abs(chroma[1, row, column])) < _MAX_NEUTRAL_CHROMA)


@gil_kernel
def _has_full_height(
    luma: Float32Array, chroma: Float32Array, yellow_center: float, bar_width: float
) -> bool:
    """Whether the rows that show most bars begin near the top, and span enough of the height."""
    row_count, top_row, bottom_row = 0, chroma.shape[1], 0
    for row in range(chroma.shape[1]):
        bar_count = 0
        for bar in range(6):
            bar_count += int(_matches_color(luma, chroma, row, int(yellow_center + bar * bar_width), bar))
        if bar_count >= _MIN_BARS_PER_ROW:
            row_count, top_row, bottom_row = row_count + 1, min(top_row, row), row
    return top_row <= _MAX_TOP_ROW and bottom_row - top_row >= _MIN_ROW_SPAN and row_count >= _MIN_ROW_COUNT
