"""Replaces the timestamps of a live source whose clock disagrees with the arrival of its packets."""

import logging
from collections import deque
from itertools import pairwise, starmap
from typing import NamedTuple

from streamseg.core.timeline import MAX_STEP_SECONDS
lazy from streamseg.media.demux.packets import VideoPacket

log = logging.getLogger(__name__)


class _RateLimit(NamedTuple):
    """The clock is wrong if its rate stays outside this range during each part of `seconds`."""

    seconds: float
    min_rate: float
    max_rate: float


# Congestion, and a sender that catches up after it, change the apparent rate too: less, or for less time.
_RATE_LIMITS = (_RateLimit(2.0, 0.15, 8.0), _RateLimit(16.0, 0.55, 1.8), _RateLimit(40.0, 0.85, 1.18))
_PART_COUNT = 4
_INTERVAL_SECONDS = 0.5
_MAX_PACKET_RATE = 65.0  # per second. More, with a fast clock, is a recording sent at full speed
_MIN_FRAME_PERIOD_SECONDS = 1 / 200  # congestion delays frames, but does not shorten their timestamp steps
_MIN_CONGESTION_SECONDS = 10.0
_MAX_ARRIVAL_GAP_SECONDS = 2.5  # a longer one is a stall, after which the measurement starts again


class _Checkpoint(NamedTuple):
    arrival_time: float
    source_time: float
    packet_count: int


class ArrivalClock:
    """Serves one connection. Once active, it remains so."""

    def __init__(self, stream_name: str) -> None:
        self._stream_name = stream_name
        self._checkpoints: deque[_Checkpoint] = deque(
            maxlen=round(_RATE_LIMITS[-1].seconds / _INTERVAL_SECONDS) + 1
        )
        self._previous: _Checkpoint | None = None
        self._offset = 0.0  # the output's timestamp minus the arrival time
        self._rate: float | None = None  # of the source's clock, once it is known to be wrong
        self._first: _Checkpoint | None = None
        self._last_dts = self._last_source_ticks = 0

    @property
    def is_active(self) -> bool:
        return self._rate is not None

    def correct_timestamps(self, packet: VideoPacket, arrival_time: float) -> None:
        """`arrival_time` is in seconds on the monotonic clock."""
        if (ticks := packet.pts if packet.dts is None else packet.dts) is None:
            return
        time_base = float(packet.time_base)
        if self._rate is None:
            self._measure_rate(ticks * time_base, arrival_time)
        source_step, self._last_source_ticks = ticks - self._last_source_ticks, ticks
        if self._rate is None:
            self._last_dts = ticks
            return
        # If a slow clock was congestion after all, the burst that follows it keeps its duration.
        min_step = source_step if self._rate < 1 and 0 < source_step * time_base < 1 else 1
        reorder_ticks = ((packet.pts or ticks) - ticks) / self._rate if self._rate else 0
        dts = max(self._last_dts + min_step, round((arrival_time + self._offset) / time_base))
        packet.dts, packet.pts, self._last_dts = dts, dts + round(reorder_ticks), dts

    def _measure_rate(self, source_time: float, arrival_time: float) -> None:
        checkpoints, previous = self._checkpoints, self._previous
        current = _Checkpoint(arrival_time, source_time, previous.packet_count + 1 if previous else 0)
        self._previous, self._first = current, self._first or current
        if previous and arrival_time - previous.arrival_time > _MAX_ARRIVAL_GAP_SECONDS:
            checkpoints.clear()
        if checkpoints and arrival_time - checkpoints[-1].arrival_time < _INTERVAL_SECONDS:
            return
        checkpoints.append(current)
        for limit in _RATE_LIMITS:
            count = round(limit.seconds / _INTERVAL_SECONDS)
            parts = list(checkpoints)[-count - 1 :: count // _PART_COUNT]
            if len(checkpoints) > count and _exceeds_limit(parts, limit, self._first):
                self._activate(parts[0], current)
                return

    def _activate(self, first: _Checkpoint, last: _Checkpoint) -> None:
        self._rate = max(0.0, _compute_rate(first, last))
        # Recover the time that a slow clock lost, by a step too short to be taken for a splice.
        lost_seconds = (1 - self._rate) * (last.arrival_time - first.arrival_time)
        self._offset = (
            last.source_time - last.arrival_time + min(max(0.0, lost_seconds), MAX_STEP_SECONDS / 2)
        )
        log.warning(
            "%s: its timestamps advance at %.2g times the rate of the clock; using arrival times instead",
            self._stream_name,
            self._rate,
        )


def _compute_rate(first: _Checkpoint, last: _Checkpoint) -> float:
    return (last.source_time - first.source_time) / (last.arrival_time - first.arrival_time)


def _exceeds_limit(checkpoints: list[_Checkpoint], limit: _RateLimit, origin: _Checkpoint) -> bool:
    rates = list(starmap(_compute_rate, pairwise(checkpoints)))
    first, last = checkpoints[0], checkpoints[-1]
    packet_count = last.packet_count - first.packet_count
    if max(rates) < limit.min_rate:
        frame_period = (last.source_time - first.source_time) / packet_count
        return frame_period < _MIN_FRAME_PERIOD_SECONDS or limit.seconds > _MIN_CONGESTION_SECONDS
    # A sender that catches up does not get ahead of the time since the connection began.
    is_ahead = _compute_rate(origin, last) > limit.max_rate
    is_paced = packet_count <= _MAX_PACKET_RATE * (last.arrival_time - first.arrival_time)
    return min(rates) > limit.max_rate and is_ahead and is_paced
