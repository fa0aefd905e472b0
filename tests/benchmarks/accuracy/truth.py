"""The label file of a video."""

import json


def read_truth(video):
    return json.loads(video.with_suffix(".truth.json").read_text())
