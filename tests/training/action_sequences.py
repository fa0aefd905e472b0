"""Generated feature sequences of actions, and re-edits of labelled sequences."""

import numpy as np

from streamseg.algorithms.arrays import find_run_edges

POSE_DIMENSIONS = 10
RETRACE_PROBABILITY = 0.7  # a gesture returns through its key poses in reverse order
REPEAT_PROBABILITY = 0.15
HOLD_PROBABILITY = 0.4  # the actor pauses at a key pose
EDITS_PER_RECORDING, SMOOTHED_EDIT_COUNT = 18, 2


def generate_training_set(sequence_count, seed):
    """Yield features, labels, and a labelled source in the same feature space."""
    rng = np.random.default_rng(seed)
    for index in range(sequence_count):
        if index % 10 == 9:
            features, labels = generate_recording(rng, rng.integers(2, 8))
            yield features, labels, None
        else:
            features, labels = generate_performance(rng, action_count=12)
            is_source = labels >= 8
            source = features[is_source], labels[is_source]
            yield *edit_recording(features[~is_source], labels[~is_source], rng), source


def load_recordings(directory):
    """Return the `features` and `labels` of each .npz file in `directory`."""
    files = [np.load(path) for path in sorted(directory.glob("*.npz"))]
    if len(files) < 2:
        raise SystemExit(f"{directory} must hold two or more .npz files")
    return [(file["features"].astype(float), file["labels"]) for file in files]


def generate_edits(recordings, seed):
    """Yield re-edits of real recordings, like `generate_training_set`. Some have no abrupt cut."""
    rng = np.random.default_rng(seed)
    for recording in recordings:
        for index in range(EDITS_PER_RECORDING):
            features, labels = edit_recording(*recording, rng)
            yield smooth_features(features) if index < SMOOTHED_EDIT_COUNT else features, labels, None


def smooth_features(features):
    """A moving average over nine frames, which turns every cut into a gradual change."""
    padded = np.pad(features, ((4, 4), (0, 0)), "edge")
    return np.lib.stride_tricks.sliding_window_view(padded, 9, axis=0).mean(axis=2)


def generate_recording(rng, segment_count=6, dims=60):
    """Four recurring activities with uneven lengths, which oscillate with probability 0.5."""
    lengths = np.exp(rng.uniform(2.4, 5.3, segment_count)).astype(int)
    labels = np.repeat(rng.integers(1, 4, segment_count).cumsum() % 4, lengths)
    poses, amplitudes, phases = rng.normal(size=(3, 4, dims))[:, labels]
    angles = (rng.uniform(0.15, 0.6, 4)[labels] * np.arange(len(labels)))[:, None]
    noise = rng.normal(0, rng.choice([0.03, 0.3, 1]), poses.shape)
    return poses + rng.integers(2) * amplitudes * np.sin(angles + 7 * phases) + noise, labels


def generate_gesture(rng, length):
    """Return poses that leave the rest pose (0), pass through key poses, and return to it."""
    key_poses = 0.7 * rng.normal(size=(rng.integers(1, 4), POSE_DIMENSIONS)) + rng.normal(
        size=POSE_DIMENSIONS
    )
    if rng.random() < RETRACE_PROBABILITY:
        key_poses = np.vstack([key_poses, key_poses[:-1][::-1]])
    cycle = np.vstack([key_poses, key_poses[:1] * rng.uniform(0, 0.8)])
    cycle_count = 1 + (rng.random() < REPEAT_PROBABILITY) * rng.integers(1, 3)
    path = np.tile(cycle, (cycle_count, 1))[:-1] * rng.uniform(0.4, 1.1)
    path = np.pad(np.repeat(path, 1 + (rng.random(len(path)) < HOLD_PROBABILITY), axis=0), ((2, 2), (0, 0)))
    durations = np.exp(rng.normal(0, 0.6, len(path) - 1))
    durations[[0, -1]] = rng.uniform(0.01, 0.2, 2) * durations[1:-1].sum()
    positions = np.interp(
        np.linspace(0, durations.sum(), length), np.r_[0, durations.cumsum()], range(len(path))
    )
    indices = np.minimum(positions.astype(int), len(path) - 2)
    easing = (1 - np.cos(np.pi * (positions - indices)))[:, None] / 2
    return path[indices] + easing * (path[indices + 1] - path[indices])


def generate_gait(rng, length):
    """Return periodic poses that never rest."""
    angles = 2 * np.pi * np.arange(length)[:, None] / rng.uniform(12, 40)
    mean, amplitudes, phases = rng.normal(size=(3, POSE_DIMENSIONS))
    return rng.uniform(0.3, 0.8) * (mean + amplitudes * np.sin(angles + 7 * phases))


def generate_performance(rng, action_count=8, dims=120):
    """One actor's consecutive actions, observed through random non-linear features with correlated noise."""
    lengths = (rng.uniform(55, 110) * rng.uniform(0.7, 1.3, action_count)).astype(int)
    gait_probability, clip_offset = rng.choice([0, 0.15, 0.7]), rng.choice([0, 0.16, 0.4])
    poses = np.vstack(
        [
            (generate_gait if rng.random() < gait_probability else generate_gesture)(rng, length)
            + clip_offset * rng.normal(size=POSE_DIMENSIONS)
            for length in lengths
        ]
    )
    poses += rng.uniform(0, 0.04) * rng.normal(size=poses.shape).cumsum(axis=0)
    frequencies = rng.normal(size=(POSE_DIMENSIONS, dims)) * rng.uniform(0.15, 0.5)
    features = np.cos(poses @ frequencies + rng.uniform(0, 2 * np.pi, dims))
    noise, correlation = rng.normal(size=features.shape), rng.uniform(0.3, 0.9)
    for index in range(1, len(noise)):
        noise[index] += correlation * noise[index - 1]
    noise *= rng.uniform(0.15, 0.6) * features.std(axis=0).mean() / noise.std()
    return features + noise, np.repeat(np.arange(action_count), lengths)


def select_actions(labels, rng):
    """Return the frame indices of each of two to eight consecutive actions."""
    actions = np.split(np.arange(len(labels)), find_run_edges(labels)[1:-1])
    count = min(rng.integers(2, 9), len(actions))
    return actions[rng.integers(len(actions) - count + 1) :][:count]


def edit_recording(features, labels, rng):
    """Cut the middle from about half the actions, append up to two of the middles, and drop some frames."""
    kept, middles = [], []
    for frames in select_actions(labels, rng):
        ends = rng.integers(12, 25) if rng.random() < 0.55 else len(frames)
        inner = np.minimum(frames - frames[0], frames[-1] - frames) >= ends
        kept.append(frames[~inner])
        middles.append(frames[inner])
    recurrences = [middles[index] for index in rng.permutation(len(middles) - 1) if len(middles[index]) >= 25]
    order = np.concatenate(kept + recurrences[: rng.integers(3)])
    dropped = np.flatnonzero(rng.random(len(order)) < 0.03)[:, None] + np.arange(5)
    order = np.delete(order, dropped[dropped < len(order)])
    return features[order], labels[order]
