"""Scores on edited video. Each is a (numerator, denominator) pair."""

import json
from bisect import bisect_right
from collections import Counter
from itertools import combinations
from typing import NamedTuple

import av
import numpy as np
from PIL import Image, ImageOps

import streamseg
from tests.benchmarks.accuracy.truth import read_truth
from tests.support.video import write_video

TOLERANCE_FRAMES = 2
CHANNEL_SIZE = (480, 270)
MIN_SHOT_FRAMES = 10
MIN_MEAN_LEVEL = 20  # black frames and title cards look the same in every program


class TrueShot(NamedTuple):
    stem: str
    source_frame: int
    channel_frame: int
    is_repeat: bool


def is_near(frame, first, last):
    return first - TOLERANCE_FRAMES <= frame <= last + TOLERANCE_FRAMES


def score_boundaries(videos):
    true_counts, found_counts, false_count = Counter(), Counter(), 0
    for video in videos:
        truth = read_truth(video)
        unmatched = {shot.start_frame for shot in streamseg.shots(video)[1:]}
        for kind, ranges in (("cuts", [(cut, cut) for cut in truth["cuts"]]), ("gradual", truth["gradual"])):
            true_counts[kind] += len(ranges)
            for first, last in ranges:
                offsets = [(abs(2 * f - first - last), f) for f in unmatched if is_near(f, first, last)]
                if offsets:
                    unmatched.remove(min(offsets)[1])
                    found_counts[kind] += 1
        unsure = truth.get("unsure", [])
        false_count += sum(not any(is_near(frame, *span) for span in unsure) for frame in unmatched)
    return {
        "F1": (2 * found_counts.total(), found_counts.total() + false_count + true_counts.total()),
        "Cuts found": (found_counts["cuts"], true_counts["cuts"]),
        "Gradual transitions found": (found_counts["gradual"], true_counts["gradual"]),
    }


def list_middle_frames(truth, frame_count):
    """Return the middle frame of each true shot of at least MIN_SHOT_FRAMES."""
    transitions = [(cut, cut - 1) for cut in truth["cuts"]] + [tuple(span) for span in truth["gradual"]]
    middle_frames, start = [], 0
    for first, last in [*sorted(transitions), (frame_count, frame_count)]:
        if first - start >= MIN_SHOT_FRAMES:
            middle_frames.append((start + first) // 2)
        start = last + 1
    return middle_frames


def generate_channel(videos, true_shots):
    """Yield every video, then every third again: zoomed, dimmed and with a logo. Fill `true_shots`."""
    offset = 0
    for airing_index, video in enumerate(videos + videos[::3]):
        is_repeat, mean_levels = airing_index >= len(videos), []
        with av.open(video) as container:
            for frame in container.decode(video=0):
                image = ImageOps.pad(frame.to_image(), CHANNEL_SIZE, Image.Resampling.BILINEAR)
                if is_repeat:
                    image = ImageOps.fit(image, CHANNEL_SIZE, bleed=0.02).point(lambda v: v * 9 // 10)
                    image.paste("white", (420, 12, 460, 32))
                pixels = np.asarray(image)
                mean_levels.append(pixels.mean())
                yield pixels
        true_shots += [
            TrueShot(video.stem, middle, offset + middle, is_repeat)
            for middle in list_middle_frames(read_truth(video), len(mean_levels))
            if mean_levels[middle] >= MIN_MEAN_LEVEL
        ]
        offset += len(mean_levels)


def score_tags(videos, case_path, seed, descriptor):
    labels = json.loads((videos[0].parent / "channel.json").read_text())
    true_shots = []
    write_video(
        case_path, generate_channel(list(np.random.default_rng(seed).permutation(videos)), true_shots)
    )
    shots = streamseg.shots(case_path, descriptor=descriptor)
    start_frames = [shot.start_frame for shot in shots]
    first_tags, tag_programs, setup_shots, foreign_flags, repeat_flags = {}, {}, [], [], []
    for stem, source_frame, channel_frame, is_repeat in true_shots:
        tag = shots[bisect_right(start_frames, channel_frame) - 1].tag
        if is_repeat:
            if (stem, source_frame) in first_tags:
                repeat_flags.append(tag == first_tags[stem, source_frame])
            continue
        first_tags[stem, source_frame] = tag
        program = labels["programs"].get(stem, stem)
        foreign_flags.append(tag_programs.setdefault(tag, program) != program)
        setup_shots += [
            (stem, setup, tag)
            for first, last, setup in labels["setups"].get(stem, [])
            if first <= source_frame <= last
        ]
    pairs = Counter((a[1] == b[1], a[2] == b[2]) for a, b in combinations(setup_shots, 2) if a[0] == b[0])
    doubled_hits = 2 * pairs[True, True]
    return {
        "Shots with a tag of another program": (sum(foreign_flags), len(foreign_flags)),
        "Pairwise F on set-ups": (doubled_hits, doubled_hits + pairs[True, False] + pairs[False, True]),
        "Repeated shots with their earlier tag": (sum(repeat_flags), len(repeat_flags)),
    }
