"""Merging of configuration layers: options override the environment, which overrides the TOML file."""

import logging
import os
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from streamseg.config.files import read_toml, resolve_path
from streamseg.config.profiles import get_profile
from streamseg.config.rules import iter_rule_warnings, validate_rule_names
from streamseg.config.secrets import SOURCE_KEYS, build_source
from streamseg.config.service import ServiceSettings
from streamseg.config.sinks import SinkSettings, parse_sinks
from streamseg.config.validation import (
    convert_field,
    find_closest_match,
    prefix_errors,
    redact_key,
    validate_named_tables,
    validate_table,
)
from streamseg.core.settings import Settings
from streamseg.core.sources import (
    MAX_STREAM_NAME_LENGTH,
    Source,
    parse_source,
    parse_sources,
    validate_stream_name,
)
from streamseg.core.zones import Zone, parse_zones
from streamseg.errors import UsageError

log = logging.getLogger(__name__)

VARIABLE_PREFIX = "STREAMSEG_"
PATH_KEYS = ("state", "codebook", "references", "ca_file", "key", "allow", "token")
"""Settings that are paths. In the TOML file they are relative to that file's directory."""

_SERVICE_KEYS = ServiceSettings.__struct_fields__
_STREAM_KEYS = Settings.__struct_fields__
_STRUCT_BY_KEY: dict[str, type[msgspec.Struct]] = {
    **dict.fromkeys(_SERVICE_KEYS, ServiceSettings),
    **dict.fromkeys(_STREAM_KEYS, Settings),
}
_SECTION_HINTS = {
    **dict.fromkeys(_SERVICE_KEYS, "at the top of the file, above the first [table]"),
    **dict.fromkeys(_STREAM_KEYS, "under [defaults] or [streams.NAME]"),
    **dict.fromkeys(SOURCE_KEYS, "under [streams.NAME]"),
}

Values = dict[str, Any]


class Configuration(NamedTuple):
    service: ServiceSettings
    streams: list[tuple[Source, Settings]]
    sinks: list[SinkSettings]


class _ConfigFile(NamedTuple):
    service: Values
    defaults: Values
    streams: dict[str, Values]
    sources: list[Source]
    sinks: list[SinkSettings]


def load_configuration(
    path: Path | None,
    source_arguments: Sequence[str] = (),
    options: Mapping[str, Any] | None = None,
    environment: Mapping[str, str] = os.environ,
) -> Configuration:
    """Load and validate all layers. `source_arguments` replace the file's sources; a None option is unset."""
    file = _ConfigFile({}, {}, {}, [], [])
    if path is not None:
        with prefix_errors(_format_config_path(path)):
            file = _read_config_file(path, environment, with_sources=not source_arguments)
    overrides = _read_environment(environment) | drop_unset_options(options or {})
    service = file.service
    for key in overrides.keys() & _SERVICE_KEYS:
        with prefix_errors(f"bad --{key.replace('_', '-')}"):
            service[key] = convert_field(ServiceSettings, key, overrides.pop(key))
    base_settings = Settings().updated(**file.defaults | overrides)
    streams = []
    for source in parse_sources(source_arguments) or file.sources:
        with prefix_errors(f"streams.{source.name}"):
            streams.append((source, base_settings.updated(**file.streams.get(source.name, {}) | overrides)))
    if not streams:
        raise UsageError("no source: give a SOURCE, or --config FILE with a [streams.NAME] table")
    for source, settings in streams:
        if settings.zones and not get_profile(settings.profile).is_fixed_view:
            log.warning('streams.%s: zones report activity only with profile = "camera"', source.name)
    for sink in () if source_arguments else file.sinks:
        with prefix_errors(f"sinks.{sink.name}"):
            validate_rule_names(sink.rules, [settings for _, settings in streams])
        for name in sorted((sink.streams or set()) - file.streams.keys()):
            log.warning("sinks.%s: there is no stream %s", sink.name, redact_key(name))
    for sink in file.sinks:
        selected = {s.name: settings for s, settings in streams if not sink.streams or s.name in sink.streams}
        for warning in iter_rule_warnings(sink.rules, selected):
            log.warning("sinks.%s: %s", sink.name, warning)
    sinks = [sink._replace(default_ca_file=base_settings.ca_file) for sink in file.sinks]
    return Configuration(msgspec.convert(service, ServiceSettings), streams, sinks)


