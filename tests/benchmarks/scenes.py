"""Scenes of programs joined end to end: `python -m tests.benchmarks.scenes DIRECTORY [OPTIONS]`.

DIRECTORY contains edited videos. For each seed, their frames are letterboxed, concatenated in a random order
and analysed as one stream at 25 frames a second.

`--setups FILE` is JSON: `programs` maps the stems of related videos to one program, and `setups` maps a
video's stem to its [first frame, last frame, set-up] triples, from which dialogues are derived.
"""

import argparse
import json
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from PIL import Image, ImageOps

from tests.support.events import get_boundary_frames, get_frame_labels, run_segmenter

FRAME_SIZE = (256, 144)
TOLERANCE_FRAMES = 2
MAX_FADE_FRAMES = 50  # at a join within a fade through black, the shot starts after the fade
MAX_DIALOGUE_SHOTS = 3  # from one shot to the next of its set-up
VIDEO_SUFFIXES = {".mp4", ".mkv", ".mov", ".avi", ".webm", ".ts"}


class Airing(NamedTuple):
    stem: str
    program: str
    start: int
    end: int


def generate_channel_frames(videos, programs, airings):
    """Yield the RGB frames of `videos`, and append the frame range of each to `airings`."""
    frame_count = 0
    for video in videos:
        start = frame_count
        with av.open(video) as container:
            for frame in container.decode(video=0):
                scale = min(FRAME_SIZE[0] / frame.width, FRAME_SIZE[1] / frame.height)
                size = {"width": round(frame.width * scale), "height": round(frame.height * scale)}
                image = Image.fromarray(frame.to_ndarray(format="rgb24", interpolation="AREA", **size))
                frame_count += 1
                yield np.asarray(ImageOps.pad(image, FRAME_SIZE))
        airings.append(Airing(video.stem, programs.get(video.stem, video.stem), start, frame_count))


def list_dialogue_cuts(airings, setups, cuts):
    """Return the cuts that lie between two nearby shots of one set-up."""
    dialogue_cuts = set()
    for airing in airings:
        shots = setups.get(airing.stem, [])
        for index, (first, last, setup) in enumerate(shots):
            for later_first, later_last, later_setup in shots[index + 1 :]:
                start, end = (
                    airing.start + (first + last) // 2,
                    airing.start + (later_first + later_last) // 2,
                )
                spanned = [cut for cut in cuts if start < cut <= end]
                if setup == later_setup and len(spanned) <= MAX_DIALOGUE_SHOTS:
                    dialogue_cuts.update(spanned)
    return dialogue_cuts


def count_foreign_frames(airings, labels):
    """Count the frames whose label covers more frames of another program."""
    program_counts = defaultdict(Counter)
    for airing in airings:
        for label in labels[airing.start : airing.end]:
            program_counts[label][airing.program] += 1
    return sum(counts.total() - max(counts.values()) for counts in program_counts.values())


def score_channel(airings, setups, cuts, labels):
    """Return (count, total) by measure. `labels` has one label for each frame."""
    boundaries = {frame for frame in range(1, len(labels)) if labels[frame] != labels[frame - 1]}
    joins = [later.start for earlier, later in pairwise(airings) if earlier.program != later.program]
    nearest_cuts = {join: min(cuts, key=lambda cut: abs(cut - join), default=0) for join in joins}
    inner_cuts = {cut for cut in cuts if all(abs(cut - a.start) > TOLERANCE_FRAMES for a in airings)}
    dialogue_cuts = list_dialogue_cuts(airings, setups, cuts)
    return {
        "joins that are boundaries": (
            sum(any(abs(frame - join) <= TOLERANCE_FRAMES for frame in boundaries) for join in joins),
            len(joins),
        ),
        "joins whose nearest shot boundary is a boundary": (
            sum(
                cut in boundaries and abs(cut - join) <= MAX_FADE_FRAMES for join, cut in nearest_cuts.items()
            ),
            len(joins),
        ),
        "dialogue cuts that are boundaries": (len(dialogue_cuts & boundaries), len(dialogue_cuts)),
        "within-program cuts that are boundaries": (len(inner_cuts & boundaries), len(inner_cuts)),
        "segments per video": (len(boundaries) + 1, len(airings)),
        "frames with another program's label": (count_foreign_frames(airings, labels), len(labels)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--setups", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    truth = json.loads(options.setups.read_text()) if options.setups else {"programs": {}, "setups": {}}
    videos = sorted(path for path in options.directory.iterdir() if path.suffix in VIDEO_SUFFIXES)
    for seed in options.seeds:
        airings, shuffled = [], np.random.default_rng(seed).permutation(videos)
        events = run_segmenter(generate_channel_frames(shuffled, truth["programs"], airings))
        scores = score_channel(
            airings, truth["setups"], get_boundary_frames(events), get_frame_labels(events)
        )
        print(f"Seed {seed}")
        for measure, (count, total) in scores.items():
            print(f"  {measure}: {count} / {total} = {count / max(1, total):.3f}", flush=True)


if __name__ == "__main__":
    main()
