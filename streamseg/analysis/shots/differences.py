"""Kernels that compare a frame with earlier ones: distances, block matching, and wipe and blend measures."""

import math

import numpy as np

from streamseg.analysis.shots.summary import (
    CELL_COUNT,
    CHROMA,
    CHROMA_HISTOGRAM,
    COARSE_LUMA,
    COLUMN_COUNT,
    CONTRAST,
    HOG,
    LUMA_HISTOGRAM,
    MEAN,
    ROW_COUNT,
    SATURATION,
)
from streamseg.imaging.downscaling import Float32Array
from streamseg.jit import gil_kernel, kernel

RING_SIZE = 64
_BLOCK_SIZE = 8
_DISTANCE_LAGS = (1, 2, 3, 4, 6, 10, 16, 28)
_MOTION_LAGS = (1, 3, 8)
_BLEND_LAGS = (1, 2, 4, 8, 14)
FEATURE_COUNT = 14 + 8 + 5 * len(_DISTANCE_LAGS) + 8 * len(_MOTION_LAGS) + 6 * len(_BLEND_LAGS)
BLOCK_DISTANCE_INDEX = 22 + 5 * len(_DISTANCE_LAGS) + 2
"""The feature that holds the logarithm of the motion-compensated NCC distance from the previous frame."""
MAX_FEATURE_LAG = 28
"""The number of earlier frames that the features depend on."""


@kernel
def compare_frames(images: Float32Array, summaries: Float32Array, first_step: int, out: Float32Array) -> None:
    """Write the features of consecutive frames to `out[:, 2:]`. `images` and `summaries` are ring buffers."""
    for index in range(len(out)):
        _compare_frame(images, summaries, first_step + index, out[index])


@gil_kernel
def _compare_frame(images: Float32Array, summaries: Float32Array, step: int, out: Float32Array) -> None:
    current, previous = summaries[step % RING_SIZE], summaries[max(0, step - 1) % RING_SIZE]
    second_previous = summaries[max(0, step - 2) % RING_SIZE]
    for i in range(3):
        out[2 + i] = math.log(max(0.0, current[MEAN + i]) + 2)
        log_change = out[2 + i] - math.log(max(0.0, previous[MEAN + i]) + 2)
        out[5 + i] = math.asinh(50 * log_change)
    out[8] = math.log(current[SATURATION] + 0.01)
    _describe_change(current, previous, second_previous, out[9:])
    _describe_bands(images, summaries, step, out[14:])
    offset = 22
    for lag in _DISTANCE_LAGS:
        reference = summaries[max(0, step - lag) % RING_SIZE]
        out[offset] = _compute_log_distance(current[COARSE_LUMA:CHROMA], reference[COARSE_LUMA:CHROMA], 0.01)
        out[offset + 1] = _compute_log_distance(
            current[CHROMA:CHROMA_HISTOGRAM], reference[CHROMA:CHROMA_HISTOGRAM], 0.002
        )
        out[offset + 2] = _compute_log_distance(
            current[CHROMA_HISTOGRAM:LUMA_HISTOGRAM], reference[CHROMA_HISTOGRAM:LUMA_HISTOGRAM], 0.001
        )
        out[offset + 3] = _compute_log_distance(
            current[LUMA_HISTOGRAM:HOG], reference[LUMA_HISTOGRAM:HOG], 0.002
        )
        out[offset + 4] = _compute_log_distance(current[HOG:MEAN], reference[HOG:MEAN], 0.001)
        offset += 5
    for lag in _MOTION_LAGS:
        slot = max(0, step - lag) % RING_SIZE
        dy, dx = _estimate_global_motion(current, summaries[slot])
        _match_blocks(images[step % RING_SIZE], images[slot], 2 * dy, 2 * dx, out[offset:])
        offset += 8
    for lag in _BLEND_LAGS:
        first, middle = max(0, step - 2 * lag) % RING_SIZE, max(0, step - lag) % RING_SIZE
        _describe_blend(summaries[first], summaries[middle], current, out[offset:])
        offset += 6


@gil_kernel
def _compute_log_distance(a: Float32Array, b: Float32Array, epsilon: float) -> float:
    total = np.float32(0)
    for i in range(len(a)):
        total += abs(a[i] - b[i])
    return math.log(total / len(a) + epsilon)


@gil_kernel
def _get_cell_luma(summary: Float32Array, cell: int) -> float:
    """Return the luma of a coarse cell before normalisation."""
    return summary[cell] * summary[CONTRAST] + summary[MEAN]  # type: ignore[no-any-return]


