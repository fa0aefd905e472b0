"""Print a video's shots from a PyAV loop: python pyav_loop.py VIDEO"""

import sys

import av

import streamseg


def print_shots(events):
    for event in events:
        if event.type == "shot.start":
            print(f"frame {event.frame} at {event.time:.2f} s: {event.transition}")


segmenter = streamseg.Segmenter()
with av.open(sys.argv[1]) as container:
    for frame in container.decode(video=0):
        print_shots(segmenter.push(frame))
print_shots(segmenter.flush())
