"""`dtw` against dtaidistance's C code, in CPU time: `python -m tests.benchmarks.dtw`."""

import time
import timeit
from functools import partial

import numpy as np
from dtaidistance import dtw as peer
from dtaidistance import dtw_ndim as peer_ndim

from streamseg import dtw

SHAPES = [(8, 256), (32, 256), (128, 256), (512, 256), (8,), (32,), (128,), (1024,)]


def measure_microseconds(calls, rounds=7):
    """Return each call's minimum CPU time. Calls are interleaved, so that load affects all equally."""
    timers = [timeit.Timer(call, timer=time.process_time) for call in calls]
    for timer in timers:
        timer.timeit(1)
    counts = [1 + int(0.02 / timer.timeit(1)) for timer in timers]
    times = [[timer.timeit(n) / n for timer, n in zip(timers, counts, strict=True)] for _ in range(rounds)]
    return 1e6 * np.min(times, axis=0)


def main():
    rng = np.random.default_rng(0)
    print("shape       dtaidistance   float64 (times)    float32 (times); microseconds")
    for shape in SHAPES:
        pair = rng.standard_normal((2, *shape))
        peer_distance = peer.distance_fast if len(shape) == 1 else peer_ndim.distance_fast
        peer_time, *own_times = measure_microseconds(
            [partial(peer_distance, *pair), partial(dtw, *pair), partial(dtw, *pair.astype(np.float32))]
        )
        print(
            f"{shape!s:11} {peer_time:12.1f}",
            *(f"{own_time:10.1f} ({peer_time / own_time:4.1f}) " for own_time in own_times),
        )


if __name__ == "__main__":
    main()
