"""A live source whose timestamps disagree with the arrival of its packets."""

import socket
import threading
import time
from fractions import Fraction

import av
import numpy as np
import pytest

from streamseg import analyze
from streamseg.media.demux.arrival_clock import ArrivalClock
from tests.support.mock_camera import Transmitter, write_camera_clip
from tests.support.servers import HOST

FPS = 10
TIME_BASE = Fraction(1, 90_000)


def correct_times(source_times, arrival_times):
    clock, times = ArrivalClock("door"), []
    for source_time, arrival_time in zip(source_times, arrival_times, strict=True):
        packet = av.Packet(1)
        packet.time_base = TIME_BASE
        packet.pts = packet.dts = round(source_time / TIME_BASE)
        clock.correct_timestamps(packet, arrival_time)
        times.append(float(packet.pts * TIME_BASE))
    return np.array(times)


@pytest.mark.parametrize("rate", [0, 1 / 90, 0.5, 0.8, 2, 90])
def test_a_wrong_clock_is_replaced_by_arrival_times(rate, caplog):
    arrival_times = np.arange(1000) / FPS + np.random.default_rng(0).uniform(0, 0.05, 1000)
    times = correct_times(np.arange(1000) / FPS * rate, arrival_times)
    assert np.ptp(times[500:] - arrival_times[500:]) < 0.05
    assert np.diff(times).min() >= 0
    assert caplog.text.count("using arrival times") == 1


@pytest.mark.parametrize(
    "get_arrival_time",
    [
        pytest.param(lambda seconds: np.ceil(seconds / 2) * 2, id="bursts"),
        pytest.param(lambda seconds: np.where(seconds < 20, seconds, np.maximum(seconds, 27)), id="stall"),
        pytest.param(
            lambda seconds: np.interp(seconds, [0, 20, 23, 32, 200], [0, 20, 29, 32, 200]), id="congestion"
        ),
        pytest.param(
            lambda seconds: np.interp(seconds, [0, 5, 5.4, 9.5, 200], [0, 5, 9, 9.5, 200]), id="severe"
        ),
        pytest.param(
            lambda seconds: np.interp(seconds, [0, 5, 5.1, 65, 200], [0, 5, 35, 65, 200]), id="backlog"
        ),
        pytest.param(lambda seconds: seconds / 10, id="full speed"),
    ],
)
def test_a_right_clock_is_kept_however_packets_arrive(get_arrival_time):
    source_times = np.arange(1000) / FPS
    assert correct_times(source_times, get_arrival_time(source_times)) == pytest.approx(source_times)


def test_the_burst_after_long_congestion_keeps_its_duration():
    source_times = np.arange(600) / FPS
    times = correct_times(source_times, np.interp(source_times, [0, 5, 13, 30, 200], [0, 5, 29, 30, 200]))
    assert np.diff(times[130:]) == pytest.approx(1 / FPS, abs=1e-3)


def test_a_stream_with_a_slow_clock_is_timed_by_arrival(tmp_path, caplog):
    clip, is_done = write_camera_clip(tmp_path / "clip.mp4", (150, 50)), threading.Event()

    def serve_client(server):
        with server.accept()[0] as connection:
            transmitter = Transmitter(clip, connection.sendall)
            transmitter.period /= 20
            start_time = time.monotonic()
            for index in range(400):
                if is_done.wait(start_time + index / 25 - time.monotonic()):
                    return
                transmitter.send(index)

    with socket.create_server((HOST, 0)) as server:
        threading.Thread(target=serve_client, args=[server]).start()
        events = analyze(f"tcp://{HOST}:{server.getsockname()[1]}")
        try:
            first, second = (next(e for e in events if e.type == "shot.start" and e.frame) for _ in range(2))
        finally:
            is_done.set()
            events.close()
    assert second.time - first.time == pytest.approx(2, abs=0.7)
    assert caplog.text.count("using arrival times") == 1
