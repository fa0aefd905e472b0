import pytest

from streamseg.errors import SourceError
from streamseg.media.decode.error_monitor import DecodeErrorMonitor
from streamseg.media.demux.loss import LossDetector


def list_losses(timestamps, corrupt_timestamps=()):
    detector = LossDetector()
    losses = [
        detector.measure_loss(t / 25, index / 25, t in corrupt_timestamps)
        for index, t in enumerate(timestamps)
    ]
    return [round(seconds, 3) for seconds in losses if seconds]


def test_repeated_gaps_are_losses_only_with_corrupt_packets():
    timestamps = [*range(25), *range(50, 75), *range(100, 125)]
    assert list_losses(timestamps, {24, 74}) == [1, 1]
    assert list_losses(timestamps) == [1]


def test_a_low_frame_rate_and_a_discontinuity_are_no_loss():
    assert list_losses(range(0, 1000, 50)) == []
    assert list_losses([*range(25), *range(9000, 9025), *range(25)], {24}) == []


def test_only_errors_that_recur_without_an_intact_frame_raise():
    monitor = DecodeErrorMonitor(timeout=8)
    for second in range(0, 30, 3):
        monitor.record_errors(second)
    for second in range(30, 60):
        monitor.record_errors(second)
        monitor.record_intact_frame()
    for second in range(60, 64):
        monitor.record_errors(second)
    with pytest.raises(SourceError, match="decoding errors for 4 seconds"):
        monitor.record_errors(64)
