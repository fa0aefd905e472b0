"""What search reads from a codebook or a state directory: all shots' codes, and some shots' records."""

import math
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from streamseg.core.tags import Codebook, ShotRecord, Tag, unpack_record
from streamseg.errors import UsageError
from streamseg.storage.archive.shot_codes import compute_utc_range, encode_layout, encode_shot
from streamseg.storage.journal.damage import decode_rows
from streamseg.storage.journal.database import ConnectionFactory, get_default_state_directory, open_read_only
from streamseg.storage.journal.entries import MICROSECONDS_PER_SECOND
from streamseg.storage.state_store import create_empty_codebook
from streamseg.storage.tags.codebook import read_codebook

_BLOCK_ROW_COUNT = 8192
_unpack_shot = partial(unpack_record, record_type=ShotRecord)

CodeBlock = list[tuple[int, bytes]]
"""(key, code) rows. A key identifies a shot within its store."""


class ShotFilter(NamedTuple):
    """Selects the shots of `streams` (if empty, of all) that overlap a range in Unix seconds."""

    streams: Sequence[str] = ()
    since: float = 0.0
    until: float = math.inf

    def is_shot_included(self, stream: str, start_utc: float, end_utc: float) -> bool:
        is_selected_stream = not self.streams or stream in self.streams
        return is_selected_stream and start_utc < self.until and end_utc >= self.since


class ShotStore(Protocol):
    """The shots of one codebook or state directory that match a filter."""

    header: Codebook
    """Names the descriptor."""
    is_empty: bool
    """Whether it has no shots, whatever the filter."""

    def list_layouts(self) -> list[str]: ...

    def iter_code_blocks(self, layout: str) -> Iterator[CodeBlock]: ...

    def read_shots(self, layout: str, keys: Iterable[int]) -> dict[int, ShotRecord]: ...

    def resolve_tag(self, shot: ShotRecord) -> tuple[str | None, str | None]:
        """Return the id and the name of the shot's tag, after all edits."""

    def read_label(self, shot: ShotRecord) -> str | None: ...


def list_state_directories(paths: Sequence[Path]) -> list[Path]:
    """Return `paths` without duplicates, or the default state directory if there are none."""
    return list({path.resolve(): path for path in paths or [get_default_state_directory()]}.values())


def open_shot_stores(
    codebook_path: Path | None, state_directories: Sequence[Path], shot_filter: ShotFilter
) -> list[ShotStore]:
    """Return the stores that have shots. Without a path, the default state directory is read."""
    if codebook_path and state_directories:
        raise UsageError("give --codebook or --state, not both")
    stores: list[ShotStore]
    if codebook_path:
        stores = [_CodebookStore(codebook_path, shot_filter)]
    else:
        stores = [
            JournalStore(partial(open_read_only, path), shot_filter)
            for path in list_state_directories(state_directories)
        ]
    if not (stores := [store for store in stores if not store.is_empty]):
        location = codebook_path or ", ".join(map(str, state_directories)) or "the default state directory"
        raise UsageError(f"{location} contains no shots; `index`, `learn` and `run --state` add them")
    return stores


class _CodeTable(defaultdict[str, CodeBlock]):
    """Codes by layout, for the formats that do not store them."""

    def __init__(self, rows: Iterable[tuple[int, ShotRecord]]) -> None:
        super().__init__(list)
        for key, shot in rows:
            self[encode_layout(shot)].append((key, encode_shot(shot)))

    def iter_blocks(self, layout: str) -> Iterator[CodeBlock]:
        for start in range(0, len(self[layout]), _BLOCK_ROW_COUNT):
            yield self[layout][start : start + _BLOCK_ROW_COUNT]


class _CodebookStore:
    def __init__(self, path: Path, shot_filter: ShotFilter) -> None:
        if (shot_filter.since, shot_filter.until) != (0.0, math.inf):
            raise UsageError("--since and --until need --state: the shots of a codebook have no date")
        self.header = read_codebook(path)
        self.is_empty = not self.header.shots
        self._names = {tag.id: tag.name for tag in self.header.tags}
        self._codes = _CodeTable(
            (key, shot)
            for key, shot in enumerate(self.header.shots)
            if shot_filter.is_shot_included(shot.stream, 0, 0)
        )

    def list_layouts(self) -> list[str]:
        return list(self._codes)

    def iter_code_blocks(self, layout: str) -> Iterator[CodeBlock]:
        return self._codes.iter_blocks(layout)

    def read_shots(self, layout: str, keys: Iterable[int]) -> dict[int, ShotRecord]:
        return {key: self.header.shots[key] for key in keys}

    def resolve_tag(self, shot: ShotRecord) -> tuple[str | None, str | None]:
        return shot.tag, self._names.get(shot.tag or "")

    def read_label(self, shot: ShotRecord) -> None:
        return None


