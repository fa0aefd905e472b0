"""The codebook file: a signature, a format version, a checksum, and the `Codebook` as MessagePack."""

import os
import struct
import zlib
from pathlib import Path

from streamseg.core.tags import Codebook, pack_record, unpack_record
from streamseg.errors import UsageError
from streamseg.storage.files import write_atomically
from streamseg.storage.journal.migrations import CODEBOOK_MIGRATIONS

VERSION = max(CODEBOOK_MIGRATIONS) + 1
_SIGNATURE = b"streamseg codebook\n"
_HEADER = struct.Struct(f"<{len(_SIGNATURE)}sII")


def read_codebook(path: str | os.PathLike[str]) -> Codebook:
    """Read a file written by `streamseg learn`. Raises UsageError if it is unreadable or invalid."""
    try:
        with Path(path).open("rb") as file:
            header = file.read(_HEADER.size)
            if len(header) < _HEADER.size or not header.startswith(_SIGNATURE):
                raise UsageError(f"{path} is not a streamseg codebook")
            _, version, checksum = _HEADER.unpack(header)
            if version < 1:
                raise ValueError("the format version is 0")
            if version > VERSION:
                raise UsageError(
                    f"{path} has format version {version}, newer than this streamseg's {VERSION}"
                )
            body = file.read()
        if zlib.crc32(body) != checksum:
            raise ValueError("checksum mismatch")
        codebook = unpack_record(body, Codebook)
        for old_version in range(version, VERSION):
            CODEBOOK_MIGRATIONS[old_version](codebook)
        return codebook
    except OSError as error:
        raise UsageError(f"cannot read the codebook {path}: {error.strerror}") from None
    except ValueError as error:
        raise UsageError(f"the codebook {path} is damaged: {error}") from None


def write_codebook(path: Path, codebook: Codebook) -> None:
    body = pack_record(codebook)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(_HEADER.pack(_SIGNATURE, VERSION, zlib.crc32(body)) + body)
