"""Accuracy on labelled video: `python -m tests.benchmarks.accuracy SUITE DIRECTORY`.

Beside each video, STEM.truth.json holds its labels. Frames count from 0, and a range is [first, last].

boundaries  `cuts`: the first frame of each new shot. `gradual`: the range of each transition.
            `unsure` (optional): ranges in which a boundary is not scored.
tags        The same, and DIRECTORY/channel.json. Its `setups` maps a stem to [first, last, set-up] triples,
            and its `programs` maps the stems of related videos to one program.
alerts      `occupied`: ranges with an object in view. `unknown` (optional): ranges that are not scored.
            `frame_count` (optional): the number of frames to use. The video starts with an empty view.
tampering   `tamper_start` (above 0) and `tamper_complete`: the frames at which the tampering starts and is
            complete. It lasts to the end of the video.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks.accuracy.cameras import score_alerts, score_tampering
from tests.benchmarks.accuracy.edited import score_boundaries, score_tags
from tests.benchmarks.excerpts import list_videos


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", choices=["boundaries", "tags", "alerts", "tampering"])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--seed", type=int, default=0, help="for tags: the order of the videos")
    parser.add_argument("--descriptor", default="builtin", help="for tags")
    arguments = parser.parse_args()
    videos = list_videos(arguments.directory) if arguments.directory.is_dir() else []
    if not videos:
        parser.error(f"no videos in {arguments.directory}")
    with TemporaryDirectory() as directory:
        case_path = Path(directory, "case.mp4")
        match arguments.suite:
            case "boundaries":
                scores = score_boundaries(videos)
            case "tags":
                scores = score_tags(videos, case_path, arguments.seed, arguments.descriptor)
            case "alerts":
                scores = score_alerts(videos, case_path)
            case _:
                scores = score_tampering(videos, case_path)
    for name, (numerator, denominator) in scores.items():
        ratio = f"{numerator / denominator:.3f}" if denominator else "undefined"
        print(f"{name}: {ratio} ({numerator:g} / {denominator:g})")


if __name__ == "__main__":
    main()
