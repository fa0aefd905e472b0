"""Profiles: the stages and defaults for each type of video."""

from typing import Literal, NamedTuple

from streamseg.core.settings import ProfileName


class Profile(NamedTuple):
    detectors: tuple[str, ...]
    """The names of its built-in detectors, in the order in which they run."""
    window_strategy: Literal["activities", "scenes"]
    freeze_after: float
    """The default of the setting `freeze_after`."""
    is_fixed_view: bool
    """The video comes from one fixed sensor: it has noise, few frames matter, and cuts are faults."""
    detects_silence: bool = False
    """The audio is read, and reports the condition `silence`."""


_PROFILES: dict[ProfileName, Profile] = {
    "broadcast": Profile(
        ("bars", "freeze"), "scenes", freeze_after=20.0, is_fixed_view=False, detects_silence=True
    ),
    "camera": Profile(
        ("freeze", "tampering", "activity"), "activities", freeze_after=6.0, is_fixed_view=True
    ),
}


def get_profile(name: ProfileName) -> Profile:
    return _PROFILES[name]
