"""Creates state directories with synthetic events, and modifies their rows."""

import sqlite3
from contextlib import closing

from streamseg.storage.journal.database import FILE_NAME
from streamseg.storage.journal.event_log import EventLog
from streamseg.storage.state_store import StateStore
from tests.support.event_load import ShotGenerator


def store_events(state_directory, event_count):
    """Append `event_count` events of the stream cam1, and return them."""
    with closing(StateStore(state_directory)) as store:
        event_log = EventLog(store)
        return event_log.append([ShotGenerator(event_log).create_batch(event_count)])


def execute_sql(state_directory, sql, *parameters):
    with closing(sqlite3.connect(state_directory / FILE_NAME)) as connection, connection:
        return connection.execute(sql, parameters).fetchall()
