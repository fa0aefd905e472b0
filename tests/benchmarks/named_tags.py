"""Naming accuracy from three examples per tag: `python -m tests.benchmarks.named_tags [DIRECTORY] [OPTIONS]`.

DIRECTORY contains single-shot clips of different scenes. Each round runs `learn` on a random half of them,
then analyses four new excerpts of every clip, each as a separate stream, and scores its longest shot.

With `--setups FILE`, DIRECTORY contains edited programs instead. FILE is JSON: `setups` maps a video's stem
to its [first frame, last frame, set-up] triples, and `programs` maps the stems of related videos to one
program. Each round teaches a video's recurring set-ups from up to two shots each, then names its other
labelled shots and every shot of the other programs.
"""

import argparse
import json
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from streamseg import analyze
from streamseg.analysis.tagging.contrast import CutContrast
from streamseg.analysis.tagging.descriptors import load_descriptor
from streamseg.analysis.tagging.examples import ExampleMatcher
from streamseg.analysis.tagging.metric import SequenceMetric
from streamseg.core.settings import Settings
from streamseg.core.sources import parse_source
from streamseg.core.tags import Tag
from streamseg.workflows.learn import extract_shots
from tests.benchmarks.excerpts import generate_scenes, write_excerpt


def predict_name(video, codebook, descriptor):
    events = analyze(video, codebook=str(codebook), descriptor=descriptor)
    ends = [event for event in events if event.type == "shot.end"]
    return max(ends, key=lambda end: end.frame - end.start_frame).name


def run_trial(scenes, descriptor, temporary_directory, rng):
    """Yield (expected name, predicted name) for each excerpt."""
    learned = rng.permutation(len(scenes))[: len(scenes) // 2]
    for number in learned:
        directory = temporary_directory / "examples" / f"scene{number}"
        directory.mkdir(parents=True)
        for example in range(3):
            write_excerpt(directory / f"{example}.mp4", scenes[number], rng.integers(30, 70), rng)
    codebook = temporary_directory / "codebook"
    learn = [sys.executable, "-m", "streamseg", "learn", temporary_directory / "examples", "--out", codebook]
    subprocess.run([*learn, "--descriptor", descriptor], check=True, stdout=subprocess.DEVNULL)
    for number, frames in enumerate(scenes):
        for _ in range(4):
            excerpt = write_excerpt(temporary_directory / "excerpt.mp4", frames, rng.integers(30, 70), rng)
            yield f"scene{number}" if number in learned else None, predict_name(excerpt, codebook, descriptor)


def extract_labelled_sequences(directory, labels, descriptor):
    """Return (set-up or None, sequence) for each detected shot, by the video's stem."""

    def find_setup(stem, shot):
        middle = (shot.start_frame + shot.end_frame) // 2
        setups = labels["setups"].get(stem, [])
        return next((setup for first, last, setup in setups if first <= middle <= last), None)

    return {
        video.stem: [
            (find_setup(video.stem, shot), shot.sequence)
            for shot in extract_shots(parse_source(video), Settings(descriptor=descriptor))
        ]
        for video in sorted(directory.iterdir())
        if video.suffix != ".json"
    }


def attach_max_radii(shots, metric):
    """Yield (set-up, (sequence, the limit that the cuts before it set))."""
    contrast = CutContrast(metric)
    for setup, sequence in shots:
        yield setup, (sequence, contrast.compute_max_radius(sequence))
        contrast.add_shot(sequence)


def count_outcomes(shots_by_video, programs, metric, rng, round_count):
    """Return the numbers of right, wrong and absent names for each kind of shot."""
    outcomes = defaultdict(Counter)
    shots_by_video = {video: list(attach_max_radii(shots, metric)) for video, shots in shots_by_video.items()}
    for video, shots in [*shots_by_video.items()] * round_count:
        sequences_by_setup = defaultdict(list)
        for index in rng.permutation(len(shots)):
            if shots[index][0]:
                sequences_by_setup[shots[index][0]].append(shots[index][1])
        tags, queries = [], []
        for setup, sequences in sequences_by_setup.items():
            examples = [sequence for sequence, _ in sequences[: min(2, len(sequences) - 1)]]
            if examples:
                tags.append(Tag(id=setup, name=setup, centroid=examples[0], centroids=examples, taught=True))
            kind = "taught set-ups" if examples else "other set-ups of the same video"
            queries += [(kind, setup, sequence) for sequence in sequences[len(examples) :]]
        queries += [
            ("other programs", None, sequence)
            for other, other_shots in shots_by_video.items()
            if programs.get(other, other) != programs.get(video, video)
            for _, sequence in other_shots
        ]
        matcher = ExampleMatcher(tags, metric)
        for kind, expected, (sequence, max_radius) in queries if tags else ():
            match = matcher.match(sequence, max_radius)
            outcomes[kind]["unnamed" if match is None else "right" if match.id == expected else "wrong"] += 1
    return outcomes


def measure_programs(options):
    labels = json.loads(options.setups.read_text())
    outcomes = count_outcomes(
        extract_labelled_sequences(options.directory, labels, options.descriptor),
        labels["programs"],
        SequenceMetric.from_descriptor(load_descriptor(options.descriptor)),
        np.random.default_rng(options.seed),
        options.rounds,
    )
    for kind, counts in sorted(outcomes.items(), reverse=True):
        rates = (
            f"{counts[outcome] / counts.total():.2%} {outcome}" for outcome in ("right", "wrong", "unnamed")
        )
        print(f"{counts.total()} queries from {kind}: {', '.join(rates)}")


def measure_clips(options):
    scenes, rng = generate_scenes(options.directory, options.seed), np.random.default_rng(options.seed)
    results = []
    for _ in range(options.rounds):
        with TemporaryDirectory() as temporary_directory:
            results += run_trial(scenes, options.descriptor, Path(temporary_directory), rng)
    learned = [(predicted == expected, predicted is None) for expected, predicted in results if expected]
    unlearned = [predicted is None for expected, predicted in results if not expected]
    accuracy, unnamed_fraction = np.mean(learned, axis=0)
    print(
        f"{len(learned)} excerpts of learned scenes: {accuracy:.1%} correct, {unnamed_fraction:.1%} unnamed"
    )
    print(f"{len(unlearned)} excerpts of other scenes: {np.mean(unlearned):.1%} unnamed")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", nargs="?", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--descriptor", default=Settings().descriptor)
    parser.add_argument("--setups", type=Path, metavar="FILE")
    options = parser.parse_args()
    if options.setups and not options.directory:
        parser.error("--setups requires DIRECTORY")
    (measure_programs if options.setups else measure_clips)(options)


if __name__ == "__main__":
    main()
