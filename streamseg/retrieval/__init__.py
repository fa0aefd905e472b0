"""Ranks stored shots and incidents, for the `search` command and the HTTP API."""
