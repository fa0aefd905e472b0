"""Search by example: `python -m tests.benchmarks.search speed|shots|scenes [DIRECTORY] [--seed N]`.

DIRECTORY contains edited videos for `shots`, and single-shot clips for `scenes`.
`shots` retrieves the shot that an excerpt came from, and `scenes` every shot of its set-up. An excerpt is
downscaled, zoomed, retimed, dimmed and encoded again. "Mean vectors" is the same search with each shot
replaced by its mean descriptor vector. `speed` times `ShotIndex` on 100,000 random shots.
"""

import argparse
import itertools
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from msgspec.structs import replace

from streamseg.analysis.search import ShotIndex
from streamseg.analysis.tagging.descriptors import load_descriptor
from streamseg.core.settings import Settings
from streamseg.core.sources import parse_source
from streamseg.core.tags import REGION_COUNT, ShotRecord
from streamseg.workflows.learn import extract_shots
from tests.benchmarks.excerpts import (
    generate_clips,
    generate_scenes,
    list_videos,
    read_downscaled,
    write_excerpt,
)
from tests.support.video import write_video


def extract_video_shots(video):
    return extract_shots(parse_source(video), Settings())


def extract_sequences(video):
    return [shot.sequence for shot in extract_video_shots(video)]


def replace_with_mean(sequence):
    return sequence.mean(axis=0, keepdims=True, dtype=np.float32).repeat(REGION_COUNT, axis=0)


def measure_speed(rng, shot_count=100_000, dimension_count=128):
    def generate_noise(norm, *shape):
        return rng.standard_normal((*shape, dimension_count), np.float32) * (norm / dimension_count**0.5)

    for title, cluster_count, tag_count in (
        ("500 tags", 500, 500),
        ("one tag", 1, 1),
        ("all distinct", shot_count, shot_count),
    ):
        centroids = generate_noise(1, cluster_count)
        fields = {
            "stream": "s",
            "source": "s",
            "start_frame": 0,
            "end_frame": 1,
            "start_time": 0,
            "end_time": 1,
        }
        shots = []
        for number in range(shot_count):
            sequence = (
                centroids[number % cluster_count]
                + generate_noise(0.3, 1)
                + generate_noise(0.1, REGION_COUNT).cumsum(axis=0)
            )
            shots.append(
                ShotRecord(**fields, tag=f"t{number % tag_count}", sequence=sequence.astype(np.float16))
            )
        start_time = time.process_time()
        index = ShotIndex(shots)
        build_seconds = time.process_time() - start_time
        index.search([shots[0].sequence])
        search_seconds, correct_count = [], 0
        for number in rng.integers(shot_count, size=20):
            query = shots[number].sequence[2:7] + generate_noise(0.2, 1)
            start_time = time.process_time()
            correct_count += index.search([query])[0].shot is shots[number]
            search_seconds.append(time.process_time() - start_time)
        print(
            f"{title}: index {build_seconds:.2f} s, "
            f"slowest search {max(search_seconds):.3f} s, {correct_count} of 20 correct"
        )


def iter_videos(directory, temporary_directory, seed):
    """Yield (video, frames to take excerpts from). With `directory`, generated ones are distractors."""
    if directory:
        yield from ((video, read_downscaled(video)) for video in list_videos(directory))
    for first_scene in itertools.count(0, 20):
        frames = [
            frame
            for number in range(first_scene, first_scene + 20)
            for frame in generate_clips(number, 25, seed)
        ]
        yield write_video(temporary_directory / f"{first_scene}.mp4", frames), [] if directory else frames


def measure_shot_retrieval(directory, temporary_directory, rng, seed):
    """The one relevant shot is the one that the excerpt was cut from."""
    stored_shots, queries = [], []
    for video, frames in iter_videos(directory, temporary_directory, seed):
        for shot in extract_video_shots(video):
            stored_shots.append(shot)
            footage = frames[shot.start_frame : shot.end_frame]
            if len(footage) >= 20:
                length = min(int(len(footage) * rng.uniform(0.5, 1)), 100)
                queries.append(
                    (
                        shot,
                        extract_sequences(write_excerpt(temporary_directory / "q.mp4", footage, length, rng)),
                    )
                )
        if len(stored_shots) >= 500:
            break
    print(f"{len(queries)} excerpts among {len(stored_shots)} shots")
    for title, transform in (("DTW", lambda sequence: sequence), ("mean vectors", replace_with_mean)):
        transformed = {shot: replace(shot, sequence=transform(shot.sequence)) for shot in stored_shots}
        index = ShotIndex(list(transformed.values()))
        top_one_count = top_five_count = forward_count = 0
        for shot, query_sequences in queries:
            query_sequences = [transform(sequence) for sequence in query_sequences]
            results = [hit.shot for hit in index.search(query_sequences, 5)]
            top_one_count += transformed[shot] in results[:1]
            top_five_count += transformed[shot] in results
            forward_distance, reverse_distance = (
                ShotIndex([replace(shot, sequence=transform(sequence))]).search(query_sequences)[0].distance
                for sequence in (shot.sequence, shot.sequence[::-1])
            )
            forward_count += (
                0.5 if np.isclose(forward_distance, reverse_distance) else forward_distance < reverse_distance
            )
        fractions = np.array([top_one_count, top_five_count, forward_count]) / len(queries)
        print("{}: F {:.3f}, among five {:.3f}, nearer than its reverse {:.3f}".format(title, *fractions))


def measure_scene_retrieval(directory, temporary_directory, rng, seed):
    """The relevant shots are all those that were cut from the excerpt's clip."""
    footage = generate_scenes(directory, seed)
    relevant_count = -(-500 // len(footage))
    stored_shots, queries = [], []
    for number, frames in enumerate(footage):
        for excerpt_index in range(relevant_count + 4):
            shots = extract_video_shots(
                write_excerpt(temporary_directory / f"{number}.mp4", frames, rng.integers(20, 50), rng)
            )
            longest = max(shots, key=lambda shot: shot.end_frame - shot.start_frame)
            (stored_shots if excerpt_index < relevant_count else queries).append(longest)
    print(f"{len(queries)} excerpts among {len(stored_shots)} shots, {relevant_count} of them relevant")
    radius = load_descriptor(Settings().descriptor).radius
    for title, transform in (("DTW", lambda sequence: sequence), ("mean vectors", replace_with_mean)):
        index = ShotIndex([replace(shot, sequence=transform(shot.sequence)) for shot in stored_shots])
        scores = []
        for query in queries:
            hits = index.search([transform(query.sequence)], len(stored_shots))
            relevant = np.array([hit.shot.source == query.source for hit in hits])
            within_radius_count = sum(hit.distance <= radius for hit in hits)
            scores.append(
                [
                    relevant[:relevant_count].mean(),
                    2 * relevant[:within_radius_count].sum() / (within_radius_count + relevant_count),
                ]
            )
        print(
            "{}: F {:.3f} of the first {relevant_count}, {:.3f} within the radius".format(
                title, *np.mean(scores, axis=0), relevant_count=relevant_count
            )
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["speed", "shots", "scenes"])
    parser.add_argument("directory", nargs="?", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    if options.measure == "speed":
        measure_speed(rng)
        return
    measure = measure_shot_retrieval if options.measure == "shots" else measure_scene_retrieval
    with TemporaryDirectory() as temporary_directory:
        measure(options.directory, Path(temporary_directory), rng, options.seed)


if __name__ == "__main__":
    main()