class JournalStore:
    """Each call has its own connection, as an open read transaction makes a running service's WAL grow."""

    def __init__(self, connect: ConnectionFactory, shot_filter: ShotFilter) -> None:
        self._connect, self._filter = connect, shot_filter
        with connect() as connection:
            self.header = create_empty_codebook(connection)
            self.is_empty = not connection.execute("SELECT 1 FROM shots LIMIT 1").fetchone()
            has_codes = connection.execute("PRAGMA user_version").fetchone()[0] > 1
            self._codes = None if has_codes else _CodeTable(self._iter_version_1_shots(connection))

    def list_layouts(self) -> list[str]:
        if self._codes is not None:
            return list(self._codes)
        with self._connect() as connection:
            rows = connection.execute("SELECT DISTINCT layout FROM shots WHERE layout IS NOT NULL")
            return [layout for (layout,) in rows]

    def iter_code_blocks(self, layout: str) -> Iterator[CodeBlock]:
        if self._codes is not None:
            yield from self._codes.iter_blocks(layout)
            return
        streams, since, until = self._filter
        query = (
            "SELECT rowid, code FROM shots INDEXED BY shots_by_layout"
            " WHERE layout = ? AND end_utc >= ? AND start_utc < ?"
        )
        query += f" AND stream IN ({', '.join('?' * len(streams))})" if streams else ""
        with self._connect() as connection:
            cursor = connection.execute(query, (layout, since, until, *streams))
            while block := cursor.fetchmany(_BLOCK_ROW_COUNT):
                yield block

    def read_shots(self, layout: str, keys: Iterable[int]) -> dict[int, ShotRecord]:
        query = "SELECT CAST(record AS BLOB), tag FROM shots WHERE rowid = ?"
        with self._connect() as connection, connection:
            connection.execute("BEGIN")
            return {
                key: replace(shot, tag=tag)
                for key in keys
                for record, tag in connection.execute(query, (key,))
                for _, shot in decode_rows("shots", [(key, record)], _unpack_shot)
                # A writer may have reused the rowid since the scan.
                if encode_layout(shot) == layout and shot.stream in (self._filter.streams or [shot.stream])
            }

    def resolve_tag(self, shot: ShotRecord) -> tuple[str | None, str | None]:
        with self._connect() as connection:
            return resolve_shot_tag(connection, shot)

    def read_label(self, shot: ShotRecord) -> str | None:
        if self._codes is not None:
            return None
        with self._connect() as connection:
            return read_shot_label(connection, shot)

    def _iter_version_1_shots(self, connection: sqlite3.Connection) -> Iterator[tuple[int, ShotRecord]]:
        for key, record, offset in connection.execute(
            "SELECT rowid, CAST(record AS BLOB), stored FROM shots"
        ):
            for _, shot in decode_rows("shots", [(key, record)], _unpack_shot):
                if self._filter.is_shot_included(
                    shot.stream, *compute_utc_range(shot, offset / MICROSECONDS_PER_SECOND)
                ):
                    yield key, shot


def resolve_shot_tag(connection: sqlite3.Connection, shot: ShotRecord) -> tuple[str | None, str | None]:
    tag = _read_tag(connection, shot.stream, shot.tag)
    if tag and tag.merged_into:
        tag = _read_tag(connection, shot.stream, tag.merged_into)
    return (tag.id, tag.name) if tag else (shot.tag, None)


def read_shot_label(connection: sqlite3.Connection, shot: ShotRecord) -> str | None:
    query = "SELECT label FROM shot_annotations WHERE stream = ? AND shot = ?"
    return next((label for (label,) in connection.execute(query, (shot.stream, shot.shot))), None)


def _read_tag(connection: sqlite3.Connection, stream: str, tag_id: str | None) -> Tag | None:
    query = "SELECT rowid, CAST(record AS BLOB) FROM tags WHERE stream = ? AND id = ?"
    rows = connection.execute(query, (stream, tag_id))
    return next((tag for _, tag in decode_rows("tags", rows, partial(unpack_record, record_type=Tag))), None)
