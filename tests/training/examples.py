"""Encodes training videos, and extracts the detector's features and labels from them."""

import av
import numpy as np

from streamseg.analysis.shots.features import FeatureHistory
from streamseg.core.events import FramePosition
from streamseg.imaging.downscaling import AnalysisImage, Downscaler
from streamseg.imaging.frame import AnalysisFrame
from streamseg.imaging.letterbox import LetterboxTracker
from streamseg.media.synthetic import encode_video
from tests.training.editing import CUT, FLASH, NO_BOUNDARY, generate_edited_frames

MIN_FRAME_COUNT = 700


def write_training_video(path, clips, seed):
    """The label file is written last, so its existence marks the video as complete."""
    rng = np.random.default_rng(seed)
    fps = int(rng.choice([10, 15, 24, 25, 30, 50, 60], p=[0.04, 0.06, 0.25, 0.25, 0.28, 0.06, 0.06]))
    frames, labels = generate_edited_frames(clips, MIN_FRAME_COUNT, fps, rng)
    crf = rng.integers(14, 26) if rng.random() < 0.8 else rng.integers(26, 37)
    encode_video(
        path,
        frames,
        fps,
        options={"crf": str(crf), "preset": "superfast"},
        gop=int(rng.integers(12, 120)),
    )
    np.save(path.with_suffix(".npy"), labels)


def read_examples(path, seed):
    """Return (features, labels) pairs: with every frame decoded, and with simulated frame skipping."""
    rng, labels, downscaler = np.random.default_rng(seed), np.load(path.with_suffix(".npy")), Downscaler()
    with av.open(str(path)) as container:
        context = container.streams.video[0].codec_context
        context.thread_count = 1
        context.options = {"skip_loop_filter": rng.choice(["all", "default"]).item()}
        thumbnails = [(frame.time, downscaler.downscale_frame(frame)) for frame in container.decode(video=0)]
    # Augmentation: reverse time and flip vertically. Reversal moves each CUT label by one frame.
    reversed_thumbnails = [
        (timestamp, AnalysisImage(thumbnail.luma[::-1].copy(), thumbnail.chroma[::-1, ::-1].copy()))
        for (timestamp, _), (_, thumbnail) in zip(thumbnails, thumbnails[::-1], strict=True)
    ]
    reversed_labels = np.where(labels == CUT, NO_BOUNDARY, labels)[::-1]
    reversed_labels[len(labels) - np.flatnonzero(labels == CUT)] = CUT
    return [
        _build_example(*variant, decoded_indices)
        for variant in ((thumbnails, labels), (reversed_thumbnails, reversed_labels))
        for decoded_indices in (np.arange(len(labels)), _sample_decoded_indices(variant[1], rng))
    ]


def _sample_decoded_indices(labels, rng):
    """Simulate steps of up to four frames. As in the detector, a gap that may contain a cut is fetched."""
    gap_distributions = [
        [0, 1, 0, 0],
        [0, 0, 1, 0],
        [0, 0, 0, 1],
        [0.1, 0.1, 0.1, 0.7],
        [0.3, 0.6, 0.1, 0],
        [0.25] * 4,
    ]
    gaps = rng.choice([1, 2, 3, 4], len(labels), p=gap_distributions[rng.integers(len(gap_distributions))])
    decoded_indices = [0]
    for gap in gaps:
        indices = range(decoded_indices[-1] + 1, min(decoded_indices[-1] + gap + 1, len(labels)))
        nearby_labels = labels[max(0, indices.start - gap) : indices.stop + gap]
        fetch_probability = (
            0.55
            if CUT in labels[indices] or FLASH in labels[indices]
            else 0.25
            if CUT in nearby_labels
            else 0.1
        )
        decoded_indices += indices if rng.random() < fetch_probability else indices[-1:]
    return np.array(decoded_indices)


def _build_example(thumbnails, labels, decoded_indices):
    history, letterbox_tracker, feature_rows, step_labels = FeatureHistory(), LetterboxTracker(), [], []
    frames = []
    for step, frame_index in enumerate(decoded_indices):
        timestamp, thumbnail = thumbnails[frame_index]
        frames.append(
            AnalysisFrame(
                FramePosition(frame_index, timestamp),
                thumbnail,
                letterbox_tracker.update(thumbnail.luma, timestamp),
            )
        )
        feature_rows.append(history.compute_features(step, frames[-1:], frames[-32:-1])[0])
        gap_labels = labels[decoded_indices[step - 1] + 1 : frame_index + 1] if step else labels[:1]
        step_labels.append(
            CUT if CUT in gap_labels else NO_BOUNDARY if labels[frame_index] == FLASH else labels[frame_index]
        )
    return np.array(feature_rows, np.float16), np.array(step_labels, np.int8)