@gil_kernel
def _describe_change(
    current: Float32Array, previous: Float32Array, second_previous: Float32Array, out: Float32Array
) -> None:
    """Correlate the last two frame differences: they are equal in a dissolve, and disjoint in a wipe."""
    absolute_sum = square_sum = previous_square_sum = dot_product = overlap = changed_count = signed_sum = (
        np.float32(0)
    )
    change_threshold = np.float32(0.1) * (current[CONTRAST] + previous[CONTRAST])
    for i in range(CELL_COUNT):
        difference, previous_difference = (
            _get_cell_luma(current, i) - _get_cell_luma(previous, i),
            _get_cell_luma(previous, i) - _get_cell_luma(second_previous, i),
        )
        absolute_sum += abs(difference)
        signed_sum += difference
        square_sum += difference * difference
        previous_square_sum += previous_difference * previous_difference
        dot_product += difference * previous_difference
        overlap += abs(difference * previous_difference)
        changed_count += np.float32(abs(difference) > change_threshold)
    norm_product = math.sqrt((square_sum + 20) * (previous_square_sum + 20))
    out[0], out[1] = math.log(absolute_sum / CELL_COUNT + 0.2), changed_count / CELL_COUNT
    out[2], out[3] = dot_product / norm_product, overlap / norm_product
    out[4] = abs(signed_sum) / (absolute_sum + 20)


@gil_kernel
def _describe_bands(images: Float32Array, summaries: Float32Array, step: int, out: Float32Array) -> None:
    """Locate the peak row and column of the frame difference: a wipe changes one steadily moving band."""
    profiles = np.zeros((2, 2, COLUMN_COUNT), np.float32)  # (lag, axis, index); axis 0 is columns, 1 is rows
    for lag in range(2):
        new, old = max(0, step - lag) % RING_SIZE, max(0, step - lag - 1) % RING_SIZE
        contrast, old_contrast = summaries[new, CONTRAST], summaries[old, CONTRAST]
        mean_change = summaries[new, MEAN] - summaries[old, MEAN]
        for y in range(ROW_COUNT):
            total = np.float32(0)
            for x in range(COLUMN_COUNT):
                change = np.sqrt(
                    abs(images[new, y, x] * contrast - images[old, y, x] * old_contrast + mean_change)
                )
                profiles[lag, 0, x] += change
                total += change
            profiles[lag, 1, y] = total
    for axis in range(2):
        size = ROW_COUNT if axis else COLUMN_COUNT
        peak = previous_peak = 0
        total = np.float32(0)
        for i in range(size):
            total += profiles[0, axis, i]
            peak = i if profiles[0, axis, i] > profiles[0, axis, peak] else peak
            previous_peak = i if profiles[1, axis, i] > profiles[1, axis, previous_peak] else previous_peak
        peak_value = profiles[0, axis, peak] + 10
        out[4 * axis] = math.log(peak_value / (total / size + 10))
        out[4 * axis + 1] = math.log(peak_value / (profiles[1, axis, peak] + 10))
        out[4 * axis + 2] = math.log(abs(peak - previous_peak) + 0.5)
        out[4 * axis + 3] = abs(2 * peak / (size - 1) - 1)


@gil_kernel
def _describe_blend(first: Float32Array, middle: Float32Array, last: Float32Array, out: Float32Array) -> None:
    """Measure how well `middle` fits a linear blend, or a per-cell selection, of `first` and `last`."""
    total_energy = dot_product = partial_energy = absolute_sum = overshoot = endpoint_distance = np.float32(0)
    for i in range(CELL_COUNT):
        total_change, partial_change = (
            _get_cell_luma(last, i) - _get_cell_luma(first, i),
            _get_cell_luma(middle, i) - _get_cell_luma(first, i),
        )
        total_energy += total_change * total_change
        dot_product += total_change * partial_change
        partial_energy += partial_change * partial_change
        absolute_sum += abs(total_change)
        overshoot += abs(partial_change) + abs(total_change - partial_change) - abs(total_change)
        endpoint_distance += min(abs(partial_change), abs(total_change - partial_change))
    alpha = float(dot_product / (total_energy + 20))
    out[0] = min(abs(alpha - 0.5), 1.0)
    out[1] = math.log((max(0.0, float(partial_energy - alpha * dot_product)) + 20) / (total_energy + 40))
    out[2], out[3] = (
        math.log((abs(overshoot) + 20) / (absolute_sum + 40)),
        math.log((endpoint_distance + 20) / (absolute_sum + 40)),
    )
    for i in range(2):
        out[4 + i] = math.asinh(
            20 * math.log(2 * middle[CONTRAST + i] / (first[CONTRAST + i] + last[CONTRAST + i]))
        )


@gil_kernel
def _estimate_global_motion(current: Float32Array, reference: Float32Array) -> tuple[int, int]:
    """Return the translation (dy, dx), in coarse cells, with the lowest sum of absolute differences."""
    rows, columns = ROW_COUNT // 2, COLUMN_COUNT // 2
    # One flat loop instead of a loop over rows: the few cells that wrap around an edge have little effect.
    middle = current[3 * columns : (rows - 3) * columns]
    best_cost, best_dy, best_dx = np.inf, 0, 0
    for dy in range(-2, 3):
        for dx in range(-6, 7):
            shifted, total = reference[(3 + dy) * columns + dx :], np.float32(0)
            for i in range(len(middle)):
                total += abs(middle[i] - shifted[i])
            cost = float(total + 1) * (1 + 0.03 * (abs(dy) + abs(dx)))
            if cost < best_cost:
                best_cost, best_dy, best_dx = cost, dy, dx
    return best_dy, best_dx


