"""Recognition of known clips: `python -m tests.benchmarks.references PROGRAMS [--seed N]`.

PROGRAMS is a directory of edited videos. Excerpts of 4 to 15 s are the references, and distorted copies of
other excerpts fill the library to 1,000. Each excerpt is aired once between other footage, at another size,
frame rate and speed, with a logo, as H.264; with `--tone`, also with another offset, gain and gamma.
Then the programs themselves are searched for false matches.
An airing is exact within 2 frames, and prompt within 3 s.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
from PIL import Image

from streamseg.analysis.emitter import EventEmitter
from streamseg.analysis.references.alignment import Aligner
from streamseg.analysis.references.fingerprint import LUMA_SIZE, SAMPLE_RATE, compute_fingerprint
from streamseg.analysis.references.library import ReferenceLibrary
from streamseg.analysis.references.matcher import ReferenceMatcher
from streamseg.core.events import FramePosition
from streamseg.core.state import StreamState
from streamseg.imaging.downscaling import Downscaler, FrameSample
from streamseg.imaging.frame import AnalysisFrame
from streamseg.imaging.letterbox import LetterboxTracker
from streamseg.media.synthetic import encode_video
from tests.benchmarks.excerpts import list_videos, read_downscaled

FPS, LIBRARY_SIZE, FILLER_SECONDS, DISTRACTOR_SECONDS = 25, 1000, 2, 30


def iter_samples(images, fps):
    downscaler = Downscaler()
    for index, image in enumerate(images):
        yield FrameSample(FramePosition(index, index / fps), downscaler.downscale_array(image, "rgb24"))


def match_images(library, images, fps):
    """Return (start event, end event) pairs, and the matcher's CPU seconds."""
    emitter, letterbox, seconds = (
        EventEmitter("tv", "tv", StreamState(), records_changes=False),
        LetterboxTracker(),
        0,
    )
    matcher = ReferenceMatcher(library, emitter)
    for position, thumbnail, *_ in iter_samples(images, fps):
        frame = AnalysisFrame(position, thumbnail, letterbox.update(thumbnail.luma, position.time))
        emitter.seen_frame, seconds = position.frame, seconds - time.thread_time()
        matcher.process_frame(frame, ())
        seconds += time.thread_time()
    matcher.flush(FramePosition(position.frame + 1, position.time + 1 / fps))
    events = emitter.take_events()
    return [pair for pair in zip(events[::2], events[1::2], strict=True) if pair[1].fraction], seconds


def choose_excerpts(programs, rng):
    """Return (program, first frame, end frame) by name, for about half of the footage."""
    excerpts = {}
    for program, images in programs.items():
        first = int(rng.integers(50))
        while (end := first + int(rng.integers(4 * FPS, 15 * FPS))) <= len(images):
            excerpts[f"{program}-{first}"] = program, first, end
            first = end + int(rng.integers(4 * FPS, 15 * FPS))
    return excerpts


def build_library(programs, excerpts, rng):
    prints = {
        name: compute_fingerprint(iter_samples(images, FPS), 1 / FPS) for name, images in programs.items()
    }
    references = {name: prints[program][first:end] for name, (program, first, end) in excerpts.items()}
    joined, length = np.concatenate(list(prints.values())), DISTRACTOR_SECONDS * SAMPLE_RATE
    while len(references) < LIBRARY_SIZE:
        first = rng.integers(len(joined) - length)
        part = joined[first : first + length].copy()
        cells = np.roll(part[:, :LUMA_SIZE].reshape(length, 9, 16)[:, ::-1], rng.integers(2, 15), axis=2)
        part[:, :LUMA_SIZE] = cells.reshape(length, -1)
        references[f"distractor-{len(references)}"] = part
    return ReferenceLibrary(references)


