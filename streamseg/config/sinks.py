"""Parsing of the `[sinks.NAME]` tables of the TOML file."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

from streamseg.config.files import resolve_path
from streamseg.config.rules import SinkRules, pop_names, pop_rules
from streamseg.config.secrets import resolve_secret
from streamseg.config.validation import prefix_errors, redact_key, validate_named_tables
from streamseg.core.events import validate_event_types
from streamseg.errors import UsageError

_SECRET_KEY_PATTERN = re.compile("pass|secret|token|key|url")


class SinkSettings(NamedTuple):
    """`options` are passed to the plugin. `secrets` are the option values to redact from messages."""

    name: str
    plugin: str
    streams: frozenset[str] | None
    types: frozenset[str] | None
    options: dict[str, Any]
    secrets: tuple[str, ...]
    rules: SinkRules = SinkRules()
    default_ca_file: str | None = None
    """The value for a plugin's parameter `ca_file`, if `options` has none."""

    def has_same_plugin(self, other: SinkSettings) -> bool:
        """Whether a plugin instance that was created for `other` can be reused."""
        fields = ("plugin", "options", "default_ca_file")
        return all(getattr(self, field) == getattr(other, field) for field in fields)


def parse_sinks(tables: object, base_directory: Path, environment: Mapping[str, str]) -> list[SinkSettings]:
    sinks = []
    for name, table in validate_named_tables(tables, "sinks").items():
        with prefix_errors(f"sinks.{redact_key(name)}"):
            sinks.append(_parse_sink(name, dict(table), base_directory, environment))
    return sinks


def _parse_sink(
    name: str, options: dict[str, Any], base_directory: Path, environment: Mapping[str, str]
) -> SinkSettings:
    if name != redact_key(name):
        raise UsageError("a name has at most 40 letters, digits, '.', '_' and '-'")
    plugin = str(options.pop("plugin", name))
    streams, types = pop_names(options, "streams"), pop_names(options, "types")
    streams = streams and frozenset(normalize("NFC", stream) for stream in streams)
    types = types and frozenset(map(str.lower, types))
    validate_event_types(sorted(types or ()))
    rules, secrets = pop_rules(options), []
    for key, value in options.items():
        is_secret_reference = isinstance(value, dict) and value.keys() in ({"env"}, {"file"})
        if is_secret_reference or (isinstance(value, str) and _SECRET_KEY_PATTERN.search(key)):
            with prefix_errors(redact_key(key)):
                options[key] = resolve_secret(value, base_directory, environment)
            secrets.append(options[key])
    if isinstance(ca_file := options.get("ca_file"), str):
        options["ca_file"] = str(resolve_path(base_directory, ca_file).absolute())
    return SinkSettings(name, plugin, streams, types, options, tuple(filter(None, secrets)), rules)
