"""Formatting of untrusted text and exceptions for logs and terminals."""

import traceback
from pathlib import Path
from unicodedata import category, normalize

from streamseg.core.redaction import redact_secrets


def format_condition(condition: str, zone: str | None) -> str:
    return f"{condition} ({zone})" if zone else condition


def escape_control_characters(text: str) -> str:
    """Return `text` as one line, with newlines and terminal control codes written as escape sequences."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def describe_exception(error: BaseException) -> str:
    """Return the type, source location and message of an unexpected exception, truncated at the first URL."""
    message = str(error)
    # The end of an unknown URL cannot be determined (a password may contain spaces), so all of it is secret.
    message = redact_secrets(message, [message] if "://" in message else [])
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"unexpected {type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}: {message}"


def normalize_line(text: str, max_length: int) -> str | None:
    """Normalize white space and Unicode form. None unless 1 to `max_length` printable characters remain."""
    normalized = normalize("NFC", " ".join(text.split()))
    if not 0 < len(normalized) <= max_length or any(
        category(character) in ("Cc", "Cs") for character in normalized
    ):
        return None
    return normalized
