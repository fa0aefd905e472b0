"""Reading the TOML file and secret files, and resolving paths relative to the TOML file."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any

from streamseg.errors import UsageError

MAX_FILE_BYTES = 2**20
BACKSLASH_HINT = "in double quotes a backslash begins an escape; use / in paths, or 'single quotes'"


def read_text_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise UsageError(f"the file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise UsageError(f"cannot read the file: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError("the file is not UTF-8; save it as UTF-8, not as UTF-16 or ANSI") from None


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text_file(path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(_describe_syntax_error(str(error), text.split("\n"))) from None
    except RecursionError, ValueError:
        raise UsageError("a value is too long or too deeply nested") from None


def _describe_syntax_error(message: str, lines: list[str]) -> str:
    location = re.search(r"\(at line (\d+), column \d+\)$", message)
    line_number = int(location[1]) if location else len(lines)
    line = lines[line_number - 1]
    if re.search(r'"[^"]*\\', line):
        cause = BACKSLASH_HINT
    elif re.search("[\u2018\u2019\u201c\u201d]", line):
        cause = "curly quotes are not TOML; use straight ones"
    elif "\0" in line:
        cause = "the line contains NUL characters; save the file as UTF-8, not as UTF-16"
    elif re.match("Cannot (declare|overwrite)|Duplicate", message):
        cause = "this key or table is defined twice"
    elif message.startswith("Invalid value"):
        cause = 'expected a "quoted string", a number, true, false, [a list] or {a table}'
    elif message.startswith("Expected"):
        cause = "e" + message.rpartition(" (at ")[0][1:]
    else:  # tomllib's other messages may quote the file
        cause = "not valid TOML; check for an unclosed quote or bracket"
    return f"line {line_number}: {cause}"


def resolve_path(base_directory: Path, text: str) -> Path:
    """Resolve a path from the TOML file against `base_directory`, expanding `~`."""
    if not text:
        raise UsageError("the path is empty")
    path = base_directory / os.path.expanduser(text)  # noqa: PTH111 (Path.expanduser raises for unknown users)
    if os.name != "nt" and re.search(r"\\|^[A-Za-z]:/", text) and not os.path.lexists(path):
        raise UsageError("this is a Windows path; expected a local path with / as the separator")
    return path
