"""A generated fixed camera: a wide, still view with sensor noise, and a small moving figure."""

import numpy as np

from streamseg.media.synthetic import Scene

ACTIVITIES = ("empty", "walk", "wave", "jump", "crowd")


def _draw_figure(frame, x, y, arms=0.0):
    """Draw a figure a sixth of the frame's height, at fractions (x, y) of the frame's size."""
    height, width = frame.shape[:2]
    unit, left, top = height / 48, x * width, y * height
    for dx, dy, w, h in ((0, 0, 2.4, 8), (-2.5, 2 - 2.5 * arms, 2.5, 1), (2.4, 2 - 2.5 * arms, 2.5, 1)):
        rows = slice(round(top + dy * unit), round(top + (dy + h) * unit))
        frame[rows, round(left + dx * unit) : round(left + (dx + w) * unit)] = (15, 15, 25)


def generate_activity_frames(plan, fps=10, size=(320, 180), seed=0):
    """RGB frames for a list of (activity, seconds)."""
    rng = np.random.default_rng(seed)
    background = Scene(0, size, seed).render_frame(0) // 2 + 70
    noisy_backgrounds = [
        np.clip(background + rng.normal(0, 2.5, (*background.shape[:2], 1)), 0, 255).astype(np.uint8)
        for _ in range(13)
    ]
    for activity, seconds in plan:
        phase, tempo = rng.uniform(0, 10), rng.uniform(0.85, 1.15)
        for index in range(round(seconds * fps)):
            frame, time = noisy_backgrounds[rng.integers(13)].copy(), phase + tempo * index / fps
            if activity == "walk":
                _draw_figure(frame, 0.1 + 0.8 * abs(time / 4 % 2 - 1), 0.72)
            elif activity == "wave":
                _draw_figure(frame, 0.2, 0.4, np.sin(5 * time))
            elif activity == "jump":
                _draw_figure(frame, 0.8, 0.4 - 0.08 * abs(np.sin(2.5 * time)))
            elif activity == "crowd":
                for person in range(5):
                    _draw_figure(
                        frame,
                        0.5 + 0.3 * np.sin(0.7 * time + 2 * person),
                        0.2 + 0.1 * np.sin(time + person),
                    )
            yield frame


def generate_activity_plan(seconds, rng):
    plan = []
    while sum(length for _, length in plan) < seconds:
        choices = [name for name in ACTIVITIES if not plan or name != plan[-1][0]]
        plan.append((str(rng.choice(choices)), int(np.exp(rng.uniform(np.log(9), np.log(90))))))
    return plan
