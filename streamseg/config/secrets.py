"""Resolution of a stream's source and credentials: literals, environment variables or secret files."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from streamseg.config.files import read_text_file, resolve_path
from streamseg.config.validation import prefix_errors, reject_control_characters, validate_table
from streamseg.core.sources import Source, parse_source
from streamseg.errors import UsageError

SOURCE_KEYS = ("source", "username", "password")
_REFERENCE_SYNTAX = '{ env = "NAME" } or { file = "PATH" }'


def resolve_secret(value: object, base_directory: Path, environment: Mapping[str, str]) -> str:
    """Return the string for a `value` of the form "text", { env = "NAME" } or { file = "PATH" }."""
    reject_control_characters(value)
    if isinstance(value, str):
        if re.search(r"\$\{\w+\}", value):
            raise UsageError(
                f"variables are not expanded in strings; give the source or password as {_REFERENCE_SYNTAX}"
            )
        return value
    if not isinstance(value, dict) or [type(part) for part in value.values()] != [str]:
        raise UsageError(f'expected a "quoted string", {_REFERENCE_SYNTAX}')
    ((kind, name),) = validate_table(value, ("env", "file")).items()
    reject_control_characters(name)
    if kind == "file":
        text = read_text_file(resolve_path(base_directory, name)).rstrip("\r\n")
        empty_message = "the file is empty"
    else:
        # Users may put the secret itself here, so the error includes only a conventional variable name.
        variable = (
            f"the variable {name}" if re.fullmatch(r"[A-Z][A-Z0-9]*(_[A-Z0-9]+)+", name) else "the variable"
        )
        text, empty_message = environment.get(name, "").rstrip("\r\n"), f"{variable} is not set, or is empty"
    if not text:
        raise UsageError(empty_message)
    if re.search(r"[\0\r\n]", text):
        raise UsageError("expected one line of text")
    return text


def build_source(
    name: str, table: Mapping[str, Any], base_directory: Path, environment: Mapping[str, str]
) -> Source:
    """Build the `Source` for a [streams.NAME] table, with its credentials inserted into the URL."""
    values = {}
    for key in SOURCE_KEYS:
        if key in table:
            with prefix_errors(key):
                values[key] = resolve_secret(table[key], base_directory, environment)
    if not values.get("source"):
        raise UsageError('missing key source; add source = "URL or path"')
    with prefix_errors("source"):
        source = parse_source(values["source"], name)
        if source.scheme == "file":
            path = resolve_path(base_directory, source.locations[0])
            # Paths are not redacted in logs and events, so a mistyped URL must not be accepted as a path.
            may_be_secret = isinstance(table["source"], dict) or re.search("[:@?=]", source.locations[0])
            if may_be_secret and not os.path.lexists(path):
                raise UsageError("this is neither a URL, such as rtsp://HOST/PATH, nor a file that exists")
            source = parse_source(path.absolute(), name)
    credential_parts = [values[key] for key in ("username", "password") if key in values]
    if not credential_parts:
        return source
    if "username" not in values:
        raise UsageError("a password needs a username")
    scheme, _, after_scheme = source.locations[0].partition("://")
    if not source.is_network or re.match("[^/?]*@", after_scheme):
        raise UsageError("a username needs a source that is a URL without credentials")
    credentials = ":".join(quote(part, "", errors="surrogateescape") for part in credential_parts)
    return replace(source, locations=(f"{scheme}://{credentials}@{after_scheme}",))
