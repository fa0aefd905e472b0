"""Actions taught from other people: `python -m tests.benchmarks.taught_actions VIDEO...`.

Each video shows one person. Beside it, STEM.truth.json has `labels`: [first frame, last frame, action]
triples. For each video, `learn` gets every take of the others, and its own frames are then named.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np

from streamseg import Settings, analyze
from streamseg.media.synthetic import encode_video
from streamseg.storage.tags.codebook import write_codebook
from streamseg.workflows.learn import learn_codebook


def read_takes(video):
    return json.loads(video.with_suffix(".truth.json").read_text())["labels"]


def write_takes(video, directory):
    with av.open(video) as container:
        fps = container.streams.video[0].average_rate
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    for first, last, action in read_takes(video):
        (directory / action).mkdir(parents=True, exist_ok=True)
        encode_video(directory / action / f"{first}.mp4", frames[first : last + 1], round(float(fps)))


def measure_accuracy(video, codebook):
    expected = np.array([action for first, last, action in read_takes(video) for _ in range(first, last + 1)])
    events = analyze(video, profile="camera", codebook=codebook)
    segments = [segment for event in events if event.type == "window.segments" for segment in event.segments]
    names = np.repeat(
        [segment.name or "" for segment in segments], [s.end_frame - s.start_frame for s in segments]
    )
    return np.mean(names == expected), np.mean(names == "")


def main():
    videos, results = list(map(Path, sys.argv[1:])), []
    with TemporaryDirectory() as directory:
        for video in videos:
            write_takes(video, Path(directory, video.stem))
        for video in videos:
            others = [str(Path(directory, other.stem)) for other in videos if other != video]
            codebook = Path(directory, f"{video.stem}.codebook")
            write_codebook(codebook, learn_codebook(others, Settings(profile="camera"))[0])
            results.append(measure_accuracy(video, codebook))
            print("{}: {:.1%} right, {:.1%} unnamed".format(video.stem, *results[-1]))
    print("mean: {:.1%} right, {:.1%} unnamed".format(*np.mean(results, axis=0)))


if __name__ == "__main__":
    main()
