"""CURVE key files. A key is a line of 40 Z85 characters."""

import os
import re
from pathlib import Path
from typing import NamedTuple

lazy import zmq

from streamseg.core.addresses import is_local_endpoint
from streamseg.errors import UsageError
lazy from streamseg.config.service import ServiceSettings

_KEY_PATTERN = re.compile(r"[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}")
_SECRET_PREFIX = "secret"
_MAX_FILE_CHARACTERS = 1 << 20


def generate_key_files(name: Path) -> tuple[Path, Path]:
    """Write NAME.key and NAME.pub, readable only by their owner. Existing files are never overwritten."""
    paths = Path(f"{name}.key"), Path(f"{name}.pub")
    if existing_path := next(filter(os.path.lexists, paths), None):
        raise UsageError(f"{existing_path} already exists")
    public, secret = zmq.curve_keypair()
    label = " ".join(name.name.split())
    for path, line in zip(
        paths, (f"{_SECRET_PREFIX} {secret.decode()}", f"{public.decode()} {label}"), strict=True
    ):
        try:
            with open(path, "x", opener=lambda file, flags: os.open(file, flags, 0o600)) as file:
                print(line, file=file)
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}") from None
    return paths


def read_key_pair(path: str | os.PathLike[str]) -> tuple[bytes, bytes]:
    """Return the public and the secret key from a NAME.key file."""
    match [fields for _, fields in _read_key_lines(path)]:
        case [[prefix, key]] if prefix == _SECRET_PREFIX and _KEY_PATTERN.fullmatch(key):
            return zmq.curve_public(key.encode()), key.encode()
    raise UsageError(f"{path} contains no secret key: pass the .key file that `streamseg keygen` wrote")


def read_public_keys(path: str | os.PathLike[str]) -> list[bytes]:
    """Return the first field of each line; the remaining fields are a label."""
    lines = _read_key_lines(path)
    for number, (key, *_) in lines:
        if not _KEY_PATTERN.fullmatch(key):
            raise UsageError(f"{path}, line {number}: expected a public key, as in a .pub file")
    if not lines:
        raise UsageError(f"{path} contains no public key")
    return [key.encode() for _, (key, *_) in lines]


def _read_key_lines(path: str | os.PathLike[str]) -> list[tuple[int, list[str]]]:
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(_MAX_FILE_CHARACTERS + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text") from None
    if len(text) > _MAX_FILE_CHARACTERS:
        raise UsageError(f"{path} exceeds the key file limit of 1 MB")
    # Files that were concatenated with `cat` may each have a byte order mark. A key may start with "#".
    lines = enumerate((line.strip("\ufeff").split() for line in text.splitlines()), 1)
    return [
        (number, fields)
        for number, fields in lines
        if fields and (fields[0][0] != "#" or _KEY_PATTERN.fullmatch(fields[0]))
    ]


class CurveAccess(NamedTuple):
    """The publisher's secret key, and the public keys of the authorized clients."""

    secret_key: bytes
    allowed_keys: frozenset[bytes]


def load_curve_access(settings: ServiceSettings) -> CurveAccess | None:
    """Load the publisher's keys. A non-local endpoint requires them, unless `settings.insecure` is set."""
    if settings.key and settings.allow:
        return CurveAccess(read_key_pair(settings.key)[1], frozenset(read_public_keys(settings.allow)))
    if settings.key or settings.allow:
        raise UsageError("give both --key and --allow, or neither")
    for endpoint in filter(None, (settings.publish, settings.replay)):
        if not is_local_endpoint(endpoint) and not settings.insecure:
            raise UsageError(
                f"anyone could read the events at {endpoint}: give --key and --allow, or --insecure"
            )
    return None
