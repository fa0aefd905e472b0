"""Validation of keys and values against a struct's fields, with suggestions for misspellings."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any, Literal, get_args, get_origin
from unicodedata import category

import msgspec

from streamseg.config.files import BACKSLASH_HINT
from streamseg.core.redaction import redact_secrets
from streamseg.errors import UsageError

_TYPE_DESCRIPTIONS = {
    "`float`": "a number",
    "`int`": "an integer",
    "`str`": "a string",
    "`bool`": "true or false",
    "`array`": "a list",
    "`object`": "a table",
    "`float | str`": "a number or a string",
}


@contextmanager
def prefix_errors(prefix: str) -> Iterator[None]:
    """Prepend `prefix` to the message of any UsageError raised in the block."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{prefix}: {error}") from None


def redact_key(key: str) -> str:
    """Return `key` for use in a message, or "..." if it may be a URL or a password."""
    base_characters = "".join(character for character in key if category(character)[0] != "M")
    return key if re.fullmatch(r"[\w .-]{1,40}", base_characters) else "..."


def find_closest_match(word: str, candidates: Iterable[str], min_similarity: float = 0.6) -> str | None:
    return next(iter(get_close_matches(word[:80].lower(), list(candidates), 1, min_similarity)), None)


def validate_table(
    value: object, valid_keys: Iterable[str], section_hints: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """Require a table with only `valid_keys`. `section_hints` maps misplaced keys to their sections."""
    if not isinstance(value, dict):
        raise UsageError("expected a table")
    valid_keys = list(valid_keys)
    for key in value:
        if key in valid_keys:
            continue
        if section_hints and key in section_hints:
            raise UsageError(f"{key} belongs {section_hints[key]}")
        suggestion = find_closest_match(key, valid_keys)
        hint = f"did you mean {suggestion}?" if suggestion else f"the keys are {', '.join(valid_keys)}"
        raise UsageError(f"unknown key {redact_key(key)!r}; {hint}")
    return value


def validate_named_tables(value: object, section: str) -> dict[str, dict[str, Any]]:
    """Require a table of tables, as [SECTION.NAME] headers produce."""
    if not isinstance(value, dict) or not all(isinstance(table, dict) for table in value.values()):
        raise UsageError(f"{section}: expected one [{section}.NAME] table for each entry")
    return value


def reject_control_characters(value: object) -> None:
    r"""In double quotes, C:\temp\new is valid TOML with a tab and a newline."""
    if isinstance(value, str) and re.search(r"[\x00-\x1f]", value):
        raise UsageError(f"the value contains a control character: {BACKSLASH_HINT}")


def match_choice(value: object, choices: Sequence[str]) -> str:
    """Return the lower-case choice that `value` names in any letter case."""
    if (choice := str(value).strip().lower()) in choices:
        return choice
    suggestion = find_closest_match(choice, choices)
    raise UsageError(
        f"expected {' or '.join(choices)}" + (f"; did you mean {suggestion}?" if suggestion else "")
    )


def convert_field(
    struct_type: type[msgspec.Struct], key: str, value: object, *, from_text: bool = False
) -> Any:
    """Validate and convert `value` for the field `key` of `struct_type`. `from_text` coerces strings."""
    reject_control_characters(value)
    field_type = next(field.type for field in msgspec.structs.fields(struct_type) if field.name == key)
    if get_origin(field_type) is Literal:
        return match_choice(value, get_args(field_type))
    try:
        return msgspec.to_builtins(
            getattr(msgspec.convert({key: value}, struct_type, strict=not from_text), key)
        )
    except msgspec.ValidationError as error:
        message = _translate_type_names(str(error).removesuffix(f" - at `$.{key}`"))
    if not from_text and isinstance(value, str) and re.fullmatch(r"true|false|[\d.]+", value):
        message += "; remove the quotes"
    # `redact_secrets` keeps what precedes "://" in a secret, but any part of a value may be secret.
    secrets = [part for text in _iter_strings(value) for part in repr(text).split("://")]
    raise UsageError(redact_secrets(message, secrets))


def _translate_type_names(message: str) -> str:
    message = message.replace(" | null", "").replace("$.", "").replace("Expected", "expected")
    return re.sub("`[^`]*`", lambda name: _TYPE_DESCRIPTIONS.get(name[0], redact_key(name[0][1:-1])), message)


def _iter_strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _iter_strings(part)