def drop_unset_options(options: Mapping[str, Any]) -> Values:
    """Drop the options that are None, which means that they were not passed."""
    return {name: value for name, value in options.items() if value is not None}


def _format_config_path(path: Path) -> str:
    """Format `path` for error messages. A URL passed as the path may contain a password."""
    return "--config" if ":/" in str(path) else parse_source(path).display


def _read_config_file(path: Path, environment: Mapping[str, str], *, with_sources: bool) -> _ConfigFile:
    document = validate_table(
        read_toml(path), (*_SERVICE_KEYS, "defaults", "streams", "sinks"), _SECTION_HINTS
    )
    base_directory = path.parent
    with prefix_errors("defaults"):
        defaults = _parse_settings(
            validate_table(document.get("defaults", {}), _STREAM_KEYS, _SECTION_HINTS), base_directory
        )
    file = _ConfigFile(
        _parse_settings(document, base_directory),
        defaults,
        {},
        [],
        parse_sinks(document.get("sinks", {}), base_directory, environment),
    )
    for name, table in validate_named_tables(document.get("streams", {}), "streams").items():
        with prefix_errors(f"streams.{redact_key(name)}"):
            try:
                stream = validate_stream_name(name)
            except UsageError:
                raise UsageError(
                    f"a name has at most {MAX_STREAM_NAME_LENGTH} letters, digits, '.', '_' and '-'"
                ) from None
            if stream in file.streams:
                raise UsageError("another table has this name in a different Unicode form")
            file.streams[stream] = _parse_settings(
                validate_table(table, SOURCE_KEYS + _STREAM_KEYS, _SECTION_HINTS), base_directory
            )
            if with_sources:
                file.sources.append(build_source(stream, table, base_directory, environment))
    if [source.scheme for source in file.sources].count("pipe") > 1:
        raise UsageError("standard input can be read only once")
    return file


def _parse_settings(table: Values, base_directory: Path) -> Values:
    settings = {}
    for key in filter(_STRUCT_BY_KEY.__contains__, table):
        if key == "zones":
            settings[key] = _parse_zone_tables(table[key])
            continue
        with prefix_errors(key):
            value = convert_field(_STRUCT_BY_KEY[key], key, table[key])
            if key in PATH_KEYS:
                value = str(resolve_path(base_directory, value).absolute())
            elif _STRUCT_BY_KEY[key] is ServiceSettings and str(value).startswith("ipc://"):
                socket_path = value.removeprefix("ipc://")
                if not socket_path.startswith("@"):  # "@" marks an abstract socket, which has no path
                    value = f"ipc://{resolve_path(base_directory, socket_path)}"
            settings[key] = value
    return settings


def _parse_zone_tables(tables: object) -> Any:
    if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
        raise UsageError("zones: expected one [streams.NAME.zones.ZONE] table for each zone, with a polygon")
    for name, table in tables.items():
        with prefix_errors(f"zones.{redact_key(name)}"):
            validate_table(table, Zone.__struct_fields__, _SECTION_HINTS)
    return parse_zones(tables)


def _read_environment(environment: Mapping[str, str]) -> Values:
    settings = {}
    for variable, text in environment.items():
        key = variable.removeprefix(VARIABLE_PREFIX).lower()
        if not variable.startswith(VARIABLE_PREFIX) or not text:
            continue
        if key == "zones":
            with prefix_errors(variable):
                settings[key] = _parse_zone_tables(_parse_toml_value(text, "an inline table"))
        elif key == "labels":
            with prefix_errors(variable):
                settings[key] = convert_field(Settings, key, _parse_toml_value(text, "an inline table"))
        elif key in _STRUCT_BY_KEY:
            with prefix_errors(variable):
                settings[key] = convert_field(
                    _STRUCT_BY_KEY[key], key, _parse_variable_value(text), from_text=True
                )
        # Reject only probable misspellings: secrets and Kubernetes variables may have the same prefix.
        elif key != "config" and (
            suggestion := find_closest_match(key, [*_STRUCT_BY_KEY, "config"], min_similarity=0.82)
        ):
            raise UsageError(
                f"unknown variable {variable}; did you mean {VARIABLE_PREFIX}{suggestion.upper()}?"
            )
    return settings


def _parse_variable_value(text: str) -> object:
    return _parse_toml_value(text, "a list") if text.startswith("[") and text.endswith("]") else text


def _parse_toml_value(text: str, type_description: str) -> object:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except RecursionError, ValueError:
        raise UsageError(f"expected {type_description} in TOML syntax") from None
