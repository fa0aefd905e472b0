"""Print a video's shots from an OpenCV loop: python opencv_loop.py VIDEO"""

import sys

import cv2

import streamseg


def print_shots(events):
    for event in events:
        if event.type == "shot.start":
            print(f"frame {event.frame} at {event.time:.2f} s: {event.transition}")


capture = cv2.VideoCapture(sys.argv[1])
if not capture.isOpened():
    sys.exit("OpenCV cannot open that video")

segmenter = streamseg.Segmenter()
while capture.grab():
    _, image = capture.retrieve()
    print_shots(segmenter.push(image, capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, format="bgr24"))
print_shots(segmenter.flush())
