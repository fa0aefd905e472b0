"""Validation of the settings that depend on the kind of source."""

from streamseg.core.settings import Settings
from streamseg.core.sources import Source
from streamseg.errors import InputError


def validate_position_range(source: Source, settings: Settings, *, is_live: bool) -> None:
    """Raise InputError if `settings` has a `start` or an `end` for a live source."""
    if is_live and (settings.start or settings.end):
        raise InputError(f"{source.display} is live; a start or an end needs --no-live")
