"""Tests whether a sequence has no change point.

A trend (fading daylight), an oscillation (a swaying branch) or periodic motion (a walk) can be split into
segments with different means, although the activity does not change.
"""

import numpy as np

from streamseg.algorithms.arrays import EPSILON, Indices, Matrix, compute_run_means
from streamseg.algorithms.changepoint.grouping import compute_residuals, estimate_noise_bound

MIN_OSCILLATION_COUNT = 2
MIN_PERIOD_COUNT = 2.5
MIN_AUTOCORRELATION = 0.55  # at a lag of one period
# Of the total scatter.
MAX_RESIDUAL_FRACTION = 0.5
NEGLIGIBLE_FRACTION = 0.03
MAX_NOISE_AUTOCORRELATION = 0.3


def is_single_activity(features: Matrix, edges: Indices) -> bool:
    """Return whether centred rows are a trend, an oscillation or periodic, and the segments its phases."""
    noise, power = estimate_noise_bound(features, edges), _compute_power_spectrum(features)
    fft_length = 2 * (len(power) - 1)
    min_bin = min(MIN_OSCILLATION_COUNT * fft_length // len(features), fft_length // 2)
    times = np.arange(len(features), dtype=float)[:, None]
    phase = 2 * np.pi * (min_bin + power[min_bin:].argmax()) / fft_length * times
    sinusoid = np.hstack([np.sin(phase), np.cos(phase)])
    if any(_is_explained_by(curve, features, edges, noise) for curve in (times, sinusoid)):
        return True
    # Alternating scenes are periodic too, but their rows are static within each segment.
    within_variance = np.median(np.square(compute_residuals(features, edges)).sum(axis=1))
    is_dynamic = within_variance > max(noise, 0.02 * features.var(axis=0).sum())
    # A segment that contains several cycles is not a phase of one cycle.
    return bool(is_dynamic and np.diff(edges).max() < 2 * _estimate_period(power, len(features)))


def _is_explained_by(curves: Matrix, features: Matrix, edges: Indices, noise: float) -> bool:
    """Return whether the curves fit as well as the segment means, and leave them little to explain."""

    def compute_between_scatter(rows: Matrix) -> float:
        return float(np.diff(edges) @ np.square(compute_run_means(rows, edges)).sum(axis=1))

    overfit = noise * (len(edges) - 2.5)  # the variance that optimised boundaries explain in pure noise
    basis = np.linalg.qr(curves - curves.mean(axis=0))[0]
    fitted = basis @ (basis.T @ features)
    residuals, between_scatter = features - fitted, compute_between_scatter(features)
    total, residual_scatter = np.square(features).sum(), np.square(residuals).sum()
    # Two gestures also have a trend, but it leaves most of their motion unexplained.
    leaves_motion = (
        residual_scatter > MAX_RESIDUAL_FRACTION * total
        and (residuals[1:] * residuals[:-1]).sum() > MAX_NOISE_AUTOCORRELATION * residual_scatter
        and between_scatter > NEGLIGIBLE_FRACTION * total
    )
    return bool(
        not leaves_motion
        and total - residual_scatter > between_scatter - overfit
        and compute_between_scatter(residuals) < 0.1 * between_scatter + 2 * overfit
    )


def _estimate_period(power: Matrix, count: int) -> int:
    """Return the lag at which the autocorrelation recovers after falling below zero, or 0 if none."""
    lags = np.arange(int(count / MIN_PERIOD_COUNT) + 1)
    products = np.fft.irfft(power)[lags] / (count - lags)
    autocorrelation = products / (products[0] + EPSILON)
    return int(
        ((np.minimum.accumulate(autocorrelation) < 0) & (autocorrelation > MIN_AUTOCORRELATION)).argmax()
    )


def _compute_power_spectrum(features: Matrix) -> Matrix:
    # Zero padding resolves periods that do not divide the length; column blocks bound the memory.
    fft_length = 1 << (3 * len(features)).bit_length()
    power = np.zeros(fft_length // 2 + 1)
    for first in range(0, features.shape[1], 32):
        power += np.square(np.abs(np.fft.rfft(features[:, first : first + 32], fft_length, axis=0))).sum(
            axis=1
        )
    return power