def air_excerpt(images, filler, path, rng, changes_tone):
    """Return the decoded broadcast, its frame rate, and the airing's first and end frames."""
    fps, speed = int(rng.choice([24, 25, 30, 50])), rng.uniform(0.95, 1.05)
    size = [(160, 90), (256, 144), (176, 144)][rng.integers(3)]
    aired = [images[int(index)] for index in np.arange(0, len(images), speed * FPS / fps)]
    filler = [image[::-1, ::-1] for image in filler[: FILLER_SECONDS * fps]]
    levels = np.arange(256)
    if changes_tone:
        offset, gain, gamma = rng.uniform([-20, 0.8, 0.8], [20, 1.2, 1.25])
        levels = offset + 255 * gain * (levels / 255) ** gamma
    table = levels.clip(0, 255).astype(np.uint8)

    def render_frame(image):
        image = table[np.array(Image.fromarray(image).resize(size, Image.Resampling.BILINEAR))]
        image[size[1] // 18 : size[1] // 6, -size[0] // 5 : -size[0] // 25] = (250, 240, 60)
        return image

    encode_video(path, map(render_frame, filler + aired + filler), fps, options={"crf": "28"})
    with av.open(path) as container:
        decoded = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    return decoded, fps, len(filler), len(filler) + len(aired)


def measure_airings(library, programs, excerpts, rng, changes_tone):
    found_count = exact_count = prompt_count = 0
    with TemporaryDirectory() as directory:
        for name, (program, first, end) in excerpts.items():
            filler = programs[rng.choice([other for other in programs if other != program])][30:]
            images, fps, first, end = air_excerpt(
                programs[program][first:end], filler, Path(directory, "tv.mp4"), rng, changes_tone
            )
            matches, _ = match_images(library, images, fps)
            is_found = [match.reference for _, match in matches] == [name]
            is_exact = (
                is_found and max(abs(matches[0][1].start_frame - first), abs(matches[0][1].frame - end)) <= 2
            )
            is_prompt = is_found and matches[0][0].seen_frame - first <= 3 * fps
            if not (is_exact and is_prompt):
                reported = [(m.reference, m.start_frame, m.frame, start.seen_frame) for start, m in matches]
                print(f"  {name}, frames {first} to {end} at {fps} fps: {reported}")
            found_count, exact_count, prompt_count = (
                found_count + is_found,
                exact_count + is_exact,
                prompt_count + is_prompt,
            )
    print(f"{len(excerpts)} airings: {found_count} found, {exact_count} exact, {prompt_count} prompt")


def measure_programs(library, programs, excerpts):
    false_count = cpu_seconds = 0
    for program, images in programs.items():
        matches, seconds = match_images(library, images, FPS)
        cpu_seconds += seconds
        for _, match in matches:
            source, first, end = excerpts.get(match.reference, (None, 0, 0))
            if source != program or not first < (match.start_frame + match.frame) / 2 < end:
                false_count += 1
                print(f"  {program}, frames {match.start_frame} to {match.frame}: {match.reference}")
    video_seconds = sum(map(len, programs.values())) / FPS
    print(f"{false_count} false in {video_seconds:.0f} s; {cpu_seconds / video_seconds:.1%} of a core")


def measure_exhaustive_alignment(library):
    aligners = [Aligner(reference.fingerprint, None) for reference in library.references]
    start = time.thread_time()
    for index, vector in enumerate(library.references[0].fingerprint[:SAMPLE_RATE]):
        for aligner in aligners:
            aligner.push(index, vector)
    print(f"without the iterative schedule: {time.thread_time() - start:.0%} of a core")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tone", action="store_true")
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    programs = {video.stem: read_downscaled(video) for video in list_videos(arguments.programs)}
    excerpts = choose_excerpts(programs, rng)
    library = build_library(programs, excerpts, rng)
    measure_airings(library, programs, excerpts, rng, arguments.tone)
    measure_programs(library, programs, excerpts)
    measure_exhaustive_alignment(library)


if __name__ == "__main__":
    main()