@gil_kernel
def _match_blocks(
    current: Float32Array, reference: Float32Array, dy: int, dx: int, out: Float32Array
) -> None:
    """Block matching around the global motion (`dy`, `dx`). Writes residual and displacement statistics."""
    radius, stride = 3, COLUMN_COUNT + 6
    padded = np.empty((ROW_COUNT + 2 * radius) * stride, np.float32)
    for y in range(ROW_COUNT + 2 * radius):
        source, target = reference[min(max(y - radius + dy, 0), ROW_COUNT - 1)], padded[y * stride :]
        first, end = max(0, radius - dx), min(stride, COLUMN_COUNT + radius - dx)
        target[:first], target[end:stride] = source[0], source[COLUMN_COUNT - 1]
        inner_source, inner_target = source[first - radius + dx :], target[first:end]
        for x in range(len(inner_target)):
            inner_target[x] = inner_source[x]
    blocks_per_row, block_count = COLUMN_COUNT // _BLOCK_SIZE, ROW_COUNT * COLUMN_COUNT // _BLOCK_SIZE**2
    costs, ncc_distances = np.full(block_count, np.inf, np.float32), np.empty(block_count, np.float32)
    match_offsets, column_sums = np.zeros(block_count, np.int64), np.empty(COLUMN_COUNT, np.float32)
    flat = current.ravel()
    for block_row in range(ROW_COUNT // _BLOCK_SIZE):
        for shift in range((2 * radius + 1) ** 2):
            offset = (block_row * _BLOCK_SIZE + shift // 7) * stride + shift % 7
            current_pixels, reference_pixels = flat[block_row * _BLOCK_SIZE * COLUMN_COUNT :], padded[offset:]
            for x in range(COLUMN_COUNT):
                total = np.float32(0)
                for y in range(_BLOCK_SIZE):
                    total += abs(current_pixels[y * COLUMN_COUNT + x] - reference_pixels[y * stride + x])
                column_sums[x] = total
            for column in range(blocks_per_row):
                total = np.float32(0.05) * np.float32(abs(shift // 7 - radius) + abs(shift % 7 - radius))
                for x in range(_BLOCK_SIZE):
                    total += column_sums[column * _BLOCK_SIZE + x]
                if total < costs[block_row * blocks_per_row + column]:
                    costs[block_row * blocks_per_row + column] = total
                    match_offsets[block_row * blocks_per_row + column] = offset + column * _BLOCK_SIZE
    cost_sum = displacement = weighted_sum = weight_sum = 0.0
    for block in range(block_count):
        top, left = block // blocks_per_row * _BLOCK_SIZE, block % blocks_per_row * _BLOCK_SIZE
        current_pixels, reference_pixels = flat[top * COLUMN_COUNT + left :], padded[match_offsets[block] :]
        sum_a = sum_b = sum_aa = sum_bb = sum_ab = np.float32(0)
        for y in range(_BLOCK_SIZE):
            for x in range(_BLOCK_SIZE):
                a, b = current_pixels[y * COLUMN_COUNT + x], reference_pixels[y * stride + x]
                sum_a, sum_b = sum_a + a, sum_b + b
                sum_aa, sum_bb, sum_ab = sum_aa + a * a, sum_bb + b * b, sum_ab + a * b
        energy_a, energy_b = abs(sum_aa - sum_a * sum_a / 64), abs(sum_bb - sum_b * sum_b / 64)
        # 1 - normalised cross-correlation (NCC), which is invariant to local changes of illumination.
        texture = math.sqrt((energy_a + 0.1) * (energy_b + 0.1))
        ncc_distances[block] = max(0.0, 1 - float(sum_ab - sum_a * sum_b / 64 + 0.1) / texture)
        weighted_sum += ncc_distances[block] * math.sqrt(texture)
        weight_sum += math.sqrt(texture)
        cost_sum += costs[block]
        displacement += abs(match_offsets[block] // stride - top - radius) + abs(
            match_offsets[block] % stride - left - radius
        )
    _sort_values(costs)
    _sort_values(ncc_distances)
    out[0], out[1] = math.log(cost_sum / flat.size + 0.01), math.log(costs[block_count // 2] / 64 + 0.01)
    out[2] = math.log(weighted_sum / weight_sum + 0.003)
    for i in range(3):
        out[3 + i] = math.log(ncc_distances[(2 * i + 1) * block_count // 6] + 0.003)
    out[6], out[7] = math.log(displacement / block_count + 0.2), math.log(abs(dy) + abs(dx) + 1)


@gil_kernel
def _sort_values(values: Float32Array) -> None:
    """Insertion sort: numba's own takes seconds to compile."""
    for i in range(1, len(values)):
        while i and values[i - 1] > values[i]:
            values[i - 1], values[i] = values[i], values[i - 1]
            i -= 1
