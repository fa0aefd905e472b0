"""The levels, gradients and fine detail of two images, block by block."""

import numpy as np

from streamseg.imaging.downscaling import HEIGHT, WIDTH, Float32Array
from streamseg.jit import gil_kernel

BLOCK_SIZE = 8
ROW_COUNT = HEIGHT // BLOCK_SIZE
COLUMN_COUNT = WIDTH // BLOCK_SIZE


@gil_kernel
def compute_block_statistics(current: Float32Array, reference: Float32Array) -> Float32Array:
    """Means over each block: both levels, both squared gradients, their product, both squared Laplacians."""
    out = np.full((7, ROW_COUNT * COLUMN_COUNT), 0.01, np.float32)
    sums, four = np.zeros((7, WIDTH), np.float32), np.float32(4)
    for row in range(ROW_COUNT):
        sums[:] = 0
        for y in range(max(row * BLOCK_SIZE, 1), min((row + 1) * BLOCK_SIZE, HEIGHT - 1)):
            a_up, a, a_down = current[y - 1], current[y], current[y + 1]
            b_up, b, b_down = reference[y - 1], reference[y], reference[y + 1]
            for west in range(WIDTH - 2):
                x, east = west + 1, west + 2
                ax, ay = a[east] - a[west], a_down[x] - a_up[x]
                bx, by = b[east] - b[west], b_down[x] - b_up[x]
                a_laplacian = a[east] + a[west] + a_down[x] + a_up[x] - four * a[x]
                b_laplacian = b[east] + b[west] + b_down[x] + b_up[x] - four * b[x]
                sums[0, x] += a[x]
                sums[1, x] += b[x]
                sums[2, x] += ax * ax + ay * ay
                sums[3, x] += bx * bx + by * by
                sums[4, x] += ax * bx + ay * by
                sums[5, x] += a_laplacian * a_laplacian
                sums[6, x] += b_laplacian * b_laplacian
        row_count = BLOCK_SIZE - (row == 0) - (row == ROW_COUNT - 1)
        for column in range(COLUMN_COUNT):
            pixel_count = row_count * (BLOCK_SIZE - (column == 0) - (column == COLUMN_COUNT - 1))
            for index in range(7):
                total = np.float32(0)
                for x in range(column * BLOCK_SIZE, (column + 1) * BLOCK_SIZE):
                    total += sums[index, x]
                out[index, row * COLUMN_COUNT + column] += total / pixel_count
    return out
