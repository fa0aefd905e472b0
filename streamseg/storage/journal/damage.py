"""Decoding of stored rows, where a damaged row is logged and costs only that row."""

import logging
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

import msgspec

log = logging.getLogger(__name__)

DECODE_ERRORS = (msgspec.DecodeError, ValueError, TypeError, LookupError, RecursionError)


@lru_cache(maxsize=4096)  # several readers may each read the row many times
def report_damage(table: str, key: object) -> None:
    log.error("the journal is damaged: skipping row %s of the table %s", key, table)


def decode_rows[Key, Record](
    table: str, rows: Iterable[tuple[Key, bytes]], decode: Callable[[bytes], Record]
) -> Iterator[tuple[Key, Record]]:
    """Yield (key, record) for each (key, data) in `rows` that `decode` accepts."""
    for key, data in rows:
        try:
            yield key, decode(data)
        except DECODE_ERRORS:
            report_damage(table, key)
