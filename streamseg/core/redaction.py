"""Removal of secrets from log and error messages."""

import re
from collections.abc import Iterable

_PLACEHOLDER = "..."
# A closing quote or a full stop after the URL belongs to the message.
_URL_REMAINDER = re.compile(r"://(?:\S*[^\s'\".])?(?:\.\.\.)?")


def redact_secrets(text: str, secrets: Iterable[str] = ()) -> str:
    """Replace each of `secrets`, and the part of every URL after `://`, with `...`.

    A secret also matches in the escaped form that `repr` gives it. A URL ends at whitespace, so pass a URL
    that may contain whitespace as a secret; its scheme is kept.
    """
    replacements: dict[str, str] = {}
    for secret in filter(None, secrets):
        _, separator, remainder = secret.partition("://")
        literal = separator + remainder if separator else secret
        for form in (literal, repr(literal)[1:-1]):
            replacements[form] = separator or _PLACEHOLDER
    # Longest first: replacing a substring of a longer secret would leave the rest of it visible.
    for form in sorted(replacements, key=len, reverse=True):
        text = text.replace(form, replacements[form])
    return _URL_REMAINDER.sub(f"://{_PLACEHOLDER}", text)
